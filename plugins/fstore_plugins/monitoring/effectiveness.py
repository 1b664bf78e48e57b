"""How well each column predicts a label."""

from dataclasses import dataclass

from fstore.api import ColumnRef, Error, Table
from fstore.api.statistics import Target
from fstore_plugins.monitoring.report import FLAG, NUMBER, TEXT, Report, selected


@dataclass(frozen=True)
class Effectiveness(Report):
    """Score how well each column, by itself, predicts a target.

    A target with two values gives `information_value` and `auc`, with the greater value as the positive class; an AUC
    below 0.5 means that higher values go with the other. Any other numeric target gives Pearson's `correlation`. For
    both, a category stands for the mean of its targets. `mutual_information` is in nats, over deciles or categories
    and a bin for missing values. `leakage` marks a column that predicts almost perfectly. Rows with no target, and a
    view's tagged columns, are left out.
    """

    name = "fe_effectiveness"
    example = (
        "FROM fe_effectiveness((SELECT i AS age, i % 3 AS ward, i > 40 AS ill FROM range(80) t(i)), target := ill)"
    )

    target: ColumnRef | None = None
    """The label. For a feature view, it defaults to the `@label`."""

    def apply(self, table: Table, state: None) -> str:
        target = self.target
        if target is None:
            if not (table.view and table.view.tags.label):
                raise Error("needs the column to predict. Add target := its name.")
            target = table.ref(table.view.tags.label)
        skipped = {target.name.lower(), *table.tagged}
        label, *samples = self.sampled(
            table, [target, *(table.ref(c) for c in table.columns if c.lower() not in skipped)]
        )
        if not (scorer := Target(label)).varies:
            raise Error(f"{target.name} has fewer than two different values, so there is nothing to predict.")
        return selected(
            table,
            ({"feature": x.name, **vars(scorer.score(x))} for x in samples),
            feature=TEXT,
            **dict.fromkeys(("information_value", "auc", "correlation", "mutual_information"), NUMBER),
            leakage=FLAG,
        )
