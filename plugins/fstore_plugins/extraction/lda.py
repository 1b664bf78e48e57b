"""Linear discriminant analysis, from class means and a scatter matrix that are gathered a batch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fstore.api import (
    Column,
    ColumnRef,
    Columns,
    Count,
    Error,
    Floats,
    Input,
    MultiColumnOperator,
    Outputs,
    Share,
    linear,
    listed,
    numbered,
    position,
    types,
)
from fstore_plugins.extraction.pca import check_sums, oriented

_MANY_COLUMNS = 20
_ROWS_PER_COLUMN = 5


@dataclass(frozen=True)
class Discriminants:
    classes: list[Any]
    priors: Floats
    means: Floats
    xbar: Floats
    scalings: Floats
    explained_variance_ratio: Floats


@dataclass(frozen=True)
class Lda(MultiColumnOperator[Discriminants]):
    """Project columns onto the directions that best tell the classes of `target` apart.

    The result is that of scikit-learn's `svd` solver, with each direction's largest loading made positive. The fit
    streams, and leaves out rows with a missing input or target. New rows need no target. With 20 columns or more, it
    needs 5 rows for each, or it would learn their labels by heart.
    """

    name = "fe_lda"
    example = (
        "SELECT fe_lda(a, b, target := y) "
        "FROM (VALUES (1, 2, 'no'), (2, 1, 'no'), (2, 3, 'no'), (5, 6, 'yes'), (7, 5, 'yes')) t(a, b, y)"
    )

    target: ColumnRef
    """The column of classes."""
    n_components: Count | None = None
    """How many columns to give. By default, and at most, one fewer than the classes and no more than the inputs."""
    tol: Share = 1e-4
    """A direction whose singular value is below this is dropped."""

    def fit(self, xs: Columns) -> Discriminants:
        xs = xs.complete(self.target)
        classes = self._classes(Column(self.target, xs.rows))
        most = min(len(classes) - 1, len(xs))
        if (self.n_components or most) > most:
            raise Error(
                f"n_components is {self.n_components}, but {len(classes):,} classes in {len(xs)} columns allow "
                f"{most} at most. Ask for fewer."
            )
        code = position(self.target, classes, self.target.type)
        sizes, means, within, _ = xs.scatter_within(code, len(classes))
        check_sums(within.diagonal(), xs.names)
        if len(xs) >= _MANY_COLUMNS and sizes.sum() < _ROWS_PER_COLUMN * len(xs):
            raise Error(
                f"would give {int(sizes.sum()):,} rows their own labels, which {len(xs):,} columns can fit by chance. "
                "Put fe_pca beneath it, or use fe_sklearn with LinearDiscriminantAnalysis, which has folds."
            )
        priors = sizes / sizes.sum()
        xbar = means[0] + priors @ (means - means[0])
        whitening = self._whitening(within / sizes.sum())
        _, singular, axes = np.linalg.svd(np.sqrt(priors)[:, None] * (means - xbar) @ whitening, full_matrices=False)
        rank = min(most, int(np.sum(singular > self.tol * singular.max(initial=0))))
        if not rank:
            raise Error(
                f"finds no direction that tells the classes of {self.target.name} apart. It needs columns that vary "
                "within a class, and whose means differ between classes."
            )
        if decisive := np.array(xs.names)[(within.diagonal() == 0) & (np.ptp(means, axis=0) > 0)].tolist():
            xs.call.warn(f"ignores {listed(decisive)}: constant within each class, so perhaps a copy of the target.")
        if rank < (self.n_components or rank):
            raise Error(f"n_components is {self.n_components}, but the class means span only {rank}. Ask for fewer.")
        kept = self.n_components or rank
        scalings = oriented(axes[:kept] @ whitening.T).T
        return Discriminants(classes, priors, means, xbar, scalings, (singular**2 / np.sum(singular**2))[:kept])

    def _classes(self, target: Column) -> list[Any]:
        if types.is_numeric(target.type):
            [fraction] = target.rows.aggregates([("min(CASE WHEN {0} <> trunc({0}) THEN {0} END)", [target.value])])
            if fraction is not None:
                raise Error(f"target must hold classes, but {target.name} holds {fraction}. Cut it with fe_bin first.")
        counts = target.counts
        if len(counts.values) < 2:
            raise Error(f"needs two classes or more, but {target.name} is always {counts.labels[0]}. Check the rows.")
        return counts.values

    def _whitening(self, covariance: Floats) -> Floats:
        """The map under which each class has unit variance in every direction that it varies in."""
        std = np.sqrt(covariance.diagonal())
        std[std == 0] = 1
        variances, axes = np.linalg.eigh(covariance / np.outer(std, std))
        kept = variances > max(self.tol**2, len(std) * np.finfo(float).eps * variances[-1])
        return axes[:, kept] / std[:, None] / np.sqrt(variances[kept])  # type: ignore[no-any-return]

    def apply(self, xs: Sequence[Input], state: Discriminants) -> Outputs:
        return numbered(linear(xs, state.scalings, centre=state.xbar))

    @classmethod
    def summary(cls, state: Discriminants) -> Mapping[str, Any]:
        return {
            "classes": len(state.classes),
            "components": state.scalings.shape[1],
            "variance kept": float(state.explained_variance_ratio.sum()),
        }
