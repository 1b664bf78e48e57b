"""Saved training sets in the catalogue."""

import datetime as dt
import json
from dataclasses import dataclass

from fstore.api.errors import Error, suggest
from fstore.state.catalog.catalog import Catalog


@dataclass(frozen=True)
class Dataset:
    """A version's rows as they were on one day."""

    name: str
    view: str
    version: int
    saved_at: dt.datetime
    rows: int
    path: str
    """Its Parquet file, among the stored ones."""
    sources: dict[str, str]
    """The digest that each source had."""
    forgotten_rows: int = 0
    """How many rows `forget` has taken out since, which is the only way in which it changes."""

    @property
    def ref(self) -> str:
        return f"{self.view}@{self.version}"


def add(catalog: Catalog, dataset: Dataset) -> None:
    values = vars(dataset) | {"saved_at": dataset.saved_at.isoformat(), "sources": json.dumps(dataset.sources)}
    with catalog.transaction() as storage:
        storage.insert("datasets", values)


def remove(catalog: Catalog, dataset: Dataset) -> None:
    with catalog.transaction() as storage:
        storage.rows("DELETE FROM datasets WHERE name = ?", [dataset.name])


def stored(catalog: Catalog) -> list[Dataset]:
    """All of them, oldest first."""
    return [
        Dataset(
            **{**row, "saved_at": dt.datetime.fromisoformat(row["saved_at"]), "sources": json.loads(row["sources"])}
        )
        for row in catalog.storage.records("SELECT * FROM datasets ORDER BY saved_at")
    ]


def named(catalog: Catalog, name: str) -> Dataset:
    known = {dataset.name.lower(): dataset for dataset in stored(catalog)}
    if name.lower() not in known:
        remedy = suggest(name, known) or " Save one with: fstore dataset save NAME VIEW"
        raise Error(f"there is no dataset named {name}.{remedy}")
    return known[name.lower()]
