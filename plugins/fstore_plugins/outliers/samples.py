"""Samples for the methods that cannot afford every row."""

from fstore.api import Columns, Floats


def sampled(xs: Columns, most: int, seed: int) -> Floats:
    """At most `most` rows, as a matrix. Says so if that leaves some out."""
    total = xs.rows.count
    rows, _ = xs.sample(most, seed)
    if len(rows) < total:
        xs.call.notice(f"uses a sample of {len(rows):,} of the {total:,} rows. Set max_samples to change that.")
    return rows
