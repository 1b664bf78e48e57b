"""A plan's steps as the statements of one Python function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import duckdb

from fstore.api import types
from fstore.compiled.fallback import step_sql
from fstore.compiled.rules import family
from fstore.compiled.runtime import EDGES, UndecidedError
from fstore.compiled.terms import NULL, Code, ColumnCodes, Direct, TermWriter
from fstore.engine.database import Database, empty
from fstore.plan import Plan, Step, Term, UnsupportedError, read_plan
from fstore.plan.markers import input_name
from fstore.values import MISFITS, fetch
from fstore.values.forms import or_none, refuser_of_text
from fstore.values.reading import NEEDS_READER

_MOST_JOINED_ROWS = 200_000
_KEYS = ("int", "text", "bool", "date", "timestamp", "zoned", "uuid", "enum", "decimal", "blob")


@dataclass(frozen=True)
class Program:
    run: Callable[[Mapping[str, Any], Any], Any]
    """Takes a row and a context for the direct functions. Gives a row, or None if the view drops it.

    It raises `UndecidedError` for a row that it leaves to DuckDB.
    """
    fallbacks: list[str]
    source: str


def compile_plan(
    plan: Plan,
    outputs: Collection[str],
    database: Database,
    tables: Sequence[str | None],
    readers: Mapping[str, Callable[[Any], Any]] | None = None,
    direct: Direct = lambda term: None,
    as_list: bool = False,
) -> Program:
    """A function that computes `outputs`, and gives None for the other columns. Raises `UnsupportedError`.

    `tables` has a SELECT for each input, which is read now, or None where the row goes in. `readers` turn the row's
    values into its columns' types; without them, it must have those types already. The result is a dict,
    or `as_list` the values alone.
    """
    if changed := database.changed_settings:
        raise UnsupportedError(f"DuckDB's setting {next(iter(changed))}")
    writer = _Writer(plan, outputs, TermWriter(database, direct), tables, readers)
    try:
        source = writer.source(as_list)
        exec(compile(source, "<compiled view>", "exec"), writer.terms.globals)
    except (RecursionError, SyntaxError, MemoryError):
        raise UnsupportedError("an expression that nests this deeply") from None
    except duckdb.Error as error:
        raise UnsupportedError(f"a step that DuckDB runs only in its place ({str(error).splitlines()[0]})") from None
    return Program(writer.terms.globals["run"], list(dict.fromkeys(writer.terms.fallbacks)), source)


def compile_select(
    select: Callable[[str], str], columns: dict[str, str], database: Database, beneath: Step | None = None
) -> Program | None:
    """A function from a row to the list of a SELECT's values, or None if DuckDB must run it.

    `select` is given the name of a table with the `columns`. The row is that table's, or that of the plan `beneath` it.
    """
    table = input_name(0)
    query = f"WITH {table} AS NOT MATERIALIZED ({empty(columns)}) {select(table)}"
    names = [str(at) for at in range(len(database.describe(query)))]
    try:
        root = read_plan(query, database.connection).with_inputs(lambda step: beneath or step)
        return compile_plan(Plan(root, names), names, database, [None], as_list=True)
    except UnsupportedError:
        return None


class _Writer:
    def __init__(
        self,
        plan: Plan,
        outputs: Collection[str],
        terms: TermWriter,
        tables: Sequence[str | None],
        readers: Mapping[str, Callable[[Any], Any]] | None,
    ) -> None:
        self.plan, self.outputs, self.tables, self.readers = plan, outputs, tables, readers
        self.terms, self.live = terms, plan.live(outputs)
        self.lines: list[str] = []
        self.columns: dict[Step, ColumnCodes] = {}
        """For the steps that the row goes through."""

    def source(self, as_list: bool) -> str:
        for step in self.plan.known_root.ordered():
            is_entry = step.kind == "input" and self.tables[step.input] is None
            if step in self.live and (is_entry or any(child in self.columns for child in step.children)):
                self.columns[step] = self._entry(step) if is_entry else self._step(step)
        if self.plan.root not in self.columns:
            raise UnsupportedError("a view that does not read the row")
        if as_list:
            self.lines.append(f"out = [{', '.join((code or NULL).text for code in self.columns[self.plan.root])}]")
        else:
            self._result(self.plan.root)
        body = "".join(f"        {line}\n" for line in [*self.lines, "return out"])
        return f"def run(row, context):\n    try:\n{body}    except EDGES:\n        undecided()"

    def _result(self, root: Step) -> None:
        """Copying a dict of the right keys is quicker than building one, and it can hold the zeros of one-hot."""
        blank: dict[str, Any] = dict.fromkeys(self.plan.columns)
        hot: dict[str, dict[Any, str]] = {}
        self.lines.append(f"out = {self.terms.value(blank).text}.copy()")
        for name, term, code in zip(self.plan.columns, root.outputs, self.columns[root], strict=True):
            if not code or name not in self.outputs:
                continue
            if code.indicates and types.is_integer(term.type):
                variable, category = code.indicates
                if hot.setdefault(variable, {}).setdefault(category, name) == name:
                    blank[name] = 0
                    continue
            # A list may be a constant or a joined row's, which the caller must not be able to change.
            copy = self.terms.value(deepcopy).text if types.is_nested(term.type) else ""
            self.lines.append(f"out[{self.terms.value(name).text}] = {copy}({code.text})")
        for variable, names in hot.items():
            table = self.terms.value(names).text
            self.lines.append(f"if {variable} in {table}: out[{table}[{variable}]] = 1")

    def _entry(self, step: Step) -> ColumnCodes:
        columns: list[Code | None] = [None] * len(step.outputs)
        for at in sorted(self.live[step]):
            field, name = step.outputs[at], self.terms.variable()
            if family(field.type) in (None, "interval"):
                raise UnsupportedError(f"a field of the type {field.type}")
            self.lines += [f"try: {name} = row[{self.terms.value(field.value).text}]", "except KeyError: undecided()"]
            if self.readers is not None:
                read, misfits = self.terms.value(self.readers[field.value]).text, self.terms.value(MISFITS).text
                test = NEEDS_READER.get(field.type, "True").format(name)
                self.lines.append(f"if ({test}) and {name} is not None:")
                self.lines += [f"    try: {name} = {read}({name})", f"    except {misfits}: undecided()"]
            if check := refuser_of_text(field.type):
                self.lines.append(f"if {name} is not None: {self.terms.value(check).text}({name})")
            columns[at] = Code(name)
        return columns

    def _step(self, step: Step) -> ColumnCodes:
        if step.kind == "join":
            return self._join(step)
        if step.kind not in ("projection", "filter", "order_by", "window"):
            raise UnsupportedError(f"a step of the kind {step.kind}")
        given = self.columns[step.children[0]]
        for condition in step.conditions:
            self.lines.append(f"if not {self.terms.code(condition, given).text}: return None")
        return self._outputs(step, given)

    def _outputs(self, step: Step, given: ColumnCodes, mark: Code = NULL) -> ColumnCodes:
        def output(term: Term) -> Code:
            if term.name == "mark":
                return mark
            code = self.terms.value(1) if term.is_position else self.terms.code(term, given)
            return code if code.text.isidentifier() or code.indicates else Code(self._assign(code.text), code.nullable)

        return [output(term) if at in self.live[step] else None for at, term in enumerate(step.outputs)]

    def _assign(self, text: str) -> str:
        self.lines.append(f"{(name := self.terms.variable())} = {text}")
        self.terms.assigned[text] = name
        return name

    def _join(self, step: Step) -> ColumnCodes:
        left, right = step.children
        if right not in self.live:  # nothing of it is needed
            return self._outputs(step, [*self.columns[left], *[None] * len(right.outputs)])
        is_plain = step.join in ("INNER", "LEFT", "SINGLE", "SEMI", "ANTI", "MARK") and not step.is_asof
        if not is_plain or right in self.columns:
            raise UnsupportedError("a join that is not from the row to a table")
        places, width = sorted(self.live[right]), len(left.outputs)
        match = self.terms.variable()
        theirs = [Code(f"({match}[{places.index(at)}])") if at in places else None for at in range(len(right.outputs))]
        given = [*self.columns[left], *theirs]
        pairs = [(mine, other) for mine, other in step.equal_columns() if family(other.type) in _KEYS]
        rows = self._rows(right, places)
        _refuse_unindexed(step, bool(pairs), len(rows))
        index = self._index(rows, match, [self.terms.code(other, given).text for _, other in pairs])
        key = self._assign(f"({''.join(f'{self.terms.code(mine, given).text}, ' for mine, _ in pairs)})")
        test = " and ".join(self.terms.code(condition, given).text for condition in step.conditions) or "True"
        found = self._assign(f"list(filter(lambda {match}: {test}, {self.terms.value(index).text}.get({key}, ())))")
        if step.join == "MARK":
            is_in = step.conditions[0].name == "=" and bool(rows)
            unknown = f"{(None,) in index} or None in {key}" if is_in else "False"
            return self._outputs(step, given, Code(self._assign(f"True if {found} else None if {unknown} else False")))
        if step.join in ("INNER", "SEMI", "ANTI"):
            self.lines.append(f"if {'' if step.join == 'ANTI' else 'not '}{found}: return None")
        if step.join in ("SEMI", "ANTI"):
            return self._outputs(step, given[:width])
        self.lines.append(f"if len({found}) > 1: undecided()")
        self.lines.append(f"{match} = {found}[0] if {found} else (None,) * {len(places)}")
        return self._outputs(step, given)

    def _rows(self, step: Step, places: Sequence[int]) -> list[tuple[Any, ...]]:
        if step.kind == "empty_result":
            return []
        if any(family(step.outputs[at].type) in (None, "interval") for at in places):
            raise UnsupportedError("a joined column of a type that Python cannot hold")
        table = step_sql(step, [sql or "" for sql in self.tables])
        items = ", ".join(f"c{at}" for at in places) or "1"
        query = f"SELECT {items} FROM ({table}) LIMIT {_MOST_JOINED_ROWS + 1}"
        rows = list(fetch(self.terms.database.connection, query))
        if len(rows) > _MOST_JOINED_ROWS:
            raise UnsupportedError(f"a join to more than {_MOST_JOINED_ROWS:,} rows")
        try:
            for column, at in enumerate(places):
                if check := refuser_of_text(step.outputs[at].type):
                    list(map(or_none(check), (row[column] for row in rows)))
        except ValueError:
            raise UnsupportedError("a joined time that Python cannot hold") from None
        return rows

    def _index(self, rows: list[tuple[Any, ...]], match: str, keys: list[str]) -> dict[Any, list[Any]]:
        key_of = eval(f"lambda {match}: ({''.join(f'{key}, ' for key in keys)})", self.terms.globals)
        index: dict[Any, list[Any]] = {}
        try:
            for row in rows:
                index.setdefault(key_of(row), []).append(row)
        except (UndecidedError, *EDGES):
            raise UnsupportedError("a join on a key that only DuckDB can compute") from None
        return index


def _refuse_unindexed(join: Step, has_keys: bool, rows: int) -> None:
    """A join is compiled as a lookup by its equal keys, or else as a scan of a small table."""
    if not has_keys and rows > 1000:
        raise UnsupportedError("a join to a large table with no equal keys")
    if join.join == "MARK" and (len(join.conditions) != 1 or not has_keys):
        raise UnsupportedError("a subquery that compares more than one key")
