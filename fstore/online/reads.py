"""The online lookups of compiled code."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from fstore.online.layout import OnlineSchema
from fstore.online.reader import Online, Status
from fstore.plan import Term
from fstore.values.forms import decoder, refuser_of_text

Question = tuple[tuple[Any, ...], int | None, bool]
"""A key, a time, and whether the join is strict."""


class Reads:
    """What one request has looked up."""

    __slots__ = ("fetched", "row", "stamps", "wanted")

    def __init__(self) -> None:
        self.row: list[tuple[OnlineSchema, tuple[Any, ...], Status]] = []
        """The lookups of the row at hand."""
        self.stamps: set[tuple[str, str]] = set()
        self.wanted: dict[OnlineSchema, list[Question]] | None = None
        """If set, lookups are only noted, to be fetched together."""
        self.fetched: dict[tuple[OnlineSchema, Question], tuple[Status, list[Any] | None, str]] = {}

    def gather(self, online: Online, rehearse: Callable[[], None]) -> None:
        """Make one round trip for each view, for all the lookups that `rehearse` makes."""
        wanted: dict[OnlineSchema, list[Question]] = defaultdict(list)
        self.wanted = wanted
        rehearse()
        self.wanted = None
        for layout, questions in wanted.items():
            answers = online.find_many(layout, questions)
            self.fetched.update(((layout, one), answer) for one, answer in zip(questions, answers, strict=True))


def direct_lookup(online: Online, term: Term) -> tuple[Callable[..., Any], Sequence[Term]] | None:
    """If the term is a lookup, a function to call in its place, and its arguments after the request's `Reads`."""
    if (layout := online.functions.get(term.name)) is None:
        return None
    _, key, fetch, time, is_strict = term.arguments
    while len(fetch.arguments) == 1:
        [fetch] = fetch.arguments
    identity, features = (
        layout.version.identity,
        list(zip(layout.version.features, layout.feature_positions, strict=True)),
    )
    times = [(place, check) for name, place in features if (check := refuser_of_text(layout.version.columns[name]))]
    # Compiled code holds only exact values, so it needs no cast to text.
    parts = [
        part.arguments[0] if part.name == "cast" and decoder(layout.version.columns[name]) else part
        for name, part in zip(layout.entity, key.arguments, strict=True)
    ]

    def look_up(reads: Reads, collated: str | None, at: int | None, strict: bool, *entity: Any) -> Any:
        if collated:
            raise ValueError(collated)  # the plain way says why it is refused
        if reads.wanted is not None:
            hash(entity)
            reads.wanted[layout].append((entity, at, strict))
            return None
        found = reads.fetched and reads.fetched.get((layout, (entity, at, strict)))
        status, values, stamp = found or online.find(layout, entity, at, strict)
        reads.row.append((layout, entity, status))
        reads.stamps.add((identity, stamp))
        for place, refuse_text in times:
            if values and values[place] is not None:
                refuse_text(values[place])
        return {name: values[place] for name, place in features} if values and features else None

    return look_up, [fetch.arguments[1], time, is_strict, *parts]
