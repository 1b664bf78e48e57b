"""Taking the values of rows out of what the catalogue has recorded about them."""

import re
from collections.abc import Collection

from fstore.state.catalog.catalog import Catalog
from fstore.state.catalog.records import Version
from fstore.state.catalog.snapshots import Reading, packed, unpacked
from fstore.state.storage import Storage

_ERASED = "(erased)"
_SINGLE_VALUES = ("min", "max", "box", "bins")
_QUOTED = re.compile(r"'.*'", re.DOTALL)
"""Messages quote the values that they give as examples. This takes all from the first quote to the last."""


def redact(catalog: Catalog, views: Collection[str], columns: Collection[str]) -> None:
    """In the views' snapshots and runs, erase every category's name, and the extremes and bins of these columns.

    Nothing tells which categories came from which rows. Rates and scores stay.
    """
    with catalog.transaction() as storage:
        for view in views:
            _redact_snapshots(storage, "view = ?", [view.lower()], columns)
            _redact_runs(storage, view)


def redact_compared_with(catalog: Catalog, version: Version) -> None:
    """A snapshot that was compared with a version repeats the categories of its profile."""
    with catalog.transaction() as storage:
        _redact_snapshots(storage, "lower(reference) = lower(?)", [version.ref], ())


def move_rows(catalog: Catalog, old: str, new: str, lost: int) -> None:
    """Note that a run's or a dataset's rows are at a new path, less some."""
    with catalog.transaction() as storage:
        storage.rows("UPDATE runs SET rows = rows - ?, path = ?, fingerprint = NULL WHERE path = ?", [lost, new, old])
        query = "UPDATE datasets SET rows = rows - ?, forgotten_rows = forgotten_rows + ?, path = ? WHERE path = ?"
        storage.rows(query, [lost, lost, new, old])


def _redact_snapshots(storage: Storage, where: str, values: list[str], columns: Collection[str]) -> None:
    for id, features in storage.rows(f"SELECT id, features FROM snapshots WHERE {where}", values):
        readings = [_redacted(reading, columns) for reading in unpacked(features, "a snapshot")]
        storage.rows("UPDATE snapshots SET features = ? WHERE id = ?", [packed(readings), id])


def _redact_runs(storage: Storage, view: str) -> None:
    query = "SELECT id, message FROM runs WHERE view = ? AND message IS NOT NULL"
    for id, message in storage.rows(query, [view.lower()]):
        storage.rows("UPDATE runs SET message = ? WHERE id = ?", [_QUOTED.sub(_ERASED, message), id])


def _redacted(reading: Reading, columns: Collection[str]) -> Reading:
    if reading["feature"].rpartition(".")[2].lower() in columns:
        reading = {name: value for name, value in reading.items() if name not in _SINGLE_VALUES}
        if "was" in reading:
            reading["was"] = {name: value for name, value in reading["was"].items() if name not in _SINGLE_VALUES}
    if "labels" in reading.get("bins", {}):
        reading["bins"]["labels"] = [label and _ERASED for label in reading["bins"]["labels"]]
    if "message" in reading:
        reading["message"] = _QUOTED.sub(_ERASED, reading["message"])
    return reading
