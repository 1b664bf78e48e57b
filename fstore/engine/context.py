"""What holds for the whole of one query or view while it is rewritten, and what comes of rewriting it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fstore.api.call import Call, ColumnRef
from fstore.api.errors import Error
from fstore.api.expression import Expression
from fstore.api.quoting import identifier, literal
from fstore.api.tags import SPLIT, Tags
from fstore.engine import parameters
from fstore.engine.database import Database
from fstore.engine.fits import Fit, FittedCalls
from fstore.engine.registry import OperatorClass
from fstore.engine.relation import Relation
from fstore.engine.render import inline
from fstore.engine.scope import Scope, under
from fstore.frontend.outline import Argument, TableRef
from fstore.frontend.tokens import Node, Nodes, Token, parse
from fstore.plan import Step, TableCall, read_plan


@dataclass(frozen=True)
class Options:
    """Which SQL is wanted of a view."""

    training: bool = True
    """Whether it runs on the sources' own rows, as against being applied."""
    own_rows: bool = False
    """Whether the new rows are those that it learned from: each is kept, and gets its out-of-fold values."""
    labelled: bool = False
    """Whether rows that are applied also get their outcomes, as a backtest's do."""
    portable: bool = False
    """Whether to write plain SQL only, for another database."""
    remote: bool = False
    """Whether the rows come from an HTTP client."""
    traced: bool = False
    """Whether each column operator gives a mere marker of its inputs, for the plan to show. Such SQL is never run."""

    @property
    def reads_outcomes(self) -> bool:
        return self.training or self.own_rows or self.labelled


@dataclass
class Results:
    """What rewriting has found out, beside the SQL."""

    fits: list[Fit] = field(default_factory=list)
    table_calls: list[TableCall] = field(default_factory=list)
    """By the numbers in their markers."""
    table_fits: dict[TableCall, Fit] = field(default_factory=dict)
    stand_ins: list[str] = field(default_factory=list)
    """A CTE for each table that an operator made in Python, since DuckDB cannot show a plan that reads one."""
    plain_forms: dict[str, str] = field(default_factory=dict)
    """For SQL that is fast and has an obscure plan, SQL that gives the same rows and whose plan says what it does."""
    reads_rows: bool = False
    """Whether a table operator looked at the rows to write its SQL, which then holds for those rows only."""
    said: set[str] = field(default_factory=set)


@dataclass
class Context:
    database: Database
    fitted_calls: FittedCalls
    resolve: Callable[[TableRef, Scope], Relation | None]
    """Gives what stands for a view, file, source or catalogue function; None leaves the table to DuckDB."""
    is_macro: Callable[[str], bool]
    root: Path
    options: Options = field(default_factory=Options)
    results: Results = field(default_factory=Results)

    view: str | None = None
    line: int = 0
    """Where the view's text starts."""
    tags: Tags = field(default_factory=Tags)
    labels: frozenset[str] = frozenset()
    """In lower case, the labels of the view and of those beneath it."""
    waits: list[str] = field(default_factory=list)
    """The interval after which the outcome is known, for each view with `@horizon` that is read."""
    fit_where: list[Node] = field(default_factory=list)
    drop_training: list[Node] = field(default_factory=list)
    upstream: Callable[[Step], Step] = lambda input: input
    """Gives the plan of the upstream view that an input stands for, or else the input."""
    without_rows: Callable[[TableRef], Relation | None] | None = None
    """Gives a feature view with its state and no rows."""
    draws: Callable[[Nodes], bool] = lambda nodes: False
    """Whether a table or a subquery draws at random. It is then run once, for both the fit and the transform."""

    def call(self, place: str, own_rows: bool = False, **more: Any) -> Call:
        training, remote = self.options.training or own_rows, self.options.remote
        more["horizon"] = self._longest_wait()
        return Call(
            place, self.view, self.tags, training, remote=remote, root=self.root, said=self.results.said, **more
        )

    def _longest_wait(self) -> str | None:
        if len(set(self.waits)) > 1:
            longest = f"SELECT arg_max(wait, wait::INTERVAL) FROM unnest({literal(self.waits)}) AS waits(wait)"
            self.waits = [self.database.rows(longest)[0][0]]
        return next(iter(self.waits), None)

    def key(self, token: Token) -> str:
        """Name a call by where it stands in the view's text, which never changes."""
        return f"{token.line - self.line}:{token.start}"

    def operator_with(
        self, operator: OperatorClass, key: str, named: Sequence[Argument], ref: Callable[[list[Node]], ColumnRef]
    ) -> tuple[Any, dict[str, Any]]:
        """An operator with a call's arguments, and the values of those that are constants.

        Where it cannot do without `target`, that is the view's label.
        """

        def made(named: Sequence[Argument]) -> tuple[Any, dict[str, Any]]:
            constants = self.fitted_calls.constants(key) or parameters.constants(operator, named, self.database)
            return parameters.build(operator, constants, named, ref), constants

        is_given = any((argument.name or "").lower() == "target" for argument in named)
        if is_given or not self.tags.label or "target" not in parameters.parameters_of(operator):
            return made(named)
        try:
            return made(named)
        except Error:  # it may need a target, or need one with these arguments
            with_label = [*named, Argument(name="target", nodes=parse(identifier(self.tags.label)))]
            return made(with_label)

    @property
    def tagged(self) -> frozenset[str]:
        return frozenset(name.lower() for name in (SPLIT, *self.tags.columns))

    def inline(self, value: Expression) -> str:
        return inline(value, self.database, lambdas=not (self.options.portable or self.options.traced))

    def for_planning(self, query: str, scope: Scope) -> str:
        """A query that is valid in a scope, as a statement whose plan can be read."""
        query = scope.without_rows(query)
        for fast, plain in reversed(self.results.plain_forms.items()):
            query = query.replace(fast, plain)
        stand_ins = f"WITH {', '.join(self.results.stand_ins)}" if self.results.stand_ins else ""
        return under(stand_ins, query)

    def plan(self, query: str, scope: Scope) -> Step:
        return read_plan(self.for_planning(query, scope), self.database.connection, self.results.table_calls)
