"""Means and scatter matrices, gathered a batch at a time, and merged from those of some shares of the rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fstore.api.functions import Floats, as_matrix, stacked


class Scatter(NamedTuple):
    """Each class's size and row of means, and the sums of the products of the rows' distances from their class's."""

    sizes: Floats
    means: Floats
    matrix: Floats
    left_out: int = 0
    """How many further rows had a missing value."""


def of_whole_rows(batches: Iterable[pa.RecordBatch], width: int, factored: bool) -> Scatter:
    """That of the rows with no missing value, as one class. If `factored`, the matrix is R, and the scatter R'R.

    Each batch is measured from the mean so far, so a large mean costs no precision and a constant gives exactly 0.
    """
    rows, mean, scatter = 0, np.zeros(width), np.zeros((0 if factored else width, width))
    left_out = 0
    with np.errstate(over="ignore", invalid="ignore"):
        for columns, whole in map(stacked, _pieces(batches, width)):
            batch = (columns if whole is None else columns.compress(whole, axis=1)).T
            left_out += columns.shape[1] - len(batch)
            if not len(batch):
                continue
            if not rows:
                mean = batch[0] + (batch - batch[0]).mean(axis=0)
            centred = np.subtract(batch, mean, out=batch)
            sums, total = np.ones(len(batch)) @ centred, rows + len(batch)
            if factored:
                own = sums / len(batch)
                step = own * np.sqrt(rows * len(batch) / total)
                scatter = np.asarray(np.linalg.qr(np.vstack([scatter, centred - own, step]), mode="r"))
            else:
                scatter += centred.T @ centred - np.outer(sums, sums / total)
            rows, mean = total, mean + sums / total
    return Scatter(np.array([rows], float), mean[None], scatter, left_out)


def _pieces(batches: Iterable[pa.RecordBatch], width: int) -> Iterator[pa.RecordBatch]:
    """Of a size that suits the processor's cache."""
    step = max(2048, (1 << 17) // width)
    return (batch.slice(start, step) for batch in batches for start in range(0, len(batch), step))


def within_classes(batches: Iterable[pa.RecordBatch], width: int, classes: int) -> Scatter:
    """A batch's last column numbers the class.

    Rows are measured from the first of their class, so a large mean costs no precision and a constant gives exactly 0.
    """
    sizes, scatter = np.zeros(classes), np.zeros((width, width))
    origins, sums = np.zeros((classes, width)), np.zeros((classes, width))
    with np.errstate(over="ignore", invalid="ignore"):
        for batch in map(as_matrix, batches):
            rows, codes = batch[:, :-1], batch[:, -1].astype(np.intp)
            met, first = np.unique(codes, return_index=True)
            new = sizes[met] == 0
            origins[met[new]] = rows[first[new]]
            rows -= origins[codes]
            sizes += np.bincount(codes, minlength=classes)
            sums += np.stack([np.bincount(codes, column, classes) for column in rows.T], axis=1)
            scatter += rows.T @ rows
        shifts = sums / np.maximum(sizes, 1)[:, None]
        return Scatter(sizes, origins + shifts, scatter - sums.T @ shifts)


def together(shares: Sequence[Scatter], factored: bool = False) -> Scatter:
    """The shares' own scatter, and that of their means. Those are measured from one of them, as the rows were."""
    if len(shares) == 1:
        return shares[0]
    sizes, means = np.stack([share.sizes for share in shares]), np.stack([share.means for share in shares])
    total, matrices = sizes.sum(axis=0), [share.matrix for share in shares]
    origins = means[sizes.argmax(axis=0), np.arange(len(total))]
    with np.errstate(over="ignore", invalid="ignore"):
        shifts = (sizes[..., None] * (means - origins)).sum(axis=0) / np.maximum(total, 1)[:, None]
        apart = np.vstack(np.sqrt(sizes)[..., None] * (means - origins - shifts))
        matrix = np.linalg.qr(np.vstack([*matrices, apart]), mode="r") if factored else sum(matrices) + apart.T @ apart
        return Scatter(total, origins + shifts, np.asarray(matrix), sum(share.left_out for share in shares))
