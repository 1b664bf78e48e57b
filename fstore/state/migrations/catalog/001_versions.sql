CREATE TABLE versions (
    view TEXT NOT NULL,  -- in lower case, here and below
    number INTEGER NOT NULL,
    identity TEXT NOT NULL UNIQUE,
    created_at TEXT NOT NULL,
    specification TEXT NOT NULL,  -- JSON
    calls BLOB NOT NULL,  -- parameters and states, as an Arrow stream
    checksum TEXT NOT NULL,  -- of specification and calls
    PRIMARY KEY (view, number)
);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    view TEXT NOT NULL,
    version INTEGER NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    started_at TEXT NOT NULL,
    finished_at TEXT NOT NULL,
    rows INTEGER,
    path TEXT,  -- relative to .fstore
    fingerprint TEXT,
    message TEXT,
    FOREIGN KEY (view, version) REFERENCES versions
);

CREATE TABLE views (
    view TEXT PRIMARY KEY,
    current INTEGER,
    definition TEXT,  -- the latest text, whose checks may be newer than the version's
    published INTEGER REFERENCES runs,
    FOREIGN KEY (view, current) REFERENCES versions
);

CREATE TABLE aliases (
    view TEXT NOT NULL,
    alias TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (view, alias),
    FOREIGN KEY (view, version) REFERENCES versions
);
