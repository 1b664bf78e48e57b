"""Bringing the versions that follow a source up to date with its journal.

No lock is held. Each update also moves the version's `Progress`, and is made only if that is as it was read. So a row
counts once, whichever process gets to it, and whatever is killed or loaded meanwhile.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

from fstore.api.errors import Error
from fstore.ingest.changes import Rebuild, by_key, row_update, window_update
from fstore.ingest.feed import Fact, Feed
from fstore.online.backend import Backend, NotOwnerError, OnlineError, Update
from fstore.online.opening import owner_name
from fstore.online.progress import PROGRESS, Progress, read_progress, read_stored_progress
from fstore.rows.seen import CopyGoneError, SeenRows
from fstore.rows.standing import Judge
from fstore.state.journal import Entry
from fstore.views.session import Session

_MOST_ROWS = 20_000
"""In one update of a version that is catching up."""
_RUN_A_LOAD = "Run: fstore materialize --online"


@dataclass
class Pushed:
    """What became of a push or a delete. It is stored, whatever the lists say."""

    source: str
    rows: int
    repeated: int = 0
    """Those that an earlier push had stored already, or that a later row of this one replaced."""
    superseded: int = 0
    """Those that lose to the source's own row of their key, or to a push with a higher cursor."""
    forgotten: int = 0
    """Those that were left out for a value that `forget` has erased."""
    updated: list[str] = field(default_factory=list)
    """The versions that are up to date online."""
    deferred: list[str] = field(default_factory=list)
    """The loaded versions that get the rows with their next load."""
    behind: dict[str, str] = field(default_factory=dict)
    """The versions for which the online store could not take the rows, and why. They catch up when it can."""


@dataclass(frozen=True)
class Batch:
    """Rows that have just been stored, of keys that the journal did not have, so that they need not be read back."""

    before: int
    """The source's last sequence number before them."""
    keys: Sequence[int]
    facts: Mapping[Feed, Sequence[Fact]]


@dataclass(frozen=True)
class _FollowedPosition:
    progress: Progress
    stored: bytes


class Following:
    def __init__(self, name: str, judge: Judge, backend: Backend, session: Session) -> None:
        self._name, self._judge, self._backend, self._session = name, judge, backend, session
        self._positions: dict[Feed, _FollowedPosition] = {}
        """As this process last wrote them."""
        self._owner = cache(partial(owner_name, session))
        self.has_met_another_owner = False
        self.seen_rows = lru_cache(4)(partial(SeenRows, blobs=session.state.blobs))
        self._last_change: tuple[object, tuple[list[str], list[str]]] = None, ([], [])

    def update(self, feeds: Sequence[Feed], last: int, reply: Pushed, batch: Batch | None = None) -> None:
        """Bring the versions up to the entry numbered `last`, and say in `reply` what became of each."""
        try:
            known = [feed for feed in feeds if feed in self._positions]
            if batch and self._add_at_once(known, last, batch):
                reply.updated += [feed.version.ref for feed in known]
                feeds = [feed for feed in feeds if feed not in known]
            for feed in feeds:
                self._update_one(feed, last, reply)
        except OnlineError as error:  # the others would each wait for the same failure
            self._positions.clear()
            done = {*reply.updated, *reply.deferred, *reply.behind}
            reply.behind |= {feed.version.ref: str(error) for feed in feeds if feed.version.ref not in done}

    def loaded_copies(self, feeds: Sequence[Feed]) -> set[str]:
        """The names of the copies of the source that these versions were loaded from."""
        found = (read_progress(self._backend, feed.version.identity) for feed in feeds)
        return {progress.seen.get(self._name, "") for progress in found if progress}

    def _update_one(self, feed: Feed, last: int, reply: Pushed) -> None:
        ref, identity = feed.version.ref, feed.version.identity
        self._positions.pop(feed, None)
        try:
            is_updated = feed.is_row_wise and self._follow(feed, last)
        except OnlineError:
            raise
        except Error as error:
            reply.behind[ref] = str(error)
            return
        if is_updated:
            reply.updated.append(ref)
        elif self._backend.revisions([identity])[0]:
            reply.deferred.append(ref)
        else:
            reply.behind[ref] = f"it is not in the online store. {_RUN_A_LOAD}"

    def _follow(self, feed: Feed, last: int) -> bool:
        """Return whether it was loaded so as to follow the source."""
        while found := read_stored_progress(self._backend, feed.version.identity):
            position = _FollowedPosition(*found)
            if self._name not in position.progress.pushed:
                break
            try:
                self._refuse_another_past(position.progress)
                if position.progress.pushed[self._name] >= last:
                    self._positions[feed] = position
                    return True
                self._catch_up(feed, position, last)
            except Error:
                if read_stored_progress(self._backend, feed.version.identity) == found:  # else a load came in between
                    raise
        return False

    def _refuse_another_past(self, progress: Progress) -> None:
        if progress.owner not in (None, self._owner()):
            self.has_met_another_owner = True
            raise NotOwnerError(f"it was loaded from another catalogue. {_RUN_A_LOAD}")
        if not progress.can_follow(self._name, self._session.journal.state(self._name)):
            raise Error(
                f"the online store and the pushed rows are from different times, as after a restore. {_RUN_A_LOAD}"
            )

    def _add_at_once(self, feeds: Sequence[Feed], last: int, batch: Batch) -> bool:
        """The usual case, in one commit: all are where this process left them, and the keys are new."""
        progresses = [self._positions[feed].progress for feed in feeds]
        if not feeds or not batch.facts.keys() >= set(feeds):
            return False
        if any(progress.pushed[self._name] != batch.before for progress in progresses):
            return False
        try:
            if any(self.seen_rows(name).holding(batch.keys) for name in {one.seen[self._name] for one in progresses}):
                return False
        except Error:
            return False
        return self._commit(
            {feed: self._step(feed, self._positions[feed], last, batch.facts[feed], ()) for feed in feeds}
        )

    def _catch_up(self, feed: Feed, position: _FollowedPosition, last: int) -> None:
        """Try to apply some of the entries that come next."""
        new = self._session.journal.since(self._name, position.progress.pushed[self._name], _MOST_ROWS)
        reached = new[-1].sequence if new else last
        try:
            added, removed = self._change(position.progress, new)
            step = self._step(feed, position, reached, feed.facts(added), feed.facts(removed))
        except CopyGoneError:
            self.seen_rows.cache_clear()
            raise
        self._commit({feed: step})

    def _change(self, progress: Progress, new: Sequence[Entry]) -> tuple[list[str], list[str]]:
        """The rows that some entries add to the source as a version has it, and those that they take away."""
        if not new or new[0].key is None:
            return [entry.value for entry in new], []
        name, reached = self._name, new[-1].sequence
        asked = progress.seen[name], progress.spendings.get(name), new[0].sequence, reached
        if self._last_change[0] != asked:  # versions that were loaded together ask the same
            keys, seen = {entry.key or 0 for entry in new}, self.seen_rows(progress.seen[name])
            entries = _counting(self._session.journal.of_keys(name, keys), progress, name, reached)
            earlier = [entry for entry in entries if entry.sequence < new[0].sequence]
            before, after = (self._judge.standing(keys, some, seen).rows for some in (earlier, entries))
            self._last_change = asked, (_only_in(after, before), _only_in(before, after))
        return self._last_change[1]

    def _step(
        self, feed: Feed, position: _FollowedPosition, reached: int, added: Sequence[Fact], removed: Sequence[Fact]
    ) -> tuple[Update, _FollowedPosition]:
        layout, progress = feed.layout, position.progress
        rebuild: Rebuild = partial(self._all_facts, feed, progress, reached)
        if feed.windows:
            update = window_update(feed, added, removed, rebuild)
        else:
            update = row_update(feed, by_key(layout, added), by_key(layout, removed), progress, self._backend, rebuild)
        stamped = len(layout.entity)
        ticks = [fact[stamped] for fact in added if fact[stamped] is not None] if layout.timeline else []
        newest = progress.newest
        if ticks:
            latest = max(ticks) // layout.ticks_per_microsecond
            newest = latest if newest is None else max(newest, latest)
        after = progress._replace(newest=newest, pushed={**progress.pushed, self._name: reached})
        moved = _FollowedPosition(after, after.packed())
        put, expected = {**update.put, PROGRESS: moved.stored}, {**update.expected, PROGRESS: position.stored}
        return Update(update.identity, put, update.append, expected), moved

    def _all_facts(self, feed: Feed, progress: Progress, reached: int, keys: Collection[bytes]) -> list[Fact]:
        """Of some entities, from the rows that the version was loaded with, and not from the source as it is now."""
        entries = _counting(self._session.journal.entries(self._name, reached), progress, self._name, reached)
        seen = self.seen_rows(progress.seen[self._name])
        with self._judge.in_duckdb() as scratch:
            return feed.facts_of_entities(self._judge.all_rows(scratch, entries, seen, feed.columns), keys)

    def _commit(self, steps: Mapping[Feed, tuple[Update, _FollowedPosition]]) -> bool:
        if not self._backend.update([update for update, _ in steps.values()]):
            return False
        for feed, (update, after) in steps.items():
            self._positions[feed] = after
            if feed.windows:
                feed.windows.tidy(update)
        return True


def _counting(entries: Sequence[Entry], progress: Progress, name: str, reached: int) -> list[Entry]:
    spendings = progress.spendings.get(name, 0)
    return [one for one in entries if one.sequence <= reached and (one.spent is None or one.spent > spendings)]


def _only_in(rows: Mapping[int, str], others: Mapping[int, str]) -> list[str]:
    return [row for key, row in rows.items() if others.get(key) != row]
