"""What can be wrong with a feature."""

from collections.abc import Iterable
from dataclasses import dataclass

from fstore.api.errors import listed
from fstore.catalog.snapshots import Reading, Snapshot

RANK = ("failed", "degraded", "vanished", "retyped", "fewer rows", "stale", "drifted", "unseen", "weaker", "ok")
"""The statuses, worst first."""
_FALL = 0.5


@dataclass(frozen=True)
class Problem:
    status: str
    subject: str
    message: str
    period: str | None

    def __str__(self) -> str:
        return f"{f'{self.period}: ' if self.period else ''}{self.subject} {self.status}: {self.message}"


def note(reading: Reading, status: str, message: str) -> None:
    """Add a finding. The worst one is the status, and leads the message."""
    is_worst = RANK.index(status) < RANK.index(reading["status"])
    earlier = reading.get("message", "").replace(message, "").strip()
    messages = (message, earlier) if is_worst else (earlier, message)
    reading.update(status=status if is_worst else reading["status"], message=" ".join(filter(None, messages)))


def subject(reading: Reading) -> str:
    return f"{reading['stage']}.{reading['feature']}"


def problems(snapshots: Iterable[Snapshot]) -> list[Problem]:
    """Worst first, and among the drifted, the furthest."""
    found = []
    for snapshot in snapshots:
        if snapshot.previous_rows and snapshot.rows < _FALL * snapshot.previous_rows:
            message = f"{snapshot.rows:,}, down from {snapshot.previous_rows:,}."
            found.append(Problem("fewer rows", snapshot.view, message, snapshot.period))
        flagged = sorted((r for r in snapshot.features if r["status"] != "ok"), key=lambda r: -r.get("psi", 0))
        found += [Problem(r["status"], subject(r), r["message"], snapshot.period) for r in flagged]
    return sorted(found, key=lambda problem: RANK.index(problem.status))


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
