"""Rows and deletes on their way into one source's journal: checked, judged against what is there, and stored."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import Any, NamedTuple

from fstore.api.errors import Error
from fstore.engine.database import errors_at
from fstore.files import Source
from fstore.files.parquet import ROW
from fstore.files.pushed import as_table, to_json, typed_items
from fstore.files.scratch import Scratch
from fstore.ingest.bounds import Bounds
from fstore.ingest.changes import Ties, tie_error
from fstore.ingest.checking import Checker, Needs
from fstore.ingest.feed import Fact, Feed
from fstore.ingest.following import Batch, Following, Pushed
from fstore.online.backend import OnlineError
from fstore.online.opening import owner_name
from fstore.online.progress import pushed_sources
from fstore.online.reader import Online
from fstore.rows.forgotten import hasher, hashes_of, is_forgotten
from fstore.rows.rule import RowRule
from fstore.rows.seen import CopyGoneError, SeenRows, as_json
from fstore.rows.spending import own_rows
from fstore.rows.standing import Judge
from fstore.state.catalog import Version
from fstore.state.journal import ANY_ROW, DEAD_ROW, DELETE, PUSH, Consumed, Entry, Tail
from fstore.values import Row
from fstore.views.service import in_service

_UNSTORED = 2**62
"""From here on, the sequence numbers that entries have while they are being judged."""
_MOST_PENDING = 20_000
"""How many entries that are not online yet a push is held against, so that a version which is stuck slows none."""


class Deletion(NamedTuple):
    """Among the rows of a push, the delete of a key."""

    key: Any
    """A dict that has the key's fields."""


class Intake:
    """All that is worked out once for the pushes to one source. Make it under the session's lock."""

    def __init__(self, source: Source, online: Online) -> None:
        self.source, self._online, self._name = source, online, str(source.name).lower()
        self._session = session = online.session
        self._journal, self.revision = session.journal, session.catalog.revision()
        self._served = self._served_now()
        self._columns = self._source_columns()
        self.feeds: dict[str, Feed | Error] = {}
        self.checker = Checker(source, self._columns, Needs(frozenset(), ()))
        keyed = [version for version in self._served if version.tags.is_served]
        feeds = self._usable([version.identity for version in keyed])
        needs = Needs(frozenset().union(*(feed.fields for feed in feeds)), [feed.keys_and_times for feed in feeds])
        self.checker = Checker(source, self._columns, needs)
        self._key, self._rule = str(self.checker.key), RowRule(source, self._columns)
        self._judge = Judge(self._rule, self._in_duckdb)
        self._following = Following(self._name, self._judge, online.backend, session)
        self._is_claimed, self._seen = False, ""
        self._followers = self._journal.followers_of(self._name)
        self._read_rules()
        with suppress(OnlineError):  # those that were loaded before the source took pushes
            self._claim()
            revisions = online.backend.revisions([version.identity for version in keyed])
            self._journal.follow(
                (self._name, v.identity) for v, revision in zip(keyed, revisions, strict=True) if revision
            )

    def is_up_to_date(self) -> bool:
        """Whether the same versions are in service. Their checks, and what is forgotten, are read again if need be."""
        if (revision := self._session.catalog.revision()) == self.revision:
            return True
        with self._session.lock:
            served = self._served_now()
            if {version.identity for version in served} != {version.identity for version in self._served}:
                return False
            self._read_rules()
        self.revision = revision
        return True

    def has_all_columns(self) -> bool:
        return self._columns == self._source_columns()

    def take(self, changes: Sequence[Any], consumed: Consumed | None = None) -> Pushed:
        """Store rows and `Deletion`s, in their order, all or none."""
        reply = Pushed(str(self.source.name), len(changes))
        with suppress(OnlineError):  # the rows are stored all the same
            self._claim()
        deletions = {at: self._deleted_key(one, at) for at, one in enumerate(changes) if isinstance(one, Deletion)}
        given = self.checker.typed(changes, skipped=deletions)
        typed = dict(enumerate(given))
        for at in (*deletions, *(forgotten := self._forgotten_among(given, deletions))):
            del typed[at]
        rows, reply.forgotten = list(typed.values()), len(forgotten)
        keys, values = self.checker.key.numbers(rows) if self._key else [], self.checker.stored(rows)
        # Before they are stored, so that a row on which a view fails is refused.
        feeds = [feed for feed in self._usable(self._followers) if feed.is_row_wise]
        facts = {feed: self._facts(feed, values, rows, list(typed)) for feed in feeds}
        if (
            not deletions
            and len(set(keys)) == len(keys)
            and (stored := self._store_new(rows, keys, values, facts, consumed))
        ):
            before, last = stored
            return self._update(last, reply, Batch(before, keys, facts))
        self.catch_up()  # so that the rows online are those that these meet
        pushes = {
            at: [(key, PUSH, value)] for at, (key, value) in zip(typed, zip_longest(keys or (), values), strict=True)
        }
        in_order = sorted({**pushes, **self._delete_entries(deletions)}.items())
        entries = [Entry(_UNSTORED + n, *one) for n, one in enumerate(one for _, own in in_order for one in own)]
        kept, removed = self._judged(entries, reply) if self._key else (entries, [])
        added = {entry.value for entry in kept if entry.kind == PUSH}
        self._refuse_beyond_bounds(
            [row for row, value in zip(rows, values, strict=True) if value in added], list(added)
        )
        with self._at_tail(self._checked_for_ties(feeds, kept, removed), [entry.key for entry in kept]) as tail:
            last = self._journal.append(tail, [(one.key, one.kind, one.value) for one in kept], consumed)
        self._followers = tail.followers
        return self._update(last, reply)

    def catch_up(self) -> Pushed:
        self._followers = self._journal.followers_of(self._name)
        return self._update(self._journal.state(self._name).last, Pushed(str(self.source.name), 0))

    def _served_now(self) -> list[Version]:
        """The versions in service that read the source."""
        return [v for v in in_service(self._session).values() if self._name in pushed_sources(v, self._session)]

    def _store_new(
        self,
        rows: Sequence[Row],
        keys: Sequence[int],
        values: Sequence[str],
        facts: Mapping[Feed, Sequence[Fact]],
        consumed: Consumed | None,
    ) -> tuple[int, int] | None:
        """The usual case: no row has a rival. Return the source's last sequence number before and after."""
        ties = {feed: Ties(feed.layout, own, self._online.backend) for feed, own in facts.items() if feed.can_tie}
        if self._seen_rows().holding(keys) or any(own.with_online(()) for own in ties.values()):
            return None
        try:
            self._refuse_beyond_bounds(rows, values)
        except Error:  # it may be a row that loses anyway
            return None
        with self._at_tail(ties, keys) as tail:
            is_as_seen, self._seen, self._followers = tail.state.seen == self._seen, tail.state.seen, tail.followers
            if not is_as_seen or self._journal.of_keys(self._name, keys):
                return None
            entries = [(key, PUSH, value) for key, value in zip_longest(keys or (), values)]
            return tail.state.last, self._journal.append(tail, entries, consumed)

    def _judged(self, entries: Sequence[Entry], reply: Pushed) -> tuple[list[Entry], list[str]]:
        """The entries that are worth storing, and the rows that they take away."""
        self._seen = self._journal.state(self._name).seen
        keys, seen = {entry.key or 0 for entry in entries}, self._seen_rows()
        earlier = [entry for entry in self._journal.of_keys(self._name, keys) if not entry.spent]
        last = {entry.key: entry for entry in earlier}
        if not self._rule.cursor:  # a push that the next one replaces would never count
            following = dict(zip(entries, _next_of_key(entries), strict=True))
            entries = [
                one for one in entries if not (one.kind == PUSH and (then := following[one]) and then.kind == PUSH)
            ]
            reply.repeated += len(following) - len(entries)
        new = []
        for entry in entries:
            if entry.kind == PUSH and (old := last.get(entry.key)) and (old.kind, old.value) == (PUSH, entry.value):
                reply.repeated += 1
            else:
                new.append(entry)
                last[entry.key] = entry
        if not new:
            return [], []
        before, after = (self._judge.standing(keys, some, seen) for some in (earlier, [*earlier, *new]))
        kept = [entry for entry in new if entry.sequence not in after.losers]
        reply.superseded = len(new) - len(kept)
        return kept, [row for key, row in before.rows.items() if after.rows.get(key) != row]

    def _deleted_key(self, deletion: Deletion, at: int) -> Row:
        if not self._key:
            raise Error(f"its rows have no key to be deleted by. First {self.source.how_to_set('key')}.")
        return self.checker.typed_key(deletion.key, at)

    def _delete_entries(self, deletions: Mapping[int, Row]) -> dict[int, list[tuple[int | None, int, str]]]:
        """A delete notes each row that it meets: in the source now, and in the copies made by runs and loads."""
        if not deletions:
            return {}
        keys = self.checker.key.numbers(list(deletions.values()))
        met = self._in_copies(keys)
        try:
            with self._in_duckdb():
                met.append(own_rows(self._session.reader, *self._reading(), keys))
            otherwise = DELETE
        except Error:  # as on a replica
            otherwise = ANY_ROW
        found = {}
        for (at, row), key in zip(deletions.items(), keys, strict=True):
            own = [(key, DEAD_ROW, value) for value in dict.fromkeys(rows[key] for rows in met if key in rows)]
            if not own or otherwise == ANY_ROW:
                own.append((key, otherwise, to_json({name.lower(): value for name, value in row.items()})))
            found[at] = list[tuple[int | None, int, str]](own)
        return found

    def _in_copies(self, keys: Sequence[int]) -> list[dict[int, str]]:
        """The rows of these keys in each copy of the source that the last run, or a load that is served, has made."""
        names, found = {self._journal.state(self._name).seen}, []
        with suppress(OnlineError):
            names |= self._following.loaded_copies(self._usable(self._followers))
        with self._in_duckdb() as scratch:
            for name in sorted(names):
                with suppress(CopyGoneError):
                    rows = self._following.seen_rows(name).select(scratch, self._columns, keys)
                    found.append(as_json(scratch.connection, rows, self._columns))
        return found

    def _refuse_beyond_bounds(self, rows: Sequence[Row], values: Sequence[str]) -> None:
        for bounds in self._bounds:
            bounds.refuse_beyond(rows, values)

    def _checked_for_ties(
        self, feeds: Sequence[Feed], entries: Sequence[Entry], removed: Sequence[str]
    ) -> dict[Feed, Ties]:
        checked = {}
        for feed in (feed for feed in feeds if feed.can_tie):
            ties = checked[feed] = Ties(feed.layout, feed.facts(_last_pushes(entries)), self._online.backend)
            tied, seen = ties.with_online(feed.facts(removed)), self._seen_rows()
            if tied and seen.name and ties.progress and ties.progress.seen.get(self._name) != seen.name:
                # The load is older than the last run, so the source may no longer have the other row.
                stored = self._journal.entries(self._name, _UNSTORED)
                counting = [entry for entry in (*stored, *entries) if not entry.spent]
                with self._in_duckdb() as scratch:
                    rows = self._judge.all_rows(scratch, counting, seen, feed.columns)
                    tied = ties.among(feed.facts_of_entities(rows, tied))
            if tied:
                raise tie_error(feed.layout, tied[0])
        return checked

    @contextmanager
    def _at_tail(self, ties: Mapping[Feed, Ties], keys: Collection[int | None]) -> Iterator[Tail]:
        """The transaction that appends. It first refuses ties with what others have stored and was not online yet."""
        progresses = {feed: own.progress.pushed for feed, own in ties.items() if own.progress}
        reached = {feed: pushed[self._name] for feed, pushed in progresses.items() if self._name in pushed}
        with self._journal.storage.transaction():
            tail = self._journal.tail(self._name, self._key)
            if all(position >= tail.state.last for position in reached.values()):
                yield tail
                return
        with self._session.lock, self._journal.storage.transaction():  # in the order in which a query takes them
            replaced = set(keys) - {None}
            for feed, position in reached.items():
                pending = self._journal.since(self._name, position, _MOST_PENDING)
                others = _last_pushes([entry for entry in pending if entry.key not in replaced])
                if tied := ties[feed].with_others(feed.facts(others)):
                    raise tie_error(feed.layout, tied[0])
            yield self._journal.tail(self._name, self._key)

    def _forgotten_among(self, rows: Sequence[Row], deletions: Collection[int]) -> set[int]:
        """The places of the rows that have a forgotten value."""
        found, others = set(), {}
        for name, type in self._columns.items() if self._hashes else ():
            if hashes := self._hashes.get(name.lower()):
                if hashed := hasher(type, self._secret):
                    found |= {
                        at for at, row in enumerate(rows) if row[name] is not None and hashed(row[name]) in hashes
                    }
                else:
                    others[name] = type
        if others:
            with self._in_duckdb() as scratch:
                table = scratch.stage(as_table(list(enumerate(self.checker.stored(rows)))))
                typed = f"SELECT {typed_items(others, self.source)}, {ROW} FROM {table}"
                if test := is_forgotten(scratch, typed, others, self._hashes, self._secret):
                    found |= {at for (at,) in scratch.rows(f"SELECT {ROW} FROM ({typed}) WHERE {test}")}
        return found.difference(deletions)

    def _seen_rows(self) -> SeenRows:
        try:
            return self._following.seen_rows(self._seen)
        except CopyGoneError:  # a run has just replaced it, or it was lost. The rows are judged again when read
            return self._following.seen_rows("")

    def _claim(self) -> None:
        if not self._is_claimed or self._following.has_met_another_owner:
            if owner := owner_name(self._session):
                self._online.backend.claim(owner, 0, take_over=False)
            self._is_claimed, self._following.has_met_another_owner = True, False

    def _read_rules(self) -> None:
        catalog = self._session.catalog
        self._hashes = {name: set(hashes) for name, hashes in hashes_of(self.source, catalog).items()}
        self._secret = catalog.index().secret if self._hashes else ""
        self._bounds = []
        for version in self._served:
            with suppress(Error), errors_at(None):  # one that cannot be planned has no run to stop
                self._bounds.append(Bounds(version, self._name, self._session))

    def _update(self, last: int, reply: Pushed, batch: Batch | None = None) -> Pushed:
        """The rows are stored by now, so nothing here may fail the push."""
        self._following.update(self._usable(self._followers), last, reply, batch)
        for identity in self._followers:
            if isinstance(error := self.feeds[identity], Error):
                with suppress(Error):
                    reply.behind[self._session.versions.pinned(identity).ref] = str(error)
        return reply

    def _usable(self, identities: Sequence[str]) -> list[Feed]:
        """A version that cannot be planned, as when its plugin is gone, must not stop the rows from being stored."""
        for identity in identities:
            if identity not in self.feeds:
                try:
                    version = self._session.versions.pinned(identity)
                    if self._name not in pushed_sources(version, self._session):
                        raise Error("it no longer reads the source.")
                    with self._session.lock:
                        self.feeds[identity] = Feed(version, self._name, self.checker, self._online)
                except Error as error:
                    self.feeds[identity] = error
        return [feed for identity in identities if isinstance(feed := self.feeds[identity], Feed)]

    def _facts(self, feed: Feed, values: Sequence[str], typed: Sequence[Row], places: Sequence[int]) -> list[Fact]:
        try:
            return feed.facts(values, typed)
        except Error as error:
            if len(values) == 1:
                raise Error(f"rows[{places[0]}] fails in {error}") from None
            half = len(values) // 2
            self._facts(feed, values[:half], typed[:half], places[:half])
            self._facts(feed, values[half:], typed[half:], places[half:])
            raise

    def _reading(self) -> tuple[Source, Mapping[str, str] | None]:
        """The source as the newest version in service reads it, and the types that it had at that fit."""
        if not self._served:
            return self.source, None
        newest: Version = max(self._served, key=lambda version: str(version.created_at))
        source, record = pushed_sources(newest, self._session)[self._name]
        return source, record.columns

    def _source_columns(self) -> dict[str, str]:
        source, fitted = self._reading()
        try:
            with self._in_duckdb() as scratch:
                return scratch.columns(self._session.reader.as_written(source, fitted))
        except Error:
            if fitted is None:
                raise
            return dict(fitted)  # a replica has no source

    @contextmanager
    def _in_duckdb(self) -> Iterator[Scratch]:
        database = self._session.database
        with (
            self._session.lock,
            database.resources.holding(),
            errors_at(None),
            Scratch(database.connection) as scratch,
        ):
            yield scratch


def _last_pushes(entries: Sequence[Entry]) -> list[str]:
    """The rows that no later one of these entries replaces or deletes."""
    last = {(entry.key, entry.sequence if entry.key is None else None): entry for entry in entries}
    return [entry.value for entry in last.values() if entry.kind == PUSH]


def _next_of_key(entries: Sequence[Entry]) -> list[Entry | None]:
    later: dict[int | None, Entry] = {}
    found = []
    for entry in reversed(entries):
        found.append(later.get(entry.key))
        later[entry.key] = entry
    return found[::-1]
