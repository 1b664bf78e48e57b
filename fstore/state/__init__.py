"""All that fstore keeps. Nothing above this package opens a database, or knows where a stored file lies."""
