"""Dividing rows into training, validation and test."""

import datetime as dt
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from fstore.api import (
    SPLIT,
    ColumnRef,
    Count,
    Error,
    Seed,
    Share,
    Table,
    TableOperator,
    identifier,
    listed,
    literal,
    types,
)
from fstore_plugins.sampling.shuffling import RANK, ROW, key_text, numbered, uniform
from fstore_plugins.sampling.strata import interleaved, refuse_lone_classes

Size = Count | Share | None

_FIRST_ROWS = 10_000
_ISO_MOMENT = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.]*Z?)?$"
_YEAR_FIRST_OR_ONE_NUMBER = r"^\D*((1[89]|2\d)\d\d(\D|$)|\d+$)"


@dataclass(frozen=True)
class Sides:
    n_samples: int
    checksum: str | None
    """Of the rows, if the split would change with them."""


@dataclass(frozen=True)
class Split(TableOperator[Sides]):
    """Add the column `split`, which is train, validation or test. At apply it is NULL.

    Sizes are shares or counts, and exact: the test and validation counts round up. With no size, a quarter is test.
    Rows beyond all three sizes get NULL.
    """

    name = "fe_split"
    example = "FROM fe_split((FROM range(4) t(day)), test_size := 0.5, order_by := day)"

    test_size: Size = None
    """The test rows, as a count or a share."""
    train_size: Size = None
    """The training rows. By default, all that are left."""
    validation_size: Size = None
    """The validation rows. By default, none."""
    shuffle: bool = True
    """False puts the last rows in test."""
    stratify: tuple[ColumnRef, ...] = ()
    """Classes whose shares every side keeps."""
    key: tuple[ColumnRef, ...] = ()
    """Rows of one key share a side, and keep it as the data grows. Sizes are then approximate."""
    order_by: ColumnRef | None = None
    """Put the latest rows in test. Rows that tie stay together, on the later side. A row whose `@horizon` reaches into
    a later side is on none."""
    test_from: Any = None
    """With `order_by`, the value at which test begins."""
    gap: Any = None
    """What is left on no side before a later one: a count of rows, a duration, or with `test_from` an amount."""
    seed: Seed = 0
    """Decides the sides."""

    def __post_init__(self) -> None:
        ways = {
            "stratify": self.stratify,
            "key": self.key,
            "order_by": self.order_by is not None,
            "shuffle := false": not self.shuffle and self.order_by is None,
        }
        if len(chosen := [name for name, value in ways.items() if value]) > 1:
            raise Error(f"{chosen[0]} and {chosen[1]} cannot both decide the split. Keep one.")
        if self.order_by is None and (self.test_from is not None or self.gap is not None):
            raise Error("test_from and gap need order_by := the column that orders the rows.")
        if str(self.gap).lstrip().startswith("-"):
            raise Error(f"gap cannot be negative, as {self.gap} is. Give the size of what is left out.")
        if self.test_from is not None and (self.test_size is not None or self.train_size is not None):
            raise Error("test_from decides the test rows, so test_size and train_size have no effect. Remove them.")

    def fit(self, table: Table) -> Sides:
        if SPLIT in map(str.lower, table.columns):
            raise Error("the table already has a column named split. Leave it out with EXCLUDE.")
        sides = self._measure(table)
        if not sides.n_samples:
            raise Error("has no rows to split. Check the table.")
        if self.test_from is None:
            self._sizes(sides.n_samples)
        if self.stratify:
            refuse_lone_classes(table, self.stratify)
        if self.order_by is not None and types.is_text(self.order_by.type):
            _warn_of_spelling(table, self.order_by)
        self._warn_of_empty_sides(table, sides)
        copies = table.call.copies
        if copies and (not self.key or any(copies.may_differ(ref.sql) for ref in self.key)):
            table.call.warn(
                f"{copies.operator} repeats rows before the split, so test rows will have been trained on. Split first."
            )
        if table.call.view and not table.call.tags.fit_where:
            table.call.warn(
                "the view has no @fit_where, so its operators learn from test rows too. Add: -- "
                "@fit_where split = 'train'"
            )
        return sides

    def _warn_of_empty_sides(self, table: Table, sides: Sides) -> None:
        """A split by key or by order has no exact sizes, so a side can get no row."""
        if self.key:
            side = self._by_key(sides)
            remedy = f"The key {listed(ref.name for ref in self.key)} has too few values for these sizes and this seed."
        elif self.order_by is not None:
            side = self._by_order(table, self.order_by, sides.n_samples)
            remedy = f"Check the values of {self.order_by.name}, and where test begins."
        else:
            return
        wanted = {"train", "test", "validation"} if self.validation_size else {"train", "test"}
        # Hashing every key would cost as much as the split, and the first rows nearly always show each side.
        for rows in (f"(FROM {table.sql} LIMIT {_FIRST_ROWS})", table.sql):
            wanted -= set(table.query(f"SELECT DISTINCT {side} FROM {rows}")[0].to_pylist())
            if not wanted:
                return
        for empty in sorted(wanted):
            table.call.warn(f"no row is in {empty}, so that side is empty. {remedy}")

    def _measure(self, table: Table) -> Sides:
        is_stable = bool(self.key) or self.test_from is not None or table.call.view is None
        # Floats are left out: a parallel sum upstream differs in its last bits from run to run.
        exact = [identifier(name) for name, type in table.columns.items() if not types.is_float(type)]
        hashed = ", ".join(exact or (f"{identifier(name)}::FLOAT" for name in table.columns))
        checksum = "NULL" if is_stable else f"sum(hash({hashed}))::VARCHAR"
        return Sides(
            **table.query(f"SELECT count(*) AS n_samples, {checksum} AS checksum FROM {table.sql}").to_pylist()[0]
        )

    def _sizes(self, rows: int) -> tuple[int, int, int]:
        """The test, validation and training counts."""

        def count(size: float | None, rounded: Any = math.ceil) -> int | None:
            return size if size is None or isinstance(size, int) else int(rounded(Decimal(repr(size)) * rows))

        validation, train = count(self.validation_size) or 0, count(self.train_size, math.floor)
        test = count(self.test_size) or (count(0.25) or 0 if train is None else rows - train - validation)
        train = rows - test - validation - self._gap_rows() if train is None else train
        if min(test, train) < 1 or test + validation + train > rows:
            raise Error(
                f"cannot take {test:,} test, {validation:,} validation and {max(train, 1):,} "
                f"training rows from {rows:,}. "
                "Ask for smaller sizes."
            )
        return test, validation, train

    def _gap_rows(self) -> int:
        return self.gap if isinstance(self.gap, int) and self.test_from is None else 0

    def apply(self, table: Table, state: Sides) -> str:
        if not table.call.training:
            return f"SELECT *, NULL::VARCHAR AS {SPLIT} FROM {table.sql}"
        if self.key:
            return f"SELECT *, {self._by_key(state)} AS {SPLIT} FROM {table.sql}"
        now = self._measure(table) if table.call.view and self.test_from is None else state
        if now != state:
            table.call.warn(
                "its rows have changed since the fit, so rows that were trained on may now be in test. Give it a "
                "key, or refit."
            )
        if self.order_by is not None:
            return f"SELECT *, {self._by_order(table, self.order_by, now.n_samples)} AS {SPLIT} FROM {table.sql}"
        test, validation, train = self._sizes(now.n_samples)
        shuffled = interleaved(table, self.stratify, uniform(RANK, self.seed))
        rows, order = shuffled if self.shuffle else (numbered(table), f"-{ROW}")
        side = _sides(
            f"row_number() OVER (ORDER BY {order}) <= {{}}", test, test + validation, test + validation + train
        )
        return f"SELECT {', '.join(map(identifier, table.columns))}, {side} AS {SPLIT} FROM {rows} ORDER BY {ROW}"

    def _by_key(self, state: Sides) -> str:
        """Shares stay as given, and counts become shares of the rows at fit, so that no key ever changes sides."""
        sizes = (self.test_size, self.validation_size, self.train_size)
        test, validation, train = (size / state.n_samples if isinstance(size, int) else size for size in sizes)
        validation = validation or 0.0
        test = test or (0.25 if train is None else 1 - train - validation)
        ends = (test, test + validation, 1.0 if train is None or self.test_size is None else test + validation + train)
        draw = uniform(key_text(self.key), self.seed).replace("{", "{{").replace("}", "}}")
        return _sides(draw + " < {}", *ends)

    def _by_order(self, table: Table, order: ColumnRef, rows: int) -> str:
        """Sides are cut at values, so rows that tie stay together, on the later side."""
        x = table.render(order)

        def latest(count: int, before: str | None = None) -> str:
            earlier = f"{x} < {before}" if before else f"{x} IS NOT NULL"
            found = table.query(
                f"SELECT min(x)::VARCHAR FROM (SELECT {x} AS x FROM {table.sql} WHERE {earlier} ORDER BY "
                f"1 DESC LIMIT {count})"
            )
            return f"CAST({literal(found[0][0].as_py())} AS {order.type})"

        def before_gap(start: str) -> str:
            if self._gap_rows():
                return latest(self._gap_rows(), start)
            is_duration = isinstance(self.gap, str | dt.timedelta) or (
                types.is_moment(order.type) and self.gap is not None
            )
            if is_duration and not isinstance(self.gap, str | dt.timedelta):
                raise Error("gap needs a unit here, as in gap := INTERVAL 7 DAYS.")
            return start if self.gap is None else f"({start} - {literal(self.gap)}{'::INTERVAL' * is_duration})"

        def before_horizon(start: str, end: str) -> str:
            """A row whose label is made of a later side's events has seen that side."""
            if not (table.call.horizon and types.is_moment(order.type)):
                return end
            return f"least({end}, {start} - INTERVAL {literal(table.call.horizon)} + INTERVAL 1 MICROSECOND)"

        if self.test_from is None:
            test, validation, train = self._sizes(rows)
            start = latest(test)
        else:
            start, train, size = f"CAST({literal(self.test_from)} AS {order.type})", None, self.validation_size or 0
            start = start if isinstance(self.test_from, str) else literal(self.test_from)
            validation = size if isinstance(size, int) else math.ceil(Decimal(repr(size)) * rows)
        cases, end = f"WHEN {x} >= {start} THEN 'test'", before_horizon(start, before_gap(start))
        if validation:
            start = latest(validation, end)
            cases = f"{cases} WHEN {x} >= {end} THEN NULL WHEN {x} >= {start} THEN 'validation'"
            end = before_horizon(start, before_gap(start))
        first = f" AND {x} >= {latest(train, end)}" if train and self.train_size else ""
        return f"CASE {cases} WHEN {x} < {end}{first} THEN 'train' END"


def _warn_of_spelling(table: Table, order: ColumnRef) -> None:
    """Text sorts letter by letter. That is the order of time only for values of one layout with the year first."""
    text = f"{order.sql}::VARCHAR"
    query = f"""
        SELECT min({text}) AS example,
               count(DISTINCT regexp_replace({text}, '[0-9]', '0', 'g')) AS layouts,
               bool_and(regexp_matches({text}, '{_ISO_MOMENT}')) AS is_iso,
               bool_and(regexp_matches({text}, '{_YEAR_FIRST_OR_ONE_NUMBER}')) AS starts_large
        FROM {table.sql}"""
    [found] = table.query(query).to_pylist()
    if found["layouts"] and not (found["is_iso"] or (found["layouts"] == 1 and found["starts_large"])):
        table.call.warn(
            f"{order.name} is text, such as {literal(found['example'])}, so rows are split by its spelling, where 10 "
            "comes before 9. Make a date or a number of it, as with strptime or date_format for its source."
        )


def _sides(test: str, *ends: float) -> str:
    cases = (
        f"WHEN {test.format(literal(end))} THEN '{side}'"
        for side, end in zip(("test", "validation", "train"), ends, strict=True)
    )
    return f"CASE {' '.join(cases)} END"
