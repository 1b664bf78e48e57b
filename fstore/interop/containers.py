"""Features in the types, and the kinds of frame, that models take."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import pyarrow as pa

Kind = Literal["pandas", "polars", "arrow"]


def kind_of(frame: object) -> Kind:
    libraries = {cls.__module__.partition(".")[0] for cls in type(frame).__mro__}
    return "pandas" if "pandas" in libraries else "polars" if "polars" in libraries else "arrow"


def for_model(rows: pa.Table, names: Sequence[str]) -> pa.Table:
    """These columns, with decimals as doubles and each fixed-size array spread into `<name>_1` to `<name>_k`."""
    spread = [pair for name in names for pair in _spread(name, rows[name])]
    return pa.Table.from_arrays([column for _, column in spread], [name for name, _ in spread])


def _spread(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if pa.types.is_fixed_size_list(column.type):
        import pyarrow.compute as pc

        for at in range(column.type.list_size):
            yield from _spread(f"{name}_{at + 1}", pc.list_element(column, at))
    else:
        yield name, column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column


def as_kind(rows: pa.Table, kind: Kind) -> Any:
    if kind == "polars":
        import polars

        return polars.from_arrow(rows)
    if kind == "pandas":
        return pa.Table.from_arrays(list(map(with_nan, rows.columns)), rows.column_names).to_pandas(
            date_as_object=False
        )
    return rows


def with_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Booleans with a missing value as doubles, since NumPy would make Python objects of them."""
    return column.cast(pa.float64()) if column.null_count and pa.types.is_boolean(column.type) else column
