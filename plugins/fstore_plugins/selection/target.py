"""What a selector predicts, as numbers, and the rows that have it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fstore.api import Call, Column, ColumnRef, Columns, Error, Expression, Floats, literal, position, types

Task = Literal["classification", "regression"]

_MOST_CLASSES = 20
"""A target of whole numbers with more values than this is taken for an amount."""


@dataclass(frozen=True)
class Target:
    name: str
    task: Task
    value: Expression
    """A DOUBLE: the amount, or the class's number in sorted order."""
    classes: int
    """0 in regression."""

    def sample(self, xs: Columns, size: int, seed: int) -> tuple[Floats, Floats]:
        """At most `size` of the rows, and their targets."""
        if (rows := xs.rows.count) > size:
            xs.call.notice(f"learned from a sample of {size:,} of the {rows:,} rows. max_samples sets its size.")
        matrix, (y,) = xs.sample(size, seed, self.value)
        if np.ptp(y) == 0:
            raise Error(
                f"the target {self.name} is constant in the {len(y):,} rows that it can use. Raise max_samples."
            )
        return matrix, y

    def filled_sample(self, xs: Columns, size: int, seed: int) -> tuple[Floats, Floats]:
        """The same with its column's mean in each gap. Leaving such rows out could leave few, and odd ones."""
        matrix, y = self.sample(xs, size, seed)
        is_missing = np.isnan(matrix)
        means = np.nansum(matrix, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
        return np.where(is_missing, means, matrix), y


def labelled(xs: Columns, ref: ColumnRef | None, task: Task | None, likely: Task | None) -> tuple[Columns, Target]:
    """The columns over the rows that have a target, and that target. `likely` settles what whole numbers are."""
    if ref is None:
        raise Error("needs target := the column to predict, or a @label on the view.")
    is_number = types.is_numeric(ref.type)
    if not (is_number or types.is_categorical(ref.type) or ref.type == types.NULL):
        raise Error(f"the target {ref.name} is {ref.type}. Make a number, text or a boolean of it.")
    y = Column(ref, xs.rows)
    is_whole = "bool_and({0} = trunc({0}))" if is_number else "true"
    rows = y.aggregate("count({})", "min({})", "max({})", is_whole)
    if y.is_constant:
        raise Error(
            f"the target {ref.name} is constant (always {literal(y.min)}), so no column can predict it. Check the "
            "target, and the rows that reach this call."
        )
    if task is None:
        task = _inferred(y, likely) if y.aggregate(is_whole) else "regression"
    if task == "classification":
        classes = y.counts.values
        if len(classes) == rows:
            raise Error(
                f"the target {ref.name} has another value in each of its {rows:,} rows, so they are not classes. "
                "For an amount, give a number and set task := 'regression'."
            )
        target = Target(ref.name, task, position(ref, classes, ref.type).cast("DOUBLE"), len(classes))
    elif types.is_text(ref.type):
        raise Error(f"regression needs numbers, but the target {ref.name} is text (such as {literal(y.min)}). Cast it.")
    else:
        target = Target(ref.name, task, ref.cast("DOUBLE"), 0)
    return (xs if rows == xs.rows.count else Columns(xs.values, xs.rows.where(ref.is_not_null()))), target


def _inferred(y: Column, likely: Task | None) -> Task:
    if not types.is_numeric(y.type):
        return "regression" if likely == "regression" and y.type == "BOOLEAN" else "classification"
    if likely:
        return likely
    distinct = y.aggregate("count(DISTINCT {})")
    return "classification" if distinct <= min(_MOST_CLASSES, y.count / 2) else "regression"


def require_task(target: Target, task: Task | None, choice: str, others: str) -> None:
    """Refuse a score or model that serves only the other task."""
    if task not in (None, target.task):
        raise Error(f"{choice} is for {task}, but predicting {target.name} is {target.task}. Use {others}.")


@contextmanager
def relaying_warnings(call: Call, remedy: str | None = None) -> Iterator[None]:
    """Give each of scikit-learn's warnings once, with its place. With no `remedy`, stopping early is expected."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.simplefilter("ignore", FutureWarning)  # about our call, which the user cannot change
        yield
    for said in caught:
        if not issubclass(said.category, ConvergenceWarning):
            call.warn(str(said.message))
        elif remedy:
            call.warn(f"the model stopped before it converged, so the scores are rough. {remedy}")
