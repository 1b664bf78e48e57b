"""Which functions aggregate. That decides which rows reach a call in their arguments, before anything can be bound."""

import duckdb

from fstore.frontend.calls import CallFinder
from fstore.frontend.outline import is_query
from fstore.frontend.tokens import Group, Node, mapped, parse

_FUNCTIONS = """
    SELECT DISTINCT lower(function_name), macro_definition
    FROM duckdb_functions() WHERE function_type IN ('aggregate', 'macro')"""


class Aggregates:
    """The names of DuckDB's aggregate functions, and of the macros that call one."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._answers: dict[str, bool] = {}
        self._macros: dict[str, list[str]] = {}
        for name, definition in connection.execute(_FUNCTIONS).fetchall():
            if definition is None:
                self._answers[name] = True
            else:
                self._macros.setdefault(name, []).append(definition)

    def is_macro(self, name: str) -> bool:
        return name in self._macros

    def __contains__(self, name: str) -> bool:
        if name not in self._answers:
            self._answers[name] = False  # a macro may call the function whose name it has taken
            finder = CallFinder(lambda name: True, self.__contains__)
            bodies = (mapped(parse(definition), _without_subqueries) for definition in self._macros.get(name, ()))
            self._answers[name] = any(map(finder.has_aggregate, bodies))
        return self._answers[name]


def _without_subqueries(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if not (isinstance(node, Group) and is_query(node))]
