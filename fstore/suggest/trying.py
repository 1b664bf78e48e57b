"""Computing candidates for the sample of labels, with fstore's own views, in a database that holds only samples."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api import types
from fstore.api.errors import Warning
from fstore.api.quoting import identifier
from fstore.frontend.statements import definition, statements
from fstore.project import Project
from fstore.suggest.candidates import Candidate
from fstore.suggest.routes import Anchor, Field, Route, RouteReading
from fstore.suggest.words import spelt, words_of
from fstore.suggest.writing import history, route_view
from fstore.views.fitting import unfitted_version
from fstore.views.planner import bind_inputs, fit_version
from fstore.views.session import Session

_MOST_AGGREGATES = 24
"""In one view. The sweep holds a tree for each."""


class Sandbox:
    def __init__(self, store: Session, labels: pa.Table, as_of: str, seed: int) -> None:
        self._store, self.as_of, self._seed = store, as_of, seed
        self._session = Session(Project(settings={"duckdb": {"memory_limit": "600MB"}}), store.plugins)
        self._session.registry = store.registry
        self.database = self._session.database
        self.labels = labels
        """With a column for each anchor."""
        self._tables: dict[Route, str] = {}
        self._read: dict[RouteReading, pa.ChunkedArray] = {}
        self._numbers = count()

    def close(self) -> None:
        self._session.close()

    def load(self, route: Route, most_cells: int) -> str:
        """Copy the route's rows for the sampled labels, and return their table. Too many events are thinned evenly."""
        source, key, as_of = self._store.database, identifier(route.key.name), identifier(self.as_of)
        asked = source.stage(self.labels.select([route.anchor.column, self.as_of]))
        items = ", ".join(dict.fromkeys(identifier(one.name) for one in (route.key, route.time, *route.fields) if one))
        wanted = "#1::UUID" if route.key.type == "UUID" else "#1"  # it is text in Arrow
        rows = f"FROM {route.rows(route.fields)} WHERE {key} IN (SELECT {wanted} FROM {asked})"
        if route.has_events and route.time:
            time = identifier(route.time.name)
            rows += f" AND isfinite({time}) AND {time} < (SELECT max({as_of}) FROM {asked})"
            [(found,)] = source.rows(f"SELECT count(*) {rows}")
            if found > (most := most_cells // max(len(route.fields) + 2, 10)):
                rows += f" AND hash({key}::VARCHAR, {time}, {self._seed}) % {found} < {most}"
        name = f"sample_{next(self._numbers)}"
        with self.database.resources.holding():
            staged = self.database.stage(source.arrow(f"SELECT {items} {rows}"))
            self.database.rows(f"CREATE TABLE {name} AS FROM {staged}")
        self._tables[route] = name
        return name

    def late_share(self, route: Route, field: Field) -> float:
        """Of the labels whose one row has this field, the share for which it is a date or a year that is to come."""
        x, as_of = f"own.{identifier(field.name)}", f"labels.{identifier(self.as_of)}"
        if types.is_moment(field.type):
            is_late = f"{x} >= {as_of}"
        elif types.is_numeric(field.type) and "year" in words_of(field.name):
            is_late = f"{x} BETWEEN year({as_of}) + 1 AND 2999"
        else:
            return 0
        with self.database.resources.holding():
            [(share,)] = self.database.rows(f"""
                SELECT avg(({is_late})::INTEGER)
                FROM {self.database.stage(self.labels)} AS labels JOIN {self._tables[route]} AS own
                ON own.{identifier(route.key.name)} = labels.{identifier(route.anchor.column)}""")
        return float(share or 0)

    def add_anchor(self, anchor: Anchor) -> None:
        assert anchor.reading is not None
        self._compute([anchor.reading])
        self.labels = self.labels.append_column(anchor.column, self._read[anchor.reading])

    def values(self, candidates: Sequence[Candidate]) -> list[NDArray[np.float32]]:
        """Single precision also hides the last bits, in which parallel sums differ."""
        readings = list(dict.fromkeys(reading for candidate in candidates for reading in candidate.readings))
        self._compute([reading for reading in readings if reading not in self._read])
        columns = {self.as_of: self.labels[self.as_of]} | {one.column: self._read[one] for one in readings}
        items = ", ".join(f"TRY_CAST({one.sql} AS FLOAT) AS c{at}" for at, one in enumerate(candidates))
        with self.database.resources.holding():
            result = self.database.arrow(f"SELECT {items} FROM {self.database.stage(pa.table(columns))}")
        arrays = (column.to_numpy() for column in result.columns)
        return [np.where(np.isfinite(array), array, np.float32("nan")) for array in arrays]

    def _compute(self, readings: Sequence[RouteReading]) -> None:
        for group in _by_view(readings):
            route, number = group[0].route, next(self._numbers)
            columns = ", ".join(spelt(reading.column) for reading in group)
            joined = history("labels", {f"route_{number}": route}, self.as_of)
            script = f"{route_view(f'route_{number}', group, self._tables[route])}\n"
            script += f"CREATE VIEW joined_{number} AS SELECT {columns} FROM {joined}"
            self.database.connection.register("labels", self.labels.select([route.anchor.column, self.as_of]))
            with self.database.resources.holding(), warnings.catch_warnings(action="ignore", category=Warning):
                result = self._rows_of_last(script)
            self._read.update(zip(group, result.columns, strict=True))

    def _rows_of_last(self, script: str) -> pa.Table:
        """The views are bound as drafts. A whole fit would also read their plans, which takes longer than the rows."""
        session = self._session
        for view in filter(None, map(definition, statements(script))):
            session.names.defined[view.name] = view
            unfitted = unfitted_version(view, session, pin=str.lower)
            bound = fit_version(unfitted, bind_inputs(unfitted.inputs, session), session)
            session.versions.drafts[unfitted.identity] = bound.version
        rows = self.database.arrow(bound.sql)
        session.queries.clear()
        return rows


def _by_view(readings: Iterable[RouteReading]) -> Iterator[list[RouteReading]]:
    """Aggregates that want the same windows of one route share a view."""
    by_aggregate: dict[tuple[Route, str], list[RouteReading]] = {}
    for reading in readings:
        by_aggregate.setdefault((reading.route, reading.alias), []).append(reading)
    by_windows: dict[object, list[list[RouteReading]]] = {}
    for (route, _), own in by_aggregate.items():
        by_windows.setdefault((route, frozenset(reading.window for reading in own)), []).append(own)
    for aggregates in by_windows.values():
        for start in range(0, len(aggregates), _MOST_AGGREGATES):
            yield [reading for own in aggregates[start : start + _MOST_AGGREGATES] for reading in own]
