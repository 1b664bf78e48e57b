"""Monitoring snapshots in the catalogue."""

import pyarrow as pa

from fstore.catalog.catalog import Catalog


def table(catalog: Catalog) -> pa.Table:
    """What `fe_snapshots()` gives."""
    raise NotImplementedError
