"""Taking the values of rows out of what the catalogue has recorded about them."""

import re
import sqlite3
from collections.abc import Collection

from fstore.state.catalog.catalog import Catalog
from fstore.state.catalog.records import Version
from fstore.state.catalog.snapshots import Reading, packed, unpacked

_ERASED = "(erased)"
_SINGLE_VALUES = ("min", "max", "box", "bins")
_QUOTED = re.compile(r"'.*'", re.DOTALL)
"""Messages quote the values that they give as examples. This takes all from the first quote to the last."""


def redact(catalog: Catalog, views: Collection[str], columns: Collection[str]) -> None:
    """In the views' snapshots and runs, erase every category's name, and the extremes and bins of these columns.

    Nothing tells which categories came from which rows. Rates and scores stay.
    """
    with catalog.storage.transaction() as connection:
        for view in views:
            _redact_snapshots(connection, "view = ?", [view.lower()], columns)
            _redact_runs(connection, view)


def redact_compared_with(catalog: Catalog, version: Version) -> None:
    """A snapshot that was compared with a version repeats the categories of its profile."""
    with catalog.storage.transaction() as connection:
        _redact_snapshots(connection, "lower(reference) = lower(?)", [version.ref], ())


def subtract_rows(catalog: Catalog, path: str, count: int) -> None:
    """Note that rows have been taken out of a run's or a dataset's file."""
    values = {"path": path, "count": count}
    with catalog.storage.transaction() as connection:
        connection.execute("UPDATE runs SET rows = rows - :count WHERE path = :path", values)
        connection.execute(
            "UPDATE datasets SET rows = rows - :count, forgotten_rows = forgotten_rows + :count WHERE path = :path",
            values,
        )


def _redact_snapshots(connection: sqlite3.Connection, where: str, values: list[str], columns: Collection[str]) -> None:
    for id, features in connection.execute(f"SELECT id, features FROM snapshots WHERE {where}", values).fetchall():
        readings = [_redacted(reading, columns) for reading in unpacked(features, "a snapshot")]
        connection.execute("UPDATE snapshots SET features = ? WHERE id = ?", [packed(readings), id])


def _redact_runs(connection: sqlite3.Connection, view: str) -> None:
    query = "SELECT id, message FROM runs WHERE view = ? AND message IS NOT NULL"
    for id, message in connection.execute(query, [view.lower()]).fetchall():
        connection.execute("UPDATE runs SET message = ? WHERE id = ?", [_QUOTED.sub(_ERASED, message), id])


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
