"""Walking an outline from the inside out, so that each call is fitted to rows that are already rewritten."""

from dataclasses import replace

import duckdb

from fstore.api.copies import merged
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.assemble import assemble
from fstore.engine.block import Block, refuse_calls
from fstore.engine.context import Context
from fstore.engine.database import errors_at
from fstore.engine.from_clause import FromClause, FromTable
from fstore.engine.origins import origins
from fstore.engine.relation import Relation
from fstore.engine.row_order import goes_by_row_order, in_row_order, seeded, with_seeded_samples
from fstore.engine.scope import Scope
from fstore.engine.tables import apply_table_operator, table_operator
from fstore.frontend.calls import CallFinder, call_place
from fstore.frontend.expressions import has_word
from fstore.frontend.outline import Argument, Query, Select, TableRef, table_refs
from fstore.frontend.tokens import (
    Group,
    Node,
    Nodes,
    first,
    name_at,
    parens_at,
    parse,
    spliced,
    split,
    template,
    text,
    word_at,
)


class Rewriter:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._keeps_order = False
        """Whether the query at hand is within one that goes by the order of its rows."""

    def statement(self, nodes: Nodes, scope: Scope) -> Relation:
        nodes, parts = self._free_of_calls(nodes, scope, "this part of a statement")
        return Relation(text(nodes), copies=merged(part.copies for part in parts))

    def condition(self, nodes: Nodes, scope: Scope) -> list[Node]:
        """`@fit_where`, with its subqueries rewritten."""
        return self._free_of_calls(nodes, scope, "@fit_where")[0]

    def query(self, query: Query, scope: Scope, outermost: bool = False) -> Relation:
        """`outermost` marks the query that a view is."""
        before = self._keeps_order
        self._keeps_order = before or (self.context.view is not None and goes_by_row_order(query.nodes))
        try:
            return self._query(query, scope, outermost)
        finally:
            self._keeps_order = before

    def _query(self, query: Query, scope: Scope, outermost: bool) -> Relation:
        clause, inner = self._ctes(query, scope)
        head = query.body[0] if len(query.body) == 1 else None
        if isinstance(head, Select):
            body = self._select(head, inner, outermost)
        elif isinstance(head, Group) and head.nodes and isinstance(head.nodes[0], Query):
            body = self.query(head.nodes[0], inner, outermost)
            body = replace(body, sql=f"({body.sql})")
        elif outermost and self.context.drop_training:
            raise Error("@drop_training needs the view to be one SELECT. Wrap it: SELECT * FROM (...).")
        else:
            body = self._compound(query.body, inner)
        return replace(body, sql=clause + body.sql)

    def _subquery(self, query: Query, scope: Scope) -> Relation:
        relation = self.query(query, scope)
        kept = self.context.draws([query]) and self._kept(relation.sql, scope)
        return replace(relation, sql=kept) if kept else relation

    def _kept(self, query: str, scope: Scope) -> str | None:
        try:
            return f"FROM {self.context.database.keep(scope.whole(query))}"
        except (duckdb.BinderException, duckdb.CatalogException):  # it is correlated, or part of a recursion
            return None

    def _ctes(self, query: Query, scope: Scope) -> tuple[str, Scope]:
        """The query's WITH clause, and the scope within it."""
        clause, inner, defined, ctes = "", scope, [], dict[str, Relation]()
        for cte in query.ctes:
            refs = table_refs([cte.query]) if query.recursive else ()
            if is_recursive := any(ref.kind == "cte" and ref.name.lower() == cte.name for ref in refs):
                refuse_calls(self._finder(), cte.query.nodes, "a recursive CTE")
            ctes[cte.name] = (self.query if is_recursive else self._subquery)(cte.query, inner)
            defined.append(f"{text(cte.head)} ({ctes[cte.name].sql})")
            if parens_at(cte.head, 1):  # its columns are renamed
                ctes[cte.name] = ctes[cte.name].renamed()
            clause = f"WITH {'RECURSIVE ' if query.recursive else ''}{', '.join(defined)} "
            inner = scope.within(clause, ctes)
        return clause, inner

    def _compound(self, body: list[Node], scope: Scope) -> Relation:
        """A set operation, VALUES or PIVOT."""
        if self.context.view and word_at(body, 0) in ("PIVOT", "PIVOT_WIDER") and not _lists_values(body):
            raise Error("a PIVOT in a view needs ON x IN (...), so that new rows give the same columns.")
        if len(body) == 2 and first(body[1:]).kind == "rows" and not self.context.view:
            return Relation(f"FROM {self.context.database.keep(text(body))}")  # DuckDB parses it once, not at each scan
        nodes, parts = self._free_of_calls(body, scope, "VALUES, PIVOT, or the ORDER BY of a set operation")
        tagged = frozenset[str]().union(*(part.tagged for part in parts))
        has_new_rows, copies = any(part.has_new_rows for part in parts), merged(part.copies for part in parts)
        return Relation(text(nodes), {}, tagged, has_new_rows, copies=copies).renamed()

    def table(self, ref: TableRef, scope: Scope) -> Relation:
        """A table as text that can follow FROM."""
        if ref.kind == "subquery":
            group = ref.inner[0]
            assert isinstance(group, Group)
            assert isinstance(group.nodes[0], Query)
            relation = self._subquery(group.nodes[0], scope)
            return replace(relation, sql=f"({relation.sql})")
        if ref.kind == "cte":
            cte: Relation = scope.ctes.get(ref.name.lower(), Relation(""))
            return replace(cte, sql=text(ref.nodes))
        relation = self._named_table(ref, scope)
        kept = self.context.draws([ref]) and self._kept(f"FROM {relation.sql}", scope)
        return replace(relation, sql=f"({kept})") if kept else relation

    def _named_table(self, ref: TableRef, scope: Scope) -> Relation:
        with errors_at(call_place(ref.nodes) if ref.kind == "operator" else first(ref.nodes).place):
            if resolved := self.context.resolve(ref, scope):
                return resolved
            if ref.kind != "operator" or self.context.is_macro(ref.name):
                nodes, parts = self._free_of_calls(ref.inner or ref.nodes, scope, "a table function's arguments")
                return Relation(text(nodes), has_new_rows=any(part.has_new_rows for part in parts))
            operator = table_operator(ref, self.context)
            dry = None if operator.reads_rows else self.context.without_rows
            given = [(dry and dry(table)) or self.table(table, scope) for table in ref.tables]
            named = [
                Argument(name=a.name, nodes=self._free_of_calls(a.nodes, scope, "a table operator's parameters")[0])
                for a in ref.named
            ]
            return apply_table_operator(ref, operator, given, named, scope, self.context)

    def _finder(self) -> CallFinder:
        return CallFinder(self.context.is_macro, self.context.database.is_aggregate)

    def _splice(self, nodes: Nodes, scope: Scope, met: list[Relation], tables: list[FromTable]) -> list[Node]:
        """Replace each query and table by its text, and note them in `met` and `tables`."""
        result: list[Node] = []
        for at, node in enumerate(nodes):
            if isinstance(node, Query | Select):
                met.append(self.query(node, scope) if isinstance(node, Query) else self._select(node, scope, False))
                node = spliced([node], met[-1].sql)
            elif isinstance(node, TableRef):
                met.append(self.table(node, scope))
                tables.append(_placed(node, met[-1], nodes, at))
                node = tables[-1].token
            elif isinstance(node, Group):
                node = node.holding(self._splice(node.nodes, scope, met, tables))
            result.append(node)
        return result

    def _free_of_calls(self, nodes: Nodes, scope: Scope, where: str) -> tuple[list[Node], list[Relation]]:
        met: list[Relation] = []
        result = self._splice(nodes, scope, met, [])
        refuse_calls(self._finder(), result, where)
        return result, met

    def _select(self, select: Select, scope: Scope, outermost: bool) -> Relation:
        context, place = self.context, first(select.nodes).place
        met: list[Relation] = []
        tables: list[FromTable] = []
        nodes = self._splice(select.clauses.get("FROM", []), scope, met, tables)
        refuse_calls(self._finder(), nodes, "a join's condition")
        source = FromClause(with_seeded_samples(nodes), tables, scope)
        given = {keyword: nodes for keyword, nodes in select.clauses.items() if keyword != "FROM"}
        if outermost and context.drop_training:
            given["WHERE"] = self._without_dropped(given.get("WHERE"))
        clauses = {keyword: self._splice(nodes, scope, met, []) for keyword, nodes in given.items()}
        if empty := [keyword for keyword, nodes in select.clauses.items() if not nodes]:
            raise Error(f"syntax error: nothing follows {empty[0]}.").at(place)
        if "USING SAMPLE" in clauses:
            clauses["USING SAMPLE"] = seeded(clauses["USING SAMPLE"])
        if self._keeps_order:
            clauses, source = in_row_order(clauses, source, context.results.plain_forms)
        block = Block(context, clauses, source, first(select.nodes))
        is_applied = outermost and not context.options.training and any(t.relation.has_new_rows for t in tables)
        if is_applied and not ("LIMIT" in clauses or block.distinct or block.is_aggregated):
            block.clauses.pop("ORDER BY", None)  # new rows come back in the order given
        if block.has_calls:
            block.fit()
        with errors_at(place):
            sql, projection = assemble(block, self._keeps_order and not outermost)
            return Relation(
                sql,
                origins(block),
                source.tagged,
                any(part.has_new_rows for part in met),
                copies=block.copies,
                projection=projection if outermost else None,
            )

    def _without_dropped(self, where: list[Node] | None) -> list[Node]:
        """WHERE, less the training rows that meet `@drop_training`."""
        training = self.context.fit_where or parse("true")
        dropped = template(" NOT coalesce(() AND (), false)", training, self.context.drop_training)
        return [*template("() AND", where), *dropped] if where else dropped


def _lists_values(pivot: Nodes) -> bool:
    words = [node.word for node in pivot]
    start = words.index("ON") + 1 if "ON" in words else len(words)
    end = next((at for at in range(start, len(words)) if words[at] in ("USING", "GROUP", "ORDER", "LIMIT")), len(words))
    return all(word_at(key, len(key) - 2) == "IN" and not has_word(key, "SELECT") for key in split(pivot[start:end]))


def _placed(ref: TableRef, relation: Relation, nodes: Nodes, at: int) -> FromTable:
    """A table with the alias by which the rest of the query knows it."""
    after = at + 1 + (word_at(nodes, at + 1) == "AS")
    alias = ref.name if ref.needs_alias else name_at(nodes, at - 2 if word_at(nodes, at - 1) == ":" else after)
    if ref.needs_alias and ref.kind == "string" and "@" not in ref.name:
        alias = ref.name.rpartition("/")[2].partition(".")[0] or ref.name  # as DuckDB names a file
    added = f"AS {identifier(alias)}" if ref.needs_alias and alias else ""
    if not ref.needs_alias and parens_at(nodes, after + 1):  # its columns are renamed
        relation = relation.renamed()
    is_same = relation.sql == text(ref.nodes) or word_at(nodes, at + 1) == "WITH"
    return FromTable(
        spliced([ref], relation.sql if is_same else f"{relation.sql} {added}"), relation, alias and alias.lower(), added
    )
