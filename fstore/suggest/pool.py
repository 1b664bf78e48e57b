"""The candidates that have been computed, route by route, less those that leak."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fstore.suggest.candidates import Candidate, RouteSurvey, calendar
from fstore.suggest.judging import CandidateValues, FeatureJudge
from fstore.suggest.routes import MOST_LATE, Route, routes_from
from fstore.suggest.schema import SourceTable
from fstore.suggest.trying import Sandbox
from fstore.suggest.words import NameMaker

_MOST_CELLS = 4_000_000
"""Of one route's sample."""
_MOST_ROUTES = 24
_MOST_FIRST = 1500
"""With more first candidates than this, the worse half goes."""
_AT_ONCE = 300
_CHECKED = 120
"""How many of the best are checked for giving the label away."""


class SearchLog:
    """What the search tells its user, and how much time it has left."""

    def __init__(self, report: Callable[[str], None], max_seconds: float | None) -> None:
        self.report, self._max_seconds, self._started = report, max_seconds, time.monotonic()
        self.notes: list[str] = []

    def has_time(self, share: float) -> bool:
        """Whether less than this share of `max_seconds` is gone."""
        if self._max_seconds is None or time.monotonic() - self._started < share * self._max_seconds:
            return True
        self.notes.append(f"The search was cut short, to end in about {self._max_seconds:g} seconds.")
        return False


class CandidatePool:
    def __init__(self, sandbox: Sandbox, judge: FeatureJudge, names: NameMaker, log: SearchLog) -> None:
        self._sandbox, self._judge, self._names, self.log = sandbox, judge, names, log
        self.surveys: dict[Route, RouteSurvey] = {}
        self.values: dict[Candidate, CandidateValues] = {}
        self.first: list[Candidate] = []
        """Those that were tried before any was ranked."""
        self._tried: set[Candidate] = set()
        self._distrusted: set[SourceTable] = set()
        self._leaks: set[str] = set()

    def try_routes(self, routes: Sequence[Route], tables: Sequence[SourceTable], route_names: NameMaker) -> None:
        """The labels' own routes, and then those from what these link to."""
        self.first += self.add(calendar(self._sandbox.as_of, self._names))
        self._try_each(routes)
        taken = {route.anchor.entity for route in routes}
        for survey in sorted(self.surveys.values(), key=lambda one: (one.route.has_events, -one.count)):
            for anchor in survey.anchors():
                if anchor.entity not in taken and self.log.has_time(0.4):
                    taken.add(anchor.entity)
                    self._sandbox.add_anchor(anchor)
                    self._try_each(routes_from(anchor, tables, route_names, self.log.notes))

    def _try_each(self, routes: Iterable[Route]) -> None:
        for route in routes:
            lacks_baseline = not any(candidate.is_baseline for candidate in self.first)
            if len(self.surveys) == _MOST_ROUTES:
                self.log.notes.append(f"Did not try {route.name}: the search follows {_MOST_ROUTES} links at most.")
            elif route.table not in self._distrusted and (lacks_baseline or self.log.has_time(0.4)):
                self._try(route)

    def _try(self, route: Route) -> None:
        self.log.report(f"Trying {route.name}")
        sandbox = self._sandbox
        rows = sandbox.load(route, _MOST_CELLS)
        if not sandbox.database.rows(f"FROM {rows} LIMIT 1") or not (route.has_events or self._is_known_in_time(route)):
            return
        survey = self.surveys[route] = RouteSurvey(route, rows, sandbox.database, self._names, sandbox.as_of)
        self.first += self.add(survey.first_candidates())
        if len(self.first) > _MOST_FIRST:
            best = set(list(self.gains(self.first, self._judge))[: _MOST_FIRST // 2])
            self.values = {one: values for one, values in self.values.items() if one in best or one.is_baseline}
            self.first = list(self.values)

    def _is_known_in_time(self, route: Route) -> bool:
        """Whether a key's one row may be used. Its dates tell: `last_seen` is mostly later than the labels."""
        for field in route.fields:
            if (late := self._sandbox.late_share(route, field)) > MOST_LATE:
                cause = f"for {late:.0%} of the labels, {field.name} is not yet past"
                if route.time is None or field.source != route.time.source:
                    self._leave_out(field.source, cause)
                elif not route.table.settings.get("time"):
                    self.log.notes.append(
                        f'Left out the columns of {route.table.name}: {cause}. Set time = "{field.name}" for it if a '
                        "row becomes known then, or time = false if its other columns never change."
                    )
                    self._distrusted.add(route.table)
                    return False
        return True

    def _leave_out(self, source: str, cause: str) -> None:
        self._leaks.add(source)
        self.log.notes.append(f"Left out {source}: {cause}.")
        self.values = {one: values for one, values in self.values.items() if source not in one.sources}

    def add(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Compute those that are new, and return those that vary."""
        wanted = list(dict.fromkeys(candidates))
        new = [one for one in wanted if one not in self._tried and not one.sources & self._leaks]
        self._tried.update(new)
        for start in range(0, len(new), _AT_ONCE):
            some = new[start : start + _AT_ONCE]
            for candidate, values in zip(some, self._sandbox.values(some), strict=True):
                if len(np.unique(values)) > 1:
                    self.values[candidate] = values
        return [one for one in wanted if one in self.values]

    def columns(self, candidates: Iterable[Candidate]) -> list[CandidateValues]:
        return [self.values[one] for one in candidates]

    def gains(self, candidates: Iterable[Candidate], judge: FeatureJudge) -> dict[Candidate, float]:
        """The best first. One that all but gives the label is left out, and the rest are ranked again."""
        if not (wanted := [one for one in dict.fromkeys(candidates) if one in self.values]):
            return {}
        gains = judge.gains(self.columns(wanted))
        ranked = {wanted[at]: float(gains[at]) for at in np.argsort(-gains, kind="stable")}
        best = list(ranked)[:_CHECKED]
        if not (leaks := [best[at] for at in judge.too_good(self.columns(best))]):
            return ranked
        for leak in leaks:
            if (values := self.values.pop(leak, None)) is None:
                continue
            # Among the few rows that have a rare feature it may be chance, which says nothing of the column.
            if len(leak.readings) == 1 and leak.sources and np.isnan(values).mean() < 0.9:
                self._leave_out(min(leak.sources), f"it all but gives the label, as {leak.name}")
            else:
                self.log.notes.append(f"Left out {leak.name}: it all but gives the label.")
        return self.gains(wanted, judge)
