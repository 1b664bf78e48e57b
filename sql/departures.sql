-- What the timetable says about a flight, and whether it arrived more than 15 minutes late (NULL if it never did).
-- @label late
-- @keep flight, tailnum, departs_at
CREATE VIEW departures AS
SELECT carrier, flight, tailnum, origin, dest, distance, hour,
       time_hour + to_minutes(minute)      AS departs_at,
       dayname(make_date(year, month, day)) AS weekday,
       arr_delay > 15                       AS late
FROM flights;
