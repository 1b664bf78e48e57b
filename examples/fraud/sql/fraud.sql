-- A payment's features, as they were known when it was made. The last ten days are the test set.
-- @label is_fraud
-- @keep id
-- @fit_where split = 'train'
CREATE VIEW fraud AS
SELECT id, is_fraud, split,
       fe_scale(ln(amount))                                   AS size,
       fe_impute(amount / usual_30d, strategy := 'median')    AS times_usual,
       fe_impute(amount / largest_30d, strategy := 'median')  AS times_largest,
       fe_minmax(amount / credit_limit)                       AS share_of_limit,
       fe_scale(payments_1h)                                  AS card_last_hour,
       fe_scale(payments_1d)                                  AS card_last_day,
       fe_impute(fraud_rate_7d)                               AS shop_fraud_week,
       fe_impute(fraud_rate_30d)                              AS shop_fraud_month,
       fe_missing(usual_30d)                                  AS card_idle,
       fe_onehot(tier),
       (country <> home_country)::INTEGER                     AS abroad
FROM fe_split(
    fe_history(
        (SELECT payments.*, is_fraud FROM payments LEFT JOIN verdicts USING (id)),
        card_velocity, shop_fraud, card_details,
        as_of := paid_at
    ),
    order_by := paid_at, test_from := '2025-02-20'
);
