"""What can be wrong with a feature."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fstore.api.errors import listed
from fstore.state.catalog.snapshots import Reading, Snapshot

RANK = ("failed", "degraded", "vanished", "retyped", "fewer rows", "stale", "drifted", "unseen", "weaker", "ok")
"""The statuses, worst first."""
_MEASURED = ("fewer rows", "stale", "drifted", "unseen", "weaker")
"""The statuses that come in degrees. A check, say, only holds or fails."""
_FALL = 0.5


@dataclass(frozen=True)
class Problem:
    status: str
    subject: str
    message: str
    snapshot: Snapshot = field(repr=False)
    stage: str | None = None
    """None for a problem of the whole view."""
    severity: float = 0.0
    """Orders the problems that have one status."""


@dataclass(frozen=True)
class CheckSummary:
    """A feature's problem, said once for all the periods and stages that have it."""

    worst: Problem
    stages: int
    periods: int

    @property
    def subject(self) -> str:
        return f"{self.worst.subject} (and output)" if self.stages > 1 else self.worst.subject

    @property
    def when(self) -> str:
        period = self.worst.snapshot.period
        if period is None:
            return ""
        which = "worst" if self.worst.status in _MEASURED else "last"
        return f"{period}, the {which} of {self.periods:,} periods" if self.periods > 1 else period

    def __str__(self) -> str:
        when = f" in {self.when}" if self.when else ""
        return f"{self.subject} {self.worst.status}{when}: {self.worst.message}"


def note(reading: Reading, status: str, message: str) -> None:
    """Add a finding. The worst one is the status, and leads the message."""
    is_worst = RANK.index(status) < RANK.index(reading["status"])
    earlier = reading.get("message", "").replace(message, "").strip()
    messages = (message, earlier) if is_worst else (earlier, message)
    reading["findings"] = list(dict.fromkeys([*reading.get("findings", []), status]))
    reading.update(status=status if is_worst else reading["status"], message=" ".join(filter(None, messages)))


def subject(reading: Reading) -> str:
    return f"{reading['stage']}.{reading['feature']}"


def problems(snapshots: Iterable[Snapshot]) -> list[Problem]:
    """Worst first: by status, and then by severity."""
    found = []
    for snapshot in snapshots:
        if snapshot.previous_rows and snapshot.rows < _FALL * snapshot.previous_rows:
            message = f"{snapshot.rows:,}, down from {snapshot.previous_rows:,}."
            lost = 1 - snapshot.rows / snapshot.previous_rows
            found.append(Problem("fewer rows", snapshot.view, message, snapshot, None, lost))
        found += [_problem(snapshot, one, one["status"]) for one in snapshot.features if one["status"] != "ok"]
    return sorted(found, key=_order)


def _problem(snapshot: Snapshot, reading: Reading, status: str) -> Problem:
    return Problem(status, subject(reading), reading["message"], snapshot, reading["stage"], _severity(reading, status))


def summaries(snapshots: Sequence[Snapshot]) -> list[CheckSummary]:
    """Worst first. An input speaks for the output of its name if both are worst in the same snapshot."""
    groups: dict[tuple[str, str], list[Problem]] = {}
    for problem in problems(snapshots):
        groups.setdefault((problem.status, problem.subject), []).append(problem)
    for snapshot in snapshots:  # a period may be the worst for one finding, though another leads there
        for reading in snapshot.features:
            for status in set(reading.get("findings", ())) - {reading["status"]}:
                groups.get((status, subject(reading)), []).append(_problem(snapshot, reading, status))
    places = {id(snapshot): at for at, snapshot in enumerate(snapshots)}
    worst = {
        key: max(group, key=lambda one: one.severity if one.status in _MEASURED else places[id(one.snapshot)])
        for key, group in groups.items()
    }
    echoes = {}
    for (status, name), problem in worst.items():
        # The two stages may have failed different checks, and each must be said.
        if problem.stage == "input" and status not in ("failed", "degraded"):
            output = status, "output" + name.removeprefix("input")
            if output in worst and worst[output].snapshot is problem.snapshot:
                echoes[status, name] = output
    said_by_input = set(echoes.values())
    found = [
        CheckSummary(worst[key], 1 + (key in echoes), len({problem.snapshot.period for problem in group} - {None}))
        for key, group in groups.items()
        if key not in said_by_input
    ]
    return sorted(found, key=lambda summary: _order(summary.worst))


def _order(problem: Problem) -> tuple[int, float]:
    return RANK.index(problem.status), -problem.severity


def _severity(reading: Reading, status: str) -> float:
    if status == "weaker":
        name = "auc" if "auc" in reading["was"] else "correlation"
        return float(abs(reading["was"][name] - reading.get(name, 0.5 if name == "auc" else 0)))
    return float(reading.get({"unseen": "unseen_rate", "stale": "staleness"}.get(status, "psi"), 0))


def in_brief(found: Iterable[Problem]) -> str | None:
    """One line, such as `drifted: input.age, output.age`."""
    grouped: dict[str, list[str]] = {}
    for problem in found:
        grouped.setdefault(problem.status, []).append(
            problem.message.rstrip(".") if problem.status == "fewer rows" else problem.subject
        )
    return "; ".join(f"{status}: {listed(names, 4)}" for status, names in grouped.items()) or None


def spoken(value: object) -> str:
    if value is None:
        return "NULL"
    return f"{value:.4g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)
