"""A rewritten table or query, with what the rewriter must remember of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from fstore.api.copies import Copies
from fstore.api.tables import Table, TableOperator, View
from fstore.engine.fits import Origin
from fstore.engine.projection import Projection


@dataclass(frozen=True)
class Relation:
    sql: str
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """By name in lower case, the columns that are a call's output and nothing more."""
    tagged: frozenset[str] = frozenset()
    """In lower case, the columns that a view beneath has tagged."""
    has_new_rows: bool = False
    """Whether the rows given at apply flow into it."""
    view: View | None = None
    made_by: tuple[TableOperator[object], Table] | None = None
    copies: Copies | None = None
    input: tuple[int, Mapping[str, str]] | None = None
    """If it is one of a view's inputs, its number and its columns."""
    frame: pa.Table | None = None
    """Those of that input's columns that are in memory."""
    columns: Mapping[str, str] | None = None
    """Its columns' types, if they are known and its SQL is slow to bind."""
    projection: Projection | None = None
    """If it is a view's own SELECT, and a wide one of that kind."""

    def renamed(self) -> "Relation":
        """After its columns were matched by position, so that what was known by name no longer holds."""
        return replace(self, origins={}, columns=None, copies=self.copies and self.copies.renamed())
