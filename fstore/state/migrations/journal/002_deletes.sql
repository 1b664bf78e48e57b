-- The columns are explained by Entry and SourceState in journal.py.
ALTER TABLE rows DROP COLUMN replaces;
ALTER TABLE rows ADD COLUMN kind INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rows ADD COLUMN spent INTEGER;
ALTER TABLE sources ADD COLUMN spendings INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sources ADD COLUMN collected INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sources ADD COLUMN seen TEXT NOT NULL DEFAULT '';

CREATE TABLE offsets (
    source TEXT NOT NULL,
    topic TEXT NOT NULL,
    part INTEGER NOT NULL,
    next INTEGER NOT NULL,
    PRIMARY KEY (source, topic, part)
);

CREATE TABLE rejected (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    rejected_at INTEGER NOT NULL,
    part INTEGER NOT NULL,
    place INTEGER NOT NULL,
    message BLOB NOT NULL,
    reason TEXT NOT NULL
);
CREATE TABLE rejected_size (bytes INTEGER NOT NULL);
INSERT INTO rejected_size VALUES (0)
