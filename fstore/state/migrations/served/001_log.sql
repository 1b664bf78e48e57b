CREATE TABLE served (id INTEGER PRIMARY KEY, served_at INTEGER, identity TEXT, request TEXT, features TEXT, lookups TEXT)
