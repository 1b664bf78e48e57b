CREATE TABLE store (
    id TEXT,  -- random, and set when it is first needed
    revision INTEGER NOT NULL,  -- rises with every change to the catalogue
    lease INTEGER NOT NULL,  -- rises with every writer
    secret TEXT  -- the key of the hashes in `forgotten`
);
INSERT INTO store VALUES (NULL, 0, 0, NULL);

-- What a team store has put in its bucket.
CREATE TABLE files (
    path TEXT NOT NULL,  -- as in runs and datasets
    name TEXT NOT NULL,  -- within that folder, or empty if the path is one file
    blob TEXT NOT NULL,  -- the object, which several paths may share
    bytes INTEGER NOT NULL,
    removed_at INTEGER  -- in seconds; 0 until the upload has finished, and then NULL
);
CREATE INDEX files_by_path ON files (path);

CREATE TABLE histories (
    source TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    shape TEXT NOT NULL,  -- the key and the cursor
    fingerprint TEXT NOT NULL,  -- of the source, when it was last seen
    replaced TEXT NOT NULL,  -- a digest of the versions that are no longer current; empty if there are none
    sequence INTEGER NOT NULL,  -- the last entry of the journal that it has taken in
    since INTEGER NOT NULL  -- when it began, in microseconds
);

CREATE TABLE forgotten (
    source TEXT NOT NULL,
    name TEXT NOT NULL,  -- the column, in lower case
    hash TEXT NOT NULL,
    PRIMARY KEY (source, name, hash)
)
