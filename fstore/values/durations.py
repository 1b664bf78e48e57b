"""Arrow's durations as DuckDB's intervals. DuckDB alone would take them for plain numbers, or for months."""

import pyarrow as pa

from fstore.api.quoting import identifier, literal

_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1}
_DAY = 86_400_000_000


def as_interval(count: str, unit: str, name: str) -> str:
    """SQL for a count of this unit as whole days and the rest, like the difference of two timestamps."""
    if unit == "ns":
        message = f"the column {name} has nanoseconds, which no interval holds. Round it to microseconds: "
        total = f"CASE WHEN {count} % 1000 <> 0 THEN error({literal(message)} || {count}) ELSE {count} // 1000 END"
    else:
        total = f"{count} * {_MICROSECONDS[unit]}"
    return f"(to_days(CAST(({total}) // {_DAY} AS INTEGER)) + to_microseconds(({total}) % {_DAY}))"


def with_intervals(value: str, type: pa.DataType, name: str, depth: int = 0) -> str:
    """SQL for a value of this Arrow type whose durations DuckDB has as counts. With none, it is `value` itself."""
    item = f"item{depth}"
    if pa.types.is_duration(type):
        return as_interval(value, type.unit, name)
    if pa.types.is_dictionary(type):
        return with_intervals(value, type.value_type, name, depth)
    if pa.types.is_struct(type):
        plain = {field.name: f"{value}[{literal(field.name)}]" for field in type}
        fields = {field.name: with_intervals(plain[field.name], field.type, name, depth) for field in type}
        packed = ", ".join(f"{identifier(field)} := {sql}" for field, sql in fields.items())
        return value if fields == plain else f"CASE WHEN {value} IS NOT NULL THEN struct_pack({packed}) END"
    if pa.types.is_map(type):
        keys = with_intervals(f"map_keys({value})", pa.list_(type.key_type), name, depth)
        items = with_intervals(f"map_values({value})", pa.list_(type.item_type), name, depth)
        return value if (keys, items) == (f"map_keys({value})", f"map_values({value})") else f"map({keys}, {items})"
    if hasattr(type, "value_type") and (inner := with_intervals(item, type.value_type, name, depth + 1)) != item:
        return f"list_transform({value}, lambda {item}: {inner})"
    return value


def as_counts(type: pa.DataType) -> pa.DataType:
    """The type with integers in the place of its durations."""
    if pa.types.is_duration(type):
        return pa.int64()
    if "duration[" not in str(type):
        return type
    if pa.types.is_struct(type):
        return pa.struct([(field.name, as_counts(field.type)) for field in type])
    if pa.types.is_map(type):
        return pa.map_(as_counts(type.key_type), as_counts(type.item_type))
    return as_counts(type.value_type) if pa.types.is_dictionary(type) else pa.large_list(as_counts(type.value_type))
