"""Taking a version elsewhere: as SQL, or as a project of its own."""
