"""Encoders that work on a value's text, and so need no list of categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fstore.api import (
    Column,
    ColumnOperator,
    Columns,
    Error,
    Expression,
    Input,
    MultiColumnOperator,
    Outputs,
    Range,
    joined,
    sql,
    types,
)
from fstore_plugins.encoding.categories import warn_of_text

_INSPECTED_ROWS = 100_000


@dataclass(frozen=True)
class Hash(ColumnOperator[None]):
    """Send each value to one of `n_buckets`, numbered from 0. Nothing is learned, so no value is ever unseen.

    The bucket is the first 15 hexadecimal digits of the MD5 of the value's text, modulo `n_buckets`, in every release.
    """

    name = "fe_hash"
    example = "SELECT city, fe_hash(city, n_buckets := 16) AS bucket FROM (VALUES ('Oslo'), ('Lima')) t(city)"
    accepts = "values"

    n_buckets: Annotated[int, Range(1, 2**31 - 1)] = 1024
    """How many buckets there are."""

    def fit(self, x: Column) -> None:
        _inspect(x)

    def apply(self, x: Input, state: None) -> Outputs:
        return sql("{} % {}", digest(spelt(x)), self.n_buckets).cast("INTEGER")


@dataclass(frozen=True)
class Cross(MultiColumnOperator[None]):
    """One category for each combination of values, such as `blue&S`, to feed an encoder. NULL if any is missing.

    An `&` or a backslash within a value gets a backslash before it, so that no two combinations are alike.
    """

    name = "fe_cross"
    example = "SELECT fe_cross(color, size) AS kind FROM (VALUES ('blue', 'S'), ('red', 'L')) t(color, size)"
    accepts = "values"

    def fit(self, xs: Columns) -> None:
        if len(xs) < 2:
            raise Error("needs two or more columns, and is given 1. Add another, as in fe_cross(a, b).")
        for x in xs:
            _inspect(x)

    def apply(self, xs: Sequence[Input], state: None) -> Outputs:
        escaped = (sql("replace(replace({}, {}, {}), '&', {})", spelt(x), "\\", "\\\\", "\\&") for x in xs)
        return joined("", escaped, " || '&' || ", "", "VARCHAR")


def spelt(x: Expression) -> Expression:
    """A value's text. 7 and 7.0 are alike, and a moment does not depend on the connection's time zone."""
    type = x.type or ""
    if types.is_numeric(type) and not types.is_integer(type):
        unsigned = x + 0.0 if type == "DOUBLE" else x  # -0.0 becomes 0.0
        return sql("regexp_replace({}, {}, {})", unsigned.cast("VARCHAR"), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    if types.is_zoned(type):
        is_fine = types.has_nanoseconds(type)
        x = sql("make_timestamp_ns(epoch_ns({}))" if is_fine else "make_timestamp(epoch_us({}))", x)
    return x.cast("VARCHAR")


def digest(text: Expression) -> Expression:
    """A BIGINT, never negative. DuckDB's own `hash` may change from one release to the next."""
    return sql("'0x' || substr(md5({}), 1, 15)", text).cast("BIGINT")


def _inspect(x: Column) -> None:
    """Look only at the first rows, since the column may have more distinct values than memory holds."""
    if types.is_text(x.type):
        query = f"SELECT x, count(*) AS n FROM (FROM rows LIMIT {_INSPECTED_ROWS}) GROUP BY x ORDER BY x"
        found = x.rows.where(x.value.is_not_null()).query({"x": x.value}, query).to_pydict()
        warn_of_text(x, found["x"], found["n"])
