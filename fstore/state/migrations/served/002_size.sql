CREATE TABLE served_size (bytes INTEGER NOT NULL);
INSERT INTO served_size SELECT coalesce(sum(100 + length(request) + length(features) + length(lookups)), 0) FROM served
