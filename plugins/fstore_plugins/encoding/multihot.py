"""A column for each of the labels that a row may have several of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import pyarrow as pa

from fstore.api import (
    Column,
    ColumnOperator,
    Error,
    Expression,
    Input,
    Output,
    Outputs,
    arrow_function,
    expression,
    joined,
    sql,
    types,
    when,
)
from fstore_plugins.encoding.categories import (
    Categories,
    given,
    labels_of,
    refuse_width,
    warn_of_text,
    warn_of_unlisted,
)

_MOST_SEARCHED = 200
"""Up to here a label is searched for in a list; beyond, in a hash table."""


@dataclass(frozen=True)
class Labels(Categories):
    labels: list[str]
    is_text: bool
    """Whether the input was text, and not a list."""

    @property
    def listed(self) -> Expression:
        return expression(self.categories).cast(f"{self.dtype}[]")


@dataclass(frozen=True)
class MultiHot(ColumnOperator[Labels]):
    """A column of 0 or 1 for each label in a list, or in text such as `'jazz, soul'`. Unseen labels are ignored."""

    name = "fe_multihot"
    example = "SELECT fe_multihot(genres) FROM (VALUES (['jazz', 'soul']), (['rock'])) t(genres)"
    accepts = "anything"

    categories: tuple[Any, ...] | None = None
    """The labels and their order. By default, those met, sorted."""
    separator: str = ","
    """What divides the labels in text. Spaces around a label, and empty labels, are dropped."""
    output: Literal["columns", "sparse"] = "columns"
    """Sparse is one column, the rising list of set positions."""

    def __post_init__(self) -> None:
        if not self.separator:
            raise Error("separator cannot be empty. Give the text between two labels, such as ';'.")

    def fit(self, x: Column) -> Labels:
        dtype, is_text = _label_type(x.value), types.is_text(x.type)
        if self.categories is not None:
            known = given(x.derive(x.value.cast(dtype)), self.categories)
            values, dtype, labels = known.categories, known.dtype, labels_of(known.categories)
            met = x.rows.query({"x": self._items(x.value)}, "SELECT DISTINCT unnest(x) FROM rows")[0].to_pylist()
            warn_of_unlisted(x, sorted(set(met) - set(values)), sorted(set(values) - set(met)), may_be_subset=True)
        else:
            query = "SELECT v, v::VARCHAR AS label, count(*) AS n FROM (SELECT unnest(x) AS v FROM rows) GROUP BY v"
            found = x.rows.query({"x": self._items(x.value)}, f"{query} ORDER BY v")
            if not len(found):
                raise x.no_values()
            refuse_width(len(found), self.output, "List the labels that matter in categories")
            values, labels, counts = found.to_pydict().values()
            if dtype == "VARCHAR":
                warn_of_text(x, values, counts)
        return Labels(values, dtype, labels, is_text)

    def _items(self, x: Input) -> Expression:
        """A row's labels as a list, with none missing."""
        if types.is_text(x.type):
            parts = sql("list_transform(string_split({}, {}), lambda __fe_v: trim(__fe_v))", x, self.separator)
            return sql("list_filter({}, lambda __fe_v: __fe_v <> '')", parts)
        dtype = _label_type(x)
        item = "__fe_v::DATE" if types.is_moment(dtype) else "__fe_v"
        test = f"isfinite({item})" if types.is_float(dtype) or types.is_moment(dtype) else f"{item} IS NOT NULL"
        return sql(f"list_filter({{}}, lambda __fe_v: {test})", x.cast(f"{dtype}[]"))

    def apply(self, x: Input, state: Labels) -> Outputs:
        items = self._items(x)
        if self.output == "sparse":
            positions = sql("list_sort(list_distinct({}))", _positions(items, state))
            return [Output(positions.cast("INTEGER[]"), sparse_width=len(state.categories))]
        return [
            Output(sql("list_contains({}, {})", items, expression(value).cast(state.dtype)).cast("TINYINT"), label)
            for value, label in zip(state.categories, state.labels, strict=True)
        ]

    def invert(self, outputs: Sequence[Expression], state: Labels) -> Expression:
        if self.output == "sparse":
            numbers = sql("list_transform({}, lambda __fe_v: __fe_v + 1)", outputs[0])
        else:
            marks = joined("[", (when((value > 0.5, at)) for at, value in enumerate(outputs, 1)), ", ", "]")
            numbers = when((outputs[0].is_not_null(), sql("list_filter({}, lambda __fe_v: __fe_v > 0)", marks)))
        found = sql("list_select({}, {})", state.listed, numbers)
        return sql("array_to_string({}, {})", found, self.separator) if state.is_text else found

    def signals(self, x: Input, state: Labels) -> Mapping[str, Expression]:
        return {"unseen": sql("coalesce(list_count({0}) < len({0}), false)", _positions(self._items(x), state))}

    @classmethod
    def summary(cls, state: Labels) -> Mapping[str, Any]:
        return {"categories": state.categories}


def _label_type(x: Input) -> str:
    element = types.item_of(x.type) or None
    if types.is_text(element or x.type) or types.NULL in (element, x.type):
        return "VARCHAR"
    if element is None or types.is_nested(element):
        raise Error(f"needs text or a list of single values, but {x.name} is {x.type}. For one label, use fe_onehot.")
    return element


def _positions(items: Expression, state: Labels) -> Expression:
    """Each item's place among the categories, from 0; NULL if it has none."""

    def searched() -> Expression:
        return sql("list_transform({}, lambda __fe_v: list_position({}, __fe_v) - 1)", items, state.listed)

    @cache
    def keys(type: pa.DataType) -> pa.Array:
        return pa.array(state.categories, type)

    def look_up(lists: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        places = pc.index_in(lists.values, keys(lists.values.type))
        return type(lists).from_arrays(lists.offsets, places, mask=lists.is_null())

    if len(state.categories) <= _MOST_SEARCHED or state.dtype not in ("VARCHAR", "INTEGER", "BIGINT"):
        return searched()
    exact = f"lambda __fe_v: CASE WHEN TRY_CAST(__fe_v AS {state.dtype}) = __fe_v THEN __fe_v END"  # 2.6 is not 3
    probe = items if state.dtype == "VARCHAR" else sql(f"list_transform({{}}, {exact})", items)
    found = arrow_function(look_up, probe.cast(f"{state.dtype}[]"), returns="INTEGER[]")
    return Expression(found.parts, found.kind, type=found.type, payload=found.payload, as_sql=searched)
