"""A DuckDB plan as PostgreSQL's SQL. What is not known to give the same values there is refused."""
