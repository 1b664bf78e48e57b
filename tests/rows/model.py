"""What a source's rows should be, in plain Python."""

import copy
import datetime as dt
from dataclasses import dataclass, field
from typing import NamedTuple

SEEN = dt.datetime(2025, 1, 1)
"""Stands for any time at which a change was seen. Those are later than every cursor."""


class Row(NamedTuple):
    id: int
    email: str
    card: int
    paid_at: dt.datetime
    amount: int
    updated: dt.datetime


@dataclass
class Rows:
    """A source's own rows, with what has been pushed and deleted."""

    has_cursor: bool
    own: dict = field(default_factory=dict)
    pushed: dict = field(default_factory=dict)
    dead: list = field(default_factory=list)

    def outranks(self, row, other):
        return self.has_cursor and row.updated > other.updated

    def alive(self, row):
        is_dead = row and any(one.id == row.id and (one == row or self.outranks(one, row)) for one in self.dead)
        return None if is_dead else row

    def row(self, id):
        own, pushed = self.alive(self.own.get(id)), self.pushed.get(id)
        return pushed if pushed and (not own or self.outranks(pushed, own)) else own

    def current(self):
        return sorted(filter(None, map(self.row, {*self.own, *self.pushed})))

    def loses(self, row, seen):
        own, pushed = self.alive(seen.get(row.id)), self.pushed.get(row.id)
        return bool((own and not self.outranks(row, own)) or (pushed and self.outranks(pushed, row)))

    def push(self, row):
        if not self.loses(row, {}):
            self.pushed[row.id] = row

    def delete(self, id, met):
        self.dead += filter(None, [*met, self.pushed.pop(id, None)])

    def spend(self):
        for id, own in self.own.items():
            if self.alive(own) or self.pushed.get(id) == own:
                self.dead = [row for row in self.dead if row.id != id]
                if id in self.pushed and not self.outranks(self.pushed[id], own):
                    del self.pushed[id]

    def forget(self, id):
        self.own.pop(id, None)
        self.pushed.pop(id, None)


class History:
    def __init__(self):
        self.versions = {}
        """By key: each start, and the row or None."""
        self.entries = []
        """Each key and pushed row, or None for a delete, since the last run."""

    def with_current(self, rows):
        found = copy.deepcopy(self)
        for id, row in self.entries:
            last = (found.versions.get(id) or [(None, None)])[-1][1]
            if not (row and last) or row.updated > last.updated:
                found._observe(id, row)
        for id in {*found.versions, *(row.id for row in rows.current())}:
            found._observe(id, rows.row(id))
        found.entries = []
        return found

    def at(self, time):
        """The rows as they stood just before a time."""
        begun = ([row for start, row in own if start < time] for own in self.versions.values())
        return [own[-1] for own in begun if own and own[-1]]

    def _observe(self, id, row):
        own = self.versions.setdefault(id, [])
        if row == (own[-1][1] if own else None):
            return
        earlier = [one for _, one in own if one]
        start = dt.datetime.min if not own else row.updated if row and row.updated > earlier[-1].updated else SEEN
        own.append((max([start, *(begun for begun, _ in own)]), row))


def features(rows, card, time):
    """The count and sum of a card's amounts, and its last amount."""
    own = sorted((row for row in rows if row.card == card and row.paid_at < time), key=lambda row: row.paid_at)
    return len(own), sum(row.amount for row in own) if own else None, own[-1].amount if own else None
