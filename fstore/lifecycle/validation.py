"""Checking a project with no data.

Where the columns of a view's inputs are known, it is fitted on made-up rows. What an operator makes of those rows
proves nothing, so only the errors of names, types and syntax count.
"""

import re
import traceback
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import duckdb

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.operators import Operator
from fstore.api.quoting import identifier
from fstore.api.tags import WINDOW_FUNCTIONS
from fstore.engine import parameters
from fstore.engine.database import errors_at
from fstore.frontend.calls import call_place
from fstore.frontend.outline import PREFIX, Argument, arguments
from fstore.frontend.params import with_values
from fstore.frontend.statements import Definition
from fstore.frontend.tokens import Group, Nodes, function_at, parens_at, parse, text, tokens_of, word_at
from fstore.monitoring.rules import check_syntax, rules_of
from fstore.state.catalog import InputRecord, Version
from fstore.views.applying import checked
from fstore.views.fitting import default_views, is_edited, unfitted_version
from fstore.views.inputs import current_rows
from fstore.views.learning import check_view
from fstore.views.planner import APPLYING, Tables, bind, bind_inputs, fit_version
from fstore.views.session import Session

_MADE_UP_ROWS = 120
_BINDING_ERRORS = (duckdb.BinderException, duckdb.ParserException, duckdb.CatalogException)
_SELECTORS = ("fe_numeric", "fe_categorical")


@dataclass(frozen=True)
class Validation:
    """The outcome for one view, or for the settings."""

    subject: str
    status: str
    """`ok`, `error`, or `partial` if nothing is wrong as far as can be told."""
    message: str | None = None


class _UnknownError(Error):
    """Only data could tell whether the rest of a view is right."""


def validate(session: Session, settings: Sequence[Callable[[], object]]) -> list[Validation]:
    """`settings` are functions that each read a section of fstore.toml."""
    found = []
    for read in settings:
        try:
            read()
        except Error as error:
            is_unset = "environment variable" in str(error)  # a pull request's job has no secrets
            found.append(Validation("fstore.toml", "partial" if is_unset else "error", str(error)))
    validator = _Validator(session)
    with warnings.catch_warnings(), session.database.resources.holding():
        warnings.simplefilter("ignore")  # they would be about the made-up rows
        try:
            return found + [validator.outcome(name) for name in default_views(session)]
        finally:
            for version in validator.trials:
                del session.versions.drafts[version.identity]


class _Validator:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.trials: list[Version] = []
        """The versions that were fitted on made-up rows."""
        self._outcomes: dict[str, Validation] = {}
        self._versions: dict[str, Version] = {}
        self._schemas: dict[str, dict[str, str]] = {}
        self._path: list[str] = []

    def outcome(self, name: str) -> Validation:
        if name not in self._outcomes:
            definition = self.session.names.definition(name)
            assert definition is not None
            self._path.append(name)
            try:
                with errors_at(definition.statement.place):
                    self._versions[name] = self._check(definition)
                self._outcomes[name] = Validation(definition.name, "ok")
            except _UnknownError as error:
                self._outcomes[name] = Validation(definition.name, "partial", error.args[0])
            except Error as error:
                self._outcomes[name] = Validation(definition.name, "error", str(error))
            self._path.pop()
        return self._outcomes[name]

    def _check(self, definition: Definition) -> Version:
        session = self.session
        session.database.connection.extract_statements(text(definition.body))
        _check_calls(definition, session)
        check_syntax(definition, session.database)
        unfitted = unfitted_version(definition, session, lambda name: name)
        self._refuse_unknown_tables(unfitted)
        unfitted.inputs = [replace(r, upstream=self._pin(r.name)) if r.upstream else r for r in unfitted.inputs]
        version = session.catalog.current(definition.name)
        pins = [record.upstream for record in unfitted.inputs]
        if version and not is_edited(definition, version, session) and pins == [r.upstream for r in version.inputs]:
            checked(bind(version, session, APPLYING, Tables(self._made_up)))
            rules_of(definition, version, session.database)
            return version
        try:
            version = self._trial(unfitted, self._made_up)
            rules_of(definition, version, session.database)
        except _UnknownError:
            raise
        except Error as error:
            if self._may_be_learned(error, unfitted) or self._depends_on_rows(error, unfitted):
                raise _UnknownError(f"only data can tell the rest. On made-up rows: {error}") from None
            raise
        return version

    def _refuse_unknown_tables(self, version: Version) -> None:
        session = self.session
        known = [*session.project.sources, *session.project.helpers, *session.names.view_names()]
        for record in version.inputs:
            if record.kind == "table" and record.base_name not in known and self._schema(record) is None:
                raise Error(f"there is no source or view named {record.name}.{suggest(record.name, known)}")

    def _pin(self, ref: str) -> str:
        name, catalog = ref.lower(), self.session.catalog
        if "@" in name:
            if not catalog.views():
                raise _UnknownError(f"its names and types are not checked, as there is no catalogue to find {ref} in.")
            return catalog.version(ref).identity
        self.session.names.to_fit(name, self._path)
        if self.outcome(name).status != "ok":
            raise _UnknownError(f"its names and types are not checked, as the columns of {ref} are not known.")
        return self._versions[name].identity

    def _schema(self, record: InputRecord) -> dict[str, str] | None:
        """A table's columns: those that it has if it can be read, and else those that it had at the latest fit."""
        session, name = self.session, record.base_name
        if name not in self._schemas:
            with suppress(Error), errors_at(None):
                self._schemas[name] = dict(session.database.describe(current_rows(record, session)))
        if name not in self._schemas:
            for version in sorted(session.catalog.versions(), key=lambda version: str(version.created_at)):
                for fitted in version.inputs:
                    if fitted.base_name == name and not fitted.upstream:
                        self._schemas[name] = fitted.columns
        return self._schemas.get(name)

    def _made_up(self, record: InputRecord, secondary: bool) -> str | None:
        if record.upstream:
            return None
        if (columns := self._schema(record)) is None:
            raise _UnknownError(f"its names and types are not checked, as the columns of {record.name} are not known.")
        items = (
            f"TRY_CAST({_made_up_value(type, at)} AS {type}) AS {identifier(name)}"
            for at, (name, type) in enumerate(columns.items())
        )
        return f"SELECT {', '.join(items)} FROM range({_MADE_UP_ROWS}) AS made_up(n)"

    def _unreadable(self, record: InputRecord, secondary: bool) -> str | None:
        rows = self._made_up(record, secondary)
        return rows and f"{rows} WHERE error('a row was read')"

    def _trial(self, unfitted: Version, supply: Callable[[InputRecord, bool], str | None]) -> Version:
        unfitted.identity = f"trial {uuid.uuid4()}"
        with errors_at(unfitted.definition.statement.place):
            inputs = bind_inputs(unfitted.inputs, self.session, Tables(supply, main=""))
            view = fit_version(unfitted, inputs, self.session)
            check_view(view)
        self.session.versions.drafts[unfitted.identity] = view.version
        self.trials.append(view.version)
        return view.version

    def _depends_on_rows(self, error: Error, unfitted: Version) -> bool:
        """Whether an error came of running the view, and does not come again when no row can be read."""
        if isinstance(error.__cause__, _BINDING_ERRORS):
            return False
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if not error.__cause__ and not any(isinstance(frame.f_locals.get("self"), Operator) for frame in frames):
            return False
        try:
            self._trial(unfitted, self._unreadable)
        except Error as again:
            return str(again) != str(error)
        return True

    def _may_be_learned(self, error: Error, unfitted: Version) -> bool:
        """Whether the column that is missed may be one such as `color_red`, which an operator names from real rows."""
        missed = re.search(r'(?:[Cc]olumn(?: named)? "?|@\w+ names )([^",]+?)(?:"|,|\.? Did| not|\.$|\. )', str(error))
        if missed is None:
            return False
        name = missed[1].lower()
        guessed = [unfitted, *(v for v in self.session.versions.with_upstreams(unfitted) if v in self.trials)]
        for version in guessed:
            for operator, call, alias in _calls(version.definition.body):
                given = {token.value.lower() for token in tokens_of(call[1:])}
                if given & {"*", "columns", *_SELECTORS}:
                    given |= {column.lower() for r in version.inputs for column in self._columns(r)}
                prefixes = {*given, alias, operator.removeprefix(PREFIX)}
                if any(name.startswith(f"{prefix}_") for prefix in prefixes if prefix):
                    return True
        # A selection keeps other columns of other rows.
        return any(name in map(str.lower, call.inputs) for v in guessed for call in v.calls if len(call.inputs) > 1)

    def _columns(self, record: InputRecord) -> dict[str, str]:
        return self.session.versions.pinned(record.upstream).columns if record.upstream else self._schema(record) or {}


def _calls(nodes: Nodes) -> Iterator[tuple[str, Nodes, str]]:
    """The name, nodes and alias of each `fe_` call."""
    for at, node in enumerate(nodes):
        name = function_at(nodes, at) or ""
        if name.startswith(PREFIX) and word_at(nodes, at - 1) != ".":
            alias = text(nodes[at + 3 : at + 4]).strip('" ').lower() if word_at(nodes, at + 2) == "AS" else ""
            yield name, nodes[at : at + 2], alias
        if isinstance(node, Group):
            yield from _calls(node.nodes)


def _check_calls(definition: Definition, session: Session) -> None:
    """Each operator must exist, and take the parameters that it is given."""
    others = (*session.names.macros, *session.registry.reserved, *(WINDOW_FUNCTIONS if definition.tags.windows else ()))
    for name, call, _ in _calls(with_values(definition.body, definition.tags.params)):
        if name not in others and (group := parens_at(call, 1)):
            with errors_at(call_place(call)):
                named = [argument for argument in arguments(group) if argument.name]
                operator = session.registry.find(name)
                lacks_target = "target" not in ((argument.name or "").lower() for argument in named)
                if definition.tags.label and lacks_target and "target" in parameters.parameters_of(operator):
                    named.append(Argument(name="target", nodes=parse(identifier(definition.tags.label))))
                parameters.constants(operator, named, session.database)


def _made_up_value(type: str, column: int) -> str:
    """SQL over the row's number `n`, with a few distinct values that differ from column to column."""
    varied = f"(hash(n, {column}) % 3)::INTEGER"
    if types.is_integer(type) or type == "BOOLEAN":
        return f"{varied} % 2"
    if types.is_numeric(type):
        return f"(hash(n, {column}) % 900 + 1) / 1000"
    if types.is_moment(type):
        return "TIMESTAMP '2020-01-01' + to_days(n::INTEGER)"
    return f"['train', 'valid', 'test'][{varied} + 1]"  # words, which also suit a column named split
