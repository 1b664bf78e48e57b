"""A version planned once, for applying to a few dicts at a time."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fstore.api.quoting import identifier
from fstore.api.tables import Lookup
from fstore.catalog import Version
from fstore.serving.values import MISFITS, reader
from fstore.views.applying import all_inputs, main_input, on_new_rows
from fstore.views.needs import needed
from fstore.views.plans import Bound
from fstore.views.session import Session

_MOST_ROWS = 2000


class Prepared:
    """A prepared statement, which gets its rows from a function. It takes rows whose values have the fitted types."""

    def __init__(
        self, version: Version, session: Session, online: Callable[[Version], Lookup] | None, remote: bool
    ) -> None:
        self._name, self._connection = f"fstore_rows_{uuid.uuid4().hex[:12]}", session.database.connection
        self._rows: list[dict[str, Any]] = []
        main = main_input(version, session)
        records = [r for r, side in all_inputs(version, session) if not side and not r.upstream and r.base_name == main]
        columns = records[0].columns
        self.columns = columns
        # Numbered fields, since a struct's names cannot be all that a column's can.
        self._fields = {name.lower(): (f"c{at}", reader(type)) for at, (name, type) in enumerate(columns.items())}
        self._blank = dict.fromkeys(field for field, _ in self._fields.values())
        plain = {name: type if reader(type) else "BOOLEAN" for name, type in columns.items()}
        struct = ", ".join(f"c{at} {type}" for at, type in enumerate(plain.values()))
        returns = self._connection.sqltype(f"STRUCT({struct})[]")
        self._connection.create_function(self._name, lambda: self._rows, [], returns, side_effects=True)
        items = ", ".join(
            f"{f'c{at}' if reader(type) else f'CAST(NULL AS {type})'} AS {identifier(name)}"
            for at, (name, type) in enumerate(columns.items())
        )
        rows = f"SELECT {items} FROM (SELECT unnest({self._name}(), max_depth := 2))"
        self.bound: Bound = on_new_rows(version, session, rows, online=online, remote=remote)
        leaves = self.bound.leaves()
        wanted = (
            name for leaf, names in zip(leaves, needed(self.bound, session), strict=True) if leaf.fed for name in names
        )
        self.required = list(dict.fromkeys(wanted))
        """The columns that the features depend on."""
        self._required = {self._fields[name.lower()][0] for name in self.required}
        self.spans_rows = bool(self.bound.spans())
        # Any other table could change, and must be opened anew each time.
        is_closed = all(leaf.fed or leaf.online for leaf in leaves)
        self._is_usable = is_closed and not self.spans_rows and all(r.columns == columns for r in records)
        if self._is_usable:
            self._connection.execute(f"PREPARE {self._name} AS {self.bound.sql}")

    def statement(self, rows: Sequence[Any]) -> str | None:
        """SQL that applies the version to the rows, to be run at once. None if they need the general way."""
        if not self._is_usable or not 0 < len(rows) <= _MOST_ROWS:
            return None
        try:
            self._rows = [self._typed(row) for row in rows]
        except MISFITS:
            return None
        return f"EXECUTE {self._name}"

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
        return self._blank | typed
