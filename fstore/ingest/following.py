"""Bringing the versions that follow a source up to date with its journal.

No lock is held. Each update also moves the version's `Progress`, and is made only if that is as it was read. So a row
counts once, whichever process gets to it, and whatever is killed or loaded meanwhile.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fstore.api.errors import Error
from fstore.ingest.changes import by_key, row_update, window_update
from fstore.ingest.feed import Fact, Feed
from fstore.online.backend import Backend, OnlineError, Update
from fstore.online.progress import PROGRESS, Progress, read_progress
from fstore.online.source_keys import are_in_files
from fstore.state.catalog.pushed import Appended
from fstore.views.session import Session

_MOST_ROWS = 20_000
"""In one update of a version that is catching up."""


@dataclass
class Pushed:
    """What became of a push. Its rows are stored, whatever the lists say."""

    source: str
    rows: int
    repeated: int = 0
    """Those that an earlier push had stored already, or that a later row of this one replaced."""
    updated: list[str] = field(default_factory=list)
    """The versions that are up to date online."""
    deferred: list[str] = field(default_factory=list)
    """The loaded versions that get the rows with their next load."""
    behind: dict[str, str] = field(default_factory=dict)
    """The versions for which the online store could not take the rows, and why. They catch up when it can."""


@dataclass(frozen=True)
class Batch:
    """The rows of the push at hand, so that they need not be read back."""

    appended: Appended
    keys: Sequence[int] | None
    facts: Mapping[Feed, Sequence[Fact]]


class Following:
    def __init__(self, name: str, backend: Backend, session: Session) -> None:
        self._name, self._backend, self._session = name, backend, session
        self._seen: dict[Feed, Progress] = {}
        """As this process last wrote it."""

    def update(self, feeds: Sequence[Feed], last: int, reply: Pushed, batch: Batch | None = None) -> None:
        """Bring the versions up to the row numbered `last`, and say in `reply` what became of each."""
        try:
            if batch and self._add_at_once([feed for feed in feeds if feed in self._seen], batch):
                reply.updated += [feed.version.ref for feed in feeds if feed in self._seen]
                feeds = [feed for feed in feeds if feed not in self._seen]
            for feed in feeds:
                self._update_one(feed, last, reply)
        except OnlineError as error:  # the others would each wait for the same failure
            self._seen.clear()
            done = {*reply.updated, *reply.deferred, *reply.behind}
            reply.behind |= {feed.version.ref: str(error) for feed in feeds if feed.version.ref not in done}

    def _update_one(self, feed: Feed, last: int, reply: Pushed) -> None:
        ref, identity = feed.version.ref, feed.version.identity
        self._seen.pop(feed, None)
        try:
            while feed.is_row_wise and (progress := read_progress(self._backend, identity)):
                if self._name not in progress.pushed:
                    break
                if progress.pushed[self._name] >= last:
                    self._seen[feed] = progress
                    return reply.updated.append(ref)
                self._catch_up(feed, progress, last)
        except OnlineError:
            raise
        except Error as error:
            reply.behind[ref] = str(error)
            return None
        if self._backend.stamps([identity])[0]:
            reply.deferred.append(ref)
        else:
            reply.behind[ref] = "it is not in the online store. Run: fstore materialize --online"
        return None

    def _add_at_once(self, feeds: Sequence[Feed], batch: Batch) -> bool:
        """The usual case, in one commit: all are where this process left them, and the rows are new."""
        appended = batch.appended
        if not feeds or not appended.stored or appended.replaced or appended.stored < len(batch.keys or ()):
            return False
        if any(feed not in batch.facts or self._seen[feed].pushed[self._name] != appended.before for feed in feeds):
            return False
        try:
            for name in {self._seen[feed].file_keys[self._name] for feed in feeds} if batch.keys else ():
                if any(are_in_files(batch.keys or (), name, self._session.home)):
                    return False
        except FileNotFoundError:
            return False
        steps = {feed: self._step(feed, self._seen[feed], appended.last, batch.facts[feed], ()) for feed in feeds}
        return self._commit(steps)

    def _catch_up(self, feed: Feed, progress: Progress, last: int) -> None:
        """Try to apply some of the rows that come next."""
        position = progress.pushed[self._name]
        changes = self._session.journal.since(self._name, position, _MOST_ROWS)
        reached = changes[-1].sequence if changes else last
        if changes and (file_keys := progress.file_keys[self._name]):
            try:
                lose = are_in_files([change.key or 0 for change in changes], file_keys, self._session.home)
            except FileNotFoundError:
                if read_progress(self._backend, feed.version.identity) != progress:  # a load has removed them
                    return
                raise Error("the keys of the source's files are gone. Run: fstore materialize --online") from None
            changes = [change for change, loses in zip(changes, lose, strict=True) if not loses]
        replaced = {change.old_sequence for change in changes}
        added = [change.value for change in changes if change.sequence not in replaced]
        removed = [c.old_value for c in changes if c.old_value and (c.old_sequence or 0) <= position]
        self._commit({feed: self._step(feed, progress, reached, feed.facts(added), feed.facts(removed))})

    def _step(
        self, feed: Feed, progress: Progress, reached: int, added: Sequence[Fact], removed: Sequence[Fact]
    ) -> tuple[Update, Progress]:
        layout = feed.layout
        if feed.windows:
            update = window_update(feed.windows, layout, added, removed)
        else:
            new, old = by_key(layout, added), by_key(layout, removed)
            update = row_update(feed, new, old, progress.as_of, reached, self._backend, self._session)
        stamped = len(layout.entity)
        ticks = [fact[stamped] for fact in added if fact[stamped] is not None] if layout.timeline else []
        newest = progress.newest
        if ticks:
            latest = max(ticks) // layout.ticks_per_microsecond
            newest = latest if newest is None else max(newest, latest)
        after = Progress(newest, progress.as_of, {**progress.pushed, self._name: reached}, progress.file_keys)
        put, expected = {**update.put, PROGRESS: after.packed()}, {**update.expected, PROGRESS: progress.packed()}
        return Update(update.identity, put, update.append, expected), after

    def _commit(self, steps: Mapping[Feed, tuple[Update, Progress]]) -> bool:
        if not self._backend.update([update for update, _ in steps.values()]):
            return False
        for feed, (update, after) in steps.items():
            self._seen[feed] = after
            if feed.windows:
                feed.windows.tidy(update)
        return True
