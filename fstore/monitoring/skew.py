"""Served rows computed again offline, and why those that differ do."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from fstore.api.quoting import identifier
from fstore.engine.database import errors_at
from fstore.files import Source
from fstore.monitoring.served import feature_items, recorded, requests, staged
from fstore.state.catalog import Version
from fstore.state.served import Served
from fstore.values.comparing import is_close
from fstore.views.applying import on_new_rows
from fstore.views.inputs import source_of
from fstore.views.session import Session
from fstore.views.volatile import volatile_call

ServedValues = Sequence[Any]
"""One for each of a version's columns."""
_SCHEMA = pa.schema(
    {"feature": pa.string(), "rows": pa.int64(), "differing": pa.int64(), "example": pa.string(), "cause": pa.string()}
)
_TOLERANCE = 1e-9
"""Sums differ in their last digits with the order of their terms."""
_ROWS_TRACED = 3
"""For each feature. Finding a row's cause takes a query."""
_STATUSES = {
    "not_found": "the online store had no row of {} for the key",
    "expired": "the row of {} had expired",
    "not_yet_known": "the request asked for a time before those that the online store held of {}",
}


def skew_table(ref: str, session: Session) -> pa.Table:
    """What `fe_skew` gives: a row for each feature, with those that differ most first."""
    found: dict[str, dict[str, Any]] = {}
    with session.reader.snapshot(), session.database.resources.holding():
        for version, rows in recorded(ref, session):
            with errors_at(version.ref):
                for one in _Comparison(version, rows, session).features():
                    total = found.setdefault(one["feature"], {"rows": 0, "differing": 0})
                    total |= one | {name: total[name] + one[name] for name in ("rows", "differing")}
    return pa.Table.from_pylist(sorted(found.values(), key=lambda one: -one["differing"]), _SCHEMA)


class _Comparison:
    def __init__(self, version: Version, rows: Sequence[Served], session: Session) -> None:
        self._version, self._rows, self._session = version, rows, session
        self._served = session.database.rows(
            f"SELECT {feature_items(version, True)} FROM {staged(rows, session.database)}"
        )
        self._bound = on_new_rows(version, session, requests(version, rows[:1], session))
        self._offline = self._computed(rows)
        self._as_it_was = cache(self._without_later_pushes)

    def features(self) -> Iterator[dict[str, Any]]:
        for name in self._version.features:
            place = list(self._version.columns).index(name)
            pairs = enumerate(zip(self._served, self._offline, strict=True))
            differing = [at for at, (served, offline) in pairs if not _agree(served, offline, place)]
            found = {"feature": name, "rows": len(self._rows), "differing": len(differing)}
            if differing:
                traced = differing[:: math.ceil(len(differing) / _ROWS_TRACED)]
                causes = dict.fromkeys(self._cause(at, name, place) for at in traced)
                found |= {"example": self._example(differing[0], place), "cause": "; ".join(causes)}
            yield found

    def _computed(self, rows: Sequence[Served]) -> list[ServedValues | None]:
        """Each request's row offline, or None if the view drops it. A batch is halved until the two can be paired."""
        if len(rows) == 1 or self._bound.flow().in_order:
            bound = on_new_rows(self._version, self._session, requests(self._version, rows, self._session))
            names = ", ".join(map(identifier, self._version.columns))
            results: list[ServedValues | None] = list(self._session.database.rows(f"SELECT {names} FROM ({bound.sql})"))
            if len(results) == len(rows):
                return results
            if len(rows) == 1:
                return [None]
        return self._computed(rows[: len(rows) // 2]) + self._computed(rows[len(rows) // 2 :])

    def _without_later_pushes(self, at: int) -> ServedValues | None:
        with self._session.reader.pushed_until(self._rows[at].served_at):
            return self._computed([self._rows[at]])[0]

    def _example(self, at: int, place: int) -> str:
        offline = self._offline[at]
        computed = "no row" if offline is None else _shown(offline[place])
        return f"served {_shown(self._served[at][place])}, offline {computed}, for {self._rows[at].request:.200}"

    def _cause(self, at: int, name: str, place: int) -> str:
        session, row, leaves = self._session, self._rows[at], self._bound.leaves()
        read = [leaves[leaf] for leaf in sorted(self._bound.plan.value_sources([name])[0])]
        found = (source_of(leaf.record, session) for leaf in read if not leaf.has_new_rows)
        sources = {source.name or source.path: source for source in found if source}
        pushed = [name for name, source in sources.items() if session.reader.last_pushed(source) > row.served_at]
        if pushed and _agree(self._served[at], self._as_it_was(at), place):
            return f"rows of {' or '.join(pushed)} arrived late: they were pushed after the request"
        if call := volatile_call(self._bound):
            return f"the view calls {call}"
        if changed := [name for name, source in sources.items() if self._changed_since_load(source, row)]:
            return f"rows of {' or '.join(changed)} arrived late: its files changed after the load that was served"
        for version, status in json.loads(row.lookups).items():
            if status in _STATUSES:
                return _STATUSES[status].format(version)
        return "the online store was behind its sources, or the view looks up the latest row and not a time's"

    def _changed_since_load(self, source: Source, row: Served) -> bool:
        """Whether a local file is newer than the last run, before the request, of a view that it looked up."""
        looked_up = {ref.lower() for ref in json.loads(row.lookups)}
        starts = [run.started_at.timestamp() for run in self._session.catalog.runs() if run.ref in looked_up]
        loaded = max((start for start in starts if start * 1e6 < row.served_at), default=row.served_at / 1e6)
        return any(os.stat(path).st_ctime > loaded for path in self._session.reader.local_files(source))


def _agree(served: ServedValues, offline: ServedValues | None, place: int) -> bool:
    return offline is not None and is_close(served[place], offline[place], _TOLERANCE, _TOLERANCE / 1000)


def _shown(value: Any) -> str:
    return "NULL" if value is None else f"{value:.12g}" if isinstance(value, float) else f"{value!s:.80}"
