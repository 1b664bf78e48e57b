"""Refusing a pushed value that would fail a `min` or `max` check, and so stop every later run from publishing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.database import empty, errors_at
from fstore.files.pushed import as_table, typed_items
from fstore.monitoring.checks import passed
from fstore.monitoring.rules import Rule, rules_of
from fstore.online.progress import pushed_sources
from fstore.state.catalog import Version, snapshots
from fstore.state.catalog.snapshots import Reading
from fstore.values import Row, moment
from fstore.views.planner import APPLYING, Tables, bind
from fstore.views.session import Session


@dataclass
class _Bound:
    check: Rule
    reading: Reading
    """From the last snapshot that passed, with the extremes of what has been accepted since."""
    field: str | None
    """The source's column that has the feature's values, or None if the view must compute them."""


class Bounds:
    """Those of one version, for the rows of one source. Make it under the session's lock."""

    def __init__(self, version: Version, name: str, session: Session) -> None:
        self._version, self._session, self._bounds = version, session, list[_Bound]()
        rules = rules_of(session.catalog.own_definition(version), version, session.database)
        checks = [check for check in rules.checks if {"min", "max"}.intersection(check.metrics)]
        if not checks or (snapshot := snapshots.last_published(session.catalog, version)) is None:
            return
        self._source, record = pushed_sources(version, session)[name]
        self._columns = record.columns
        tables = Tables(lambda one, _: empty(one.columns) if one.base_name == name else None, dry=True)
        with session.database.resources.holding() as self._held:
            self._shape = shape = bind(version, session, APPLYING, tables)
        is_alone = len(shape.leaves()) == 1 and not version.tags.windows
        flow = shape.plan.rows([0]) if is_alone else None
        is_computable = flow is not None and flow.is_row_wise
        is_read_directly = any(one.base_name == name and not one.secondary for one in version.inputs)
        for reading in snapshot.features:
            feature = reading["feature"]
            column = feature.removeprefix(f"{record.name}.")
            if reading["stage"] == "input" and is_read_directly and column in self._columns:
                field = column
            elif reading["stage"] == "output" and is_computable and feature in version.columns:
                copy = shape.plan.copy_of(feature) if flow and not flow.filtered else None
                field = copy.name if copy else None
            else:
                continue
            if "min" in reading and column.lower() not in rules.fallbacks:
                covering = (c for c in checks if any(target.covers(reading, version.tags) for target in c.targets))
                self._bounds += [_Bound(check, dict(reading), field) for check in covering]

    def refuse_beyond(self, rows: Sequence[Row], values: Sequence[str]) -> None:
        """`values` are the rows as JSON. DuckDB is asked only about a value beyond all those before it."""
        for bound in self._bounds if rows else ():
            found = [row.get(bound.field) for row in rows] if bound.field else self._extremes(bound, values)
            numbers = [number for number in map(_number, found) if number is not None]
            reading = bound.reading
            wider = reading | {"min": min([reading["min"], *numbers]), "max": max([reading["max"], *numbers])}
            if wider == reading:
                continue
            with self._session.lock, errors_at(bound.check.place):
                before, after = passed(bound.check, [reading, wider], self._session.database)
            if before and not after:
                extremes = " or ".join(f"{wider[end]:.12g}" for end in ("min", "max") if wider[end] != reading[end])
                raise Error(
                    f"{reading['feature']} = {extremes} would fail the check {bound.check.spelling} of "
                    f"{self._version.ref} at {bound.check.place}, and stop its runs. Correct the value, or the check."
                )
            bound.reading = wider

    def _extremes(self, bound: _Bound, values: Sequence[str]) -> Sequence[Any]:
        database, name = self._session.database, bound.reading["feature"]
        value = f"epoch({identifier(name)})" if types.is_moment(self._version.columns[name]) else identifier(name)
        with self._session.lock, database.resources.holding(), errors_at(self._version.ref):
            table = database.stage(as_table(list(enumerate(values))))
            rows = f"SELECT {typed_items(self._columns, self._source)} FROM {table}"
            view = self._shape.over(self._shape.body, lambda input: None if input.record.upstream else rows)
            return database.rows(
                f"SELECT min(x), max(x) FROM (SELECT {value}::DOUBLE AS x FROM ({view})) WHERE isfinite(x)"
            )[0]


def _number(value: Any) -> float | None:
    """As a snapshot has it: a time is in seconds, and what is not finite does not count."""
    if value is None or isinstance(value, str):
        return None
    number = moment(value).timestamp() if hasattr(value, "year") else float(value)
    return number if abs(number) < float("inf") else None
