"""Filling gaps from the rows before and after them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fstore.api import (
    Column,
    ColumnOperator,
    ColumnRef,
    Count,
    Error,
    Expression,
    Input,
    Outputs,
    joined,
    sql,
    types,
    when,
    window,
)


@dataclass(frozen=True)
class Fill(ColumnOperator[None]):
    """Fill a gap from the nearest value before or after it, within `OVER (PARTITION BY ...)`.

    It learns nothing. With `order_by`, new rows take their places among the source's; without, it reads them alone.
    """

    name = "fe_fill"
    example = "SELECT day, fe_fill(x, order_by := day) FROM (VALUES (1, 5), (2, NULL), (3, 8)) t(day, x)"
    accepts = "anything"
    partition = "window"
    spans_rows = True

    order_by: tuple[ColumnRef, ...] = ()
    """What orders the rows; ties keep the source's order. A row that lacks it neither gives nor gets a value."""
    direction: Literal["forward", "backward", "linear"] = "forward"
    """`linear` interpolates along `order_by` if that is one number or time, else by rows, and holds the last value."""
    max_fill: Count | None = None
    """The most rows to fill in one gap."""

    def fit(self, x: Column) -> None:
        if self.direction == "linear" and not (types.is_numeric(x.type) or x.type == types.NULL):
            raise Error(f"cannot interpolate {x.name}, which is {types.spoken(x.type)}. Use direction := 'forward'.")
        if not (timestamp := x.call.tags.timestamp):
            return
        if self.direction != "forward":
            x.call.warn(
                f"direction := '{self.direction}' reads the future, so a row holds what was not known at its "
                f"{timestamp}. Use 'forward'."
            )
        elif not self.order_by:
            x.call.warn(f"follows the source's order, so it may read the future. Add order_by := {timestamp}.")

    def apply(self, x: Input, state: None) -> Outputs:
        value = x.cast("DOUBLE") if self.direction == "linear" else x
        placed = joined("", (key.is_not_null() for key in self.order_by), " AND ", "") if self.order_by else None
        groups = [*x.call.partition, *([] if placed is None else [placed])]
        tie = value if x.call.grouped and self.order_by else x.call.position  # groups have no order of their own
        order = joined("ORDER BY ", (*self.order_by, tie), ", ", "")
        over = (*joined("PARTITION BY ", groups, ", ", " ").parts, *order.parts) if groups else order.parts

        def windowed(template: str, *values: Expression, frame: str = "") -> Expression:
            return Expression((*window(template, *values).parts, " OVER (", *over, f"{frame})"), "window")

        def before(of: Expression) -> Expression:
            frame = f" ROWS BETWEEN {self.max_fill or 'UNBOUNDED'} PRECEDING AND CURRENT ROW"
            return windowed("last_value({} IGNORE NULLS)", of, frame=frame)

        def after(of: Expression, most: int | None = None) -> Expression:
            frame = f" ROWS BETWEEN CURRENT ROW AND {most or 'UNBOUNDED'} FOLLOWING"
            return windowed("first_value({} IGNORE NULLS)", of, frame=frame)

        if self.direction == "linear":
            axis = self._axis() if self._is_measured() else windowed("row_number()")
            known = when((value.is_not_null(), axis))
            start, end, low = before(known), after(known), before(value)
            share = (axis - start) / sql("nullif({}, 0)", end - start)
            filled = (low + (after(value) - low) * share).fill(low)
        else:
            filled = before(value) if self.direction == "forward" else after(value, self.max_fill)
        return filled if placed is None else when((placed, filled), otherwise=value)

    def _is_measured(self) -> bool:
        kinds = [key.type for key in self.order_by]
        return len(kinds) == 1 and (types.is_numeric(kinds[0]) or types.is_moment(kinds[0]))

    def _axis(self) -> Expression:
        """Whole numbers stay whole, since a DOUBLE cannot tell nanoseconds since 1970 apart."""
        [key] = self.order_by
        if types.is_moment(key.type):
            return sql("epoch_ns({})" if types.has_nanoseconds(key.type) else "epoch_us({})", key).cast("HUGEINT")
        return key.cast("HUGEINT" if types.is_integer(key.type) else "DOUBLE")

    def signals(self, x: Input, state: None) -> Mapping[str, Expression]:
        return {"imputed": x.is_null()}
