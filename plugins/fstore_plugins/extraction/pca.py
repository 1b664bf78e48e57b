"""Principal components, from a covariance matrix that is gathered a batch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from fstore.api import (
    Columns,
    Count,
    Error,
    Expression,
    Floats,
    Input,
    MultiColumnOperator,
    Outputs,
    Range,
    Seed,
    Share,
    linear,
    numbered,
)

_EPSILON = float(np.finfo(float).eps)
_FAINT = 1e-10
"""Below this share of the first component's variance, a covariance matrix leaves a component under six good digits."""


@dataclass(frozen=True)
class Components:
    mean: Floats
    components: Floats
    explained_variance: Floats
    explained_variance_ratio: Floats
    singular_values: Floats
    n_samples: int


@dataclass(frozen=True)
class Pca(MultiColumnOperator[Components]):
    """Project columns onto their principal components.

    `n_components` is a count, or the share of the variance to keep. Each component's largest loading is positive.
    Every solver streams the rows: `full` through a QR factorisation, which keeps tiny components exact, and the others
    through the covariance matrix. A row with a missing input is left out of the fit and gets NULLs.
    """

    name = "fe_pca"
    example = "SELECT fe_pca(a, b, n_components := 1) FROM (VALUES (1, 2), (2, 4), (4, 7)) t(a, b)"

    n_components: Count | Share | None = None
    """How many components to keep, or what share of the variance. By default, all."""
    whiten: bool = False
    """Scale each component to a variance of 1."""
    svd_solver: Literal["auto", "full", "covariance_eigh", "arpack", "randomized"] = "auto"
    """`auto` is `covariance_eigh`, and then `full` if a kept component is too faint for that."""
    tol: Annotated[float, Range(0)] = 0.0
    """ARPACK's tolerance. 0 is the machine's precision."""
    seed: Seed = 0
    """For `arpack` and `randomized`."""

    def __post_init__(self) -> None:
        if self.svd_solver in ("arpack", "randomized") and isinstance(self.n_components, float):
            raise Error(f"svd_solver := '{self.svd_solver}' needs n_components as a count, not {self.n_components}.")

    def fit(self, xs: Columns) -> Components:
        if self.svd_solver == "arpack" and (self.n_components or 1) >= len(xs):
            raise Error(f"svd_solver := 'arpack' needs n_components below {len(xs)}, the number of columns.")
        factored = self.svd_solver == "full"
        state = self._components(xs, factored)
        if self.svd_solver == "auto" and _count_below(state, _FAINT):
            factored = True
            state = self._components(xs, factored)
        rounding = (_EPSILON * max(state.n_samples, len(xs))) ** 2 if factored else _EPSILON * len(xs)
        if self.whiten and (empty := _count_below(state, rounding)):
            xs.call.warn(
                f"{empty} of its {len(state.components)} components have no variance, so whitening them magnifies "
                "rounding errors. Lower n_components."
            )
        return state

    def _components(self, xs: Columns, factored: bool) -> Components:
        [size], [mean], scatter, _ = xs.scatter(factored)
        rows = int(size)
        with np.errstate(over="ignore", invalid="ignore"):
            check_sums(sums := np.square(scatter).sum(axis=0) if factored else scatter.diagonal(), xs.names)
        if rows < 2:
            raise Error("cannot find a variance in 1 row. Give it more rows.")
        most = min(rows, len(xs))
        wanted = self.n_components if isinstance(self.n_components, int) else most - (self.svd_solver == "arpack")
        if wanted > most:
            raise Error(f"cannot find {wanted} components in {rows:,} rows of {len(xs)} columns. Ask for fewer.")
        squares, components = self._solve(scatter, wanted, factored)
        ratio = squares / (sums.sum() or 1.0)
        if isinstance(self.n_components, float):
            wanted = min(most, int(np.searchsorted(np.cumsum(ratio), self.n_components, "right")) + 1)
        squares = squares[:wanted]
        return Components(
            mean, oriented(components[:wanted]), squares / (rows - 1), ratio[:wanted], np.sqrt(squares), rows
        )

    def _solve(self, scatter: Floats, wanted: int, factored: bool) -> tuple[Floats, Floats]:
        """The squared singular values in falling order, and a row for each component."""
        if factored:
            _, singular, components = np.linalg.svd(scatter, full_matrices=False)
            return singular**2, components
        if self.svd_solver == "randomized":
            from sklearn.utils.extmath import randomized_svd

            _, squares, components = randomized_svd(scatter, wanted, random_state=self.seed)
            return squares, components
        if self.svd_solver == "arpack" and scatter.any():
            from scipy.sparse.linalg import eigsh

            start = np.random.default_rng(self.seed).uniform(-1, 1, len(scatter))
            squares, vectors = eigsh(scatter, wanted, which="LA", tol=self.tol, v0=start)
        else:
            squares, vectors = np.linalg.eigh(scatter)
        return np.maximum(squares[::-1], 0), vectors.T[::-1]

    def _spread(self, state: Components) -> Floats:
        spread = np.sqrt(state.explained_variance) if self.whiten else np.ones(len(state.components))
        return np.maximum(spread, _EPSILON)[:, None]

    def apply(self, xs: Sequence[Input], state: Components) -> Outputs:
        return numbered(linear(xs, (state.components / self._spread(state)).T, centre=state.mean))

    def invert(self, outputs: Sequence[Expression], state: Components) -> Sequence[Expression]:
        return linear(outputs, state.components * self._spread(state), offset=state.mean)

    @classmethod
    def summary(cls, state: Components) -> Mapping[str, Any]:
        return {"components": len(state.components), "variance kept": float(state.explained_variance_ratio.sum())}


def _count_below(state: Components, share: float) -> int:
    return int(np.sum(state.explained_variance <= share * state.explained_variance[0]))


def oriented(components: Floats) -> Floats:
    """Flip each row so that its largest loading is positive."""
    largest = components[np.arange(len(components)), np.abs(components).argmax(axis=1)]
    return components * np.sign(largest)[:, None]  # type: ignore[no-any-return]


def principal_scores(rows: Floats, count: int) -> Floats:
    """Rows in memory, on their first principal components."""
    centred = rows - rows.mean(axis=0)
    return np.asarray(centred @ oriented(np.linalg.svd(centred, full_matrices=False)[2][:count]).T)


def check_sums(squares: Floats, names: Sequence[str]) -> None:
    """Refuse a column whose sum of squares overflowed."""
    if not np.isfinite(squares).all():
        name = names[int(np.isfinite(squares).argmin())]
        raise Error(f"cannot learn from {name}: its values are so large that a sum overflows. Take a logarithm.")
