"""Users' Python functions, kept as text: finding them, loading that text, and calling them from SQL."""
