"""A column of JSON arrays or objects, taken apart so that its values get their types as columns do."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fstore.api import types
from fstore.api.quoting import literal
from fstore.files.layout import distinct_names
from fstore.files.scratch import Scratch

_NUMBERS = {"UBIGINT": "BIGINT", "BIGINT": "BIGINT", "DOUBLE": "DOUBLE"}
_LONG_NUMBER = r"[\[:,]-?\d{16}"


@dataclass(frozen=True)
class Leaf:
    """The single values at one place in the objects."""

    name: str
    """Such as address.zip."""
    column: str
    """Its name in SQL."""
    values: str
    """SQL for the list of a row's values."""
    stored_as: str
    expected: str
    """Its declared or fitted type, if any."""


class NestedColumn:
    def __init__(self, scratch: Scratch, table: str, column: str, name: str, shape: Any, expected: str) -> None:
        self.scratch, self.table = scratch, table
        self.leaves: list[Leaf] = []
        # Without long numbers nothing can be rounded, so a large list of them need not go through text.
        self._has_long = bool(scratch.rows(f"FROM {table} WHERE regexp_matches({column}, '{_LONG_NUMBER}') LIMIT 1"))
        structure, self._tree = self._visit(shape, name, "[parsed]", types.parse(expected) if expected else None)
        self._parsed = f"json_transform({column}, {literal(json.dumps(structure))})"

    def values(self, leaves: list[Leaf]) -> str:
        """Return a table with all the values of each leaf in a column."""
        items = ", ".join(f"unnest({leaf.values}) AS {leaf.column}" for leaf in leaves)
        rows = f"(SELECT {self._parsed} AS parsed FROM {self.table})"
        return self.scratch.table(f"SELECT {items} FROM {rows}" if leaves else "SELECT NULL LIMIT 0")

    def typed(self, casts: Mapping[str, str]) -> str:
        """Return SQL for the whole column, given SQL for the leaves that do not stay text."""
        return _bound("parsed", self._parsed, _rebuilt(self._tree, "parsed", casts))

    def _visit(self, shape: Any, name: str, values: str, expected: types.DataType | None) -> tuple[Any, Any]:
        """Return the structure to parse a value by, and the same tree with a Leaf wherever that says VARCHAR."""
        if isinstance(shape, list):
            inner = expected.item if expected and types.is_list(expected.text) else None
            structure, tree = self._visit(shape[0], name, f"flatten({values})", inner)
            return [structure], [tree]
        if isinstance(shape, dict):
            if distinct_names(shape) != list(shape):  # no struct can hold these keys
                return "JSON", None
            fields = dict(expected.fields) if expected and expected.name == "STRUCT" else {}
            structures, trees = {}, {}
            for key, inner in shape.items():
                field = f"list_transform({values}, lambda item: item[{literal(key)}])"
                structures[key], trees[key] = self._visit(inner, f"{name}.{key}", field, fields.get(key))
            return structures, trees
        wanted = "" if expected is None else str(expected)
        if wanted == "JSON":
            return "JSON", None
        if shape in _NUMBERS and not self._has_long and wanted in ("", "DOUBLE", _NUMBERS[shape]):
            return wanted or _NUMBERS[shape], None
        stored_as = "VARCHAR" if shape == "VARCHAR" else ""
        self.leaves.append(Leaf(name, f"leaf{len(self.leaves)}", values, stored_as, wanted))
        return "VARCHAR", self.leaves[-1]


def _rebuilt(tree: Any, value: str, casts: Mapping[str, str], depth: int = 0) -> str:
    if isinstance(tree, list):
        item = f"item{depth}"
        return f"list_transform({value}, lambda {item}: {_rebuilt(tree[0], item, casts, depth + 1)})"
    if isinstance(tree, dict):
        fields = (
            f"{literal(key)}: {_rebuilt(inner, f'{value}[{literal(key)}]', casts, depth)}"
            for key, inner in tree.items()
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {{{', '.join(fields)}}} END"
    return _bound(tree.column, value, casts[tree.column]) if tree and tree.column in casts else value


def _bound(name: str, value: str, body: str) -> str:
    """SQL for `body`, in which `name` stands for `value`."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"
