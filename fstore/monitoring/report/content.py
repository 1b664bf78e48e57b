"""What the report says of one view."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from fstore.api import types
from fstore.api.errors import listed
from fstore.catalog import Run, Version, snapshots
from fstore.catalog.snapshots import Reading, Snapshot
from fstore.monitoring.findings import RANK, Problem, problems, spoken, subject
from fstore.views.session import Session

_MOST_READ = 1200
_MOST_DRAWN = 60
_MOST_RUNS = 10
_DRAWN = ("status", "judged", "missing_rate", "psi", "box", "auc", "correlation", "mutual_information")


@dataclass(frozen=True)
class Entry:
    """A problem, with the other periods in which the same feature had it."""

    status: str
    view: str
    subject: str
    anchor: str
    when: str
    message: str


@dataclass(frozen=True)
class Feature:
    anchor: str
    key: str
    status: str
    """The worst in the latest snapshots."""
    reading: Reading
    """The latest with that status."""


@dataclass(frozen=True)
class Node:
    """Something that a version reads, and what that reads in turn."""

    name: str
    kind: str
    beneath: list["Node"]


@dataclass(frozen=True)
class Section:
    id: str
    name: str
    latest: Snapshot | None
    problems: list[Entry]
    features: list[Feature]
    timelines: list[dict[str, Any]]
    versions: list[tuple[Version, list[str]]]
    runs: list[Run]
    lineage: Node

    @property
    def status(self) -> str:
        return min((problem.status for problem in self.problems), key=RANK.index, default="ok")


def section(session: Session, view: str, id: str) -> Section:
    catalog = session.catalog
    taken, versions = snapshots.stored(catalog, view, _MOST_READ), catalog.versions(view)
    current = catalog.current(view)
    # The last materialisation stands until the next, whatever has been monitored since.
    last_run = [snapshot for snapshot in taken if snapshot.kind in ("materialize", "held back")][-1:]
    recent = [s for s in taken if s.taken_at == taken[-1].taken_at or any(s is other for other in last_run)]
    features, name = _features(recent, id), versions[-1].view
    periods = [snapshot for snapshot in taken if snapshot.period is not None]
    timelines = [
        _timeline(title, own[-_MOST_DRAWN:])
        for title, own in (
            ("By period", [s for s in periods if s.taken_at == periods[-1].taken_at]),
            ("By run", [snapshot for snapshot in taken if snapshot.period is None]),
        )
        if own
    ]
    marks = {
        v: ["current"] * (v is current) + [a for a, n in catalog.aliases(view).items() if n == v.number]
        for v in versions
    }
    return Section(
        id,
        name,
        taken[-1] if taken else None,
        _entries(name, recent, {feature.key: feature.anchor for feature in features}, id),
        features,
        timelines if taken and taken[-1].period is not None else timelines[::-1],
        list(reversed(marks.items())),
        [run for run in reversed(catalog.runs()) if run.view == view][:_MOST_RUNS],
        _lineage(current or versions[-1], session),
    )


def _features(recent: Sequence[Snapshot], id: str) -> list[Feature]:
    worst: dict[str, Reading] = {}
    for reading in (reading for snapshot in recent for reading in snapshot.features):
        key = subject(reading)
        if key not in worst or RANK.index(reading["status"]) <= RANK.index(worst[key]["status"]):
            worst[key] = reading
    found = [Feature(f"{id}-{at}", key, r["status"], r) for at, (key, r) in enumerate(worst.items())]
    return sorted(found, key=lambda f: (RANK.index(f.status), f.status != "ok" and -f.reading.get("psi", 0)))


def _entries(view: str, recent: Sequence[Snapshot], anchors: dict[str, str], id: str) -> list[Entry]:
    grouped: dict[tuple[str, str], list[Problem]] = {}
    for problem in problems(recent):
        grouped.setdefault((problem.status, problem.subject), []).append(problem)
    entries = []
    for (status, name), own in grouped.items():
        periods = [problem.period for problem in own if problem.period is not None]
        when = listed(periods, 3) if len(periods) < 4 else f"{len(periods):,} periods"
        message = f"In {own[-1].period}: {own[-1].message}" if len(periods) > 1 and own[-1].period else own[-1].message
        entries.append(Entry(status, view, name if name in anchors else "rows", anchors.get(name, id), when, message))
    return entries


def _timeline(title: str, taken: Sequence[Snapshot]) -> dict[str, Any]:
    """For the charts: each feature's readings, with null for a snapshot that lacks it."""
    features: dict[str, list[Any]] = {}
    for at, snapshot in enumerate(taken):
        for reading in snapshot.features:
            features.setdefault(subject(reading), [None] * len(taken))[at] = _drawn(reading)
    return {
        "title": title,
        "periodic": taken[0].period is not None,
        "labels": [s.period if s.period is not None else f"{s.taken_at:%b %d %H:%M:%S}" for s in taken],
        "references": [snapshot.reference for snapshot in taken],
        "rows": [snapshot.rows for snapshot in taken],
        "features": features,
    }


def _drawn(reading: Reading) -> dict[str, Any]:
    found = {name: reading[name] for name in _DRAWN if name in reading}
    found["was"] = {name: value for name, value in reading.get("was", {}).items() if name in _DRAWN}
    if bins := reading.get("bins"):
        is_moment = types.is_moment(reading["type"])
        labels = [*_labels(bins, is_moment), "missing"]
        sides = {side: bins[side] for side in ("before", "now") if bins[side] and any(bins[side])}
        used = [at for at in range(len(labels)) if any(counts[at] for counts in sides.values())]
        shares = {side: [round(counts[at] / sum(counts), 4) for at in used] for side, counts in sides.items()}
        found |= {"bins": [labels[at] for at in used], **shares, "moment": is_moment}
    return found


def _labels(bins: dict[str, Any], is_moment: bool) -> list[str]:
    if "labels" in bins:
        return [*("(rare)" if label is None else label for label in bins["labels"]), "(other)"]
    if not (edges := bins["edges"]):
        return ["present"]

    def shown(edge: float) -> str:
        if is_moment and abs(edge) < 3e10:
            return f"{dt.datetime(1970, 1, 1) + dt.timedelta(seconds=edge):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return spoken(round(edge) if 1000 <= abs(edge) < 1e12 else round(edge, 300) + 0.0)

    # A value with a bin to itself has a second edge just below it.
    tied = [math.nextafter(low, math.inf) == high for low, high in pairwise(edges)]
    named = zip(edges, [False, *tied], [*tied, False], strict=True)
    labels = [
        shown(edge) if is_own else f"{'<' if is_below else '≤'} {shown(edge)}" for edge, is_own, is_below in named
    ]
    return [*labels, f"> {shown(edges[-1])}"]


def _lineage(version: Version, session: Session) -> Node:
    beneath = [
        _lineage(session.pinned(record.upstream), session)
        if record.upstream
        else Node(record.name, record.source["path"] if record.source else record.kind, [])
        for record in version.inputs
    ]
    return Node(version.ref, ", ".join(dict.fromkeys(call.operator for call in version.calls)) or "view", beneath)
