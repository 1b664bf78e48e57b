ALTER TABLE runs ADD COLUMN rows_computed INTEGER;

CREATE INDEX runs_by_version ON runs (view, version);

-- The text that the version had when it was last current, whose checks may be newer than its own SQL's.
ALTER TABLE versions ADD COLUMN definition TEXT;

UPDATE versions SET definition = (SELECT definition FROM views WHERE view = versions.view AND current = number);

-- JSON: by input, a digest of the rows that it was fitted on.
ALTER TABLE versions ADD COLUMN digests TEXT;

-- So that a dropped version's number is never given to another.
ALTER TABLE views ADD COLUMN highest_dropped INTEGER NOT NULL DEFAULT 0;

CREATE TABLE promotions (
    id INTEGER PRIMARY KEY,
    view TEXT NOT NULL,
    alias TEXT NOT NULL,
    version INTEGER,  -- NULL once the alias is retired
    previous INTEGER,
    kind TEXT NOT NULL,  -- promote, rollback or retire
    promoted_at TEXT  -- NULL for an alias that is older than this table
);

INSERT INTO promotions (view, alias, version, kind) SELECT view, alias, version, 'promote' FROM aliases;

CREATE TABLE datasets (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    view TEXT NOT NULL,
    version INTEGER NOT NULL,
    saved_at TEXT NOT NULL,
    rows INTEGER NOT NULL,
    path TEXT NOT NULL,  -- relative to .fstore
    sources TEXT NOT NULL,  -- JSON: each source's digest
    forgotten_rows INTEGER NOT NULL,
    FOREIGN KEY (view, version) REFERENCES versions
);

CREATE TABLE manifests (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    content TEXT NOT NULL  -- JSON: the parts that the run's rows were made from
);

CREATE TABLE part_summaries (
    id TEXT PRIMARY KEY,  -- a digest of the part, and of the columns that are its key and its time
    rows INTEGER NOT NULL,
    first INTEGER,  -- its earliest time, in microseconds
    last INTEGER,
    keys BLOB  -- compressed: a bit for each bucket that one of its keys hashes to
)
