"""Whether a column has a type that its operator accepts and, if not, what to do about it."""

import re
from typing import Any

from fstore.api import types
from fstore.api.call import Call, Input
from fstore.api.errors import Error
from fstore.api.expression import Expression, present, sql
from fstore.api.quoting import identifier, literal
from fstore.engine.fits import Value
from fstore.engine.scope import InputRows


def checked_input(value: Value, accepts: str, call: Call, input_rows: InputRows) -> Input:
    type = value.expression.type or types.NULL
    if accepts == "numbers" and not (types.is_numeric(type) or type in ("BOOLEAN", types.NULL)):
        raise Error(f"needs numbers, but {value.label} is {types.spoken(type)}{_evidence(value, type, input_rows)}")
    if accepts == "values":
        refuse_nested(value.label, type)
    clean = present(value.expression, type)
    checked = Input(clean.cast("DOUBLE") if accepts == "numbers" else clean, value.label, call)
    checked.given_type = type
    return checked


def refuse_nested(label: str, type: str) -> None:
    if types.is_nested(type):
        raise Error(f"needs single values, but {label} is {type}. Take one field or element of it.")


def _evidence(value: Value, type: str, input_rows: InputRows) -> str:
    """Show a value that is no number, and the likely remedy."""
    if not types.is_text(type):
        return ". Make a number of it first" + (", as with epoch(...)." if types.is_moment(type) else ".")
    x = value.expression.cast("VARCHAR")

    def first_value(where: Expression | None) -> list[tuple[Any, ...]]:
        scope = input_rows.scope
        return scope.database.rows(scope.whole(f"FROM ({input_rows.select({'x': x}, where)}) LIMIT 1"))

    found = first_value(x.is_not_null() & sql("TRY_CAST({} AS DOUBLE) IS NULL", x))
    if not found and not first_value(None):
        return ", as there are no rows to tell its type by. Check that its file or table has some."
    if not found:
        return f". If it holds numbers, cast it: {identifier(value.label)}::DOUBLE."
    if re.fullmatch(r"[-+]?[\d.,' ]+", example := found[0][0]):
        return f" (first: {literal(example)}). Set decimal or thousands for its source in fstore.toml."
    return (
        f" (first: {literal(example[:80])}). Encode it, as with fe_onehot; or, if that value stands for a missing "
        "number, list it under null for its source in fstore.toml."
    )
