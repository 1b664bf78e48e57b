"""What the author says of a view and its features, in comments. None of it is part of a version's identity."""

import re
from collections.abc import Iterable

from fstore.frontend.expressions import Item, item, items_start, mentions, spreads
from fstore.frontend.outline import PREFIX, Outliner, Select
from fstore.frontend.statements import Definition, definition, statements
from fstore.frontend.tags import tag_lines
from fstore.frontend.tokens import Nodes, function_at, split, tokens_of

_MARKS = re.compile(r"^\s*(--+|/\*+|\*(?!/))|\*+/\s*$")
_AFTER_ITEM = re.compile(r"(?:\s*[)\]}])*[ \t]*,?[ \t]*(--[^\n]*|/\*.*?\*/)", re.DOTALL)


def description(view: Definition) -> str:
    """The comment that stands directly above a view, without its tags."""
    block = re.split(r"\n\s*\n", view.statement.comments.rstrip())[-1]
    tags = {number for number, _, _ in tag_lines(block, 0)}
    return _plain(line for number, line in enumerate(block.split("\n")) if number not in tags)


def feature_descriptions(view: Definition, features: Iterable[str]) -> dict[str, str]:
    """For each feature that has one, the comment after its select item."""
    commented = [(entry, comment) for entry, comment in _items(view) if comment]
    found = {feature: _item_of(feature, [entry for entry, _ in commented]) for feature in features} if commented else {}
    return {feature: dict(commented)[entry] for feature, entry in found.items() if entry}


def select_item(view: Definition, feature: str) -> Item | None:
    """The item of the outermost SELECT that names a feature, if one does."""
    return next((entry for entry, _ in _items(view) if (entry.alias or "").lower() == feature.lower()), None)


def _items(view: Definition) -> list[tuple[Item, str]]:
    own = definition(statements(view.text)[0])  # so that the tokens' offsets are within this text
    assert own is not None
    select = next((node for node in Outliner().query(own.body).body if isinstance(node, Select)), None)
    nodes = select.clauses.get("SELECT", []) if select else []
    return [(item(entry), _comment_after(entry, view.text)) for entry in split(nodes[items_start(nodes) :])]


def _comment_after(nodes: Nodes, text: str) -> str:
    found = _AFTER_ITEM.match(text, max(token.start + len(token.written) for token in tokens_of(nodes)))
    return _plain(found[1].split("\n")) if found else ""


def _item_of(feature: str, items: list[Item]) -> Item | None:
    """The item with the longest name that the feature's starts with, as `color_red` starts with `color`."""
    named = {name: entry for entry in items for name in _names(entry)}
    matching = (name for name in named if feature.lower() == name or feature.lower().startswith(f"{name}_"))
    return named.get(max(matching, key=len, default=""))


def _names(entry: Item) -> set[str]:
    if entry.alias is not None:
        return {entry.alias.lower()}
    if spreads(entry.nodes):
        return set()
    return mentions(entry.nodes, qualified=True) | {(function_at(entry.nodes, 0) or "").removeprefix(PREFIX)} - {""}


def _plain(lines: Iterable[str]) -> str:
    return " ".join(word for line in lines for word in _MARKS.sub("", line).split())
