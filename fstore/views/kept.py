"""Keeping the rows of much-read views from one statement of a fit to the next.

Each view's fit and profile read all the views beneath it, so without this, twice the chain is four times the work.
"""

from collections.abc import Sequence
from contextlib import suppress

from fstore.api.errors import Error
from fstore.engine.database import Database, errors_at
from fstore.engine.resources import Held
from fstore.views.bound import BoundInput, BoundView, Swap, shared_views

_MOST_VALUES = 1 << 22
"""A table has all the rows and columns, where a statement might have computed a few. So only small views get one."""


class KeptViews:
    """For views on their sources: tables of those that a statement would keep anyway. They go when this does."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tables: dict[tuple[str, bool], str] = {}
        self._held: Held = []
        self._has_given_up = False

    def beneath(self, inputs: Sequence[BoundInput]) -> Swap:
        """Keep the much-read views beneath these inputs. Returns what puts the tables in the place of their views."""
        for view, is_kept in shared_views(inputs, self._rows_of).items():
            if is_kept and not self._has_given_up:
                with self._database.resources.holding() as held:
                    if table := self._keep(view):
                        self._tables[_key(view)] = f"FROM {table}"
                        self._held += held
                self._has_given_up = table is None  # the views above it would most likely fare no better
        return self._rows_of

    def _rows_of(self, input: BoundInput) -> str | None:
        return self._tables.get(_key(input.rows)) if isinstance(input.rows, BoundView) else None

    def _keep(self, view: BoundView) -> str | None:
        """A table of the view's rows, unless they are too many, or a table would change their types."""
        database, most = self._database, _MOST_VALUES // len(view.columns)
        with suppress(Error), errors_at(None):  # the fault may be in a row or column that nothing reads
            table = database.keep(f"FROM ({view.over(view.body, self._rows_of)}) LIMIT {most + 1}")
            rows = f"FROM {table}"
            if database.count(rows) <= most and database.describe(rows) == list(view.columns.items()):
                return table
        return None


def _key(view: BoundView) -> tuple[str, bool]:
    """A window view and its events have one version."""
    return view.version.identity, view.query.events is None
