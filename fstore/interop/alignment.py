"""scikit-learn pairs output rows with `y` by position, so a view must give each row of X, in X's order."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from fstore.api.errors import Error
from fstore.catalog import Version
from fstore.frontend.outline import Outliner, Query, Select, TableRef
from fstore.frontend.tokens import Group, Nodes, first, word_at, written
from fstore.interop.recipe import Recipe
from fstore.views.inputs import input_key

_REMEDY = "Do that before scikit-learn, and give the transformer a view that works row by row."


def refuse_rearranging(recipe: Recipe) -> None:
    """Refuse the clauses after which the engine cannot put rows back in the order given."""
    for identity in recipe.fed:
        version = recipe.views[identity]
        _Path(recipe, version, {}).query(Outliner().query(version.definition.body), outermost=True)


def check_rows(given: pa.Table, result: pa.Table, version: Version) -> None:
    if len(result) != len(given):
        cause, remedy = (
            ("WHERE, QUALIFY, a join, an aggregate or a table operator drops rows", "Leave those rows out of X and y")
            if len(result) < len(given)
            else ("a join or unnest repeats rows", "Join on a unique key")
        )
        raise Error(
            f"gives {len(result):,} rows for the {len(given):,} of X, and scikit-learn needs one for each: {cause}. "
            f"{remedy}, or change the view."
        )
    # A join can drop as many rows as it repeats.
    for name in set(version.tags.entity) & set(given.column_names) & set(result.column_names):
        if given[name].type == result[name].type and not given[name].equals(result[name]):
            before, after = given[name].to_pylist(), result[name].to_pylist()
            if set(after) < set(before) and None not in before:
                raise Error(
                    f"drops some rows of X and repeats others, as its column {name} shows. Use LEFT JOIN, on a "
                    "unique key."
                )


def selects(nodes: Nodes) -> Iterator[Select]:
    """Every SELECT of an outline, apart from the subqueries in expressions."""
    for node in nodes:
        if isinstance(node, Query):
            yield from selects([*node.body, *(cte.query for cte in node.ctes)])
        elif isinstance(node, Select):
            yield node
            yield from selects(node.clauses.get("FROM", []))
        elif isinstance(node, TableRef):
            yield from selects([*node.tables, *node.inner])
        elif isinstance(node, Group):
            yield from selects(node.nodes)


class _Path:
    """Follows the supplied rows through one view, by the first table of each FROM that holds them."""

    def __init__(self, recipe: Recipe, version: Version, ctes: Mapping[str, tuple[Query, "_Path"]]) -> None:
        self.recipe, self.version, self.ctes = recipe, version, ctes

    def query(self, query: Query, outermost: bool = False) -> bool:
        """Whether the supplied rows flow through it."""
        inner = self
        for cte in query.ctes:
            inner = _Path(self.recipe, self.version, {**inner.ctes, cte.name: (cte.query, inner)})
        head = query.body[0]
        fed = inner.any_of(query.body, outermost)
        if fed and len(query.body) > 1:
            what = word_at(query.body, 1) if isinstance(head, Select | Group) else head.word
            raise Error(f"{what} rearranges the rows of X. {_REMEDY}").at(first(query.nodes).place)
        return fed

    def any_of(self, nodes: Nodes, outermost: bool = False) -> bool:
        return any(self._each(nodes, outermost))

    def _each(self, nodes: Nodes, outermost: bool) -> Iterator[bool]:
        for node in nodes:
            if isinstance(node, Query):
                yield self.query(node, outermost)
            elif isinstance(node, Select):
                yield self._select(node, outermost)
            elif isinstance(node, TableRef):
                yield self._table(node)
            elif isinstance(node, Group):
                yield self.any_of(node.nodes, outermost)

    def _select(self, select: Select, outermost: bool) -> bool:
        if not self.any_of(select.clauses.get("FROM", [])):
            return False
        used = {*select.clauses, word_at(select.clauses.get("SELECT", []), 0)}
        # The engine leaves out a view's last ORDER BY on supplied rows.
        for clause in ("GROUP BY", "DISTINCT", "LIMIT", "USING SAMPLE", *(() if outermost else ("ORDER BY",))):
            if clause in used:
                raise Error(f"{clause} rearranges the rows of X. {_REMEDY}").at(first(select.nodes).place)
        return True

    def _table(self, ref: TableRef) -> bool:
        if ref.kind == "cte" and ref.name.lower() in self.ctes:
            query, path = self.ctes[ref.name.lower()]
            return path.query(query)
        key = input_key(written(ref.nodes), False)
        for record in self.version.inputs:
            if input_key(record.written, record.side) == key:
                return record.upstream in self.recipe.fed or self.recipe.is_replaced(record, False)
        return self.any_of([*ref.tables[:1], *ref.inner])
