"""Where a feature comes from: its lineage, the explanation of one value, and the audit for leaks."""
