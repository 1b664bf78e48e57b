"""What a fit and its profile ask of a cluster."""

from collections.abc import Sequence
from typing import Protocol

from fstore.api.errors import Error
from fstore.engine.context import Context
from fstore.engine.database import empty
from fstore.engine.scope import Scope
from fstore.engine.shares import Shares
from fstore.state.catalog import Version
from fstore.views.bound import BoundInput, BoundView, ViewQuery, inputs_clause


class ClusterError(Error):
    """The fault is the scheduler's or a worker's, and not the view's."""


class Workers(Protocol):
    """Each method gives None if the workers cannot share the rows, or if those are too few to be worth it."""

    def rows_of(self, bound: BoundView) -> Shares | None: ...

    def rows_in(self, scan: str, condition: str = "true") -> Shares | None:
        """Those of a call of `read_parquet` that meet a condition, which may use their positions."""


def bound_query(sql: str, version: Version, inputs: Sequence[BoundInput], context: Context) -> BoundView:
    """A query that reads some inputs from CTEs, as if it were the version's own. Its plan then says how to share it."""
    no_rows = inputs_clause(inputs, lambda input: empty(input.columns))
    scope, shapes = Scope(context.database, no_rows, no_rows), [input.columns for input in inputs]
    return BoundView(version, ViewQuery(sql, dict(scope.describe(sql)), {}, None, shapes, context, scope, []), inputs)
