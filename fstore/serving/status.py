"""How the store is, for whoever is on call. It changes nothing."""

import datetime as dt
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from fstore.api.errors import Error
from fstore.files import Source
from fstore.ingest import topic
from fstore.ingest.checking import Checker, Needs
from fstore.ingest.feed import Feed
from fstore.monitoring.readings import duration
from fstore.online.progress import Progress, pushed_sources, read_progress
from fstore.online.revisions import read_revision
from fstore.serving.answers import Answers
from fstore.state.catalog import Run, Version
from fstore.state.catalog.records import now
from fstore.views.service import aliased, in_service, relied_on

T = TypeVar("T")
_BROKER_SECONDS = 3.0
_STALL_SECONDS = 3.0
"""How long messages may wait with no offset moving."""
_MOST_SECONDS_BEHIND = 60
_RECENT = dt.timedelta(days=1)


@dataclass(frozen=True)
class AliasStatus:
    alias: str
    version: str
    fault: str | None
    """Why it cannot be served."""


@dataclass(frozen=True)
class OnlineStatus:
    """Of a version that is in service and in the online store."""

    version: str
    loaded_at: dt.datetime | None
    """When the run whose rows are online ended."""
    data_age_seconds: float | None
    rows_behind: int = 0
    """The pushed rows and deletes that it should have by now, and lacks."""
    seconds_behind: float = 0.0
    rows_deferred: int = 0
    """Those that it gets with its next load."""


@dataclass(frozen=True)
class TopicStatus:
    source: str
    waiting: int | None
    """Messages that are not stored yet. None if the broker cannot say."""
    rejected: int
    last_rejected_at: dt.datetime | None
    fault: str | None = None


@dataclass
class Status:
    aliases: list[AliasStatus] = field(default_factory=list)
    online: list[OnlineStatus] = field(default_factory=list)
    topics: list[TopicStatus] = field(default_factory=list)
    last_failure: Run | None = None
    problems: list[str] = field(default_factory=list)
    """What someone should act on."""


def status(answers: Answers) -> Status:
    """A part that cannot be asked is among the problems, and the others are still shown."""
    found, gauges = Status(), Gauges(answers)

    def asked(part: Callable[[], list[T]]) -> list[T]:
        try:
            return part()
        except Error as error:
            found.problems.append(str(error))
            return []

    found.aliases, found.online = asked(gauges.aliases), asked(gauges.online)
    found.topics = asked(lambda: [gauges.topic(source, watch=True) for source in gauges.sources()])
    runs = [run for run in asked(answers.session.catalog.runs) if run.kind != "fit"]
    found.last_failure = next((run for run in reversed(runs) if run.status != "ok"), None)
    found.problems = list(dict.fromkeys([*found.problems, *_problems(found), *asked(lambda: gauges.failures(runs))]))
    return found


def _problems(found: Status) -> Iterator[str]:
    yield from (f"{one.alias} cannot be served: {one.fault}" for one in found.aliases if one.fault)
    for loaded in found.online:
        if loaded.seconds_behind > _MOST_SECONDS_BEHIND:
            yield (
                f"{loaded.version} has lacked pushed rows for {duration(loaded.seconds_behind)}. "
                "Run: fstore materialize --online"
            )
    for one in found.topics:
        yield from [one.fault] if one.fault else ()
        if one.last_rejected_at and now() - one.last_rejected_at < _RECENT:
            yield f"{one.source} had a message rejected within the last day. See: FROM fe_rejected({one.source})"


def sections(found: Status) -> dict[str, list[tuple[str, ...]]]:
    """All but the problems in words, as rows under titles, for the command and for the server's page."""
    run = found.last_failure
    parts: dict[str, list[tuple[str, ...]]] = {
        "Aliases": [(one.alias, one.version, "cannot be served" if one.fault else "ok") for one in found.aliases],
        "Online": list(map(_online, found.online)),
        "Topics": list(map(_topic, found.topics)),
        "Last failure": [(run.ref, _ago(run.finished_at), str(run.message).partition("\n")[0])] if run else [],
    }
    return {title: rows for title, rows in parts.items() if rows}


def _online(one: OnlineStatus) -> tuple[str, ...]:
    lags = [f"lacks {one.rows_behind:,} pushed rows"] * bool(one.rows_behind)
    lags += [f"{one.rows_deferred:,} pushed rows wait for the next load"] * bool(one.rows_deferred)
    newest = "" if one.data_age_seconds is None else f"newest row {duration(one.data_age_seconds)} old"
    return one.version, f"loaded {_ago(one.loaded_at)}" if one.loaded_at else "loaded", newest, ", ".join(lags)


def _topic(one: TopicStatus) -> tuple[str, ...]:
    waiting = "unreachable" if one.waiting is None else f"{one.waiting:,} messages wait"
    last = f", the last {_ago(one.last_rejected_at)}" if one.last_rejected_at else ""
    return one.source, waiting, f"{one.rejected:,} rejected{last}"


def _ago(moment: dt.datetime) -> str:
    return f"{duration(max((now() - moment).total_seconds(), 0))} ago"


class Gauges:
    """What `status` and `/metrics` both read. Safe in threads."""

    def __init__(self, answers: Answers) -> None:
        self._answers, self._session = answers, answers.session
        self._follows: dict[tuple[str, str], bool] = {}

    def aliases(self) -> list[AliasStatus]:
        faults = self._answers.unservable_aliases()
        with self._session.catalog.serving():
            return [
                AliasStatus(ref, version.ref, faults.get(ref))
                for ref, version in aliased(self._session.catalog).items()
            ]

    def served(self) -> list[Version]:
        with self._session.catalog.serving():
            return sorted((v for v in in_service(self._session).values() if v.tags.is_served), key=lambda v: v.ref)

    def age(self, version: Version) -> float | None:
        return self._answers.ages.of(version) if version.tags.timestamp else None

    def online(self) -> list[OnlineStatus]:
        backend, versions = self._answers.applier.online.backend, self.served()
        revisions = backend.revisions([version.identity for version in versions])
        return [
            self._loaded(version, revision) for version, revision in zip(versions, revisions, strict=True) if revision
        ]

    def sources(self) -> list[Source]:
        return [source for source in self._session.project.sources.values() if source.kafka]

    def topic(self, source: Source, watch: bool = False) -> TopicStatus:
        """With `watch`, messages that wait are a fault unless a consumer is seen to store some."""
        name, journal = str(source.name), self._session.journal
        count, last = journal.rejections(name.lower())
        found = TopicStatus(name, None, count, dt.datetime.fromtimestamp(last / 1e6, dt.UTC) if last else None)
        try:
            settings = topic.KafkaSettings.of(source)
            stored = journal.offsets(name.lower(), settings.topic)
            found = replace(found, waiting=topic.lag(settings, stored, _BROKER_SECONDS))
        except Error as error:
            return replace(found, fault=str(error))
        if watch and found.waiting and _stays(lambda: journal.offsets(name.lower(), settings.topic), stored):
            return replace(found, fault=f"no consumer is storing the messages of {name}. Run: fstore consume {name}")
        return found

    def failures(self, runs: list[Run]) -> list[str]:
        """The recent runs that did not end well, and are the last of their view or of a version behind an alias."""
        kept = {version.ref.lower() for version in relied_on(self._session).values()}
        last = {run.ref if run.ref in kept else run.view: run for run in runs}
        newest = {run.view: run for run in runs}
        return [
            f"the last run of {run.ref} {'failed' if run.status == 'failed' else 'was degraded'}: {run.message}"
            for run in last.values()
            if run.status != "ok" and now() - run.finished_at < _RECENT and (run.ref in kept or run is newest[run.view])
        ]

    def _loaded(self, version: Version, revision: str) -> OnlineStatus:
        run = self._session.catalog.last_with_fingerprint(version, read_revision(revision).fingerprint)
        found = OnlineStatus(version.ref, run.finished_at if run else None, self.age(version))
        progress = read_progress(self._answers.applier.online.backend, version.identity)
        return self._with_lag(found, version, progress) if progress else found

    def _with_lag(self, found: OnlineStatus, version: Version, progress: Progress) -> OnlineStatus:
        journal = self._session.journal
        for name, reached in progress.pushed.items():
            if not (first := journal.since(name, reached, 1)):
                continue
            count, seconds = journal.count_since(name, reached), time.time() - first[0].sequence / 1e6
            if self._is_following(version, name):
                seconds = round(max(seconds, found.seconds_behind), 3)
                found = replace(found, rows_behind=found.rows_behind + count, seconds_behind=seconds)
            else:
                found = replace(found, rows_deferred=found.rows_deferred + count)
        return found

    def _is_following(self, version: Version, name: str) -> bool:
        if (key := (version.identity, name)) not in self._follows:
            with self._session.lock:
                if (pushed := pushed_sources(version, self._session).get(name)) is None:
                    return False
                source, record = pushed
                checker = Checker(source, record.columns, Needs(frozenset(), ()))
                self._follows[key] = Feed(version, name, checker, self._answers.applier.online).is_row_wise
        return self._follows[key]


def _stays(read: Callable[[], Mapping[int, int]], first: Mapping[int, int]) -> bool:
    deadline = time.monotonic() + _STALL_SECONDS
    while read() == first:
        if time.monotonic() > deadline:
            return True
        time.sleep(0.05)
    return False
