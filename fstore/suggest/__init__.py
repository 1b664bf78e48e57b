"""Writing features: from a table of labels and the project's other tables, to a short SQL file."""
