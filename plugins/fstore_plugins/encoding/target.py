"""Categories as the mean of a label, with no row seeing its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np

from fstore.api import (
    Call,
    Column,
    ColumnOperator,
    ColumnRef,
    Error,
    Expression,
    Floats,
    Input,
    Output,
    Outputs,
    Range,
    Seed,
    expression,
    literal,
    sql,
    take,
    types,
    when,
    window,
)
from fstore_plugins.encoding.categories import Categories, counted
from fstore_plugins.encoding.folds import fold_of, keep_copies_together, key_of, require_fold
from fstore_plugins.encoding.text import digest

_MOST_CLASSES = 100
_ENOUGH_TO_JUDGE = 20


@dataclass(frozen=True)
class Means(Categories):
    classes: list[str]
    """What each output is the probability of. Empty for an amount."""
    target_mean: Floats
    """By output."""
    encodings: Floats
    """By output and category."""
    fold_encodings: Floats
    """By output, fold and category, learned from the other folds. A last category stands for unseen values."""
    class_values: list[Any] = field(default_factory=list)
    """With `order_by`, the label's value for each of `classes`."""


@dataclass(frozen=True)
class Target(ColumnOperator[Means]):
    """Replace a category with the mean of `target` in it, shrunk towards the overall mean, which unseen values get.

    A row never sees its own label. The rows that it learned from get the mean of the other folds, in the fitting query,
    in `FROM v` and when materialised. Held-out rows, apply and serving get the mean of all folds. With
    `order_by`, there are no folds: each row gets the mean of the labels that were known before it, or else NULL.
    """

    name = "fe_target"
    example = "SELECT i % 2 AS shop, fe_target(i % 2, target := i % 2 * 10 + i, key := i) AS mean FROM range(9) t(i)"
    accepts = "values"
    trains_otherwise = True

    target: ColumnRef
    """The label. Rows that lack it are not learned from."""
    smooth: Literal["auto"] | Annotated[float, Range(0, 1e15)] = "auto"
    """How many rows the overall mean counts for in each category. Auto is an empirical Bayes estimate."""
    cv: Annotated[int, Range(2, 100)] = 5
    """How many folds there are."""
    key: tuple[ColumnRef, ...] = ()
    """Rows with the same key share a fold. A view needs it or `@entity`; a plain query can go by position."""
    target_type: Literal["auto", "continuous", "binary", "multiclass"] = "auto"
    """Binary gives the greater class's probability, and multiclass a column per class. Auto takes two classes as
    binary, other numbers as continuous, and the rest as multiclass."""
    seed: Seed = 0
    """Decides the folds."""
    order_by: ColumnRef | None = None
    """Each row's time. Under a `@horizon`, a label is known only once that has passed."""

    def __post_init__(self) -> None:
        if self.order_by is not None and self.key:
            raise Error("order_by makes no folds, so key has no effect. Keep one.")

    def fit(self, x: Column) -> Means:
        keep_copies_together(self.key if self.order_by is None else (self.order_by,), x.call)
        fold = self._fold(x.call)
        known = Categories(counted(x).values, x.type)
        classes, labels = self._labels(x.derive(self.target))
        if not self.key and self.order_by is None:
            require_fold(x.rows, x.call, fold)
        counts, means, squares = self._cells(x, known, fold, labels)
        whole = self._encoded(counts, means, squares)
        if self.order_by is not None:
            if x.call.horizon and not types.is_moment(self.order_by.type):
                raise Error(
                    f"order_by must be a date or a timestamp under a @horizon, and {self.order_by.name} is not."
                )
            values = list(x.derive(self.target).counts.values[-len(classes) :]) if classes else []
            no_folds = np.empty((len(whole), 0, 0))
            return Means(known.categories, known.dtype, classes, whole[:, -1], whole[:, :-1], no_folds, values)
        if np.count_nonzero(counts.sum(axis=1)) < 2:
            raise Error(
                f"cannot keep rows from their own labels: all {int(counts.sum()):,} with a label fall in one fold. "
                "Give key := a column with more distinct values."
            )
        repeated = counts[:, :-1][:, counts[:, :-1].sum(axis=0) > 1]
        if repeated.sum() >= _ENOUGH_TO_JUDGE and np.count_nonzero(repeated) == repeated.shape[1]:
            x.call.warn(
                f"each value of {x.name} lies within one fold, so training rows get only the overall mean, unlike new "
                "rows. Give key := a column that varies within a category."
            )
        others = [np.arange(self.cv) != fold for fold in range(self.cv)]
        apart = [self._encoded(counts[rest], means[:, rest], squares[:, rest]) for rest in others]
        return Means(known.categories, known.dtype, classes, whole[:, -1], whole[:, :-1], np.stack(apart, axis=1))

    def _fold(self, call: Call) -> Expression:
        if self.order_by is not None:
            return sql("0")
        if key := key_of(self.key, call):
            return fold_of(key, self.cv, self.seed)
        if call.view:
            raise Error(
                "needs to know each row again, to keep it from its own label. Add -- @entity, or give key := id."
            )
        # Each run of `cv` rows has every fold, from a random start, so that a pattern in the order cannot line up.
        start = digest(sql("concat({}, ({} - 1) // {})", f"{self.seed},", call.position, self.cv))
        return sql("({} + {}) % {}", call.position, start, self.cv)

    def _labels(self, y: Column) -> tuple[list[str], list[Expression]]:
        """The classes, and for each output the number that is averaged."""
        is_number, kind = types.is_numeric(y.type), self.target_type
        if not y.count:
            raise y.no_values()
        if kind == "auto" and is_number:
            ends = y.value.eq(y.min) | y.value.eq(y.max)
            is_pair = not (y.is_constant or y.min % 1 or y.max % 1) and y.derive(ends).aggregate("bool_and({})")
            kind = "binary" if is_pair else "continuous"
        if kind == "continuous" or (kind == "auto" and y.type == "BOOLEAN"):
            if not is_number and y.type != "BOOLEAN":
                raise Error(f"a continuous target needs numbers, but {y.name} is {types.spoken(y.type)}. Cast it.")
            return [], [y.value.cast("DOUBLE")]
        found = y.counts
        count, most = len(found.values), 2 if kind == "binary" else _MOST_CLASSES
        if not 2 <= count <= most:
            raise Error(
                f"the target {y.name} has {count:,} distinct values, and needs {f'2 to {most}' if most > 2 else 2}. "
                f"Give a number or a condition, such as target := {y.name} = ..."
            )
        start = int(count == 2 and kind != "multiclass")
        return found.labels[start:], [y.value.eq(value).cast("DOUBLE") for value in found.values[start:]]

    def _cells(
        self, x: Column, known: Categories, fold: Expression, labels: Sequence[Expression]
    ) -> tuple[Floats, Floats, Floats]:
        """By fold and category, the count, and each output's mean and sum of squared deviations.

        Rows with no category come last, as they count towards the overall mean.
        """
        size = len(known.categories) + 1
        named = {f"y{at}": label for at, label in enumerate(labels)}
        moments = ", ".join(
            f"least(greatest(avg({name}), min({name})), max({name})), var_pop({name})" for name in named
        )
        found = x.rows.where(self.target.is_not_null()).query(
            {"cell": fold * size + known.index(x.value).fill(size - 1)} | named,
            f"SELECT cell, count(*), {moments} FROM rows GROUP BY cell",
        )
        cells, *figures = (np.from_dlpack(values.combine_chunks()) for values in found.columns)
        dense = np.zeros((len(figures), self.cv * size))
        dense[:, cells.astype(np.intp)] = figures
        by_fold = dense.reshape(-1, self.cv, size)
        return by_fold[0], by_fold[1::2], by_fold[2::2] * by_fold[0]

    def _encoded(self, counts: Floats, means: Floats, squares: Floats) -> Floats:
        """By output and category, what some folds teach. The last category has the overall mean."""
        count, mean, square = _merged(counts, means, squares)
        total, overall, spread = _merged(count[:, None], mean[:, :, None], square[:, :, None])
        if self.smooth == "auto":
            own, prior = spread / total * count, square / np.maximum(count, 1)
        else:
            own, prior = count, np.full_like(mean, self.smooth)
        weight = np.divide(own, own + prior, out=np.zeros_like(mean), where=own + prior > 0)
        weight[:, -1] = 0
        met = means[:, counts > 0]  # rounding must not take a constant label off its value
        encoded: Floats = weight * mean + (1 - weight) * overall
        return encoded.clip(met.min(axis=1)[:, None], met.max(axis=1)[:, None])

    def apply(self, x: Input, state: Means) -> Outputs:
        slot, tables = state.slot(x), np.column_stack([state.encodings, state.target_mean])
        is_learned = x.call.learned & self.target.is_not_null()
        if x.call.training and self.order_by is None:
            slot = slot + when((is_learned, self._fold(x.call) + 1), otherwise=0) * tables.shape[1]
            tables = np.hstack([tables, state.fold_encodings.reshape(len(tables), -1)])
        values = [take(slot, table.tolist(), "DOUBLE") for table in tables]
        if x.call.training and self.order_by is not None:
            labels = [self.target.eq(value) for value in state.class_values] or [self.target]
            so_far = (self._so_far(x, when((is_learned, label.cast("DOUBLE"))), self.order_by) for label in labels)
            values = [when((is_learned, own), otherwise=whole) for own, whole in zip(so_far, values, strict=True)]
        return values[0] if len(values) == 1 else list(map(Output, values, state.classes))

    def _so_far(self, x: Input, label: Expression, time: ColumnRef) -> Expression:
        """What `_encoded` makes of the labels that were known before each row."""
        end = f"INTERVAL {literal(x.call.horizon)} PRECEDING" if x.call.horizon else "CURRENT ROW EXCLUDE GROUP"
        order = f"ORDER BY {{1}} RANGE BETWEEN UNBOUNDED PRECEDING AND {end}"

        def overall(function: str) -> Expression:
            return window(f"{function}({{0}}) OVER ({order})", label, time)

        def in_category(function: str) -> Expression:
            return window(f"{function}({{0}}) OVER (PARTITION BY {{2}} {order})", label, time, x)

        own, prior = in_category("count"), expression(self.smooth)
        if self.smooth == "auto":
            own, prior = own * overall("var_pop"), in_category("var_pop")
        weight, mean = when((x.is_not_null(), own / sql("nullif({}, 0)", own + prior))), overall("avg")
        return when((time.is_not_null(), (mean + weight * (in_category("avg") - mean)).fill(mean)))

    def signals(self, x: Input, state: Means) -> Mapping[str, Expression]:
        return {"unseen": state.is_unseen(x)}

    @classmethod
    def summary(cls, state: Means) -> Mapping[str, Any]:
        means = state.target_mean.tolist()
        return {"categories": state.categories, "target_mean": means[0] if len(means) == 1 else means}


def _merged(counts: Floats, means: Floats, squares: Floats) -> tuple[Floats, Floats, Floats]:
    """Pool the moments of groups that lie along the first axis of `counts`, and the second of the others."""
    count = counts.sum(axis=0)
    mean = (counts * means).sum(axis=1) / np.maximum(count, 1)
    return count, mean, (squares + counts * (means - mean[:, None]) ** 2).sum(axis=1)
