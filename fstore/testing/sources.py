"""The conformance kit for sources."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.files import Reader, Source

_MOST_TRIED = 5
"""How many of the parts, and of the columns, are read by themselves."""


def check_source(
    setting: Mapping[str, Any] | str,
    change: Callable[[], object] | None = None,
    *,
    plugins: Sequence[object] = (),
    root: Path | str = ".",
) -> None:
    """Raise an `AssertionError` that lists each rule of the contract that a source breaks.

    `setting` is an entry of `[sources]` for a small source that has rows. `change` adds, edits or deletes some of them,
    and is called once. Pass in `plugins` the connector's class, unless it is installed.
    """
    __tracebackhide__ = True
    trial = _Trial(Source.from_setting("example", setting), Path(root), plugins)
    faults = []
    for rule in (trial.repeats, trial.parts_alone, trial.columns_alone):
        faults += _faults_of(rule.__name__, rule)
    if change:
        faults += _faults_of("changes", lambda: trial.changes(change))
    if faults:
        raise AssertionError("\n".join(("The source breaks the contract:", *(f"- {fault}" for fault in faults))))


def _faults_of(name: str, rule: Callable[[], Iterator[str]]) -> list[str]:
    try:
        faults = list(rule())
    except (Error, duckdb.Error) as error:
        faults = [str(error)]
    return [f"{name.replace('_', ' ')}: {fault}" for fault in faults]


class _Trial:
    """Each read has a reader of its own, so that it reaches the connector and no copy."""

    def __init__(self, source: Source, root: Path, plugins: Sequence[object]) -> None:
        self.source, self.root, self.plugins = source, root, plugins

    def repeats(self) -> Iterator[str]:
        first, second = self._state(), self._state()
        if not any(rows for _, rows in first.values()):
            yield "it has no rows. Give it some."
        if [(name, digest) for name, (digest, _) in first.items()] != [(n, d) for n, (d, _) in second.items()]:
            yield "its parts or their digests differ between two listings, though nothing changed."
        elif first != second:
            yield "two reads give other rows, or another order. Sort them."

    def parts_alone(self) -> Iterator[str]:
        for name, (_, rows) in list(self._state().items())[-_MOST_TRIED:]:
            with self._reader() as reader:
                if _rows(reader, reader.select(self.source, parts=[name])) != rows:
                    yield f"the part {name} has other rows when it is read alone."

    def columns_alone(self) -> Iterator[str]:
        with self._reader() as reader:
            query = reader.select(self.source)
            whole, names = _rows(reader, query), reader.connection.sql(query).columns
        for at, name in list(enumerate(names))[-_MOST_TRIED:]:
            with self._reader() as reader:
                alone = _rows(reader, f"SELECT {identifier(name)} FROM ({reader.select(self.source)})")
            if alone != [row[at : at + 1] for row in whole]:
                yield f"the column {name} has other values, or another order, when it is read alone."

    def changes(self, change: Callable[[], object]) -> Iterator[str]:
        before = self._state()
        with self._reader() as reader:
            try:
                with reader.snapshot():
                    reader.parts(self.source)
                    change()
                    held = _rows(reader, reader.select(self.source))
            except (Error, duckdb.Error):
                held = None  # refusing is allowed, and mixing two states is not
        if held is not None and held != [row for _, rows in before.values() for row in rows]:
            yield "a change made after open() shows in the rows. Fix the state in open(), or raise Error."
        after = self._state()
        if [rows for _, rows in before.values()] == [rows for _, rows in after.values()]:
            yield "change() left the rows as they were."
        for name in before.keys() & after.keys():
            if before[name][0] == after[name][0] and before[name][1] != after[name][1]:
                yield f"the rows of the part {name} changed, and its digest did not."

    def _state(self) -> dict[str, tuple[str, list[tuple[Any, ...]]]]:
        """Return each part's digest and rows."""
        with self._reader() as reader, reader.snapshot():
            state: dict[str, tuple[str, list[tuple[Any, ...]]]] = {
                part.name: (part.digest, []) for part in reader.parts(self.source)
            }
            if not all(isinstance(text, str) for name, (digest, _) in state.items() for text in (name, digest)):
                raise Error("a part's name and digest must be text.")
            for *row, name in _rows(reader, reader.select(self.source, part_column="__fe_part")):
                state[name][1].append(tuple(row))
        return state

    @contextmanager
    def _reader(self) -> Iterator[Reader]:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            yield Reader(connection, self.root, self.plugins)


def _rows(reader: Reader, query: str) -> list[tuple[Any, ...]]:
    """Values as text, in which NaN equals itself."""
    return reader.connection.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({query})").fetchall()
