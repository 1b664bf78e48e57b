"""Where a view makes a row's result depend on the other rows supplied with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fstore.frontend.calls import CallFinder, ColumnCall
from fstore.frontend.expressions import reference
from fstore.frontend.tokens import Branch, Node, Nodes, name_at, parens_at, split, word_at


@dataclass(frozen=True)
class Span:
    place: str
    reason: str
    """Such as `GROUP BY` or `a window`."""
    keys: tuple[str, ...] = ()
    """In lower case, columns that the rows involved all share, as they are named at that place."""


def spans_of(place: str, clauses: Mapping[str, list[Node]], finder: CallFinder) -> list[Span]:
    """The spans of one SELECT, apart from those of its operators."""
    found = [Span(place, word) for word in ("LIMIT", "USING SAMPLE") if word in clauses]
    items = clauses.get("SELECT", [])
    if word_at(items, 0) == "DISTINCT":
        on = parens_at(items, 2) if word_at(items, 1) == "ON" else None
        found.append(Span(place, "DISTINCT", key_names(split(on.nodes)) if on else ()))
    if "GROUP BY" in clauses:
        found.append(Span(place, "GROUP BY", key_names(split(clauses["GROUP BY"]))))
    elif "HAVING" in clauses or finder.has_aggregate(items):
        found.append(Span(place, "an aggregate"))
    named = {
        (name_at(entry, 0) or "").lower(): group.nodes
        for entry in split(clauses.get("WINDOW", []))
        if (group := parens_at(entry, 2))
    }
    for keyword in ("SELECT", "QUALIFY", "ORDER BY"):
        found += [Span(place, "a window", _partition(w, named)) for w in windows(clauses.get(keyword, []))]
    return found


def key_names(keys: list[list[Node]]) -> tuple[str, ...]:
    return tuple(name.lower() for key in keys if (name := reference(key)) and word_at(key, 0) != "ALL")


def windows(nodes: Nodes) -> Iterator[Nodes]:
    """What follows each OVER that is not an operator's."""
    for at, node in enumerate(nodes):
        if isinstance(node, Branch):
            yield from windows(node.parts() if isinstance(node, ColumnCall) else node.nodes)
        elif node.word == "OVER":
            group = parens_at(nodes, at + 1)
            yield group.nodes if group else nodes[at + 1 : at + 2]


def _partition(window: Nodes, named: Mapping[str, list[Node]]) -> tuple[str, ...]:
    window = named.get((name_at(window, 0) or "").lower(), window)
    if word_at(window, 0) != "PARTITION":
        return ()
    end = next(
        (at for at in range(3, len(window)) if window[at].word in ("ORDER", "ROWS", "RANGE", "GROUPS")), len(window)
    )
    return key_names(split(window[2:end]))
