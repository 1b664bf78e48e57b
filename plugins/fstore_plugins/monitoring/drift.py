"""Drift between two tables."""

from dataclasses import dataclass
from typing import Annotated, Any

from fstore.api import Error, Range, Table, listed, types
from fstore.api.statistics import P_VALUE, PSI, Sample, drift, profile
from fstore_plugins.monitoring.report import FLAG, NUMBER, TEXT, Report, selected


@dataclass(frozen=True)
class Drift(Report):
    """Compare each column of a reference table with the same column of a current one.

    `psi`, `js` (the base-2 Jensen-Shannon distance) and `p_value` (a chi-square test) use the reference's deciles or
    categories, with a bin for missing values. `ks` and `wasserstein` compare numbers directly. A column that the
    current table lacks, or has as another kind of value, is `drifted` with no statistics.

    Some changes hide in those bins, so one part of the column is compared too. If it has moved further, it gives the
    three figures, and `facet` names it: the `rest` beside the commonest values, the share of `unseen` categories, or
    a list's `length` or `items`.
    """

    name = "fe_drift"
    example = "FROM fe_drift((FROM range(100) t(x)), (FROM range(50, 150) t(x)))"
    tables = (2, 2)

    psi: Annotated[float, Range(0)] = PSI
    """`drifted` needs a PSI of at least this."""
    p_value: Annotated[float, Range(0, 1)] = P_VALUE
    """`drifted` also needs a p-value below this, so that small samples stay quiet."""

    def apply(self, table: Table, state: None) -> str:
        [current] = table.others
        names = {name.lower() for name in current.columns}
        if not (shared := [name for name in table.columns if name.lower() in names]):
            raise Error(
                f"the tables share no column: the reference has {listed(table.columns)}, and the current one "
                f"{listed(current.columns)}. Give them the same names."
            )
        before, after = (self.sampled(side, [side.ref(name) for name in shared]) for side in (table, current))
        for samples, which in ((before, "reference"), (after, "current")):
            if not samples[0].rows:
                raise Error(f"the {which} table has no rows, so there is nothing to compare. Check its filter.")
        found = {old.name: self._compared(old, new, table) for old, new in zip(before, after, strict=True)}
        if gone := [name for name in table.columns if name not in found]:
            table.call.warn(f"the current table has no column {listed(gone)}.")
        return selected(
            table,
            ({"feature": name, "drifted": True, **found.get(name, {})} for name in table.columns),
            feature=TEXT,
            **dict.fromkeys(("psi", "js", "ks", "wasserstein", "p_value"), NUMBER),
            drifted=FLAG,
            facet=TEXT,
        )

    def _compared(self, old: Sample, new: Sample, table: Table) -> dict[str, Any]:
        new = new.as_kind_of(old)
        old = old.as_kind_of(new)
        if old.kind != new.kind:
            table.call.warn(f"{old.name} was {types.spoken(old.type)}, and is now {types.spoken(new.type)}.")
            return {}
        reference = profile(old)
        new = reference.aligned(new)
        found = drift(reference, profile(new), new)
        return {**vars(found), "drifted": found.is_drifted(self.psi, self.p_value)} if found else {}
