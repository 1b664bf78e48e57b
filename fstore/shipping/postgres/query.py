"""A plan's steps as a chain of CTEs, each with only the columns that are read. A step's output `i` is named `ci`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fstore.engine.database import Database
from fstore.plan import Step, Term, UnsupportedError
from fstore.plan.lineage import live_columns
from fstore.plan.nodes import SET_OPERATIONS
from fstore.shipping.postgres import values
from fstore.shipping.postgres.aggregates import aggregate
from fstore.shipping.postgres.portability import refuse_unportable
from fstore.shipping.postgres.scalars import Scalars

_MOST_COLUMNS = 1664
_MOST_COPIES = 100
"""PostgreSQL copies an expression into each use of its column. Past this many copies, a step is materialised."""


@dataclass(frozen=True)
class FromItem:
    table: str
    """Its name, quoted."""
    columns: Mapping[str, str]


def translated(plan: Step, names: Mapping[int, str], sources: Sequence[FromItem], database: Database) -> str:
    """A SELECT of the plan's outputs at the places that `names` has."""
    wanted = _wanted(plan, list(names))
    refuse_unportable(wanted)
    writer = _QueryWriter(wanted, sources, Scalars(database))
    for step in wanted:
        writer.add(step)
    items = [f"{values.written(f'c{at}', plan.outputs[at].type)} AS {values.name(name)}" for at, name in names.items()]
    return f"WITH {f',{chr(10)}'.join(writer.ctes)}\nSELECT {_listed(items)}\nFROM {writer.names[plan]}"


def _wanted(plan: Step, outputs: Sequence[int]) -> dict[Step, list[int]]:
    """Each step's outputs that anything reads."""
    live = live_columns(plan, outputs, skips=lambda join: False)
    return {step: sorted(live[step]) for step in plan.ordered()}


def _listed(items: Sequence[str]) -> str:
    if len(items) > _MOST_COLUMNS:
        raise UnsupportedError(f"{len(items):,} columns at once, where the limit is {_MOST_COLUMNS:,}")
    return (",\n    " if sum(map(len, items)) > 100 else ", ").join(items)


class _QueryWriter:
    def __init__(self, wanted: dict[Step, list[int]], sources: Sequence[FromItem], scalars: Scalars) -> None:
        self.wanted, self.sources, self.scalars = wanted, sources, scalars
        self.ctes: list[str] = []
        self.names: dict[Step, str] = {}
        self.copies = self._copies()

    def add(self, step: Step) -> None:
        outputs = {at: step.outputs[at] for at in self.wanted[step]}
        if step.kind == "projection" and all(t.name == "column" and t.value == at for at, t in outputs.items()):
            self.names[step] = self.names[step.children[0]]
            return
        self.scalars.column = "c{}".format
        query = self._query(step, outputs)
        self.names[step] = f"__fe_{len(self.ctes) + 1}"
        self.ctes.append(f"{self.names[step]} AS {'MATERIALIZED ' * (self.copies[step] > _MOST_COPIES)}({query})")

    def _copies(self) -> dict[Step, int]:
        copies = dict.fromkeys(self.wanted, 1)
        for step, outputs in reversed(self.wanted.items()):
            uses = [Counter(step.outputs[at].columns()) for at in outputs]
            most = max((count for use in uses for count in use.values()), default=1)
            for child in step.children:
                copies[child] = max(copies[child], most * (copies[step] if copies[step] <= _MOST_COPIES else 1))
        return copies

    def _query(self, step: Step, outputs: Mapping[int, Term]) -> str:
        tables, spell = [self.names[child] for child in step.children], self.scalars.sql
        if step.kind in SET_OPERATIONS:
            word = f" {step.kind.upper()}{' ALL' if step.keeps_duplicates else ''} "
            return word.join(f"SELECT {', '.join(f'c{at}' for at in outputs) or 1} FROM {table}" for table in tables)
        if step.kind == "join":
            return self._join(step, outputs, *tables)
        if step.kind == "input":
            source = self.sources[step.input]
            read = {at: values.read(term.value, source.columns[term.value]) for at, term in outputs.items()}
            return f"SELECT {_items(read)} FROM {source.table}"
        if step.kind == "values":
            rows = (f"({', '.join(map(spell, row))})" for row in step.rows)
            columns = ", ".join(f"c{at}" for at in range(len(step.outputs)))
            return f"SELECT * FROM (VALUES {', '.join(rows)}) AS v({columns})"
        if step.kind in ("dummy_scan", "empty_result"):
            nulls = _items({at: values.constant(None, term.type) for at, term in outputs.items()})
            return f"SELECT {nulls}{' WHERE false' * (step.kind == 'empty_result')}"
        if step.kind in ("aggregate", "domain"):
            return self._grouped(step, outputs, tables[0])
        if step.kind not in ("projection", "filter", "window", "order_by", "limit", "distinct"):
            raise UnsupportedError(f"DuckDB's {step.kind.replace('_', ' ')}")
        return self._select(step, outputs, tables[0])

    def _select(self, step: Step, outputs: Mapping[int, Term], table: str) -> str:
        spell = self.scalars.sql
        items = _items({at: aggregate(t, self.scalars) if t.frame else spell(t) for at, t in outputs.items()})
        if step.kind == "distinct":
            keys = ", ".join(map(spell, step.keys))
            order = self.scalars.order_by(step.order).replace(" ORDER BY ", f" ORDER BY {keys}, ", 1)
            return f"SELECT DISTINCT ON ({keys}) {items} FROM {table}{order}"
        where = f" WHERE {' AND '.join(map(spell, step.conditions))}" if step.conditions else ""
        if step.order:  # a bare name in ORDER BY would mean an output
            self.scalars.column = "t.c{}".format
        return f"SELECT {items} FROM {table} AS t{where}{self.scalars.order_by(step.order)}{_limit(step)}"

    def _grouped(self, step: Step, outputs: Mapping[int, Term], table: str) -> str:
        if step.grouping_sets:
            raise UnsupportedError("grouping sets")
        keys = [self.scalars.sql(key) for key in step.keys]
        items = dict(enumerate(keys)) | {at: aggregate(t, self.scalars) for at, t in outputs.items() if at >= len(keys)}
        return (
            f"SELECT {_items(items)} FROM {table} GROUP BY {', '.join(str(at + 1) for at in range(len(keys))) or '()'}"
        )

    def _join(self, step: Step, outputs: Mapping[int, Term], left: str, right: str) -> str:
        spell = self.scalars.sql
        if step.join == "POSITIONAL":
            raise UnsupportedError("a POSITIONAL JOIN")
        if step.join == "FULL" and not any(_equates_sides(term, step) for term in step.conditions):
            raise UnsupportedError("a FULL JOIN with no = between its two sides")
        if step.is_asof:
            right, limit = self._with_successors(step, right)
        width = len(step.children[0].outputs)
        self.scalars.column = lambda column: f"l.c{column}" if column < width else f"r.c{column - width}"
        on = " AND ".join(map(spell, step.conditions)) or "true"
        if step.is_asof:
            on += f" AND ({self.scalars.ordered(limit.arguments[0])} {limit.name} r.successor) IS NOT TRUE"
        matches = f"FROM {right} AS r WHERE"
        exists = f"EXISTS (SELECT 1 {matches} {on})"

        def item(term: Term) -> str:
            if term.name == "mark":
                return self._mark(step, right, exists, on)
            if step.join == "SINGLE" and step.child_of(term.value)[0]:
                return f"(SELECT {spell(term)} {matches} {on})"
            return spell(term)

        start = f"SELECT {_items({at: item(term) for at, term in outputs.items()})} FROM {left} AS l"
        if step.join in ("SEMI", "ANTI"):
            return f"{start} WHERE {'NOT ' * (step.join == 'ANTI')}{exists}"
        return start if step.join in ("MARK", "SINGLE") else f"{start} {step.join} JOIN {right} AS r ON {on}"

    def _mark(self, step: Step, right: str, exists: str, on: str) -> str:
        """The value of IN, which is NULL if no row matches and some might, or of EXISTS."""
        if [condition.name for condition in step.conditions] == ["="]:
            value, listed = map(self.scalars.sql, step.conditions[0].arguments)
            return f"({value} IN (SELECT {listed} FROM {right} AS r))"
        unsure = f"EXISTS (SELECT 1 FROM {right} AS r WHERE ({on}) IS NULL)"
        return f"CASE WHEN {exists} THEN true WHEN NOT {unsure} THEN false END"

    def _with_successors(self, step: Step, right: str) -> tuple[str, Term]:
        """For an ASOF join, which is a join to the row whose successor is past the limit: those rows, and the limit."""
        limits = [condition for condition in step.conditions if condition.name not in ("=", "IS NOT DISTINCT FROM")]
        if len(limits) != 1 or step.join not in ("INNER", "LEFT"):
            raise UnsupportedError("this ASOF join")
        self.scalars.column = lambda column: f"c{step.child_of(column)[1]}"
        keys = ", ".join(self.scalars.sql(key.arguments[1]) for key in step.conditions if key is not limits[0])
        value = self.scalars.ordered(limits[0].arguments[1])
        order = f"ORDER BY {value} {'ASC' if limits[0].name.startswith('>') else 'DESC'} NULLS LAST"
        window = f"PARTITION BY {keys} {order}" if keys else order
        return f"(SELECT *, lead({value}) OVER ({window}) AS successor FROM {right})", limits[0]


def _equates_sides(condition: Term, join: Step) -> bool:
    sides = [{join.child_of(column)[0] for column in term.columns()} for term in condition.arguments]
    return condition.name == "=" and sides in ([{0}, {1}], [{1}, {0}])


def _items(columns: Mapping[int, str]) -> str:
    return _listed([sql if sql == f"c{at}" else f"{sql} AS c{at}" for at, sql in columns.items()] or ["1"])


def _limit(step: Step) -> str:
    clauses = ""
    for word, count in (("LIMIT", step.limit), ("OFFSET", step.offset)):
        if count == "computed":
            raise UnsupportedError(f"a {word} that is not a plain number")
        if count is not None:
            clauses += f" {word} {count}"
    return clauses
