"""Dividing rows into training, validation and test."""

import datetime as dt
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from fstore.api import SPLIT, ColumnRef, Count, Error, Seed, Share, Table, TableOperator, identifier, literal, types
from fstore_plugins.sampling.shuffling import RANK, ROW, key_text, numbered, ranked, uniform

Size = Count | Share | None


@dataclass(frozen=True)
class Sides:
    n_samples: int
    checksum: str | None
    """Of the rows, if the split would change with them."""


@dataclass(frozen=True)
class Split(TableOperator[Sides]):
    """Add the column `split`, which is train, validation or test. At apply it is NULL.

    Sizes are shares or counts, and exact: the test and validation counts round up. With no size, a quarter is test.
    Rows beyond all three sizes get NULL. `stratify` keeps each class's share on every side. With `key`, sizes are
    approximate, and all rows of a key stay on one side as the data grows. `order_by` puts the latest rows in test, or
    those from `test_from` on; `gap` (a count of rows, or with `test_from` a duration or amount) leaves those just
    before them on no side.
    """

    name = "fe_split"
    example = "FROM fe_split((FROM range(4) t(day)), test_size := 0.5, order_by := day)"

    test_size: Size = None
    train_size: Size = None
    validation_size: Size = None
    shuffle: bool = True
    stratify: tuple[ColumnRef, ...] = ()
    key: tuple[ColumnRef, ...] = ()
    order_by: ColumnRef | None = None
    test_from: Any = None
    gap: Any = None
    seed: Seed = 0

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
            classes = ", ".join(ref.sql for ref in self.stratify)
            lone = table.query(
                f"SELECT concat_ws(', ', {classes}) FROM {table.sql} GROUP BY {classes} HAVING count(*) = 1 ORDER BY 1"
            )
            if len(lone):
                raise Error(
                    f"cannot stratify: {len(lone):,} of the classes, such as "
                    f"{literal(lone[0][0].as_py())}, have 1 row, "
                    "and a class needs 2. Merge rare classes with fe_rare, or leave them out."
                )
        if table.call.view and not table.call.tags.fit_where:
            table.call.warn(
                "the view has no @fit_where, so its operators learn from test rows too. Add: -- "
                "@fit_where split = 'train'"
            )
        return sides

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
        rows, order = (ranked(table), uniform(RANK, self.seed)) if self.shuffle else (numbered(table), f"-{ROW}")
        if self.stratify:  # each class is spread evenly along the order, so any stretch of it has the classes' shares
            classes = f"PARTITION BY {', '.join(ref.sql for ref in self.stratify)}"
            place = f"(row_number() OVER ({classes} ORDER BY {order}) - 0.5) / count(*) OVER ({classes})"
            rows, order = f"(SELECT *, {place} AS __fe_place FROM {rows})", f"__fe_place, {order}"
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

        if self.test_from is None:
            test, validation, train = self._sizes(rows)
            start = latest(test)
        else:
            start, train, size = f"CAST({literal(self.test_from)} AS {order.type})", None, self.validation_size or 0
            start = start if isinstance(self.test_from, str) else literal(self.test_from)
            validation = size if isinstance(size, int) else math.ceil(Decimal(repr(size)) * rows)
        cases, end = f"WHEN {x} >= {start} THEN 'test'", before_gap(start)
        if validation:
            start = latest(validation, end)
            cases, end = f"{cases} WHEN {x} >= {end} THEN NULL WHEN {x} >= {start} THEN 'validation'", before_gap(start)
        first = f" AND {x} >= {latest(train, end)}" if train and self.train_size else ""
        return f"CASE {cases} WHEN {x} < {end}{first} THEN 'train' END"


def _sides(test: str, *ends: float) -> str:
    cases = (
        f"WHEN {test.format(literal(end))} THEN '{side}'"
        for side, end in zip(("test", "validation", "train"), ends, strict=True)
    )
    return f"CASE {' '.join(cases)} END"
