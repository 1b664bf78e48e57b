"""Each column's statistics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fstore.api import Table, quantiles, types
from fstore.api.statistics import Sample, profile
from fstore_plugins.monitoring.report import NUMBER, TEXT, WHOLE, Report, selected

_QUANTILES = {"p01": 0.01, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "p99": 0.99}
_MOST_VALUES = 5


@dataclass(frozen=True)
class Profile(Report):
    """Describe each column of a table, with the statistics that a snapshot has.

    `rows`, `missing_rate`, `min`, `max` and `mean` are of all the rows. `std` is the population's. `outlier_rate` is
    the share of values more than 1.5 interquartile ranges outside the quartiles. Booleans count as 0 and 1, and dates
    and timestamps as seconds since 1970.

    `p01` to `p99` and `median` are interpolated quantiles, `skew` is the population's, and `zero_rate` is the share of
    the values that are 0. `top_values` has the five commonest values as text, each with its share of the values.
    """

    name = "fe_profile"
    example = "FROM fe_profile((FROM (VALUES (1, 'red'), (3, 'blue'), (NULL, 'red')) t(size, color)))"

    def apply(self, table: Table, state: None) -> str:
        samples = self.sampled(table, [table.ref(name) for name in table.columns])
        return selected(
            table,
            (_described(x) for x in samples),
            feature=TEXT,
            type=TEXT,
            rows=WHOLE,
            missing_rate=NUMBER,
            distinct_count=WHOLE,
            **dict.fromkeys(("min", "max", "mean", "std", "outlier_rate"), NUMBER),
            **dict.fromkeys((*_QUANTILES, "skew", "zero_rate"), NUMBER),
            top_values=pa.list_(pa.struct({"value": TEXT, "share": NUMBER})),
        )


def _described(x: Sample) -> dict[str, Any]:
    row = {"feature": x.name, "type": x.type, **profile(x).statistics()}
    if x.kind == "category":
        total, top = sum(x.counts.values()), list(x.counts.items())[:_MOST_VALUES]
        return row | {"top_values": [{"value": value, "share": count / total} for value, count in top]}
    if x.kind == "opaque" or not len(values := x.ascending):
        return row
    distinct, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    row["top_values"] = [{"value": _text(distinct[at], x.type), "share": counts[at] / len(values)} for at in commonest]
    with np.errstate(all="ignore"):
        row |= zip(_QUANTILES, quantiles(values, list(_QUANTILES.values())), strict=True)
        if len(distinct) > 1 and row["std"]:
            row["skew"] = float((((values - values.mean()) / row["std"]) ** 3).mean())
    return row | {"zero_rate": float((values == 0).mean()) if x.kind == "number" else None}


def _text(value: float, type: str) -> str:
    if type == "BOOLEAN":
        return "true" if value else "false"
    if types.is_moment(type):
        moment = str(np.datetime64(round(value * 1e6), "us")).replace("T", " ")
        return moment.removesuffix(".000000").removesuffix(" 00:00:00")
    return str(np.float32(value) if type == "FLOAT" else float(value)).removesuffix(".0")
