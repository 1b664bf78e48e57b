"""What can be wrong with a feature."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fstore.api.errors import listed
from fstore.state.catalog.snapshots import Reading, Snapshot

RANK = ("failed", "degraded", "vanished", "retyped", "fewer rows", "stale", "drifted", "unseen", "weaker", "ok")
"""The statuses, worst first."""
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
class Summary:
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
        return f"{period}, the worst of {self.periods:,} periods" if self.periods > 1 else period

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
        found += [
            Problem(
                reading["status"], subject(reading), reading["message"], snapshot, reading["stage"], _severity(reading)
            )
            for reading in snapshot.features
            if reading["status"] != "ok"
        ]
    return sorted(found, key=_order)


def summaries(snapshots: Iterable[Snapshot]) -> list[Summary]:
    """Worst first. Of an input and an output with one name, the input is quoted, since it is in the data's units."""
    groups: dict[tuple[str, ...], list[Problem]] = {}
    for problem in problems(snapshots):
        # The two stages may have failed different checks, and each must be said.
        is_check = problem.status in ("failed", "degraded")
        name = problem.subject if is_check else problem.subject.removeprefix(f"{problem.stage}.")
        groups.setdefault((problem.status, name), []).append(problem)
    found = [
        Summary(
            next((problem for problem in group if problem.stage == "input"), group[0]),
            len({problem.stage for problem in group}),
            len({problem.snapshot.period for problem in group} - {None}),
        )
        for group in groups.values()
    ]
    return sorted(found, key=lambda summary: _order(summary.worst))


def _order(problem: Problem) -> tuple[int, float]:
    return RANK.index(problem.status), -problem.severity


def _severity(reading: Reading) -> float:
    if reading["status"] == "weaker":
        name = "auc" if "auc" in reading["was"] else "correlation"
        return float(abs(reading["was"][name] - reading.get(name, 0.5 if name == "auc" else 0)))
    return float(reading.get({"unseen": "unseen_rate", "stale": "staleness"}.get(reading["status"], "psi"), 0))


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
