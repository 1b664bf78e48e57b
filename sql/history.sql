-- An hour's weather is known only once that hour is over.
-- @entity origin
-- @timestamp time_hour
-- @delay 1 hour
-- @ttl 6 hours
CREATE VIEW origin_weather AS
SELECT origin, time_hour, temp, wind_speed, precip, visib
FROM weather;

-- How a plane has been doing, as of each landing. The data has no landing time in UTC, so it is worked out from
-- take-off and time in the air, with half an hour for taxiing.
-- @entity tailnum
-- @timestamp landed_at
-- @ttl 7 days
CREATE VIEW plane_history AS
WITH landings AS (
    SELECT tailnum, time_hour + to_minutes(minute + dep_delay + air_time + 30) AS landed_at, max(arr_delay) AS delay
    FROM flights
    WHERE tailnum IS NOT NULL AND air_time IS NOT NULL
    GROUP BY tailnum, landed_at
)
SELECT tailnum, landed_at,
       delay                                                                      AS last_delay,
       avg(delay) OVER (PARTITION BY tailnum ORDER BY landed_at ROWS 4 PRECEDING) AS recent_delay
FROM landings;

-- @entity faa
CREATE VIEW airport_places AS
SELECT faa, lat, lon
FROM airports;

-- How an airport's departures have been going. A flight counts from when it really left.
-- @entity origin
-- @timestamp left_at
-- @window 1 hour, 6 hours
CREATE VIEW origin_traffic AS
SELECT origin, count(*) AS departed, avg(dep_delay) AS origin_delay
FROM (SELECT *, time_hour + to_minutes(minute + dep_delay) AS left_at FROM flights)
GROUP BY origin;
