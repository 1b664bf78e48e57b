"""What a project has stored: versions, aliases and runs."""

from fstore.state.catalog.catalog import Catalog, LeaseLostError
from fstore.state.catalog.records import CallRecord, InputRecord, Run, Version

__all__ = ["CallRecord", "Catalog", "InputRecord", "LeaseLostError", "Run", "Version"]
