-- How a card has been used lately.
-- @entity card
-- @timestamp paid_at
-- @window 1 hour, 1 day, 30 days
CREATE VIEW card_velocity AS
SELECT card, count(*) AS payments, avg(amount) AS usual, max(amount) AS largest
FROM payments
GROUP BY card;

-- How much of a shop's trade was fraud. A payment counts only once its verdict is in, days after it was made.
-- @entity shop
-- @timestamp paid_at
-- @created decided_at
-- @window 7 days, 30 days
CREATE VIEW shop_fraud AS
SELECT shop, count(*) AS judged, avg(is_fraud::INTEGER) AS fraud_rate
FROM verdicts
GROUP BY shop;

-- @entity card
CREATE VIEW card_details AS
SELECT card, tier, home_country, credit_limit
FROM cards;
