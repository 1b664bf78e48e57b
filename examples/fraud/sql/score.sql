-- The model, as a view: a version of it pins the features that it was trained on.
-- @label is_fraud
-- @keep id
-- @fit_where split = 'train'
-- @param trees = 40
CREATE VIEW score AS
SELECT id, is_fraud, split,
       fe_sklearn(*, estimator := 'sklearn.ensemble.HistGradientBoostingClassifier',
                  params := {max_iter: $trees, max_depth: 4}, key := id, cv := 3) AS risk
FROM fraud;
