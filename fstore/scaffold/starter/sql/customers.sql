-- @entity customer_id
-- @label churned
-- @fit_where split = 'train'
CREATE VIEW customers AS
SELECT customer_id, churned, split,
       spend / visits                                 AS spend_per_visit,
       fe_scale(fe_impute(age, strategy := 'median')) AS age,
       fe_onehot(color)
FROM fe_split(accounts, test_size := 0.2, key := customer_id);
