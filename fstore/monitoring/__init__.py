"""Reference profiles, snapshots, checks and the report."""
