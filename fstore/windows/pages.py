"""One key's events as a B-tree in order of time, whose inner pages hold the merged summaries of those beneath.

A window is then whole pages and two edges, so reading it or adding to it touches a few pages, however many events
there are. Most keys have a single page. A stored page never changes: a change writes new ones up to the root.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from fstore.windows.summaries import Summary

Page = list[Any]
"""Its height, and then a list for each field of its entries.

A leaf has height 0, and an entry for each event: `stamped`, `known`, the arguments as text or None, and each summary's
state. An inner page has one for each child: its first `stamped`, its last `known`,
`[last stamped, first known, the child or its name]`, and each merged state.
"""
PageEntry = Sequence[Any]
Fetch = Callable[[list[bytes]], list[Page]]
"""Gives the stored pages of these names."""
EntryRange = tuple[Page, int, int]
"""Some entries that stand next to each other in a page."""

STAMPED, KNOWN, LINK, STATES = range(1, 5)
PAGE_ENTRIES = 48
time_of = itemgetter(0)
"""Gives an entry's `stamped`."""


class Tree:
    def __init__(self, summaries: Sequence[Summary]) -> None:
        self._summaries = summaries

    def built(self, events: Sequence[PageEntry]) -> Page:
        """The root for some events, which are sorted by `stamped`."""
        columns = zip(*events, strict=True) if events else [()] * (STATES - 1 + len(self._summaries))
        return self._root([0, *map(list, columns)])

    def changed(self, root: Page, events: Sequence[PageEntry], fetch: Fetch) -> Page:
        """The root with more events, which may come in any order."""
        self._add(root, sorted(events, key=time_of), fetch)
        return self._root(root)

    def remove(
        self, page: Page, event: PageEntry, is_same: Callable[[PageEntry], bool], fetch: Fetch
    ) -> list[bytes] | None:
        """Take an event from beneath a page. Return the names of the pages replaced, or None if it is not there."""
        stamped, time = page[STAMPED], time_of(event)
        for at in range(max(bisect_left(stamped, time) - bool(page[0]), 0), bisect_right(stamped, time)):
            if not page[0]:
                if is_same([column[at] for column in page[1:]]):
                    _delete(page, at)
                    return []
                continue
            link = page[LINK][at][2]
            child, own = (fetch([link])[0], [link]) if isinstance(link, bytes) else (link, [])
            if (replaced := self.remove(child, event, is_same, fetch)) is not None:
                if child[STAMPED]:
                    _splice(page, at, at + 1, [self._entry(child)])
                else:
                    _delete(page, at)
                return replaced + own
        return None

    def beside(self, root: Page, events: Sequence[PageEntry], fetch: Fetch) -> list[Page]:
        """Roots to read the tree with more events. These go into one leaf, however full, so nothing is summarised."""
        if not events:
            return [root]
        roots = [root, self.built([])] if root[0] else [root]
        self._add(roots[-1], sorted(events, key=time_of), fetch)
        return roots

    def runs(
        self, roots: list[Page], starts: Sequence[int], at: int, fetch: Fetch, summarised: bool
    ) -> list[list[EntryRange]]:
        """For each start, the entries that make up the events stamped from then on and known by `at`.

        Unless `summarised`, all are events themselves.
        """
        found: list[list[EntryRange]] = [[] for _ in starts]
        level = [(window, root) for root in roots for window in range(len(starts))]
        while level:
            below = []
            for window, page in level:
                stamped, known, is_inner = page[STAMPED], page[KNOWN], page[0] > 0
                low, high = bisect_left(stamped, starts[window]), bisect_left(stamped, at)
                if is_inner and low and page[LINK][low - 1][0] >= starts[window]:
                    below.append((window, page[LINK][low - 1][2]))
                is_whole = summarised or not is_inner
                if low < high and not (is_whole and max(known[low:high]) <= at):
                    for entry in range(low, high):
                        if not is_whole or known[entry] > at:
                            if low < entry:
                                found[window].append((page, low, entry))
                            low = entry + 1
                            if is_inner and page[LINK][entry][1] <= at:
                                below.append((window, page[LINK][entry][2]))
                if low < high:
                    found[window].append((page, low, high))
            if not below:
                break
            names = list({child for _, child in below if isinstance(child, bytes)})
            pages = dict(zip(names, fetch(names) if names else (), strict=True))
            level = [(window, pages[child] if isinstance(child, bytes) else child) for window, child in below]
        return found

    def newest(self, roots: list[Page], count: int, at: int, fetch: Fetch) -> list[EntryRange]:
        """The newest so many events that are known by `at`. Their last state is a sort key, which breaks ties."""
        events: list[PageEntry] = []
        for root in roots:
            own: list[PageEntry] = []
            for event in self._backwards(root, at, fetch):
                if len(own) >= count and time_of(event) < time_of(own[-1]):
                    break
                own.append(event)
            events += own
        chosen = sorted(events, key=itemgetter(-1))[-count:]
        return [([0, *zip(*chosen, strict=True)], 0, len(chosen))] if chosen else []

    def _backwards(self, page: Page, at: int, fetch: Fetch) -> Iterator[PageEntry]:
        """The events beneath a page that are known by `at`, newest first."""
        for entry in reversed(range(bisect_left(page[STAMPED], at))):
            if not page[0]:
                if page[KNOWN][entry] <= at:
                    yield [column[entry] for column in page[1:]]
                continue
            _, first_known, child = page[LINK][entry]
            if first_known <= at:
                yield from self._backwards(fetch([child])[0] if isinstance(child, bytes) else child, at, fetch)

    def _add(self, page: Page, events: Sequence[PageEntry], fetch: Fetch) -> None:
        """Put sorted events in their places beneath a page, which may then be too full."""
        stamped, size = page[STAMPED], len(page[STAMPED])
        if not page[0]:
            start = bisect_right(stamped, time_of(events[0]))
            later = zip(*(column[start:] for column in page[1:]), strict=True)
            _splice(page, start, size, sorted([*later, *events], key=time_of))
            return
        groups = groupby(events, lambda event: max(bisect_right(stamped, time_of(event)) - 1, 0))
        by_child = {at: list(own) for at, own in groups}
        for at in reversed(by_child):  # a child that splits moves those after it
            child = page[LINK][at][2]
            child = fetch([child])[0] if isinstance(child, bytes) else child
            self._add(child, by_child[at], fetch)
            _splice(page, at, at + 1, [self._entry(part) for part in _parts(child)])

    def _root(self, page: Page) -> Page:
        while len(page[STAMPED]) > PAGE_ENTRIES:
            page = [page[0] + 1, *map(list, zip(*map(self._entry, _parts(page)), strict=True))]
        return page

    def _entry(self, page: Page) -> PageEntry:
        """What stands for a page in its parent."""
        if page[0]:
            link = [page[LINK][-1][0], min(link[1] for link in page[LINK]), page]
        else:
            link = [page[STAMPED][-1], min(page[KNOWN]), page]
        states = (summary.merge(column) for summary, column in zip(self._summaries, page[STATES:], strict=True))
        return [page[STAMPED][0], max(page[KNOWN]), link, *states]


def _splice(page: Page, start: int, end: int, entries: Sequence[PageEntry]) -> None:
    for column, values in zip(page[1:], zip(*entries, strict=True), strict=True):
        column[start:end] = values


def _delete(page: Page, at: int) -> None:
    for column in page[1:]:
        del column[at]


def _parts(page: Page) -> list[Page]:
    """The page as the fewest even ones that are not too full."""
    size = len(page[STAMPED])
    count = -(-size // PAGE_ENTRIES)
    cuts = [slice(size * part // count, size * (part + 1) // count) for part in range(count)]
    return [[page[0], *(column[cut] for column in page[1:])] for cut in cuts]


def named_pages(page: Page) -> Iterator[tuple[bytes, Page]]:
    """Give a name to each new page beneath this one, and put that name in its place."""
    for link in page[LINK] if page[0] else ():
        if not isinstance(child := link[2], bytes):
            yield from named_pages(child)
            link[2] = os.urandom(10)
            yield link[2], child


def page_names(page: Page, fetch: Fetch) -> list[bytes]:
    """The names of all the pages beneath a stored one."""
    names = [link[2] for link in page[LINK]] if page[0] else []
    return names + [name for child in (fetch(names) if page[0] > 1 else ()) for name in page_names(child, fetch)]
