"""Each of a version's columns, traced through upstream views and operators down to the sources."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fstore.api.errors import Error
from fstore.api.quoting import names_in
from fstore.api.tags import SPLIT
from fstore.engine.context import Options
from fstore.engine.database import errors_at
from fstore.engine.fits import Fit
from fstore.plan import TableCall
from fstore.plan.tracing import MADE, Hop, Role, Sources, trace
from fstore.state.catalog import Version
from fstore.views.applying import main_input, supply_nothing
from fstore.views.bound import BoundView
from fstore.views.planner import Tables, bind
from fstore.views.session import Session


@dataclass(frozen=True)
class SourceColumn:
    """One source column of one feature."""

    table: str
    column: str
    role: Role
    hops: tuple[Hop, ...]


class Lineage:
    """It reads no data."""

    def __init__(self, version: Version, session: Session) -> None:
        self.version, self._session = version, session

    @cached_property
    def view(self) -> BoundView:
        """The version as it is applied."""
        return self._bound(traced=False)

    @cached_property
    def traced(self) -> BoundView:
        """The same with each column operator as one term, in the place of its arithmetic."""
        return self._bound(traced=True)

    @cached_property
    def _main(self) -> str | None:
        """The table that new rows would replace, if one does."""
        try:
            return main_input(self.version, self._session)
        except Error:
            return None

    def _bound(self, traced: bool) -> BoundView:
        tables = Tables(supply_nothing, self._main, dry=True, trains_history=False)
        with errors_at(self.version.ref):
            return bind(self.version, self._session, Options(training=False, traced=traced), tables)

    @cached_property
    def _sources(self) -> dict[str, Sources]:
        plan = self.traced.plan
        return dict(zip(plan.columns, trace(plan.root, plan.views, self._learned_from), strict=True))

    def sources(self, output: str, role: Role | None = None) -> list[SourceColumn]:
        leaves = self.traced.leaves()
        return [
            SourceColumn(leaves[input].record.name, column, own_role, hops)
            for (input, column, own_role), hops in self._sources[output].items()
            if input != MADE and role in (None, own_role)
        ]

    def hops(self, output: str) -> list[Hop]:
        """All that an output's value passes through, innermost first."""
        paths = [hops for (_, _, role), hops in self._sources[output].items() if role == "value"]
        depths: dict[Hop, int] = {}
        for hops in paths:
            for depth, hop in enumerate(hops):
                depths[hop] = min(depths.get(hop, 0), depth - len(hops))
        return sorted(depths, key=depths.__getitem__)

    def fit_of(self, hop: Hop) -> Fit | None:
        """The operator's fit, unless the hop is a view."""
        return self.table_fits[hop.subject] if hop.kind == "table" else hop.subject if hop.kind == "call" else None

    def view_of(self, hop: Hop) -> BoundView:
        """The view that a hop is, or whose SQL has the call."""
        if (fit := self.fit_of(hop)) is None:
            return self._views_by_root[hop.subject]
        return next(view for view in self.traced.tree() if fit in view.fits)

    def path(self, source: SourceColumn) -> str:
        """Such as `t.price -> base.price -> fe_scale -> v.price`."""
        names = [f"{source.table}.{source.column}"]
        for hop in source.hops:
            if fit := self.fit_of(hop):
                names.append(fit.operator.name)
            else:
                view = self.view_of(hop)
                names.append(f"{view.version.view}.{list(view.columns)[hop.output]}")
        return " -> ".join(names)

    def rows(self) -> list[dict[str, Any]]:
        """What `fe_column_lineage` gives."""
        found: dict[tuple[str, str, str, str], list[Fit]] = {}
        for feature in self.version.features:
            for source in self.sources(feature):
                fits = found.setdefault((feature, source.table, source.column, source.role), [])
                fits += [fit for hop in source.hops if (fit := self.fit_of(hop)) and fit not in fits]
        return [
            {"feature": feature, "source": table, "source_column": column, "role": role}
            | {"operators": [fit.operator.name for fit in dict.fromkeys(fits)]}
            for (feature, table, column, role), fits in found.items()
        ]

    @cached_property
    def table_fits(self) -> dict[TableCall, Fit]:
        return {call: fit for view in self.traced.tree() for call, fit in view.query.context.results.table_fits.items()}

    @cached_property
    def _views_by_root(self) -> dict[object, BoundView]:
        return dict(zip(self.traced.plan.views, self.traced.tree(), strict=True))

    def _learned_from(self, call: TableCall) -> list[int] | None:
        fit = self.table_fits[call]
        assert fit.table is not None
        given = [name.lower() for name in fit.table.columns]
        makes_split = SPLIT in map(str.lower, call.columns) and SPLIT not in given
        if fit.state is None or makes_split or fit.operator.trains_otherwise or not fit.operator.summary(fit.state):
            return None
        named = {name for ref in fit.column_parameters() for name in names_in(ref.sql)}
        return [at for at, name in enumerate(given) if name in named]
