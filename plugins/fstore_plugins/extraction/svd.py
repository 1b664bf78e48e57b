"""Components of rows that are not centred, and so can stay sparse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api import (
    Columns,
    Count,
    Error,
    Floats,
    Input,
    MultiColumnOperator,
    Outputs,
    Seed,
    arrow_function,
    linear,
    numbered,
    sql,
    types,
)
from fstore.api.sparse import sparse_parts
from fstore_plugins.outliers.samples import sampled

_WEIGHTED = "STRUCT(indices INTEGER[], weights DOUBLE[])"
_POSITIONS = "INTEGER[]"


@dataclass(frozen=True)
class Factors:
    components: Floats
    singular_values: Floats
    explained_variance_ratio: Floats
    positions: NDArray[np.int64] | None
    """For a sparse input, the position that each column of `components` is for."""


@dataclass(frozen=True)
class Svd(MultiColumnOperator[Factors]):
    """Reduce an operator's sparse output, or some numeric columns, by truncated SVD.

    Over `fe_tfidf` it is latent semantic analysis. Unlike `fe_pca` it does not centre the rows. A position that the fit
    did not meet is ignored. A row with a missing input is left out of the fit and gets NULLs.
    """

    name = "fe_svd"
    example = (
        "SELECT fe_svd(fe_tfidf(note, output := 'sparse'), n_components := 2) "
        "FROM (VALUES ('late parcel'), ('late reply'), ('parcel lost')) t(note)"
    )
    accepts = "anything"

    n_components: Count = 2
    """How many components to keep."""
    n_iter: Count = 5
    """How many power iterations the randomised solver makes."""
    max_samples: Count = 200_000
    """The most rows to learn from."""
    seed: Seed = 0
    """Decides the sample and the solver's start."""

    def fit(self, xs: Columns) -> Factors:
        from sklearn.decomposition import TruncatedSVD

        positions = None
        if _is_sparse(xs.values):
            whole = xs.complete().rows
            if whole.count > self.max_samples:
                xs.call.notice(f"uses a sample of {self.max_samples:,} rows. Set max_samples to change that.")
            column = whole.sample({"x": xs.values[0]}, self.max_samples, self.seed)["x"].combine_chunks()
            positions = np.unique(sparse_parts(column)[0]).astype(np.int64)
            rows = _matrix(column, positions)
        else:
            rows = sampled(xs.complete(), self.max_samples, self.seed)
        if self.n_components > min(rows.shape) or rows.shape[1] < 2:
            raise Error(
                f"cannot find {self.n_components:,} components in {rows.shape[0]:,} rows of {rows.shape[1]:,} columns. "
                "Ask for fewer, and give it 2 columns or more."
            )
        with np.errstate(divide="ignore", invalid="ignore"):  # rows that are all alike have no variance to explain
            svd = TruncatedSVD(self.n_components, n_iter=self.n_iter, random_state=self.seed).fit(rows)
        explained = np.nan_to_num(svd.explained_variance_ratio_, posinf=0)
        return Factors(svd.components_, svd.singular_values_, explained, positions)

    def apply(self, xs: Sequence[Input], state: Factors) -> Outputs:
        if (positions := state.positions) is None:
            return numbered(linear([x.cast("DOUBLE") for x in xs], state.components.T))
        loadings, names = np.ascontiguousarray(state.components.T), [f"c{at}" for at in range(len(state.components))]

        def project(column: pa.Array) -> pa.Array:
            scores = _matrix(column, positions) @ loadings
            return pa.StructArray.from_arrays(list(scores.T), names, mask=column.is_null())

        result = arrow_function(project, xs[0], returns=f"STRUCT({', '.join(f'{name} DOUBLE' for name in names)})")
        return numbered([sql("struct_extract({}, {})", result, name, type="DOUBLE") for name in names])

    @classmethod
    def summary(cls, state: Factors) -> Mapping[str, Any]:
        return {"components": len(state.components), "variance kept": float(state.explained_variance_ratio.sum())}


def _is_sparse(xs: Sequence[Input]) -> bool:
    if len(xs) == 1 and xs[0].type in (_WEIGHTED, _POSITIONS):
        return True
    for x in xs:
        if not types.is_numeric(x.type) and x.type != "BOOLEAN":
            raise Error(
                f"needs numbers, or one sparse column, but {x.name} is {types.spoken(x.type)}. For text, write "
                "fe_svd(fe_tfidf(x, output := 'sparse'))."
            )
    return False


def _matrix(column: pa.Array, known: NDArray[np.int64]) -> Any:
    """Sparse rows as a matrix with a column for each of the `known` positions."""
    from scipy.sparse import csr_array

    positions, weights, starts = sparse_parts(column)
    places = np.searchsorted(known, positions).clip(max=max(len(known) - 1, 0))
    weights = np.where(known[places] == positions, weights, 0.0)
    return csr_array((weights, places, starts), (len(column), len(known)))
