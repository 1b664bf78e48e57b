"""How much each column, alone, says about the target. A column is scored on the rows where it has a value."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fstore.api import Columns, Error, Expression, Floats, joined, literal, statistics
from fstore_plugins.selection.target import Target

Scored = tuple[Floats, Floats | None]
"""The scores, NaN where there is none, and their p-values."""

_FEWEST_FOR_NEIGHBOURS = 4
_LARGEST = 1e140
_PERFECT = np.finfo(float).max
"""Stands for an infinite F, which JSON cannot spell."""


def f_test(xs: Columns, y: Target) -> Scored:
    from scipy.special import fdtrc

    if y.task == "regression":
        return _f_of_correlation(*_correlations(xs, y))
    counts, means, variances, lows, highs = _by_class(xs, y, "count", "avg", "var_pop", "min", "max")
    _refuse_overflow(xs, np.fmax.reduce(np.fmax(-lows, highs)))
    rows, classes = counts.sum(axis=0), (counts > 0).sum(axis=0)
    between = np.nansum(counts * (means - np.nansum(counts * means, axis=0) / rows) ** 2, axis=0)
    f = (between / (classes - 1)) / (np.nansum(counts * variances, axis=0) / (rows - classes))
    f = np.where(_varies(lows, highs) & (classes > 1), f, np.nan)
    return np.minimum(f, _PERFECT), fdtrc(classes - 1, rows - classes, f)


def chi2(xs: Columns, y: Target) -> Scored:
    from scipy.special import chdtrc

    counts, observed, lows, highs = _by_class(xs, y, "count", "sum", "min", "max")
    for name, lowest in zip(xs.names, np.fmin.reduce(lows), strict=True):
        if lowest < 0:
            raise Error(
                f"chi2 needs counts or other values of 0 and above, but {name} holds {lowest:g}. Rescale it with "
                "fe_minmax, or use score := 'f'."
            )
    expected = counts / counts.sum(axis=0) * np.nansum(observed, axis=0)
    score = np.where(_varies(lows, highs), np.nansum((observed - expected) ** 2 / expected, axis=0), np.nan)
    return score, chdtrc((counts > 0).sum(axis=0) - 1, score)


def pearson(xs: Columns, y: Target) -> Scored:
    r, rows = _correlations(xs, y)
    return np.abs(r), _f_of_correlation(r, rows)[1]


def spearman(xs: Columns, y: Target) -> Scored:
    # A tie's first place plus its last is twice its mean rank. DuckDB's sorts spill to disk.
    ranks = ", ".join(
        f"rank() OVER (PARTITION BY j ORDER BY {v}) + count(*) OVER (PARTITION BY j ORDER BY {v}) AS {v}_rank"
        for v in "xy"
    )
    long = f"SELECT unnest(xs) AS x, unnest({literal(list(range(len(xs))))}) AS j, y FROM rows"
    ranked = f"SELECT j, {ranks} FROM ({long}) WHERE x IS NOT NULL"
    found = xs.rows.query(
        {"xs": joined("[", xs.values, ", ", "]", "DOUBLE[]"), "y": y.value},
        f"SELECT j, corr(x_rank, y_rank) AS r, count(*) AS n FROM ({ranked}) GROUP BY j",
    ).to_pydict()
    r, rows = np.full((2, len(xs)), np.nan)
    r[found["j"]], rows[found["j"]] = np.array(found["r"], dtype=float), found["n"]
    r = _bounded(r, rows)
    return np.abs(r), _f_of_correlation(r, rows)[1]


def mutual_info(xs: Columns, y: Target, max_samples: int, seed: int) -> Scored:
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    estimate = mutual_info_classif if y.task == "classification" else mutual_info_regression
    matrix, target = y.sample(xs, max_samples, seed)
    present, scores = ~np.isnan(matrix), np.full(len(xs), np.nan)
    is_whole = present.all(axis=0)
    for columns in filter(len, (np.flatnonzero(is_whole), *np.flatnonzero(~is_whole)[:, None])):
        rows = present[:, columns[0]]
        has_neighbours = y.task == "regression" or len(np.unique(target[rows])) < rows.sum()
        if rows.sum() >= _FEWEST_FOR_NEIGHBOURS and has_neighbours:
            scores[columns] = estimate(matrix[np.ix_(rows, columns)], target[rows], random_state=seed)
    return np.where(_varies(matrix, matrix), scores, np.nan), None


def information_value(xs: Columns, y: Target, max_samples: int, seed: int) -> Scored:
    def sample(values: Floats) -> statistics.Sample:
        return statistics.Sample("", "DOUBLE", len(values), int(np.isnan(values).sum()), None, None, None, values)

    matrix, target = y.sample(xs, max_samples, seed)
    label = statistics.Target(sample(target))
    scores = np.array([label.score(sample(values)).information_value for values in matrix.T], float)
    is_missing = np.isnan(matrix)
    is_partly_missing = is_missing.any(axis=0) & ~is_missing.all(axis=0)
    return np.where(_varies(matrix, matrix) | is_partly_missing, scores, np.nan), None


STREAMED: dict[str, Callable[[Columns, Target], Scored]] = {
    "f": f_test,
    "chi2": chi2,
    "pearson": pearson,
    "spearman": spearman,
}


def _by_class(xs: Columns, y: Target, *functions: str) -> Floats:
    """For each SQL aggregate, a matrix of classes by columns."""
    columns: dict[str, Expression] = {f"x{at}": x for at, x in enumerate(xs.values)}
    lists = ", ".join(f"[{', '.join(f'{function}({name})' for name in columns)}]" for function in functions)
    found = xs.rows.query(columns | {"y": y.value}, f"SELECT {lists} FROM rows GROUP BY y ORDER BY y")
    return np.array([column.to_pylist() for column in found.columns], dtype=float)


def _varies(lows: Floats, highs: Floats) -> NDArray[np.bool_]:
    """Rounding would give a constant column such as 0.1 a score of noise over noise."""
    return np.asarray(np.fmin.reduce(lows) < np.fmax.reduce(highs))


def _correlations(xs: Columns, y: Target) -> tuple[Floats, Floats]:
    templates = ("corr({}, {})", "count({})", "max(abs({}))")
    found = xs.rows.aggregates([(template, (x, y.value)) for template in templates for x in xs.values])
    r, rows, sizes = np.array(found, dtype=float).reshape(len(templates), -1)
    _refuse_overflow(xs, sizes)
    return _bounded(r, rows), rows


def _refuse_overflow(xs: Columns, sizes: Floats) -> None:
    if len(huge := np.flatnonzero(sizes > _LARGEST)):
        raise Error(
            f"cannot score {xs.names[huge[0]]}: its values are so large that squares overflow. Take a logarithm."
        )


def _bounded(r: Floats, rows: Floats) -> Floats:
    """Any two points lie on a line, so they give no correlation."""
    return np.where(rows > 2, np.clip(r, -1, 1), np.nan)


def _f_of_correlation(r: Floats, rows: Floats) -> Scored:
    from scipy.special import fdtrc

    f = r**2 / (1 - r**2) * (rows - 2)
    return np.minimum(f, _PERFECT), fdtrc(1, rows - 2, f)
