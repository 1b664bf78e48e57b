"""Expressions as SQL text, with what they share computed once.

Repeating a shared argument makes nested calls grow exponentially, so a shared expression becomes a column of a
subquery where the query allows one, and a lambda's variable where it does not.
"""

from collections.abc import Callable, Iterable, Sequence

from fstore.api.errors import Error
from fstore.api.expression import Expression
from fstore.engine.database import Database

_ORDER = "__fe_order"


class Layers:
    """Some expressions, as the author's text beneath one subquery for each depth of sharing."""

    def __init__(self, roots: Iterable[Expression], database: Database) -> None:
        self._is_shared: dict[Expression, bool] = {}
        """For each expression, which comes after its parts."""
        for root in roots:
            self._visit(root)
        self.levels: list[list[Expression]] = [[]]
        self.names: dict[Expression, str] = {}
        depths: dict[str | Expression, int] = {}  # of those above the first level, which most wide views lack
        for node, is_shared in self._is_shared.items():
            if node.kind == "function":
                database.use(node.payload)
            depth = max((depths.get(part, 0) for part in node.parts), default=0) if depths else 0
            if node.kind in ("leaf", "window") or (is_shared and node.kind != "constant"):
                depth += node.kind != "leaf"
                self.levels += [[] for _ in range(depth + 1 - len(self.levels))]
                self.levels[depth].append(node)
                self.names[node] = f"__fe_{len(self.names)}"
            if depth:
                depths[node] = depth

    def _visit(self, node: Expression) -> None:
        is_known = node in self._is_shared
        if not is_known:
            for part in node.parts:
                if not isinstance(part, str):
                    self._visit(part)
        self._is_shared[node] = is_known

    @property
    def has_windows(self) -> bool:
        return any(node.kind == "window" for node in self.names)

    def leaves(self) -> list[str]:
        """The select items that the innermost query must have."""
        return self._items(self.levels[0])

    def over(self, inner: str, items: Sequence[str], where: str | None = None) -> str:
        """Select `items`, made with `text`, from the query that has the leaves. Its order is kept."""
        if self.has_windows:
            inner = f"SELECT *, row_number() OVER () AS {_ORDER} FROM ({inner})"
        for level in self.levels[1:]:
            inner = f"SELECT *, {', '.join(self._items(level))} FROM ({inner})"
        ending = (f" WHERE {where}" if where else "") + (f" ORDER BY {_ORDER}" if self.has_windows else "")
        return f"SELECT {', '.join(items)} FROM ({inner}){ending}"

    def text(self, node: Expression) -> str:
        return self.names.get(node) or spell(node, self.names.get)

    def _items(self, level: Sequence[Expression]) -> list[str]:
        return [f"{spell(node, self.names.get)} AS {self.names[node]}" for node in level]

    def is_explosive(self) -> bool:
        """Whether repeating what is shared would make the text far longer."""
        sizes: dict[Expression, int] = {}
        nodes = list(self._is_shared)
        for node in nodes:
            sizes[node] = sum(len(part) if isinstance(part, str) else sizes[part] for part in node.parts)
        once = sum(len(part) for node in nodes for part in node.parts if isinstance(part, str))
        return sizes[nodes[-1]] > max(2000, 1.5 * once)


def inline(root: Expression, database: Database, lambdas: bool = True) -> str:
    """One expression as self-contained text."""
    if root.kind == "leaf":
        return f"({spell(root, lambda node: None)})"
    layers = Layers([root], database)
    within = (part for node in layers.names if node.kind == "window" for part in node.parts)
    if Layers((part for part in within if isinstance(part, Expression)), database).has_windows:
        raise Error(
            "this call reads neighbouring rows twice over, which cannot be done in this place. Make it a whole "
            "select item of a subquery."
        )
    if not lambdas or layers.has_windows or not layers.is_explosive():
        return f"({spell(root, lambda node: None)})"
    names = {
        node: f"__fe_let{depth}.{layers.names[node]}" for depth, level in enumerate(layers.levels) for node in level
    }
    body = spell(root, names.get)
    for depth, level in reversed(list(enumerate(layers.levels))):
        if level:
            fields = ", ".join(f"{layers.names[node]} := {spell(node, names.get)}" for node in level)
            body = f"list_transform([struct_pack({fields})], lambda __fe_let{depth}: {body})[1]"
    return f"({body})"


def rebuilt(
    root: Expression, change: Callable[[Expression], Expression | None], done: dict[Expression, Expression]
) -> Expression:
    """Copy an expression, putting what `change` returns in the place of a node."""
    if root not in done:
        if (other := change(root)) is not None:
            done[root] = rebuilt(other, change, done)
        else:
            parts = [part if isinstance(part, str) else rebuilt(part, change, done) for part in root.parts]
            done[root] = Expression(parts, root.kind, type=root.type, finite=root.finite, payload=root.payload)
    return done[root]


def functions_in(roots: Iterable[Expression]) -> set[str]:
    """The names of the Python functions that some expressions call."""
    seen, waiting = set(), list(roots)
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += (part for part in node.parts if isinstance(part, Expression))
    return {node.payload.name for node in seen if node.kind == "function"}


def plain_sql(node: Expression) -> Expression | None:
    """A change for `rebuilt` that leaves no Python function."""
    if node.as_sql is not None:
        return node.as_sql()
    if node.kind == "function":
        raise Error("runs in Python and has no SQL form. Use fstore apply or fstore bundle for this view.")
    return None


def spell(node: Expression, name_of: Callable[[Expression], str | None]) -> str:
    """An expression's text, with what `name_of` returns in the place of any part of it."""
    pieces = []
    for index, part in enumerate(node.parts):
        if isinstance(part, str):
            pieces.append(part)
        elif name := name_of(part):
            pieces.append(name)
        elif part.kind == "constant" or _is_enclosed(node.parts, index):
            pieces.append(spell(part, name_of))
        else:
            pieces.append(f"({spell(part, name_of)})")
    return "".join(pieces)


def _is_enclosed(parts: Sequence[str | Expression], index: int) -> bool:
    """Whether the text on both sides already sets this part off. Needless brackets slow DuckDB's parser."""
    before, after = parts[index - 1] if index else None, parts[index + 1] if index + 1 < len(parts) else None
    return (
        isinstance(before, str)
        and isinstance(after, str)
        and before.endswith(("(", ", ", "WHEN ", "THEN ", "ELSE "))
        and after.startswith((")", ",", " AS ", " WHEN", " THEN", " ELSE", " END"))
    )
