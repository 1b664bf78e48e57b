-- Model-ready features, as they were known at the scheduled departure. November and December are the test set.
-- @label late
-- @keep flight, departs_at
-- @fit_where split = 'train'
-- @check input.distance: missing_rate < 0.01
-- @check input.carrier: unseen_rate < 0.05
CREATE VIEW flight_delays AS
SELECT flight, departs_at, late, split,
       fe_scale(fe_impute(distance, hour, temp, wind_speed, precip, visib, dest_lat, dest_lon, departed_1h)),
       fe_robust_scale(fe_impute(last_delay, recent_delay, origin_delay_1h, origin_delay_6h, strategy := 'median')),
       fe_missing(last_delay) AS plane_unknown,
       fe_onehot(origin, weekday),
       fe_onehot(carrier, min_frequency := 0.01, handle_unknown := 'infrequent')
FROM fe_split(
    fe_history(
        departures, origin_weather, origin_traffic, plane_history,
        fe_use(airport_places, keys := {faa: dest}, prefix := 'dest'),
        as_of := departs_at
    ),
    order_by := departs_at, test_from := '2013-11-01'
);
