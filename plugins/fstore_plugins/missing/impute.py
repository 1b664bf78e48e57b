"""Missing values, one column at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fstore.api import (
    Column,
    ColumnOperator,
    Error,
    Expression,
    Input,
    NoValuesError,
    Output,
    Outputs,
    expression,
    joined,
    literal,
    types,
    when,
)


@dataclass(frozen=True)
class Missing(ColumnOperator[None]):
    """True where a value is missing: NULL, NaN or infinite."""

    name = "fe_missing"
    example = "SELECT x, fe_missing(x) AS gone FROM (VALUES (1.5), (NULL), ('nan'::DOUBLE)) t(x)"
    accepts = "anything"

    def apply(self, x: Input, state: None) -> Outputs:
        return x.is_null()


@dataclass(frozen=True)
class Filling:
    statistics: Any
    strategy: str
    missing_values: list[Any] | None = field(default=None, metadata={"optional": True})
    """The markers as the column holds them, if that is not as they were given."""


@dataclass(frozen=True)
class Impute(ColumnOperator[Filling]):
    """Fill missing values with the column's mean, median or most frequent value, or with a constant.

    The default is the mean for numbers and the most frequent value for the rest; the smallest value wins a tie.
    `fill_value` alone implies a constant. `missing_values` lists values that also count as missing, such as -999.
    `add_indicator` adds `<name>_missing`, whether or not anything was missing at fit.
    """

    name = "fe_impute"
    example = (
        "SELECT fe_impute(age, strategy := 'median'), fe_impute(town) FROM (VALUES (30, 'Oslo'), (NULL, NULL), (50, "
        "'Oslo')) t(age, town)"
    )
    accepts = "values"
    partition = "fit"
    groups_at_once = True

    strategy: Literal["mean", "median", "most_frequent", "constant"] | None = None
    fill_value: Any = None
    missing_values: Any = None
    add_indicator: bool = False

    def __post_init__(self) -> None:
        if self.fill_value is not None and self.strategy not in (None, "constant"):
            raise Error(f"fill_value has no effect with strategy := '{self.strategy}'. Remove one of them.")

    def fit(self, x: Column) -> Filling:
        held = held_markers(x.value, self.missing_values)
        return replace(self._filling(x, held or self.missing_values), missing_values=held)

    def _filling(self, x: Column, markers: Any) -> Filling:
        is_number = types.is_numeric(x.type) or x.type == types.NULL
        strategy = self.strategy or (
            "constant" if self.fill_value is not None else "mean" if is_number else "most_frequent"
        )
        if strategy == "constant":
            return Filling(self._constant(x, is_number), strategy)
        known = x.derive(without(x.value, markers))
        try:
            if strategy == "most_frequent":
                return Filling(_most_frequent(known), strategy)
            if not is_number and x.type != "BOOLEAN":
                raise Error(
                    f"the {strategy} needs numbers, but {x.name} is {types.spoken(x.type)}. Use strategy := "
                    "'most_frequent'."
                )
            known = known.derive(known.value.cast("DOUBLE"))
            return Filling(known.mean if strategy == "mean" else known.quantiles([0.5])[0], strategy)
        except NoValuesError:
            x.call.warn(f"every value of {x.name} is missing, so it stays unfilled.")
            return Filling(None, strategy)

    def _constant(self, x: Column, is_number: bool) -> Any:
        value = self.fill_value
        if types.is_text(x.type):
            return "missing_value" if value is None else str(value)
        if value is None and not is_number:
            raise Error(f"needs a fill_value for {x.name}, which is {x.type}.")
        if isinstance(value, str) and types.is_numeric(x.type):
            raise Error(f"cannot fill {x.name}, which holds numbers, with {literal(value)}. Give a number.")
        return 0 if value is None else value

    def apply(self, x: Input, state: Filling) -> Outputs:
        known = without(x, state.missing_values or self.missing_values)
        value = expression(state.statistics).cast(x.type) if is_finer_than_python(x.type) else state.statistics
        filled = (known.cast("DOUBLE") if state.strategy in ("mean", "median") else known).fill(value)
        return [Output(filled), Output(known.is_null(), "missing")] if self.add_indicator else filled

    def invert(self, outputs: Sequence[Expression], state: Filling) -> Expression:
        return when((~outputs[1].cast("BOOLEAN"), outputs[0])) if self.add_indicator else outputs[0]

    def signals(self, x: Input, state: Filling) -> Mapping[str, Expression]:
        return {"imputed": without(x, state.missing_values or self.missing_values).is_null()}

    @classmethod
    def summary(cls, state: Filling) -> Mapping[str, Any]:
        return {state.strategy.replace("_", " "): state.statistics}


def is_finer_than_python(type: str) -> bool:
    """Whether Python would round some of its values: months to 30 days, or nanoseconds away. State has their text."""
    return type == "INTERVAL" or types.has_nanoseconds(type)


def held_markers(x: Input, missing_values: Any) -> list[Any] | None:
    """The markers for a missing value as the column holds them. None if that is as they were given."""
    given = list(missing_values) if isinstance(missing_values, tuple) else [missing_values]
    held = list(map(x.as_held, given))
    return None if held == given else held


def without(x: Expression, missing_values: Any) -> Expression:
    """NULL in the place of a marker for a missing value, or of any in a list of them."""
    markers = [
        marker
        for marker in (missing_values if isinstance(missing_values, tuple | list) else (missing_values,))
        if marker is not None
    ]
    if not markers:
        return x
    kept = when((joined("", (~x.eq(marker) for marker in markers), " AND ", ""), x))
    return Expression(kept.parts, type=x.type, finite=x.finite)


def _most_frequent(x: Column) -> Any:
    found = x.counts
    if not found.values:
        raise x.no_values()
    values = found.labels if is_finer_than_python(x.type) else found.values
    return values[found.counts.index(max(found.counts))]
