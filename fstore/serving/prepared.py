"""A version planned once, for applying to a few dicts at a time."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fstore.api.quoting import identifier
from fstore.api.tables import Lookup
from fstore.online.values import MISFITS, reader
from fstore.state.catalog import InputRecord, Version
from fstore.views.applying import for_requests, main_input, on_new_rows
from fstore.views.bound import BoundView
from fstore.views.session import Session

_MOST_ROWS = 2000


class Prepared:
    """A prepared statement, which gets its rows from a function. It takes rows whose values have the fitted types."""

    def __init__(
        self, version: Version, session: Session, online: Callable[[Version], Lookup] | None, remote: bool
    ) -> None:
        self._name, self._connection = f"fstore_rows_{uuid.uuid4().hex[:12]}", session.database.connection
        self._rows: list[dict[str, Any]] = []
        records = _main_records(version, session)
        self.columns = records[0].columns
        # Numbered fields, since a struct's names cannot be all that a column's can.
        self._fields = {name.lower(): (f"c{at}", reader(type)) for at, (name, type) in enumerate(self.columns.items())}
        self._blank = dict.fromkeys(field for field, _ in self._fields.values())
        with session.database.resources.holding() as self._held:
            bound = on_new_rows(version, session, self._rows_query(), online=online, remote=remote)
        self.bound: BoundView = for_requests(bound) if online else bound
        leaves, needed = bound.leaves(), bound.needed()
        upstreams = (leaf.record.upstream for leaf in leaves if leaf.online)
        self.looked_up = [session.versions.pinned(identity) for identity in upstreams if identity]
        """The versions that it reads from the online store."""
        self.required = list(dict.fromkeys(name for at in bound.new_leaves for name in needed[at]))
        """The columns that the features depend on."""
        self._required = {self._fields[name.lower()][0] for name in self.required}
        self.is_alike = all(record.columns == self.columns for record in records)
        self.flow = self.bound.flow()
        self._is_usable = _reads_no_table(bound) and self.is_alike and not self.flow.mixed_by
        self._statements: dict[frozenset[str], str] = {}
        """By the fields that the rows have, of those that a label or kept column is made from."""
        _, sources = bound.plan.value_sources(name for name in bound.columns if not version.tags.is_feature(name))
        self._optional = {(at, name): self._fields[name.lower()][0] for at, name in sources if at in bound.new_leaves}

    def _rows_query(self) -> str:
        """A SELECT of the rows at hand. A column of a type that Python cannot give exactly is NULL."""
        fields, items = [], []
        for at, (name, type) in enumerate(self.columns.items()):
            fields.append(f"c{at} {type if reader(type) else 'BOOLEAN'}")
            items.append(f"{f'c{at}' if reader(type) else f'CAST(NULL AS {type})'} AS {identifier(name)}")
        returns = self._connection.sqltype(f"STRUCT({', '.join(fields)})[]")
        self._connection.create_function(self._name, lambda: self._rows, [], returns, side_effects=True)
        return f"SELECT {', '.join(items)} FROM (SELECT unnest({self._name}(), max_depth := 2))"

    def statement(self, rows: Sequence[Any]) -> str | None:
        """SQL that applies the version to the rows, to be run at once. None if they need the general way."""
        if not self._is_usable or not 0 < len(rows) <= _MOST_ROWS:
            return None
        try:
            typed = [self._typed(row) for row in rows]
        except MISFITS:
            return None
        self._rows = [self._blank | row for row in typed]
        given = frozenset(field for field in self._optional.values() if any(field in row for row in typed))
        if given not in self._statements:
            bound = self.bound.lacking([column for column, field in self._optional.items() if field not in given])
            name = f"{self._name}_{len(self._statements)}"
            self._connection.execute(f"PREPARE {name} AS {bound.sql}")
            self._statements[given] = f"EXECUTE {name}"
        return self._statements[given]

    def _typed(self, row: Any) -> dict[str, Any]:
        if not isinstance(row, Mapping):
            raise TypeError(row)
        typed: dict[str, Any] = {}
        for name, value in row.items():
            if found := self._fields.get(str(name).lower()):
                field, read = found
                if field in typed or (read is None and value is not None):
                    raise ValueError(name)
                typed[field] = None if value is None or read is None else read(value)
        if not self._required <= typed.keys():
            raise ValueError(row)
        return typed


def _main_records(version: Version, session: Session) -> list[InputRecord]:
    """Each place where the version reads the table that new rows stand in for."""
    main = main_input(version, session)
    inputs = session.versions.inputs(version)
    return [record for record, secondary in inputs if not secondary and record.base_name == main]


def _reads_no_table(bound: BoundView) -> bool:
    """A table could change, and must be opened anew each time."""
    return all(leaf.has_new_rows or leaf.online or leaf.is_unread for leaf in bound.leaves())
