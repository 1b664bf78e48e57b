"""What a run's rows were made from, and what is known of each part of a source. Incremental runs start from these."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from fstore.state.catalog.catalog import Catalog
from fstore.state.catalog.records import Run, Version
from fstore.state.storage import Storage


@dataclass(frozen=True)
class TableState:
    """One base table as a run saw it."""

    reading: str
    """A digest of how it was read, such as its columns' types."""
    parts: dict[str, str]
    """Each part's digest by its name, in the order of their rows."""


@dataclass(frozen=True)
class Manifest:
    """A run has one only while its rows are exactly what the view gave: with no fallback, and none forgotten."""

    tables: list[TableState] = field(default_factory=list)
    """One for each of the view's leaves."""
    blocks: list[list[int]] = field(default_factory=list)
    """Pairs of how many parts of the main table, and how many stored rows came from them. Empty if that is unknown."""
    newest: int | None = None
    """For a window view: the time of its rows, in ticks."""
    in_order: bool = True
    """Whether the rows stand as one machine would have written them."""
    summaries: list[str] = field(default_factory=list)
    """The ids of the part summaries that a later run will need."""


@dataclass(frozen=True)
class PartSummary:
    rows: int
    first: int | None
    """Its earliest time, in microseconds. None if it has none, or if times were not asked for."""
    last: int | None


def add(catalog: Catalog, run: Run, manifest: Manifest) -> None:
    with catalog.transaction() as storage:
        storage.rows("INSERT INTO manifests VALUES (?, ?)", [run.id, json.dumps(manifest, default=vars)])


def of(catalog: Catalog, run: Run) -> Manifest | None:
    for (content,) in catalog.storage.rows("SELECT content FROM manifests WHERE run = ?", [run.id]):
        fields = json.loads(content)
        return Manifest(**fields | {"tables": [TableState(**table) for table in fields["tables"]]})
    return None


def latest_run(catalog: Catalog, version: Version, fingerprint: str | None = None) -> Run | None:
    """The version's last run that has a manifest and, if one is given, this fingerprint."""
    condition = "id IN (SELECT run FROM manifests) AND fingerprint = coalesce(?, fingerprint)"
    return catalog.last_run(version, condition, [fingerprint])


def remove(catalog: Catalog, runs: Collection[Run]) -> None:
    """Remove the runs' manifests, and the summaries that no other needs."""
    with catalog.transaction() as storage:
        for run in runs:
            storage.rows("DELETE FROM manifests WHERE run = ?", [run.id])
        unused = {id for (id,) in storage.rows("SELECT id FROM part_summaries")}
        for (content,) in storage.rows("SELECT content FROM manifests"):
            unused.difference_update(json.loads(content)["summaries"])
        _remove_summaries(storage, unused)


def summaries(catalog: Catalog, ids: Collection[str]) -> dict[str, PartSummary]:
    if not ids:
        return {}
    among, parameter = catalog.storage.among(ids)
    rows = catalog.storage.rows(f"SELECT id, rows, first, last FROM part_summaries WHERE id {among}", [parameter])
    return {id: PartSummary(*rest) for id, *rest in rows}


def keys_of(catalog: Catalog, id: str) -> bytes | None:
    rows = catalog.storage.rows("SELECT keys FROM part_summaries WHERE id = ?", [id])
    return rows[0][0] if rows else None


def add_summaries(catalog: Catalog, found: Mapping[str, tuple[PartSummary, bytes | None]]) -> None:
    values = [(id, summary.rows, summary.first, summary.last, keys) for id, (summary, keys) in found.items()]
    with catalog.transaction() as storage:
        _remove_summaries(storage, found.keys())
        storage.insert_rows("part_summaries", ("id", "rows", "first", "last", "keys"), values)


def _remove_summaries(storage: Storage, ids: Collection[str]) -> None:
    if ids:
        among, parameter = storage.among(ids)
        storage.rows(f"DELETE FROM part_summaries WHERE id {among}", [parameter])
