"""Features in the types, and the kinds of frame, that models take."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Literal

import pyarrow as pa

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.api.sparse import sparse_parts
from fstore.engine.database import BATCH_ROWS

FrameKind = Literal["pandas", "polars", "arrow"]
_REFUSED = re.compile(r'[\[\]{}<":,\x00-\x1f]')
"""What LightGBM or XGBoost refuses in a column's name."""


def kind_of(frame: object) -> FrameKind:
    libraries = {cls.__module__.partition(".")[0] for cls in type(frame).__mro__}
    return "pandas" if "pandas" in libraries else "polars" if "polars" in libraries else "arrow"


def select_list(columns: Mapping[str, str], names: Iterable[str]) -> str:
    """Some of these columns, with an interval as its seconds."""
    return ", ".join(
        f"epoch({x}) AS {x}" if columns[name] == "INTERVAL" else x for name in names for x in [identifier(name)]
    )


def model_names(names: Sequence[str]) -> list[str]:
    """With `_` for each character that a model refuses. A name that then clashes gets `_2`, `_3` and so on."""

    def as_read(name: str) -> str:
        return name.replace(" ", "_")  # as LightGBM does

    result, taken = [_REFUSED.sub("_", name) for name in names], set[str]()
    reserved = set(map(as_read, result))
    for at in sorted(range(len(names)), key=lambda at: as_read(result[at]) != names[at]):  # a sound name stays
        if as_read(result[at]) in taken:
            numbered = (f"{result[at]}_{number}" for number in count(2))
            result[at] = next(name for name in numbered if as_read(name) not in taken and as_read(name) not in reserved)
        taken.add(as_read(result[at]))
    return result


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


def categories_of(rows: pa.Table) -> dict[str, list[str]]:
    """The sorted values of each column of text."""
    texts = (field.name for field in rows.schema if _is_text(field.type))
    return {name: sorted(rows[name].cast(pa.large_string()).unique().drop_null().to_pylist()) for name in texts}


def with_categories(rows: pa.Table, categories: Mapping[str, Sequence[str]]) -> pa.Table:
    """Those columns as categories, numbered alike whichever rows are given. Any other value becomes missing."""
    import pyarrow.compute as pc

    for name, values in categories.items():
        known = pa.array(values, pa.large_string())
        codes = pc.index_in(rows[name].cast(pa.large_string()), known).combine_chunks()
        rows = rows.set_column(rows.column_names.index(name), name, pa.DictionaryArray.from_arrays(codes, known))
    return rows


def _is_text(type: pa.DataType) -> bool:
    type = type.value_type if pa.types.is_dictionary(type) else type
    return bool(pa.types.is_string(type) or pa.types.is_large_string(type) or pa.types.is_string_view(type))


def as_sparse(rows: pa.Table, widths: Mapping[str, int]) -> Any:
    """The rows as a SciPy CSR matrix. A column in `widths` is an operator's sparse output, and spreads that wide."""
    from scipy import sparse

    blocks = []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if name in widths:
            positions, weights, starts = sparse_parts(column.combine_chunks())
            blocks.append(sparse.csr_matrix((weights, positions, starts), (len(rows), widths[name])).tocsc())
        elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type):
            blocks.append(sparse.csc_matrix(column.cast(pa.float64(), safe=False).to_numpy()[:, None]))
        else:
            raise Error(
                f"a sparse matrix holds numbers and operators' sparse outputs, but {name} is {column.type}. "
                "Encode it, or tag it with @keep."
            )
    return sparse.hstack(blocks, format="csc").tocsr()


def as_kind(rows: pa.Table, kind: FrameKind) -> Any:
    if kind == "polars":
        import polars

        enums = {
            name: polars.Enum(column.chunk(0).dictionary.to_pylist())  # a Categorical would number them its own way
            for name, column in zip(rows.column_names, rows.columns, strict=True)
            if _is_text(column.type) and pa.types.is_dictionary(column.type) and column.num_chunks
        }
        return polars.DataFrame(rows).with_columns(polars.col(name).cast(enum) for name, enum in enums.items())
    if kind == "pandas":
        if pa.bool_() in rows.schema.types:
            rows = pa.Table.from_arrays(list(map(with_nan, rows.columns)), rows.column_names)
        return rows.to_pandas(date_as_object=False, use_threads=len(rows) > BATCH_ROWS)
    return rows


def with_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Booleans with a missing value as doubles, since NumPy would make Python objects of them."""
    return column.cast(pa.float64()) if column.null_count and pa.types.is_boolean(column.type) else column
