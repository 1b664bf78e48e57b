"""From definitions to versions. Nothing is stored until all that were asked for have been fitted."""

import dataclasses
import json
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from fstore.api.errors import Error, Notice, suggest
from fstore.api.quoting import literal
from fstore.engine.database import errors_at
from fstore.engine.fits import operator_errors, outside_of, stored_operator
from fstore.engine.registry import code_of
from fstore.frontend.outline import PREFIX
from fstore.frontend.statements import Definition
from fstore.frontend.tags import with_params
from fstore.frontend.tokens import canonical, first, functions
from fstore.functions.finding import FileTexts
from fstore.project import Project
from fstore.state.catalog import Version
from fstore.state.catalog.records import parse_definition
from fstore.values.comparing import digest
from fstore.views.functions import refuse_taken_names, used_functions
from fstore.views.inputs import (
    describe_input,
    fingerprints,
    input_key,
    input_refs,
    only_making_rows,
    refuse_stored_tables,
)
from fstore.views.macros import macros_digest, refuse_hidden_tables, used_macros
from fstore.views.session import Session

if TYPE_CHECKING:
    from fstore.views.kept import KeptViews


class Fitter:
    """Chooses a version for each view, fitting those in `refit` and those that are new or edited."""

    def __init__(
        self,
        session: Session,
        refit: Collection[str] = (),
        all_rows: bool = False,
        follow: bool = True,
        params: Mapping[str, object] | None = None,
    ) -> None:
        """With `follow`, a view is also refitted when an upstream's version is not the one that it pins.

        `params` sets those of any view that is met, and the others of a view in `refit` go back to their defaults.
        With None, a view that has not been edited keeps the values that its current version has.
        """
        self.params = None if params is None else {name.lower(): param_value(value) for name, value in params.items()}
        self.session, self.all_rows, self.follow = session, all_rows, follow
        self.refit = {name.lower() for name in refit}
        self.chosen: dict[str, Version] = {}
        """By view, each after its upstreams."""
        self.fitted: set[str] = set()
        self.fingerprints: dict[str, list[str]] = {}
        """Of the inputs of each version fitted here, by identity."""
        self._path: list[str] = []

    @cached_property
    def kept(self) -> "KeptViews":
        from fstore.views.kept import KeptViews

        return KeptViews(self.session.database)

    def version(self, ref: str) -> Version:
        if "@" in ref:
            return self.session.catalog.version(ref)
        name, definition = ref.lower(), self.session.names.to_fit(ref, self._path)
        if name not in self.chosen:
            self._path.append(name)
            try:
                with errors_at(definition.statement.place):
                    self.chosen[name] = self._choose(name, definition)
            finally:
                self._path.pop()
        return self.chosen[name]

    def _choose(self, name: str, definition: Definition) -> Version:
        session, current = self.session, self.session.catalog.current(name)
        refs = [ref for ref in input_refs(definition) if session.names.means_view(ref)]
        pins = {self.version(ref.name).identity for ref in refs}
        stale = any(ref.name.lower() in self.fitted for ref in refs) and not self.follow
        if current and self.follow:
            stale = pins != {record.upstream for record in current.inputs if record.upstream}
        unedited = current if current and not is_edited(definition, current, session) else None
        params = self._params(name, definition, unedited)
        if unedited and name not in self.refit and not stale and params == unedited.tags.params:
            return unedited
        self.fitted.add(name)
        return self._fit(definition, params, self.all_rows and name in self.refit)

    def _params(self, name: str, definition: Definition, current: Version | None) -> dict[str, str]:
        defaults, given = definition.tags.params, self.params or {}
        is_afresh = self.params is not None and name in self.refit
        kept = {} if current is None or is_afresh else current.tags.params
        return {key: given.get(key, kept.get(key, default)) for key, default in defaults.items()}

    def refuse_unused_params(self) -> None:
        declared = {name for version in self.chosen.values() for name in version.tags.params}
        for name in (self.params or {}).keys() - declared:
            remedy = suggest(name, sorted(declared)) or f" Declare it above the view: -- @param {name} = ..."
            raise Error(f"no view here has the parameter {name}.{remedy}")

    def _fit(self, definition: Definition, params: dict[str, str], all_rows: bool) -> Version:
        from fstore.views.learning import fitted_view, pinned_inputs  # the planner, which many commands do without

        session = self.session
        session.report(f"Fitting {definition.name}")
        unfitted = unfitted_version(set_params(definition, params), session, lambda name: self.version(name).identity)
        inputs = pinned_inputs(unfitted.inputs, definition, session)
        data = fingerprints([input.record for input in inputs], session)
        unfitted.all_rows, unfitted.settings = all_rows, dict(session.database.changed_settings)
        unfitted.signature = signature(definition, unfitted.macros, unfitted.functions, session.project)
        unfitted.identity = _identity(unfitted, data, session)
        if params != definition.tags.params:
            unfitted.identity = digest(unfitted.identity, params)
        self.fingerprints[unfitted.identity] = data
        unfitted.digests = {record.base_name: one for record, one in zip(unfitted.inputs, data, strict=True)}
        if same := session.versions.find(unfitted.identity):
            return same
        view = fitted_view(unfitted, inputs, session, self.kept.beneath(inputs))
        session.versions.drafts[unfitted.identity] = view.version
        return view.version


def param_value(value: object) -> str:
    """A parameter's value as SQL, which must fit on its tag's line."""
    if "\n" in (sql := literal(value)) or "\r" in sql:
        raise Error(f"a parameter's value cannot hold a line break, as {value!r:.80} does.")
    return sql


def set_params(definition: Definition, values: Mapping[str, str]) -> Definition:
    """The definition with other values, which are SQL, in its `@param` tags."""
    if values == definition.tags.params:
        return definition
    statement = definition.statement
    return parse_definition(with_params(statement.comments, values) + statement.text, statement.file, statement.line)


def unfitted_version(definition: Definition, session: Session, pin: Callable[[str], str]) -> Version:
    """A definition with its macros and inputs, named by its view. `pin` gives the identity of an upstream view."""
    statement = definition.statement
    definition = parse_definition(definition.text, statement.file, statement.line)  # calls are keyed by offset
    macros = used_macros(definition.nodes, session.names.macros_for(definition.name))
    refuse_hidden_tables(macros)
    refuse_stored_tables(definition, macros)
    inputs, making_rows = [], only_making_rows(definition, session)
    for ref in input_refs(definition):
        with errors_at(first(ref.nodes).place):
            record = describe_input(ref, definition, session)
            record = dataclasses.replace(record, makes_rows=input_key(record.written, record.secondary) in making_rows)
            inputs.append(dataclasses.replace(record, upstream=pin(record.name)) if record.kind == "view" else record)
    name, text = definition.name, definition.text
    version = Version(name, name.lower(), "", text, statement.file, statement.line, macros, inputs, {}, False, [])
    version.definition = definition
    version.functions = used_functions(definition.nodes, macros.values(), name, session.names)
    refuse_taken_names(version.functions, session)
    return version


def _identity(version: Version, data: list[str], session: Session) -> str:
    """A digest of all that a fit depends on."""
    called = sorted(name for name in set(functions(version.definition.nodes)) if name.startswith(PREFIX))
    operators = {name: operator for name in called if (operator := session.registry.operators.get(name))}
    releases = [(name, operator.state_version) for name, operator in operators.items()]
    all_rows = version.all_rows and bool(version.tags.fit_where)
    identity = digest(version.view.lower(), version.signature, all_rows, releases, data)
    same = session.versions.find(identity)
    # These two come in only where they make a difference, so that versions stored without them keep their identity.
    if version.settings and not (same and same.settings is None):
        identity = digest(identity, version.settings)
    if same and any(
        session.registry.as_fitted(c.operator, c.plugin) is not operators.get(c.operator) for c in same.calls
    ):
        identity = digest(identity, [session.registry.plugins[name] for name in operators])
        same = session.versions.find(identity)
    if same and (changed := _changed_code(same, session)):
        identity = digest(identity, changed)
    return identity


def _changed_code(version: Version, session: Session) -> list[tuple[str, str | None, str | None]]:
    """The digests of each call whose plugin, or whatever else it read beside its rows, has changed since its fit."""
    changed = []
    for call in (call for call in version.calls if call.code or call.outside):
        operator = stored_operator(call, session.registry)
        with operator_errors(f"{version.definition.statement.place}: {call.operator}"):
            now = code_of(operator), outside_of(operator, call.parameters, session.root)
        if now != (call.code, call.outside):
            changed.append((call.key, *now))
    return changed


def for_query(ref: str, fitter: Fitter) -> Version:
    """The version that `FROM v` reads: the stored one, unless the view is new or edited."""
    known = set(fitter.fitted)
    version = fitter.version(ref)
    for name in fitter.fitted - known:
        state = "has been edited" if fitter.session.catalog.current(name) else "is new"
        warnings.warn(
            f"{name} {state}, so it was fitted for this query alone. Run fstore fit to store it.", Notice, stacklevel=2
        )
    return version


def stored(ref: str, session: Session) -> Version:
    """The version that is applied to new rows. It is never fitted on the way."""
    if "@" not in ref and not session.catalog.has_versions(ref) and session.names.is_view(ref):
        raise Error(f"{ref} has not been fitted. Run: fstore fit {ref}")
    version = session.catalog.version(ref)
    written = None if "@" in ref or ref.lower() in session.names.defined else session.project.views.get(ref.lower())
    if written and is_edited(written, version, session):
        warnings.warn(
            f"{ref} has been edited since {version.ref}, which is used here. Run fstore fit to store the edit.",
            Notice,
            stacklevel=2,
        )
    return version


def is_edited(definition: Definition, version: Version, session: Session) -> bool:
    """Only a view in sql/ can be: one made by a statement was fitted there and then."""
    if definition is not session.project.views.get(definition.name.lower()):
        return False
    key = (definition.text, *session.names.macros.values())
    if (signed := session.names.signatures.get(key)) is None:
        macros = used_macros(definition.nodes, session.names.macros)
        try:
            used = used_functions(definition.nodes, macros.values(), definition.name, session.names)
        except Error:  # a broken file is told of by a fit, and stops no stored version
            return True
        signed = session.names.signatures[key] = signature(definition, macros, used, session.project)
    return signed != version.signature


def signature(definition: Definition, macros: dict[str, str], used: dict[str, FileTexts], project: Project) -> str:
    """A digest of all in a definition that affects values. Layout, comments, and the tags for checking do not."""
    tags = dataclasses.replace(
        definition.tags, check=(), fallback=(), owner=None, allow=(), fit_where=None, drop_training=None
    )
    conditions = [canonical(definition.condition(tag)) for tag in ("fit_where", "drop_training")]
    sources = (project.sources.get(ref.name.lower()) for ref in input_refs(definition))
    options = [json.dumps(dict(source.options), sort_keys=True) for source in sources if source and source.options]
    given = {name: value for name, value in vars(tags).items() if value}
    signed = digest(canonical(definition.body), definition.columns, given, conditions, macros_digest(macros), options)
    return digest(signed, used) if used else signed


def default_views(session: Session) -> Iterable[str]:
    """The views that a command given none works on. One that has left sql/ keeps its versions and is passed over."""
    return [
        name
        for name in session.names.view_names()
        if name in session.project.views or name in session.names.defined or not session.project.views
    ]
