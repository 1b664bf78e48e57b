"""What monitoring adds to fitting and publishing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from fstore.api.errors import Error, listed
from fstore.api.memory import without_collecting
from fstore.api.statistics import Sample
from fstore.monitoring.checks import Failure, Verdict, failures, verdict
from fstore.monitoring.feeds import MonitoredFeed, from_sources
from fstore.monitoring.findings import in_brief, problems, subject
from fstore.monitoring.observer import observing
from fstore.monitoring.readings import ReadingJudge
from fstore.monitoring.reference import Reference, observed, stored_reference
from fstore.monitoring.rules import Rules
from fstore.state.catalog import Version, snapshots
from fstore.state.catalog.records import now
from fstore.state.catalog.snapshots import Reading, Snapshot
from fstore.views.applying import on_sources
from fstore.views.bound import BoundView
from fstore.views.kept import KeptViews
from fstore.views.published import reusing
from fstore.views.session import Session

_SIGNALS = ("imputed_rate", "unseen_rate", "out_of_range_rate", "signals")
_OF_THE_WHOLE = ("rows", "sampled_rows", "rows_ratio", "distinct_count", "min", "max", "staleness")
"""A few parts are smaller, narrower and perhaps older than the whole, and that is no fault."""


@dataclass(frozen=True)
class NewParts:
    """A view on only the parts of its sources that are new or corrected."""

    names: list[str]
    bound: BoundView
    has_own_rows: bool
    """Whether its rows are some of the whole view's, as they are not if it mixes them with older ones."""


@dataclass(frozen=True)
class Inspection:
    verdict: Verdict
    snapshot: Snapshot
    is_own_reference: bool

    def of(self, version: Version) -> Snapshot:
        """The snapshot, once the version has its number."""
        reference = version.ref if self.is_own_reference else self.snapshot.reference
        return replace(self.snapshot, version=version.number or 0, reference=reference)


@without_collecting()
def add_reference(session: Session, version: Version, rules: Rules, kept: KeptViews) -> None:
    """Give a version that is about to be stored the profile of the rows that it learned from."""
    session.report(f"Profiling {version.view}")
    bound = on_sources(version, session)
    if not bound.query.context.fit_where:  # matching rows to that takes the plan of all that is beneath them
        bound = bound.swapped(kept.beneath(bound.inputs))
    with observing(session, bound, also=rules.named) as observer:
        version.profile = observed(version.ref, observer.learned(), version).dumps()


def inspect(
    session: Session, feed: MonitoredFeed, written: str, rules: Rules, new: NewParts | None = None
) -> Inspection:
    """Take the snapshot of a materialisation, whose rows are `written`, and decide whether it may be published."""
    bound, version, moment = feed.bound, feed.bound.version, now()
    session.report(f"Checking {version.view}")
    reuse = reusing(session)
    watched = bound.swapped(lambda input: None if input.secondary else reuse(input))
    with observing(session, watched, written, rules.named) as observer:
        observation = observer.whole(exact_signals=rules.reads(*_SIGNALS))
        if version.number is None:
            own = observed(version.ref, observer.learned() if bound.query.context.fit_where else observation, version)
            version.profile = own.dumps()
        else:
            own = stored_reference(version)
    published = session.catalog.published(version.view)
    last = published and session.catalog.version(published.ref)
    reference = _inherited(last, version, own) if last and last is not version else own
    rows, previous = observation.outputs[0].rows, snapshots.last_rows(session.catalog, version.view, "materialize")
    is_refit = last and last is not version and last.signature == version.signature
    as_before = cache(partial(_outputs_of, last, session)) if last and is_refit else dict
    judge = ReadingJudge(session, bound, reference, feed.faults, as_before)
    readings = judge.readings(observation, session.replayed_at or moment, rows / previous if previous else 1.0)
    if last and last.signature == version.signature:
        readings += _vanished(reference, readings)
    inputs = [reading for reading in readings if reading["stage"] == "input"]
    failed = [(own, fault.message) for fault in feed.faults for own in inputs if fault.is_of(own["feature"])]
    failed += failures(rules, readings, version.tags, reference.name, session.database, True)
    if new and not failed:
        failed = _failures_in(new, readings, reference, rules, session)
    decided = verdict(failed, rules, readings, bound, session.database)
    kind = "held back" if decided.status == "failed" else "materialize"
    snapshot = Snapshot(version.view, 0, moment, None, kind, reference.name, rows, previous, readings)
    if decided.status == "ok":
        decided = replace(decided, message=in_brief(problems([snapshot])))
    return Inspection(decided, snapshot, reference is own)


def _outputs_of(version: Version, session: Session) -> dict[str, Sample]:
    """By name in lower case, what a version makes of the sources as they are now, if it can still read them."""
    with suppress(Error), observing(session, from_sources(version, session).bound) as observer:
        return {sample.name.lower(): sample for sample in observer.whole(exact_signals=False).outputs}
    return {}


def _failures_in(
    new: NewParts, whole: list[Reading], reference: Reference, rules: Rules, session: Session
) -> list[Failure]:
    """Judge the new parts by themselves, so that one bad day cannot hide in a year. Failures are the whole's."""
    with observing(session, new.bound, also=rules.named) as observer:
        observation = observer.whole(exact_signals=rules.reads(*_SIGNALS))
    of_whole = {subject(reading): reading for reading in whole}
    readings = [
        of_whole[subject(own)] | {name: value for name, value in own.items() if name not in _OF_THE_WHOLE}
        for own in ReadingJudge(session, new.bound, reference, []).readings(observation, None, 1.0)
        if own.get("rows") and subject(own) in of_whole and (new.has_own_rows or own["stage"] == "input")
    ]
    failed = failures(rules, readings, new.bound.version.tags, reference.name, session.database, False)
    where = f"That is in the new rows of {listed(new.names, 3)}."
    return [(of_whole[subject(reading)], f"{why} {where}") for reading, why in failed]


def _inherited(last: Version, version: Version, own: Reference) -> Reference:
    """A refit would always match its own profile, so it is held to the last published version's.

    An edit may have changed what the outputs mean, and then only the inputs are.
    """
    old = stored_reference(last)
    if last.signature == version.signature:
        return replace(old, profiles=own.profiles | old.profiles)
    inputs = {key: found for key, found in old.profiles.items() if key[0] == "input"}
    return replace(own, name=old.name, profiles=own.profiles | inputs)


def _vanished(reference: Reference, readings: list[Reading]) -> list[Reading]:
    """The inputs that a star took in before a refit, and no longer finds."""
    seen = {(reading["stage"], reading["feature"].lower()) for reading in readings}
    return [
        {
            "feature": old.name,
            "stage": "input",
            "status": "vanished",
            "rows": None,
            "message": f"{reference.name} read it.",
        }
        for key, old in reference.profiles.items()
        if key[0] == "input" and key not in seen
    ]
