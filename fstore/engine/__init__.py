"""From an outline to SQL that DuckDB runs: fitting calls, or loading their state, and splicing them in."""
