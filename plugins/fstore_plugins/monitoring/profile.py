"""Each column's statistics."""

from dataclasses import dataclass

from fstore.api import Table
from fstore.api.statistics import profile
from fstore_plugins.monitoring.report import NUMBER, TEXT, WHOLE, Report, selected


@dataclass(frozen=True)
class Profile(Report):
    """Describe each column of a table, with the statistics that a snapshot has.

    `rows`, `missing_rate`, `min`, `max` and `mean` are of all the rows. `std` is the population's. `outlier_rate` is
    the share of values more than 1.5 interquartile ranges outside the quartiles. Booleans count as 0 and 1, and dates
    and timestamps as seconds since 1970.
    """

    name = "fe_profile"
    example = "FROM fe_profile((FROM (VALUES (1, 'red'), (3, 'blue'), (NULL, 'red')) t(size, color)))"

    def apply(self, table: Table, state: None) -> str:
        samples = self.sampled(table, [table.ref(name) for name in table.columns])
        return selected(
            table,
            ({"feature": x.name, "type": table.columns[x.name], **profile(x).statistics()} for x in samples),
            feature=TEXT,
            type=TEXT,
            rows=WHOLE,
            missing_rate=NUMBER,
            distinct_count=WHOLE,
            **dict.fromkeys(("min", "max", "mean", "std", "outlier_rate"), NUMBER),
        )
