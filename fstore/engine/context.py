"""What holds for the whole of one query or view while it is rewritten."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fstore.api.call import Call
from fstore.api.expression import Expression
from fstore.api.tags import SPLIT, Tags
from fstore.engine.database import Database
from fstore.engine.fits import Fit, Ledger
from fstore.engine.render import inline
from fstore.engine.scope import Relation, Scope
from fstore.engine.spans import Span
from fstore.frontend.outline import TableRef
from fstore.frontend.tokens import Node, Token


@dataclass
class Context:
    database: Database
    ledger: Ledger
    resolve: Callable[[TableRef, Scope], Relation | None]
    """Gives what stands for a view, file, source or catalogue function; None leaves the table to DuckDB."""
    is_macro: Callable[[str], bool]
    view: str | None = None
    line: int = 0
    """Where the view's text starts."""
    tags: Tags = field(default_factory=Tags)
    fit_where: list[Node] = field(default_factory=list)
    drop_training: list[Node] = field(default_factory=list)
    training: bool = True
    own_rows: bool = False
    """Whether the supplied rows are those that it learned from, so that column operators are told `training`."""
    root: Path = field(default_factory=Path.cwd)
    without_rows: Callable[[TableRef], Relation | None] | None = None
    """Gives a feature view with its state and no rows."""
    portable: bool = False
    """Whether to write plain SQL only, for another database."""
    remote: bool = False
    """Whether the rows come from an HTTP client."""

    fits: list[Fit] = field(default_factory=list)
    spans: list[Callable[[], list[Span]]] = field(default_factory=list)
    drops_rows: bool = False
    joins_rows: bool = False
    """Whether a join, UNNEST or UNION may repeat the supplied rows, or change their order."""
    reads_rows: bool = False
    """Whether a table operator looked at the rows to write its SQL, which then holds for those rows only."""
    said: set[str] = field(default_factory=set)

    def call(self, place: str, own_rows: bool = False, **more: Any) -> Call:
        training = self.training or own_rows
        return Call(place, self.view, self.tags, training, remote=self.remote, root=self.root, said=self.said, **more)

    def key(self, token: Token) -> str:
        """Name a call by where it stands in the view's text, which never changes."""
        return f"{token.line - self.line}:{token.start}"

    @property
    def tagged(self) -> frozenset[str]:
        return frozenset(name.lower() for name in (SPLIT, *self.tags.columns))

    def inline(self, value: Expression) -> str:
        return inline(value, self.database, lambdas=not self.portable)
