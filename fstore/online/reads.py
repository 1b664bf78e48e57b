"""The online lookups of compiled code."""

from collections.abc import Callable, Sequence
from typing import Any

from fstore.api import types
from fstore.compiled import UndecidedError
from fstore.online.layout import OnlineSchema
from fstore.online.reader import Found, LookupStatus, Online, Question
from fstore.plan import Term
from fstore.values.forms import decoder, refuser_of_text


class Reads:
    """What one request has looked up."""

    __slots__ = ("fetched", "revisions", "row", "wanted")

    def __init__(self) -> None:
        self.row: list[tuple[OnlineSchema, tuple[Any, ...], LookupStatus]] = []
        """The lookups of the row at hand."""
        self.revisions: set[tuple[str, str]] = set()
        self.wanted: dict[Question, None] | None = None
        """If set, lookups are only noted, to be fetched together."""
        self.fetched: dict[Question, Found] = {}
        """So that rows which ask the same, as of a request's context, ask once."""

    def gather(self, online: Online, rehearse: Callable[[], None]) -> None:
        """Make one round trip for all the lookups that `rehearse` makes."""
        wanted = self.wanted = {}
        rehearse()
        self.wanted = None
        self.fetched.update(zip(wanted, online.find_many(list(wanted)), strict=True))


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

    fields = ", ".join(f"names[{at}]: values[{place}]" for at, (_, place) in enumerate(features))
    as_struct = eval(f"lambda values: {{{fields}}}", {"names": layout.version.features})  # a loop takes twice as long
    has_nested_key = any(types.is_nested(layout.version.columns[name]) for name in layout.entity)

    def look_up(reads: Reads, collated: str | None, at: int | None, strict: bool, *entity: Any) -> Any:
        if collated:
            raise UndecidedError  # the plain way says why it is refused
        question = (layout, entity, at, strict)
        if reads.wanted is not None:
            if not has_nested_key:
                reads.wanted[question] = None
            return None
        if has_nested_key:  # which cannot be hashed
            found = online.find(layout, entity, at, strict)
        elif (found := reads.fetched.get(question)) is None:  # type: ignore[assignment]
            found = reads.fetched[question] = online.find(layout, entity, at, strict)
        status, values, revision = found
        reads.row.append((layout, entity, status))
        reads.revisions.add((identity, revision))
        for place, refuse_text in times:
            if values and values[place] is not None:
                refuse_text(values[place])
        return as_struct(values) if values and features else None

    return look_up, [fetch.arguments[1], time, is_strict, *parts]
