"""From an observation and a reference to a snapshot's rows."""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fstore.api import types
from fstore.api.errors import listed
from fstore.api.quoting import literal
from fstore.api.statistics import Drift, Effectiveness, Profile, Sample, drift
from fstore.monitoring.feeds import Fault
from fstore.monitoring.findings import note, spoken
from fstore.monitoring.observer import Observation
from fstore.monitoring.parts import Signal
from fstore.monitoring.reference import Reference, effectiveness, summarised
from fstore.monitoring.settings import settings_of
from fstore.state.catalog.snapshots import Reading
from fstore.views.bound import BoundView
from fstore.views.session import Session

_RATES = ("imputed", "unseen", "out_of_range")
_NOTICEABLE = 0.05
"""The p-value beneath which a drift is worth a second look."""
_FACETS = {
    None: "",
    "rest": " without the commonest values",
    "unseen": " for the share of new categories",
    "length": " for the lengths",
    "items": " for the contents",
}


class ReadingJudge:
    """Compares observations of one version with one reference."""

    def __init__(
        self,
        session: Session,
        bound: BoundView,
        reference: Reference,
        faults: Sequence[Fault],
        as_before: Callable[[], Mapping[str, Sample]] = dict,
    ) -> None:
        """After a refit, `as_before` gives the outputs that the reference's own state makes of the same rows."""
        self._as_before = as_before
        self._version, self._reference, self._faults = bound.version, reference, faults
        self._settings = settings_of(session.project)
        tagged = bound.tagged()
        label = "" if bound.waits() else self._version.label or ""
        self._quiet = tagged - set(map(str.lower, (*self._version.features, label)))
        """Keys, times and kept columns, which are meant to change, and a label that the newest rows lack."""
        ttl = self._version.tags.ttl
        self._ttl = session.database.rows(f"SELECT epoch({literal(ttl)}::INTERVAL)")[0][0] if ttl else None

    def readings(self, observation: Observation, moment: dt.datetime | None, ratio: float) -> list[Reading]:
        """`moment` is when the rows are expected to be fresh, if they are. `ratio` is of their number to the last."""
        scores, support = effectiveness(observation.outputs, self._version)
        signals: dict[str, list[tuple[Signal, float]]] = {}
        for signal, rate in observation.signals:
            for name in signal.inputs if rate is not None else ():
                signals.setdefault(name.lower(), []).append((signal, rate or 0.0))
        found = []
        for stage, sample in observation.staged():
            reading: Reading = {"feature": sample.name, "stage": stage, "status": "ok", "rows_ratio": ratio}
            if stage == "input":
                reading |= _signalled(signals.get(sample.name.lower()) or signals.get(column_of(sample.name), []))
            self._compare(reading, sample)
            if moment and sample.kind == "moment" and sample.max is not None:
                self._age(reading, moment.timestamp() - sample.max)
            if stage == "output" and sample.name in scores:
                self._score(reading, scores[sample.name], support)
            found.append({name: value for name, value in reading.items() if value is not None})
        for fault in self._faults:
            own = next((r for r in found if r["stage"] == "input" and fault.is_of(r["feature"])), None)
            if own is None:
                found.insert(0, own := {"feature": fault.column, "stage": "input", "status": "ok", "rows": None})
            note(own, fault.status, fault.message)
        return found

    def _compare(self, reading: Reading, sample: Sample) -> None:
        old = self._reference.profiles.get((reading["stage"], sample.name.lower()))
        sample = old.aligned(sample) if old else sample
        new = summarised(sample)
        reading |= new.statistics() | {"type": sample.type, "sampled_rows": len(sample.values), "box": _box(new)}
        if old is None or old.kind != new.kind:
            reading["bins"] = _bins(new, None, new.counts)
            if old and old.missing < old.rows:
                note(reading, "retyped", f"It was {types.spoken(old.type)}, and is now {types.spoken(new.type)}.")
            return
        counts = old.bins.count(sample)
        reading |= {"outlier_rate": old.outliers_in(sample), "bins": _bins(old, old.counts, counts)}
        reading["was"] = {**old.statistics(), "box": _box(old)}
        is_judged = sample.kind != "moment" and column_of(sample.name) not in self._quiet
        if moved := drift(old, new, sample):
            if reading["stage"] == "output" and moved.p_value < _NOTICEABLE:
                moved = self._by_the_data_alone(moved, old, sample.name)
            reading |= vars(moved) | {"judged": is_judged}
            if is_judged and moved.is_drifted(self._settings.psi, self._settings.p_value):
                note(reading, "drifted", f"PSI is {spoken(moved.psi)}{_FACETS[moved.facet]}{_changes(reading, old)}.")
        self._unseen(reading, sample, old, is_judged)

    def _by_the_data_alone(self, moved: Drift, old: Profile, name: str) -> Drift:
        """A refit shifts every scaled value a little, and a repeated one may cross a bin's edge. That is no drift."""
        if (sample := self._as_before().get(name.lower())) is None:
            return moved
        sample = old.aligned(sample)
        with_old_state = drift(old, summarised(sample), sample) if sample.kind == old.kind else None
        return with_old_state if with_old_state and with_old_state.psi < moved.psi else moved

    def _unseen(self, reading: Reading, sample: Sample, old: Profile, is_judged: bool) -> None:
        unseen = old.unseen_in(sample)
        # An encoder knows every category that it was fitted to, where a profile knows those of its sample.
        is_known = "unseen_rate" in reading and self._reference.name == self._version.ref
        if unseen is not None and len(sample.values) and not is_known:
            reading["unseen_rate"] = sum(unseen.values()) / len(sample.values)
        rate = reading.get("unseen_rate") or 0
        if is_judged and rate >= 0.05 + 2 * old.lone_share and rate * sample.rows >= 10:
            examples = f", such as {listed((literal(value[:40]) for value in unseen), 3)}" if unseen else ""
            note(reading, "unseen", f"{rate:.1%} of the rows have a category that is new{examples}.")

    def _age(self, reading: Reading, seconds: float) -> None:
        reading["staleness"] = round(seconds)
        tags = self._version.tags
        is_timestamp = reading["stage"] == "output" and reading["feature"].lower() == (tags.timestamp or "").lower()
        if is_timestamp and self._ttl is not None and seconds > self._ttl:
            note(reading, "stale", f"The newest row is {duration(seconds)} old, and rows expire after {tags.ttl}.")

    def _score(self, reading: Reading, score: Effectiveness, support: int) -> None:
        reading |= vars(score)
        before, now = self._reference.strengths.get(reading["feature"]), score.strength or 0.0
        if before is None:
            return
        name, shown = ("correlation", before) if score.auc is None else ("auc", (before + 1) / 2)
        reading.setdefault("was", {})[name] = shown
        lost, noise = abs(before) - math.copysign(1, before) * now, math.sqrt(1 / support + 1 / self._reference.support)
        if abs(before) >= 0.1 and lost > max(abs(before) / 2, 3 * noise):
            word = name.replace("auc", "AUC")
            note(
                reading, "weaker", f"Its {word} with the label is {spoken(reading[name])} (reference {spoken(shown)})."
            )


def column_of(feature: str) -> str:
    """A column that two inputs have is named `table.column`."""
    return feature.rpartition(".")[2].lower()


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if abs(seconds) >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _signalled(signals: Sequence[tuple[Signal, float]]) -> Mapping[str, Any]:
    """Where several calls signal the same, the greatest share."""
    found: dict[str, Any] = {"signals": {}}
    for signal, rate in sorted(signals, key=lambda pair: pair[1]):
        found["signals"][f"{signal.operator}.{signal.name}"] = rate
        if signal.name in _RATES and len(signal.inputs) == 1:
            found[f"{signal.name}_rate"] = rate
    return found


def _changes(reading: Reading, old: Profile) -> str:
    """What is likeliest to explain a drift."""
    said, now, before = "", reading["missing_rate"], old.missing / old.rows
    if abs(now - before) >= 0.02 and max(now, before) >= 1.5 * min(now, before):
        said = f"; {now:.1%} is missing (reference {before:.1%})"
    if reading["mean"] is None or reading["std"] is None or old.mean is None or old.std is None:
        return said
    shift = abs(reading["mean"] - old.mean)
    if said and shift < old.std / 4:
        return said
    if abs(reading["std"] - old.std) > 4 * shift:
        return f"; the standard deviation is {spoken(reading['std'])} (reference {spoken(old.std)}){said}"
    # A scaled column's mean is 0 but for rounding.
    now, before = (mean if abs(mean) > 1e-9 * old.std else 0 for mean in (reading["mean"], old.mean))
    return f"; the mean is {spoken(now)} (reference {spoken(before)}){said}"


def _box(found: Profile) -> list[float | None] | None:
    return [found.min, *found.quartiles, found.max] if found.quartiles else None


def _bins(owner: Profile, before: list[int] | None, now: list[int]) -> dict[str, Any]:
    named = {"labels": owner.labels} if owner.kind == "category" else {"edges": owner.bins.edges}
    return {**named, "before": before, "now": now}
