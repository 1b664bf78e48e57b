"""`COLUMNS(...)` in a window view, written out as one select item for each column."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.frontend.expressions import Item, patterns, spreads, star_at
from fstore.frontend.tokens import Node, Nodes, Token, canonical, first, function_at, mapped, parse, written

ColumnNamer = Callable[[list[Node]], list[str]]
"""Gives the names of the columns that a select list would make of the view's FROM."""
_FAR = 10**8
"""Further than any text is long."""


def written_out(entry: Item, names_of: ColumnNamer) -> Iterator[Item]:
    """The item itself, or its copies. As in DuckDB, each is named after its column, or by an alias such as "n_\\0"."""
    if not spreads(entry.nodes):
        yield entry
        return
    if star_at(entry.nodes) is not None:
        raise Error(f"a window view cannot select {written(entry.nodes)}. Write each feature, with a name.")
    found = [list(nodes[at : at + 2]) for nodes, at in patterns(entry.nodes)]
    if len(set(map(canonical, found))) > 1:
        raise Error(f"{written(entry.nodes)} has COLUMNS(...) of two kinds. Keep one in each select item.")
    columns = names_of(found[0])
    names = names_of([*found[0], *parse(f" AS {identifier(entry.alias)}")]) if entry.alias else columns
    if len(columns) > 1 and entry.alias and "\\" not in entry.alias:
        raise Error(
            f'{written(entry.nodes)} gives several features. Name them by their columns: AS "{entry.alias}_\\0".'
        )
    for number, (column, name) in enumerate(zip(columns, names, strict=True)):
        yield Item(_for_column(entry.nodes, column, number), name)


def _for_column(nodes: Nodes, column: str, number: int) -> list[Node]:
    def filled(level: list[Node]) -> list[Node]:
        for at in reversed(range(len(level))):
            if function_at(level, at) == "columns":
                name = replace(first(parse(identifier(column))), gap=first(level[at:]).gap)
                level = [*level[:at], name, *level[at + 2 :]]
        # An operator's call is known by where it stands, so each copy stands somewhere else.
        return [replace(node, start=node.start + number * _FAR) if isinstance(node, Token) else node for node in level]

    return mapped(nodes, filled)
