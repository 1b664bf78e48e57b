"""Monitoring snapshots in the catalogue."""

import datetime as dt
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from fstore.api.errors import Error
from fstore.state.catalog.catalog import Catalog
from fstore.state.catalog.records import Version

Reading = dict[str, Any]
"""One feature at one stage: its `COLUMNS`, less those that are NULL, and what the report draws."""

COLUMNS = {
    "feature": "VARCHAR",
    "stage": "VARCHAR",
    "rows": "BIGINT",
    "missing_rate": "DOUBLE",
    "distinct_count": "BIGINT",
    **dict.fromkeys(("min", "max", "mean", "std", "outlier_rate", "unseen_rate"), "DOUBLE"),
    **dict.fromkeys(("psi", "js", "ks", "wasserstein", "p_value"), "DOUBLE"),
    "status": "VARCHAR",
    "message": "VARCHAR",
    "type": "VARCHAR",
    "sampled_rows": "BIGINT",
    "rows_ratio": "DOUBLE",
    "staleness": "INTERVAL",
    "imputed_rate": "DOUBLE",
    "out_of_range_rate": "DOUBLE",
    "signals": "MAP(VARCHAR, DOUBLE)",
    **dict.fromkeys(("information_value", "auc", "correlation", "mutual_information"), "DOUBLE"),
    "leakage": "BOOLEAN",
}
_ARROW = {
    "VARCHAR": pa.string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "INTERVAL": pa.duration("s"),
    "MAP(VARCHAR, DOUBLE)": pa.map_(pa.string(), pa.float64()),
}


@dataclass(frozen=True)
class Snapshot:
    view: str
    version: int
    taken_at: dt.datetime
    period: str | None
    kind: str
    """`materialize`, `held back` (a materialisation that was not published), `sources` or `new rows` (by monitor)."""
    reference: str
    """The version or the file that it was compared with."""
    rows: int
    previous_rows: int | None
    features: list[Reading] = field(repr=False)


def add(catalog: Catalog, snapshot: Snapshot) -> None:
    values = vars(snapshot) | {
        "view": snapshot.view.lower(),
        "taken_at": snapshot.taken_at.isoformat(),
        "features": packed(snapshot.features),
    }
    with catalog.transaction() as storage:
        storage.insert("snapshots", values | {"id": storage.next_id("snapshots")})


def stored(catalog: Catalog, view: str | None = None, most: int = 2**62) -> list[Snapshot]:
    """A view's snapshots, or all, oldest first. `most` keeps only the latest."""
    query = "SELECT * FROM snapshots WHERE view = coalesce(?, view) ORDER BY id DESC LIMIT ?"
    return list(map(_read, reversed(catalog.storage.records(query, [view and view.lower(), most]))))


def last_published(catalog: Catalog, version: Version) -> Snapshot | None:
    query = "SELECT * FROM snapshots WHERE view = ? AND version = ? AND kind = 'materialize' ORDER BY id DESC LIMIT 1"
    return next(map(_read, catalog.storage.records(query, [version.view.lower(), version.number])), None)


def _read(record: dict[str, Any]) -> Snapshot:
    return Snapshot(
        **{name: record[name] for name in ("view", "version", "period", "kind", "reference", "rows", "previous_rows")},
        taken_at=dt.datetime.fromisoformat(record["taken_at"]),
        features=unpacked(record["features"], f"a snapshot of {record['view']}"),
    )


def last_rows(catalog: Catalog, view: str, kind: str) -> int | None:
    """How many rows the latest whole snapshot of this kind had."""
    query = "SELECT rows FROM snapshots WHERE view = ? AND kind = ? AND period IS NULL ORDER BY id DESC LIMIT 1"
    found = catalog.storage.rows(query, [view.lower(), kind])
    return found[0][0] if found else None


def table(catalog: Catalog) -> pa.Table:
    """What `fe_snapshots()` gives."""
    return as_table(stored(catalog))


def as_table(snapshots: Iterable[Snapshot]) -> pa.Table:
    schema = {
        "view": pa.string(),
        "version": pa.int64(),
        "taken_at": pa.timestamp("us", "UTC"),
        "period": pa.string(),
        **{name: _ARROW[type] for name, type in COLUMNS.items()},
        "kind": pa.string(),
        "reference": pa.string(),
    }
    rows = [vars(snapshot) | reading for snapshot in snapshots for reading in snapshot.features]
    return pa.Table.from_pylist(rows, pa.schema(schema))


def packed(value: Any) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)


def unpacked(data: bytes, what: str) -> Any:
    try:
        return json.loads(zlib.decompress(data))
    except (zlib.error, TypeError):
        raise Error(f"{what} is damaged: its checksum does not match. Restore a backup.") from None
