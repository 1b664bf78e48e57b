"""One key's events as a B-tree in order of time, whose inner pages hold the merged summaries of those beneath.

A window is then whole pages and two edges, so reading it or adding to it touches a few pages, however many events
there are. Most keys have a single page. A stored page never changes: a change writes new ones up to the root.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from fstore.windows.summaries import Summary

Page = list[Any]
"""Its height, and then a list for each field of its entries.

A leaf has height 0, and an entry for each event: `stamped`, `known`, an id, `[sequence, arguments]` or None, and each
summary's state. An inner page has one for each child: its first `stamped`, its last `known`, its first id,
`[last stamped, first known, the child or its name]`, and each merged state.
"""
Entry = Sequence[Any]
Fetch = Callable[[list[bytes]], list[Page]]
"""Gives the stored pages of these names."""
Run = tuple[Page, int, int]
"""Some entries that stand next to each other in a page."""

STAMPED, KNOWN, ID, LINK, STATES = range(1, 6)
PAGE_ENTRIES = 48


class Tree:
    def __init__(self, summaries: Sequence[Summary]) -> None:
        self._summaries = summaries

    def built(self, events: Sequence[Entry]) -> Page:
        """The root for some events, which are sorted by `stamped` and id."""
        columns = zip(*events, strict=True) if events else [()] * (STATES - 1 + len(self._summaries))
        return self._root([0, *map(list, columns)])

    def changed(self, root: Page, events: Sequence[Entry], fetch: Fetch) -> Page:
        """The root with more events. Each replaces one of the same time and id, unless that has a later sequence."""
        if not any(event[ID - 1] for event in events):
            events = sorted(events, key=itemgetter(STAMPED - 1))
            if events and self._extend(root, events, fetch):
                return self._root(root)
        for event in events:
            self._put(root, event, fetch)
            root = self._root(root)
        return root

    def runs(self, root: Page, starts: Sequence[int], at: int, fetch: Fetch, summarised: bool) -> list[list[Run]]:
        """For each start, the entries that make up the events stamped from then on and known by `at`.

        Unless `summarised`, all are events themselves.
        """
        found: list[list[Run]] = [[] for _ in starts]
        level = [(window, root) for window in range(len(starts))]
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

    def _extend(self, page: Page, events: Sequence[Entry], fetch: Fetch) -> bool:
        """Add sorted events at the end in one step, unless some belong earlier. Most new events are the latest."""
        size = len(page[ID])
        if size and (page[LINK][-1][0] if page[0] else page[STAMPED][-1]) >= events[0][STAMPED - 1]:
            return False
        if page[0]:
            child = page[LINK][-1][2]
            child = fetch([child])[0] if isinstance(child, bytes) else child
            self._extend(child, events, fetch)
            _splice(page, size - 1, size, [self._entry(part) for part in _parts(child)])
        else:
            _splice(page, size, size, events)
        return True

    def _put(self, page: Page, event: Entry, fetch: Fetch) -> None:
        place = (event[STAMPED - 1], event[ID - 1])
        at = bisect_right(range(len(page[ID])), place, key=lambda entry: (page[STAMPED][entry], page[ID][entry]))
        if page[0]:
            at = max(at - 1, 0)
            child = page[LINK][at][2]
            child = fetch([child])[0] if isinstance(child, bytes) else child
            self._put(child, event, fetch)
            _splice(page, at, at + 1, [self._entry(part) for part in _parts(child)])
        elif not (at and place[1] and (page[STAMPED][at - 1], page[ID][at - 1]) == place):
            _splice(page, at, at, [event])
        elif page[LINK][at - 1][0] <= event[LINK - 1][0]:
            _splice(page, at - 1, at, [event])

    def _root(self, page: Page) -> Page:
        while len(page[ID]) > PAGE_ENTRIES:
            page = [page[0] + 1, *map(list, zip(*map(self._entry, _parts(page)), strict=True))]
        return page

    def _entry(self, page: Page) -> Entry:
        """What stands for a page in its parent."""
        if page[0]:
            link = [page[LINK][-1][0], min(link[1] for link in page[LINK]), page]
        else:
            link = [page[STAMPED][-1], min(page[KNOWN]), page]
        states = (summary.merge(column) for summary, column in zip(self._summaries, page[STATES:], strict=True))
        return [page[STAMPED][0], max(page[KNOWN]), page[ID][0], link, *states]


def _splice(page: Page, start: int, end: int, entries: Sequence[Entry]) -> None:
    for column, values in zip(page[1:], zip(*entries, strict=True), strict=True):
        column[start:end] = values


def _parts(page: Page) -> list[Page]:
    """The page as the fewest even ones that are not too full."""
    size = len(page[ID])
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
