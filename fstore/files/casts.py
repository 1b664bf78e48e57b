"""The types that the user declares, or that were seen at fit, and casts to them that lose nothing."""

from collections.abc import Collection, Mapping

from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.api.types import is_float, is_moment, is_numeric, is_text
from fstore.files.options import type_named
from fstore.files.source import Source


def declared_types(source: Source, names: Collection[str]) -> dict[str, str]:
    """Return the `types` option by lower-case column name."""
    declared = source.options.get("types", {})
    present = {name.lower() for name in names}
    for name in declared:
        if name.lower() not in present and not source.is_replacement:
            raise Error(f"types names {name}, but {source.path} has no such column.{suggest(name, names)}")
    return {name.lower(): type_named(type, name) for name, type in declared.items()}


def retyped(table: str, types: Mapping[str, str], source: Source, fitted: Mapping[str, str]) -> str:
    """Select from rows that have types already. Only those declared change, and those that were text at fit."""
    declared = declared_types(source, types)
    changes = []
    for name, type in types.items():
        column = identifier(name)
        if (target := declared.get(name.lower())) and target != type:
            changes.append(f"{exact_cast(column, type, target, name, source)} AS {column}")
        elif not target and is_text(fitted.get(name.lower(), "")) and not is_text(type):
            changes.append(f"CAST({column} AS VARCHAR) AS {column}")
    return f"SELECT * REPLACE ({', '.join(changes)}) FROM {table}" if changes else f"SELECT * FROM {table}"


def exact_cast(value: str, type: str, target: str, name: str, source: Source) -> str:
    """SQL that casts `value` from `type` to its declared type, and fails rather than round it or make it NULL."""
    cast = f"TRY_CAST({value} AS {target})"
    kept = f"{cast} IS NOT NULL"
    if (is_numeric(type) and not is_float(target) and not is_text(target)) or (is_moment(type) and is_moment(target)):
        kept = f"TRY_CAST({cast} AS {type}) = CAST({value} AS {type})"
    elif is_text(type) and is_numeric(target) and not is_float(target):
        kept = f"CAST({cast} AS DOUBLE) = TRY_CAST({value} AS DOUBLE)"
    before, after = misfit(name, "\0", target, source).split("\0", 1)
    failure = f"error({literal(before)} || CAST({value} AS VARCHAR) || {literal(after)})"
    return f"CASE WHEN {value} IS NULL OR {kept} THEN {cast} ELSE {failure} END"


def misfit(name: str, value: str, target: str, source: Source) -> str:
    """The message for a value that a declared type cannot hold."""
    remedy = source.how_to_set("other types, or null if it means missing,")
    return f'{source.path}: the column {name} is declared {target}, but holds "{value}". Correct it, or {remedy}.'
