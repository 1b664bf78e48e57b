-- One row for each bird that was measured, under plain names. Ids are reused from season to season.
-- @entity study, id
-- @label species
CREATE VIEW birds AS
SELECT studyName                   AS study,
       "Individual ID"             AS id,
       split_part(Species, ' ', 1) AS species,
       Island                      AS island,
       lower(Sex)                  AS sex,
       "Culmen Length (mm)"        AS bill_length,
       "Culmen Depth (mm)"         AS bill_depth,
       "Flipper Length (mm)"       AS flipper,
       "Body Mass (g)"             AS mass,
       "Delta 15 N (o/oo)"         AS nitrogen,
       "Delta 13 C (o/oo)"         AS carbon
FROM fe_dropna(
    fe_dedup(raw, subset := [studyName, "Individual ID"]),
    subset := ["Culmen Length (mm)", "Culmen Depth (mm)", "Flipper Length (mm)", "Body Mass (g)"],
    how := 'all'
);
