"""A window view in the online store: reading a key's features at a time, and changing its events.

A key's value is the root of its `Tree`, and after it any events that were appended since. The other pages are stored
under the key with their name added. So an event is added without reading anything, and folded in later.
"""

import datetime as dt
import random
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.compiled import Program, UndecidedError, compile_select
from fstore.engine.database import Database, errors_at
from fstore.online.backend import Backend, OnlineError, Update
from fstore.online.layout import OnlineSchema
from fstore.online.packing import pack, packer, unpack, unpack_all
from fstore.values import fetch as fetch_exactly
from fstore.windows import WindowView
from fstore.windows.pages import (
    KNOWN,
    LINK,
    STAMPED,
    STATES,
    EntryRange,
    Fetch,
    Page,
    PageEntry,
    Tree,
    named_pages,
    page_names,
)
from fstore.windows.select import MOMENT, TIMESTAMP, value_name

_TAIL_BYTES = 4000
"""A key is checked for events to fold into its tree about once for each so many bytes that are appended to it."""
_FEWEST_FOLDED = 24
_random = random.Random()
_ALL_TIME = -(2**63)
_MOST_TRIES = 20
_EPOCH = dt.datetime(1970, 1, 1)


class _ChangedError(Exception):
    """A page is gone, since another process has changed the key."""


class OnlineWindows:
    """Safe in threads. It runs DuckDB only for an aggregate that is not tuned, or an expression not compiled."""

    def __init__(self, layout: OnlineSchema, view: WindowView, backend: Backend, database: Database) -> None:
        self.view, self._version, self._backend = view, layout.version, backend
        if view.collated:
            raise Error("aggregates text under a COLLATE rule, which the online store cannot keep. Use lower().")
        self.lengths = view.lengths(view.timeline())
        self._edges = view.edges(view.timeline())
        self._ticks_per_microsecond = view.timeline().ticks_per_microsecond
        self._tree = Tree(view.summaries)
        self._is_tuned = len(view.tuned) == len(view.calls)
        self._arguments = [] if self._is_tuned else [TIMESTAMP, *view.select.arguments]
        self._of_run = _run_reader(view)
        self._of_no_events = self._of_run(self._tree.built([]), 0, 0)
        self._names = list(map(value_name, view.tuned))
        self._goes_by_time = self._is_tuned and not any(one.rows for one in self._edges)
        calls = {name: place for place, name in enumerate(self._names)}
        self._bare = [calls[item.sql] for item in view.features if item.sql in calls]
        self._bare_places = [(window, call) for call in self._bare for window in range(len(self._edges))]
        is_bare = len(self._bare) == len(view.features)
        self._program = _compiled(view, database) if self._is_tuned and not is_bare else None
        self.needs_duckdb = not (is_bare or self._program)
        # A connection of its own, since the store's may be in the middle of the query that asks.
        self._cursor, self._lock = None if is_bare else database.connection.cursor(), threading.Lock()

    def events(self, rows: str) -> str:
        """Given a SELECT of `BoundView.events`, one of the key's columns and then each event's `PageEntry`."""
        texts = ", ".join(f"CAST({name} AS VARCHAR)" for name in self._arguments)
        items = [*self.view.keys, "stamped", "known", f"[{texts}]" if texts else "NULL"]
        items += [summary.state for summary in self.view.summaries]
        return f"SELECT {', '.join(items)} FROM ({self.view.events(f'({rows})', self.view.timeline())})"

    def entries(self, key: bytes, events: Sequence[PageEntry]) -> list[tuple[bytes, bytes]]:
        """All that is stored for a key, given its events in order of time."""
        return list(self._stored(key, self._tree.built(events)))

    def features(self, entity: Sequence[Any], key: bytes, value: bytes | None, at: int) -> list[Any]:
        """The view's columns but its key at a time, in ticks, given what is stored under the key."""
        root, appended = self._split(value)
        if self._goes_by_time and not appended and not root[0] and (values := self._of_leaf(root, at)):
            runs = []
        else:
            runs = self._read_runs(key, root, appended, at)
            values = [self._tuned_values(window) for window in runs]
        if self._cursor is None:
            return [values[window][call] for window, call in self._bare_places]
        if self._program:
            with suppress(UndecidedError):
                now = {MOMENT: self._moment(at)} if self.view.select.reads_the_time else {}
                rows = [self._program.run(now | dict(zip(self._names, one, strict=True)), None) for one in values]
                return [value for feature in zip(*rows, strict=True) for value in feature]
        return self._by_duckdb(entity, values, runs, at)

    def _of_leaf(self, page: Page, at: int) -> list[list[Any]] | None:
        """Each window's values for the usual key, whose events fit one page. None if some of them came late."""
        stamped, values = page[STAMPED], []
        high = bisect_left(stamped, at)
        if high and max(page[KNOWN][:high]) > at:
            return None
        for length in self.lengths:
            low = bisect_left(stamped, at - length) if length else 0
            values.append(self._of_run(page, low, high) if low < high else self._of_no_events)
        return values

    def _read_runs(self, key: bytes, root: Page, appended: list[PageEntry], at: int) -> list[list[EntryRange]]:
        fetch = self._fetcher(key)
        for _ in range(_MOST_TRIES):
            try:
                return self._runs(self._tree.beside(root, appended, fetch), at, fetch)
            except _ChangedError:
                root, appended = self._split(self._read(key))
        raise self._damaged()

    def _runs(self, roots: list[Page], at: int, fetch: Fetch) -> list[list[EntryRange]]:
        """The entries of each window."""
        starts = [_ALL_TIME if one.length is None else at - one.length for one in self._edges if not one.rows]
        by_time = iter(self._tree.runs(roots, starts, at, fetch, self._is_tuned))
        return [self._tree.newest(roots, one.rows, at, fetch) if one.rows else next(by_time) for one in self._edges]

    def _moment(self, at: int) -> dt.datetime:
        try:
            moment = _EPOCH + dt.timedelta(microseconds=at // self._ticks_per_microsecond)
        except OverflowError:  # beyond Python's years
            raise UndecidedError from None
        return moment if self.view.moment_type == "TIMESTAMP" else moment.replace(tzinfo=dt.UTC)

    def appending(self, events: Iterable[tuple[bytes, list[Any]]]) -> Update:
        """What adds events to keys, in any order. Once it is made, give it to `tidy`."""
        packed, more = packer(), defaultdict[bytes, bytearray](bytearray)
        for key, event in events:
            more[key] += packed(event)
        return Update(self._version.identity, append=more)

    def tidy(self, update: Update) -> None:
        """Fold in the appended events of keys that have many. If another process gets in between, that can wait.

        Keys are checked at random, since no process knows what the others have appended.
        """
        identity, draw = self._version.identity, _random.random
        keys = [key for key, more in update.append.items() if draw() * _TAIL_BYTES < len(more)]
        if not keys or (reading := self._backend.read(identity, keys)) is None:
            return
        folds = []
        for key, value in zip(keys, reading.values, strict=True):
            root, appended = self._split(value)
            if len(appended) >= _FEWEST_FOLDED:
                replaced: list[bytes] = []
                with suppress(_ChangedError):
                    root = self._tree.changed(root, appended, self._fetcher(key, replaced))
                    put = {**dict.fromkeys(replaced), **dict(self._stored(key, root))}
                    folds.append(Update(identity, put, expected={key: value}))
        if folds and not self._backend.update(folds) and len(folds) > 1:  # one busy key must not hold up the others
            for fold in folds:
                self._backend.update([fold])

    def replacing(self, events: Mapping[bytes, Sequence[PageEntry]]) -> Update:
        """What gives keys these sorted events alone, or with none removes them. It fails if they change meanwhile."""
        put: dict[bytes, bytes | None] = {}
        expected = {key: self._read(key) for key in events}
        for key, value in expected.items():
            root, _ = self._split(value)
            try:
                names = page_names(root, self._fetcher(key))
            except _ChangedError:
                names = []  # `expected` no longer holds
            put |= dict.fromkeys([key, *(_page_key(key, name) for name in names)])
            put.update(self.entries(key, events[key]) if events[key] else ())
        return Update(self._version.identity, put, expected=expected)

    def correcting(self, key: bytes, added: Sequence[PageEntry], removed: Sequence[PageEntry]) -> tuple[Update, bool]:
        """What changes some of a key's events, and whether it has all those to remove. It fails if the key changes."""
        for _ in range(_MOST_TRIES):
            with suppress(_ChangedError):
                root, appended = self._split(value := self._read(key))
                replaced, has_all = list[bytes](), True
                if more := [*appended, *added]:
                    root = self._tree.changed(root, more, self._fetcher(key, replaced))
                for event in removed:
                    names = self._tree.remove(root, event, partial(_is_same, event), self._fetcher(key))
                    replaced += [_page_key(key, name) for name in names or ()]
                    has_all &= names is not None
                put = dict.fromkeys([key, *replaced]) | dict(self._stored(key, root) if root[STAMPED] else ())
                return Update(self._version.identity, put, expected={key: value}), has_all
        raise self._damaged()

    def _split(self, value: bytes | None) -> tuple[Page, list[PageEntry]]:
        """A key's stored root, and the events after it. Where a page has a column, an event has a single value."""
        parts = unpack_all(value) if value else []
        if parts and isinstance(parts[0][1], list):
            return parts[0], parts[1:]
        return self._tree.built([]), parts

    def _stored(self, key: bytes, root: Page) -> Iterator[tuple[bytes, bytes]]:
        for name, page in named_pages(root):
            yield _page_key(key, name), pack(page)
        yield key, pack(root)

    def _fetcher(self, key: bytes, fetched: list[bytes] | None = None) -> Fetch:
        def fetch(names: list[bytes]) -> list[Page]:
            keys = [_page_key(key, name) for name in names]
            reading = self._backend.read(self._version.identity, keys)
            if reading is None or None in reading.values:
                raise _ChangedError
            if fetched is not None:
                fetched.extend(keys)
            return [unpack(value) for value in reading.values if value]

        return fetch

    def _read(self, key: bytes) -> bytes | None:
        if (reading := self._backend.read(self._version.identity, [key])) is None:
            raise self._damaged()
        return reading.values[0]

    def _damaged(self) -> Error:
        return OnlineError(f"the online store has lost part of {self._version.ref}. Delete it, and load it again.")

    def _tuned_values(self, runs: Sequence[EntryRange]) -> list[Any]:
        if len(runs) == 1:
            return self._of_run(*runs[0])
        columns = range(STATES, STATES + len(self.view.summaries))
        states = [[state for page, low, high in runs for state in page[column][low:high]] for column in columns]
        return self._of_run([None] * STATES + states, 0, sum(high - low for _, low, high in runs))

    def _by_duckdb(
        self, entity: Sequence[Any], values: Sequence[list[Any]], runs: list[list[EntryRange]], at: int
    ) -> list[Any]:
        view, types = self.view, self.view.event_columns
        others = [call for call in range(len(view.calls)) if call not in view.tuned]
        typed = ", ".join(f"CAST(texts[{at}] AS {types[name]}) AS {name}" for at, name in enumerate(self._arguments, 1))
        key = [
            f"TRY_CAST({literal(value)} AS {types[name]}) AS {identifier(name)}"
            for name, value in zip(view.entity, entity, strict=True)
        ]
        key.append(f"{view.moment(str(at), view.timeline())} AS {MOMENT}")
        selects, texts = [], []
        for window, tuned in enumerate(values):
            given = [
                f"CAST({literal(v)} AS {view.value_types[c]}) AS {value_name(c)}"
                for c, v in zip(view.tuned, tuned, strict=True)
            ]
            rows = f"(SELECT {', '.join([*key, *given])})"
            if others:
                events = f"SELECT {typed} FROM (SELECT unnest(window_{window}) AS texts FROM __fe_texts)"
                rows += f", (SELECT {view.aggregates(others)} FROM ({events}))"
                arguments = [one for page, low, high in runs[window] for one in page[LINK][low:high]]
                texts.append(pa.array([arguments], pa.list_(pa.list_(pa.string()))))
            selects.append(f"(SELECT {view.select_list} FROM {rows}) AS window_{window}")
        assert self._cursor is not None
        with self._lock, errors_at(self._version.ref):
            if texts:
                self._cursor.register("__fe_texts", pa.table({f"window_{at}": one for at, one in enumerate(texts)}))
            [row] = fetch_exactly(self._cursor, f"FROM {', '.join(selects)}")
        count = len(view.features)
        return [value for item in range(count) for value in row[item::count]]


def _run_reader(view: WindowView) -> Callable[[Page, int, int], list[Any]]:
    """From an `EntryRange` to the tuned aggregates' values. It is written out, as loops would triple its time."""
    names: dict[str, Any] = {f"merge_{at}": summary.merge for at, summary in enumerate(view.summaries)}
    names |= {f"value_{call}": aggregate.value for call, aggregate in view.tuned.items()}
    merges = "".join(
        f"    state_{at} = merge_{at}(page[{STATES + at}][low:high])\n" for at in range(len(view.summaries))
    )
    values = (
        f"value_{call}({', '.join(f'state_{view.summaries.index(summary)}' for summary in aggregate.summaries)})"
        for call, aggregate in view.tuned.items()
    )
    exec(f"def read(page, low, high):\n{merges}    return [{', '.join(values)}]", names)
    return names["read"]  # type: ignore[no-any-return]


def _compiled(view: WindowView, database: Database) -> Program | None:
    """One window's features as a Python function of its aggregates, if they need neither DuckDB nor the key."""
    if view.reads_key:
        return None
    values = {value_name(call): type for call, type in enumerate(view.value_types)} | {MOMENT: view.moment_type}
    program = compile_select(lambda table: f"SELECT {view.select_list} FROM {table}", values, database)
    return None if program and program.fallbacks else program


def _is_same(event: PageEntry, other: PageEntry) -> bool:
    return pack(list(event)) == pack(list(other))


def _page_key(key: bytes, name: bytes) -> bytes:
    """It begins with the key's own values, so that erasing a key finds its pages too."""
    return pack([*unpack(key), name])
