"""What a project has stored: versions, aliases and runs."""

from fstore.catalog.catalog import Catalog
from fstore.catalog.records import CallRecord, InputRecord, Run, Version

__all__ = ["CallRecord", "Catalog", "InputRecord", "Run", "Version"]
