"""A version planned once, for applying to a few dicts at a time."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.api.tables import Lookup
from fstore.serving.fields import Fields, Typed
from fstore.state.catalog import Version
from fstore.values.forms import for_fetching, for_function, is_held
from fstore.views.applying import for_requests, main_records, on_new_rows
from fstore.views.bound import BoundView
from fstore.views.session import Session
from fstore.views.versions import Versions

_MOST_ROWS = 300
"""More are quicker by way of Arrow, though the view is then bound again."""


class Prepared:
    """A prepared statement, which gets its rows from a function. It takes rows whose values have the fitted types."""

    def __init__(
        self, version: Version, session: Session, online: Callable[[Version], Lookup] | None, remote: bool
    ) -> None:
        self._name, self._connection = f"fstore_rows_{uuid.uuid4().hex[:12]}", session.database.connection
        self._rows: list[dict[str, Any]] = []
        records = main_records(version, session)
        self.columns = records[0].columns
        # Numbered, since a struct's names cannot be all that a column's can.
        self._struct_fields = {name: f"c{at}" for at, name in enumerate(self.columns)}
        self._blank = dict.fromkeys(self._struct_fields.values())
        self._encoders = {name: for_function(type) for name, type in self.columns.items() if _can_be_given(type)}
        with session.database.resources.holding() as self._held:
            bound = on_new_rows(version, session, self._rows_query(), online=online, remote=remote)
        self.bound: BoundView = for_requests(bound) if online else bound
        self.looked_up, needed = looked_up(bound, session.versions), bound.needed()
        self.required = list(dict.fromkeys(name for at in bound.new_leaves for name in needed[at]))
        """The columns that the features depend on."""
        read = {name for at in bound.new_leaves for name in self.bound.needed(self.bound.columns)[at]}
        self.fields = Fields({name: type for name, type in self.columns.items() if name in read}, self.required)
        self.is_alike = all(record.columns == self.columns for record in records)
        self.flow = self.bound.flow()
        self._is_usable = _reads_no_table(bound) and self.is_alike and not self.flow.mixed_by
        self._statements: dict[tuple[frozenset[str], bool], str] = {}
        """By the fields that the rows have, of those that a label or kept column is made from."""
        _, sources = bound.plan.value_sources(name for name in bound.columns if not version.tags.is_feature(name))
        self._optional = {(at, name) for at, name in sources if at in bound.new_leaves}

    def _rows_query(self) -> str:
        """A SELECT of the rows at hand. A column of a type that Python cannot give is NULL."""
        fields, items = [], []
        for name, type in self.columns.items():
            is_given = name in self._encoders
            field = self._struct_fields[name]
            fields.append(f"{field} {type if is_given else 'BOOLEAN'}")
            items.append(f"{f'fields.{field}' if is_given else f'CAST(NULL AS {type})'} AS {identifier(name)}")
        returns = self._connection.sqltype(f"STRUCT({', '.join(fields)})[]")
        self._connection.create_function(self._name, lambda: self._rows, [], returns, side_effects=True)
        return f"SELECT {', '.join(items)} FROM (SELECT unnest({self._name}()) AS fields)"

    def statement(self, rows: Sequence[Any], as_fetched: bool = False) -> str | None:
        """SQL that applies the version to the rows, to be run at once. None if they need the general way.

        If `as_fetched`, its rows are for `values.forms.decoded`.
        """
        if not self._is_usable or not 0 < len(rows) <= _MOST_ROWS:
            return None
        try:
            typed = self.fields.typed(rows)
        except Error:
            return None
        if not all(row.is_exact and not row.widened for row in typed):
            return None
        self._rows = list(map(self._as_struct, typed))
        given = frozenset(name for _, name in self._optional if any(name not in row.absent for row in typed))
        if (given, as_fetched) not in self._statements:
            bound = self.bound.lacking([(at, name) for at, name in self._optional if name not in given])
            name = f"{self._name}_{len(self._statements)}"
            query = for_fetching(bound.sql, bound.columns.values()) if as_fetched else bound.sql
            self._connection.execute(f"PREPARE {name} AS {query}")
            self._statements[given, as_fetched] = f"EXECUTE {name}"
        return self._statements[given, as_fetched]

    def _as_struct(self, row: Typed) -> dict[str, Any]:
        given = ((name, value) for name, value in row.values.items() if value is not None)
        return self._blank | {self._struct_fields[name]: self._encoders[name](value) for name, value in given}


def looked_up(bound: BoundView, versions: Versions) -> list[Version]:
    """The versions that it reads from the online store."""
    upstreams = (leaf.record.upstream for leaf in bound.leaves() if leaf.online)
    return [versions.pinned(identity) for identity in upstreams if identity]


def _can_be_given(type: str) -> bool:
    return is_held(type) and type != types.NULL


def _reads_no_table(bound: BoundView) -> bool:
    """A table could change, and must be opened anew each time."""
    return all(leaf.has_new_rows or leaf.online or leaf.is_unread for leaf in bound.leaves())
