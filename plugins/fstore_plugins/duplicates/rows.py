"""Rows that repeat."""

from dataclasses import dataclass
from typing import Literal

from fstore.api import ColumnRef, Error, Table, TableOperator, identifier
from fstore_plugins.sampling.shuffling import ROW, numbered

_MARK = "duplicated"


@dataclass(frozen=True)
class Dedup(TableOperator[None]):
    """Drop rows that repeat another, and keep the rest in their order. Missing values equal one another."""

    name = "fe_dedup"
    example = (
        "FROM fe_dedup((FROM (VALUES ('a', 1), ('b', 1), ('a', 2)) t(id, day)), "
        "subset := id, keep := 'last', order_by := day)"
    )
    spans_rows = True
    drops_rows = True

    subset: tuple[ColumnRef, ...] = ()
    """The columns to compare. By default all, less the view's `@label` at apply, since new rows need not have one."""
    keep: Literal["first", "last", "none"] = "first"
    """Which of the equal rows stays."""
    order_by: tuple[ColumnRef, ...] = ()
    """What first and last go by, before the source's order. A row that lacks it loses to one that has it."""
    mark: bool = False
    """Keep every row, and add the column `duplicated`, true for those that would go."""

    def __post_init__(self) -> None:
        if self.order_by and self.keep == "none":
            raise Error("keep := 'none' drops every repeated row, so order_by has no effect. Remove one of them.")

    def apply(self, table: Table, state: None) -> str:
        if self.mark and _MARK in map(str.lower, table.columns):
            raise Error(f"the table already has a column named {_MARK}. Leave it out with EXCLUDE.")
        label = "" if table.call.training else (table.call.tags.label or "").lower()
        compared = self.subset or [table.ref(name) for name in table.columns if name.lower() != label]
        equal = f"PARTITION BY {', '.join(map(table.render, compared))}" if compared else ""
        direction = "DESC" if self.keep == "last" else "ASC"
        order = ", ".join(f"{key} {direction} NULLS LAST" for key in (*map(table.render, self.order_by), ROW))
        number = f"count(*) OVER ({equal})" if self.keep == "none" else f"row_number() OVER ({equal} ORDER BY {order})"
        columns = ", ".join(map(identifier, table.columns))
        if self.mark:
            return f"SELECT {columns}, {number} > 1 AS {_MARK} FROM {numbered(table)} ORDER BY {ROW}"
        return f"SELECT {columns} FROM {numbered(table)} QUALIFY {number} = 1 ORDER BY {ROW}"
