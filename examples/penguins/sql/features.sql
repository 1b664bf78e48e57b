-- Scaling comes before imputing, or grams would decide who is a neighbour.
-- The two birds of a nest differ only in the last character of their ids, and stay on one side of the split.
-- @entity study, id
-- @label species
-- @fit_where split = 'train'
CREATE VIEW features AS
SELECT study, id, species, split,
       fe_impute_knn(fe_scale(fe_outlier_iqr(fe_numeric(*), action := 'clip'))),
       fe_onehot(island),
       fe_onehot(sex, drop := 'first', missing := 'column')
FROM fe_split(birds, test_size := 0.25, key := [study, id[:-2]]);
