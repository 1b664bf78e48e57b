"""What the report says of one view's snapshots, as JSON."""

import datetime as dt
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from fstore.api import types
from fstore.monitoring.findings import RANK, CheckSummary, problems, spoken, subject, summaries
from fstore.state.catalog import Catalog, snapshots
from fstore.state.catalog.snapshots import Reading, Snapshot

Json = dict[str, Any]
_MOST_READ = 1200
_MOST_DRAWN = 60
_SHOWN = (
    *("status", "message", "findings", "judged", "leakage", "signals", "box", "missing_rate", "mean", "psi", "p_value"),
    *("unseen_rate", "out_of_range_rate", "auc", "correlation", "mutual_information"),
)


def snapshot_content(catalog: Catalog, view: str, with_timelines: bool) -> Json:
    taken = snapshots.stored(catalog, view, _MOST_READ)
    standing = _standing(taken)
    found = sorted(
        (summary for group in standing for summary in summaries(group)),
        key=lambda summary: (RANK.index(summary.worst.status), -summary.worst.severity),
    )
    content: Json = {
        "problems": [_problem(summary) for summary in found],
        "has_snapshots": bool(taken),
        "watched": list(dict.fromkeys(subject(one) for group in standing for one in group[-1].features)),
    }
    if with_timelines:
        worst = {one.subject: one for one in reversed(problems(s for group in standing for s in group))}
        content["worst"] = {name: {"status": one.status, **_place(one.snapshot)} for name, one in worst.items()}
        quoted = [*(summary.worst for summary in found), *worst.values()]
        content["timelines"] = _timelines(taken, [problem.snapshot for problem in quoted])
    return content


def moment(value: dt.datetime) -> str:
    return f"{value:%Y-%m-%d %H:%M} UTC"


def _standing(taken: Sequence[Snapshot]) -> list[list[Snapshot]]:
    """The snapshots whose problems still count: those of whole rows, and those of periods.

    The last materialisation stands until the next, with the last `monitor` since. The periods of the last
    `monitor --by` stand until the next one, or until another version is materialised.
    """
    runs = [snapshot for snapshot in taken if snapshot.kind in ("materialize", "held back")][-1:]
    whole = [snapshot for snapshot in taken if snapshot.period is None][-1:]
    periods = _last_periods(taken)
    for run in runs if periods else ():
        if run.kind == "materialize" and run.taken_at > periods[0].taken_at and run.version != periods[0].version:
            periods = []
    return list(filter(None, ([*runs, *(s for s in whole if s not in runs)], periods)))


def _last_periods(taken: Sequence[Snapshot]) -> list[Snapshot]:
    periods = [snapshot for snapshot in taken if snapshot.period is not None]
    return [snapshot for snapshot in periods if snapshot.taken_at == periods[-1].taken_at]


def _place(snapshot: Snapshot) -> Json:
    """How a link names a snapshot."""
    if snapshot.period is None:
        return {"by": "run", "at": f"{snapshot.taken_at:%Y-%m-%dT%H:%M:%S.%f}"}
    return {"by": "period", "at": snapshot.period}


def _problem(summary: CheckSummary) -> Json:
    worst = summary.worst
    return {
        "status": worst.status,
        "severity": _plain(worst.severity),
        "subject": summary.subject,
        "when": summary.when,
        "message": worst.message,
        "link": _place(worst.snapshot) | ({"feature": worst.subject} if worst.stage else {}),
    }


def _timelines(taken: Sequence[Snapshot], quoted: Sequence[Snapshot]) -> list[Json]:
    """The runs, and the periods of the last `monitor --by`; whichever is newer comes first."""
    groups = [_last_periods(taken), [s for s in taken if s.period is None]]
    kept = set(map(id, quoted))
    return [
        _timeline([s for at, s in enumerate(group) if at >= len(group) - _MOST_DRAWN or id(s) in kept])
        for group in sorted(filter(None, groups), key=lambda group: group[-1].taken_at, reverse=True)
    ]


def _timeline(taken: Sequence[Snapshot]) -> Json:
    """Each feature has a reading for each snapshot, or null."""
    features: dict[str, list[Json | None]] = {}
    for at, snapshot in enumerate(taken):
        for reading in snapshot.features:
            features.setdefault(subject(reading), [None] * len(taken))[at] = _plain(_shown(reading))
    described = [
        {name: getattr(snapshot, name) for name in ("reference", "rows", "kind", "version")}
        | {
            "at": _place(snapshot)["at"],
            "label": f"{snapshot.taken_at:%b %d %H:%M:%S}" if snapshot.period is None else snapshot.period,
            "taken_at": moment(snapshot.taken_at),
        }
        for snapshot in taken
    ]
    return {"by": _place(taken[0])["by"], "snapshots": described, "features": features}


def _shown(reading: Reading) -> Json:
    found = {name: reading[name] for name in _SHOWN if name in reading}
    found["was"] = {name: value for name, value in reading.get("was", {}).items() if name in _SHOWN}
    if bins := reading.get("bins"):
        is_moment = types.is_moment(reading["type"])
        labels = [*_labels(bins, is_moment), "missing"]
        sides = {side: bins[side] for side in ("before", "now") if bins[side] and any(bins[side])}
        used = [at for at in range(len(labels)) if any(counts[at] for counts in sides.values())]
        shares = {side: [round(counts[at] / sum(counts), 4) for at in used] for side, counts in sides.items()}
        found |= {"bins": [labels[at] for at in used], **shares, "is_moment": is_moment}
    return found


def _plain(value: Any) -> Any:
    """With numbers that JSON can hold, in no more digits than a time in seconds needs."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.10g}") if math.isfinite(value) else None
    return value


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
