-- Of the rows that the version learned from, as zlib-compressed JSON.
ALTER TABLE versions ADD COLUMN profile BLOB;

CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY,
    view TEXT NOT NULL,
    version INTEGER NOT NULL,
    taken_at TEXT NOT NULL,
    period TEXT,
    kind TEXT NOT NULL,
    reference TEXT NOT NULL,
    rows INTEGER NOT NULL,
    previous_rows INTEGER,
    features BLOB NOT NULL,  -- zlib-compressed JSON, an object for each
    FOREIGN KEY (view, version) REFERENCES versions
);

CREATE INDEX snapshots_by_view ON snapshots (view, kind)
