"""What the selectors share: which columns are judged, the verdict on each, and passing the others on."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstore.api import ColumnRef, Columns, Error, Floats, Table, TableOperator, listed, names_in

_MOST_EXPLAINED = 20


@dataclass(frozen=True)
class Selection:
    """Each list has an item for each candidate, in the table's order."""

    feature_names_in: list[str]
    scores: Floats
    support: NDArray[np.bool_]
    reasons: list[str]
    pvalues: Floats | None = None
    task: str | None = None


@dataclass(frozen=True)
class Selector(TableOperator[Selection]):
    target: ColumnRef | None = None
    """What is to be predicted; by default the view's `@label`. Its columns are passed on."""
    keep: tuple[ColumnRef, ...] = ()
    """Columns to pass on without judging them."""

    @abstractmethod
    def judge(self, xs: Columns, target: ColumnRef | None) -> Selection:
        """Score the candidates and choose among them."""

    def fit(self, table: Table) -> Selection:
        if strays := [ref.name for ref in self.keep if ref.name not in table.columns]:
            raise Error(f"keep takes the names of columns, not {strays[0]}. Compute it in a subquery.")
        target = _label(table) if self.target is None else self.target
        passed = {ref.name.lower() for ref in self.keep} | (set() if target is None else names_in(target.sql))
        candidates = [name for name in table.numeric_features() if name.lower() not in passed]
        if not candidates:
            raise Error(
                f"has no column to judge among {listed(table.columns)}: it takes the numeric ones, apart from the "
                "target and those that are tagged or kept. Encode the others first, as with fe_onehot."
            )
        selection = self.judge(table.numbers(candidates), target)
        if not selection.support.any():
            best = best_first(selection.scores)[0]
            raise Error(
                f"would drop every column, even {candidates[best]} ({selection.reasons[best]}). "
                "Lower the threshold or the penalty, or check the data."
            )
        return selection

    def apply(self, table: Table, state: Selection) -> str:
        dropped = {name for name, kept in zip(state.feature_names_in, state.support, strict=True) if not kept}
        return table.select(name for name in table.columns if name not in dropped)

    @classmethod
    def summary(cls, state: Selection) -> Mapping[str, Any]:
        names, order = state.feature_names_in, best_first(state.scores)
        sides = {side: order[state.support[order] == (side == "kept")] for side in ("kept", "dropped")}
        summary: dict[str, Any] = {"task": state.task} if state.task else {}
        summary |= {side: [names[at] for at in sorted(members)] for side, members in sides.items()}
        for side, members in sides.items():
            summary |= {f"{side} {names[at]}": state.reasons[at] for at in members[:_MOST_EXPLAINED]}
        if max(map(len, sides.values())) > _MOST_EXPLAINED:
            summary["the others"] = "see reasons in fe_state"
        return summary


def _label(table: Table) -> ColumnRef | None:
    label = table.call.tags.label or (table.view and table.view.tags.label)
    return table.ref(label) if label and label.lower() in map(str.lower, table.columns) else None


def per_column(xs: Columns, *templates: str) -> Floats:
    """SQL aggregates of every column, from one scan: a row for each template, with NaN for NULL."""
    found = xs.rows.aggregates([(template, (x,)) for template in templates for x in xs.values])
    return np.array(found, dtype=float).reshape(len(templates), len(xs))


def subset(xs: Columns, chosen: Sequence[int] | NDArray[np.intp]) -> Columns:
    return Columns([xs.values[at] for at in chosen], xs.rows)


def best_first(scores: Floats) -> NDArray[np.intp]:
    """The columns by falling score. The earlier wins a tie, and those with no score come last."""
    return np.argsort(-scores, kind="stable")


def check_k(k: int | None, xs: Columns) -> None:
    if k is not None and k > len(xs):
        raise Error(f"k is {k}, but the columns to choose from are {len(xs)}: {listed(xs.names)}. Lower k.")


def by_score(
    measure: str, scores: Floats, order: NDArray[np.intp], k: int | None, threshold: float | None
) -> tuple[NDArray[np.bool_], list[str]]:
    """Keep the first `k` of `order` that reach `threshold`, and give each column's reason."""
    support, reasons = np.zeros(len(scores), bool), [""] * len(scores)
    for rank, at in enumerate(order, 1):
        is_low = threshold is not None and not scores[at] >= threshold
        support[at] = not is_low and (k is None or rank <= k)
        if np.isnan(scores[at]):
            reasons[at] = f"no {measure}: it is constant, or has too few values"
        elif is_low or k is None:
            reasons[at] = f"{measure} {scores[at]:.4g} is {'below' if is_low else 'at least'} {threshold:.4g}"
        else:
            reasons[at] = f"{measure} {scores[at]:.4g} ranks {rank}, {'in' if support[at] else 'outside'} the best {k}"
    return support, reasons
