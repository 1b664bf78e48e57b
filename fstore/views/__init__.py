"""Feature views: fitting a definition into a version, and running a version on its sources or on new rows."""
