"""A statistic that is learned at fit, and stays as it was."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from fstore.api import Column, ColumnOperator, Error, Input, Outputs, expression, types
from fstore_plugins.missing.impute import is_finer_than_python

_ZERO_FOR_NO_ROWS = ("count", "sum")


@dataclass(frozen=True)
class Statistic:
    value: Any
    type: str


@dataclass(frozen=True)
class Agg(ColumnOperator[Statistic]):
    """An aggregate of the rows at fit, over all of them or within `OVER (PARTITION BY ...)`.

    Unlike `avg(x) OVER (...)`, it is not computed again on the rows that are scored. A group that had no value at
    fit gets the overall result, or 0 for `count` and `sum`. A row whose own value is missing gets its result too.
    """

    name = "fe_agg"
    example = (
        "SELECT city, price / fe_agg(price) OVER (PARTITION BY city) AS times_usual "
        "FROM (VALUES ('Oslo', 10), ('Oslo', 30), ('Rome', 5)) t(city, price)"
    )
    accepts = "values"
    partition = "fit"
    groups_at_once = True

    func: str = "avg"
    """Any DuckDB aggregate of one argument, such as `median`, `count` or `mode`."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.func):
            raise Error(f"func must be an aggregate's name, such as 'avg' or 'median', not '{self.func}'.")

    def fit(self, x: Column) -> Statistic:
        call = f"{self.func}({{0}}) FILTER (WHERE true)"  # DuckDB refuses FILTER on what is no aggregate
        value, type = x.rows.aggregates([(call, (x.value,)), (f"typeof({call})", (x.value,))])
        if isinstance(value, Decimal) or type in ("HUGEINT", "UHUGEINT"):
            return Statistic(None if value is None else float(value), "DOUBLE")
        if types.is_nested(type) and not types.is_list(type):
            raise Error(f"{self.func} gives a {type}. Choose an aggregate that gives one value or a list.")
        if any(is_finer_than_python(part.name) for part in types.parse(type).walk()):
            [value] = x.rows.aggregates([(f"CAST({call} AS VARCHAR)", (x.value,))])
        return Statistic(value, type)

    def for_unseen_group(self, overall: Statistic) -> Statistic:
        if self.func.lower() not in _ZERO_FOR_NO_ROWS:
            return overall
        return replace(overall, value=0.0 if types.is_float(overall.type) else 0)

    def apply(self, x: Input, state: Statistic) -> Outputs:
        return expression(state.value).cast(state.type)

    @classmethod
    def summary(cls, state: Statistic) -> Mapping[str, Any]:
        return {"value": state.value}
