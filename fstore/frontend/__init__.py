"""SQL text to an outline of its queries, tables and calls. DuckDB parses the rest, and does all binding."""
