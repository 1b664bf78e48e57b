"""Where the kept versions of each source's rows are."""

from dataclasses import dataclass

from fstore.state.catalog.catalog import Catalog


@dataclass(frozen=True)
class KeptHistory:
    source: str
    path: str
    shape: str
    """The key and the cursor."""
    fingerprint: str
    """Of the source's rows, when they were last taken in."""
    replaced: str
    """A digest of the versions that are no longer current. It is empty if there are none."""
    sequence: int
    """The last entry of the journal that has been taken in."""
    since: int
    """When the first rows were, in microseconds."""


def of(catalog: Catalog, source: str) -> KeptHistory | None:
    records = catalog.storage.records("SELECT * FROM histories WHERE source = ?", [source.lower()])
    return KeptHistory(**records[0]) if records else None


def put(catalog: Catalog, history: KeptHistory) -> None:
    with catalog.transaction() as storage:
        storage.rows("DELETE FROM histories WHERE source = ?", [history.source])
        storage.insert("histories", vars(history))
