"""Principal components, from a covariance matrix that is gathered a batch at a time."""

from collections.abc import Iterable, Mapping, Sequence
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
    whiten: bool = False
    svd_solver: Literal["auto", "full", "covariance_eigh", "arpack", "randomized"] = "auto"
    tol: Annotated[float, Range(0)] = 0.0
    seed: Seed = 0

    def fit(self, xs: Columns) -> Components:
        is_full = self.svd_solver == "full"
        rows, mean, scatter = gather(xs.complete().batches(), factored=is_full)
        most = min(rows, len(xs))
        wanted = self.n_components if isinstance(self.n_components, int) else most
        if rows < 2 or wanted > most:
            raise Error(
                f"cannot find {wanted} components in {rows:,} rows of {len(xs)} columns. Ask for fewer, "
                "or give it more rows."
            )
        squares, components = self._solve(scatter, wanted)
        total = np.sum(scatter**2) if is_full else np.trace(scatter)
        ratio = squares / total if total else np.zeros_like(squares)
        if isinstance(self.n_components, float):
            wanted = min(most, int(np.searchsorted(np.cumsum(ratio), self.n_components, "right")) + 1)
        components, squares = components[:wanted], squares[:wanted]
        signs = np.sign(components[np.arange(wanted), np.abs(components).argmax(axis=1)])
        return Components(
            mean, components * signs[:, None], squares / (rows - 1), ratio[:wanted], np.sqrt(squares), rows
        )

    def _solve(self, scatter: Floats, wanted: int) -> tuple[Floats, Floats]:
        """The squared singular values in falling order, and a row for each component."""
        if self.svd_solver == "full":
            _, singular, components = np.linalg.svd(scatter, full_matrices=False)
            return singular**2, components
        if self.svd_solver in ("arpack", "randomized") and isinstance(self.n_components, float):
            raise Error(f"svd_solver := '{self.svd_solver}' needs n_components as a count.")
        if self.svd_solver == "randomized":
            from sklearn.utils.extmath import randomized_svd

            _, squares, components = randomized_svd(scatter, wanted, random_state=self.seed)
            return squares, components
        if self.svd_solver == "arpack":
            from scipy.sparse.linalg import eigsh

            if wanted >= len(scatter):
                raise Error(f"svd_solver := 'arpack' needs n_components below {len(scatter)}, the number of columns.")
            start = np.random.default_rng(self.seed).uniform(-1, 1, len(scatter))
            squares, vectors = eigsh(scatter, wanted, which="LA", tol=self.tol, v0=start)
        else:
            squares, vectors = np.linalg.eigh(scatter)
        return np.maximum(squares[::-1], 0), vectors.T[::-1]

    def _spread(self, state: Components) -> Floats:
        spread = np.sqrt(state.explained_variance) if self.whiten else np.ones(len(state.components))
        return np.maximum(spread, np.finfo(float).eps)[:, None]

    def apply(self, xs: Sequence[Input], state: Components) -> Outputs:
        return numbered(linear(xs, (state.components / self._spread(state)).T, centre=state.mean))

    def invert(self, outputs: Sequence[Expression], state: Components) -> Sequence[Expression]:
        return linear(outputs, state.components * self._spread(state), offset=state.mean)

    @classmethod
    def summary(cls, state: Components) -> Mapping[str, Any]:
        return {"components": len(state.components), "variance kept": float(state.explained_variance_ratio.sum())}


def gather(batches: Iterable[Floats], factored: bool = False) -> tuple[int, Floats, Floats]:
    """The count, mean and centred scatter matrix of the rows; if `factored`, R such that the scatter is R'R.

    Each batch is centred on its own mean and then merged, so a large mean costs no precision.
    """
    rows, mean, scatter = 0, np.zeros(0), np.zeros((0, 0))
    for batch in filter(len, batches):
        own = batch.mean(axis=0)
        if not rows:
            mean, scatter = own, np.zeros((0 if factored else len(own), len(own)))
        batch -= own
        step = (own - mean) * np.sqrt(rows * len(batch) / (rows + len(batch)))
        if factored:
            scatter = np.linalg.qr(np.vstack([scatter, batch, step]), mode="r")
        else:
            scatter += batch.T @ batch + np.outer(step, step)
        rows += len(batch)
        mean = mean + (own - mean) * len(batch) / rows
    return rows, mean, scatter


def oriented(components: Floats) -> Floats:
    """Flip each row so that its largest loading is positive."""
    largest = components[np.arange(len(components)), np.abs(components).argmax(axis=1)]
    return components * np.sign(largest)[:, None]  # type: ignore[no-any-return]


def principal_scores(rows: Floats, count: int) -> Floats:
    """Rows in memory, on their first principal components."""
    centred = rows - rows.mean(axis=0)
    return centred @ oriented(np.linalg.svd(centred, full_matrices=False)[2][:count]).T


def check_sums(scatter: Floats, names: Sequence[str]) -> None:
    if not np.isfinite(scatter).all():
        name = names[np.isfinite(scatter.diagonal()).argmin()]
        raise Error(f"cannot learn from {name}: its values are so large that a sum overflows. Take a logarithm.")
