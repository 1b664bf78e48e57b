"""A report on why values may be missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstore.api import (
    ColumnRef,
    Columns,
    Count,
    Expression,
    Floats,
    Input,
    Seed,
    Share,
    Table,
    TableOperator,
    identifier,
    literal,
    sql,
    types,
    when,
)
from fstore_plugins.missing.little import Little, little
from fstore_plugins.outliers.samples import sampled

_COLUMNS = {
    "feature": "VARCHAR",
    "missing": "BIGINT",
    "missing_rate": "DOUBLE",
    "little_statistic": "DOUBLE",
    "little_df": "BIGINT",
    "little_p_value": "DOUBLE",
    "predictors": "VARCHAR[]",
    "mechanism": "VARCHAR",
    "note": "VARCHAR",
}
_CAVEAT = " MNAR, where absence depends on the missing value itself, cannot be told from the data."
_NOTES = {
    "complete": "Nothing is missing.",
    "empty": "Every value is missing.",
    "MAR": "Other columns predict its absence, so dropping its rows biases them." + _CAVEAT,
    "MCAR": "No test speaks against its being missing completely at random." + _CAVEAT,
    "unclear": "No one column predicts its absence, but Little's test rejects MCAR for the table." + _CAVEAT,
    "untested": "No other column varies, so there is nothing to test it against." + _CAVEAT,
}
_FEW_VALUES = 10
"""A number with no more distinct values than this is tested as a category: its ranks are far from normal."""
_MOST_CATEGORIES = 50


@dataclass(frozen=True)
class Missingness(TableOperator[None]):
    """Report, for each column, how much is missing and what its absence depends on.

    `little_p_value` is Little's test, over the numeric columns together, that values are missing completely at random
    (MCAR). `predictors` lists the columns whose values differ where this one is missing (MAR), the strongest first:
    numbers and times by a rank-sum test, categories by Fisher's exact test. Whether absence depends on the missing
    value itself (MNAR) cannot be told from the data.
    """

    name = "fe_missingness"
    example = (
        "SELECT feature, missing_rate, predictors, mechanism FROM fe_missingness("
        "(SELECT age, CASE WHEN age < 60 THEN age % 7 END AS pay FROM range(20, 80) t(age)))"
    )
    is_report = True
    spans_rows = True

    alpha: Share = 0.05
    """The significance level. For each column it is shared among the tests of its predictors."""
    max_samples: Count = 50_000
    """The most rows to test. The counts and rates are of all rows."""
    seed: Seed = 0
    """Decides the sample."""

    def apply(self, table: Table, state: None) -> str:
        refs = [table.ref(name) for name in table.columns]
        total, *counts = table.rows.aggregates([("count(*)", ()), *(("count({})", (ref,)) for ref in refs)])
        partial = [index for index, count in enumerate(counts) if 0 < count < total]
        test, p_values = self._tests(table, refs, partial) if partial else (None, {})
        figures = (test.statistic, test.df, test.p_value) if test else (None, None, None)
        rows = []
        for index, (ref, count) in enumerate(zip(refs, counts, strict=True)):
            own = p_values.get(index, {})
            predictors = [name for name in sorted(own, key=own.__getitem__) if own[name] * len(own) < self.alpha]
            if index not in p_values:
                mechanism = "complete" if count == total else "empty"
            elif predictors or not own:
                mechanism = "MAR" if predictors else "untested"
            else:
                mechanism = "unclear" if test and test.p_value < self.alpha else "MCAR"
            rate = (total - count) / total
            rows.append((ref.name, total - count, rate, *figures, predictors, mechanism, _NOTES[mechanism]))
        items = (f"CAST(col{at} AS {type}) AS {identifier(name)}" for at, (name, type) in enumerate(_COLUMNS.items()))
        values = (f"({', '.join(map(literal, row))})" for row in rows)
        return f"SELECT {', '.join(items)} FROM (VALUES {', '.join(values)})"

    def _tests(
        self, table: Table, refs: list[ColumnRef], partial: list[int]
    ) -> tuple[Little | None, dict[int, dict[str, float]]]:
        """Little's test, and for each partly missing column the p-value of each other column as its predictor."""
        inputs = [Input(_as_number(ref), ref.name, table.call) for ref in refs]
        rows = sampled(Columns(inputs, table.rows), self.max_samples, self.seed)
        absent = np.isnan(rows[:, partial])
        p_values: dict[int, dict[str, float]] = {index: {} for index in partial}
        for ref, values in zip(refs, rows.T, strict=True):
            known = ~np.isnan(values)
            found = _association(values[known], absent[known], types.is_numeric(ref.type) or types.is_moment(ref.type))
            for index, p_value in zip(partial, found, strict=True):
                if not np.isnan(p_value) and refs[index] is not ref:
                    p_values[index][ref.name] = float(p_value)
        return little(rows[:, [types.is_numeric(ref.type) for ref in refs]]), p_values


def _as_number(ref: ColumnRef) -> Expression:
    """A category becomes its hash, which is only ever compared for equality."""
    if types.is_numeric(ref.type):
        return ref
    return sql("epoch({})", ref) if types.is_moment(ref.type) else when((ref.is_not_null(), sql("hash({})", ref)))


def _association(values: Floats, absent: NDArray[np.bool_], is_ordered: bool) -> Floats:
    """For each column of `absent`, the p-value of its independence from `values`; NaN if `values` never vary."""
    from scipy.stats import hypergeom, norm, rankdata

    levels, level, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return np.full(absent.shape[1], np.nan)
    total, gaps = len(values), absent.sum(axis=0)
    p_values: Any
    if is_ordered and len(levels) > _FEW_VALUES:
        ranks = rankdata(values) - (total + 1) / 2
        variance = ranks.var() * gaps * (total - gaps) / (total - 1)
        p_values = 2 * norm.sf(np.abs(ranks @ absent) / np.sqrt(np.where(variance > 0, variance, np.inf)))
    else:  # each of the commonest categories against the rest
        common = np.argsort(-sizes, kind="stable")[: 1 if len(levels) == 2 else _MOST_CATEGORIES]
        seen = np.array([absent[level == one].sum(axis=0) for one in common])
        shape = (total, sizes[common, None], gaps)
        p_values = 2 * len(common) * np.minimum(hypergeom.cdf(seen, *shape), hypergeom.sf(seen - 1, *shape)).min(axis=0)
    return np.asarray(np.minimum(p_values, 1.0))
