"""A view's parameters: `-- @param bins = 5` declares `$bins`."""

import re
from collections.abc import Mapping

from fstore.api.errors import Error, suggest
from fstore.frontend.tokens import Node, Nodes, first, mapped, name_at, parse, spliced, written

_DECLARATION = re.compile(r"\$?([^\W\d]\w*)\s*:?=(.+)")


def declaration(text: str, file: str | None, line: int) -> str:
    """The text of a `@param` tag as `name = value`, with the name in lower case."""
    found = _DECLARATION.fullmatch(text)
    if not found or not (value := written(parse(found[2], file, line))):
        raise Error(f"@param needs a name and a default, as in @param bins = 5, not {text}.")
    return f"{found[1].lower()} = {value}"


def value_of(name: str, values: Mapping[str, str], place: str | None = None) -> str:
    if name.lower() not in values:
        remedy = suggest(name, values) or f" Declare it above the view: -- @param {name} = ..."
        raise Error(f"${name} is not a parameter.{remedy}").at(place)
    return values[name.lower()]


def with_values(nodes: Nodes, values: Mapping[str, str]) -> list[Node]:
    """The nodes with each `$name` standing for its value, which is SQL."""

    def filled(level: list[Node]) -> list[Node]:
        for at in reversed(range(len(level))):
            if level[at].word == "$" and (name := name_at(level, at + 1)):
                value = value_of(name, values, first(level[at:]).place)
                level = [*level[:at], spliced(level[at : at + 2], f"({value})"), *level[at + 2 :]]
        return level

    return mapped(nodes, filled)
