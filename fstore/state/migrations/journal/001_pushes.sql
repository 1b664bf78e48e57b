CREATE TABLE sources (name TEXT PRIMARY KEY, key TEXT, last INTEGER, removals INTEGER) WITHOUT ROWID;
CREATE TABLE rows (sequence INTEGER PRIMARY KEY, source TEXT, key INTEGER, replaces INTEGER, value TEXT);
CREATE INDEX rows_by_key ON rows (key) WHERE key IS NOT NULL;
CREATE TABLE followers (source TEXT, identity TEXT, PRIMARY KEY (source, identity)) WITHOUT ROWID
