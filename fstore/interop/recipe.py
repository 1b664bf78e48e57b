"""A view, and all that is needed to fit it away from its store."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from fstore.api.errors import Error, listed, suggest
from fstore.api.tags import WINDOW_FUNCTIONS
from fstore.engine.database import Database, errors_at
from fstore.engine.registry import OperatorClass, Registry
from fstore.frontend.outline import PREFIX
from fstore.frontend.tokens import functions
from fstore.state.catalog import InputRecord, Version
from fstore.views.fitting import param_value, set_params, unfitted_version
from fstore.views.inputs import current_rows, row_makers
from fstore.views.session import Session
from fstore.views.versions import Versions


@dataclass(frozen=True, repr=False, eq=False)
class Recipe:
    """It holds no connection and nothing learned, so it pickles, and clones share it."""

    ref: str
    views: dict[str, Version]
    """Unfitted, by identity, each after those that it reads. The view itself is last."""
    over_x: frozenset[str]
    """The identities of the views that the supplied rows flow through."""
    table: str
    """The base table that the supplied rows replace."""
    columns: dict[str, str]
    """That table's columns, where they are known."""
    others: dict[str, pa.Table]
    """The rows of the tables that are joined, or read as history."""
    operators: tuple[OperatorClass, ...]
    settings: dict[str, Any]
    """DuckDB's."""
    keeps_past: bool = True
    """Whether new rows look back at those that were seen at fit."""

    def __repr__(self) -> str:
        return repr(self.ref)

    def __deepcopy__(self, memo: object) -> Recipe:
        return self

    @property
    def view(self) -> Version:
        return next(reversed(self.views.values()))

    @cached_property
    def params(self) -> dict[str, Any]:
        """The value of each parameter that its views declare. Where two declare one, the upper view's."""
        values = {name: sql for version in self.views.values() for name, sql in version.tags.params.items()}
        if not values:
            return {}
        with errors_at(f"{self.ref}: @param"), Database({}).connection as connection:
            return dict(zip(values, connection.sql(f"SELECT {', '.join(values.values())}").fetchall()[0], strict=True))

    def with_params(self, params: Mapping[str, Any]) -> Recipe:
        values = {name: param_value(value) for name, value in params.items() if value != self.params[name]}
        views = {
            identity: replace(version, sql=set_params(version.definition, version.tags.params | values).text)
            for identity, version in self.views.items()
        }
        return replace(self, views=views) if values else self

    def is_replaced(self, record: InputRecord, secondary: bool) -> bool:
        return not secondary and not record.upstream and record.base_name == self.table


def recipe_of(session: Session, ref: str, table: str | None = None) -> Recipe:
    """`v` is the view as it is written now, and `v@2` as it was when that version was stored."""
    unfitted = Versions(session.catalog)
    top = _gather(ref, unfitted, session)
    top = _standing_in(top, table, unfitted, session)
    views = {version.identity: version for version in unfitted.with_upstreams(top)}
    leaves = [(record, secondary) for record, secondary in unfitted.inputs(top) if not record.upstream]
    table = table or next((record.name for record, _ in leaves if record.kind == "operator"), None)
    with errors_at(ref):
        main = _chosen(list(dict.fromkeys(record.base_name for record, secondary in leaves if not secondary)), table)
        joined = {record.base_name: record for record, secondary in leaves if secondary or record.base_name != main}
        others = {name: session.database.arrow(current_rows(record, session)) for name, record in joined.items()}
    return Recipe(
        ref,
        views,
        _reading(main, top, unfitted),
        main,
        _columns(next(record for record, _ in leaves if record.base_name == main), session),
        others,
        tuple({operator for version in views.values() for operator in _operators(version, session.registry)}),
        dict(session.project.settings.get("duckdb", {})),
    )


def _standing_in(top: Version, table: str | None, unfitted: Versions, session: Session) -> Version:
    """Let X stand for the result of `fe_cutoffs`, or for the rows of the upstream view that `table` names."""
    primary = (record.upstream for record, secondary in unfitted.inputs(top) if record.upstream and not secondary)
    for version in map(unfitted.pinned, [top.identity, *primary]):
        inputs = [
            replace(record, kind="table", upstream=None, name=record.base_name)
            if record.upstream and not record.secondary and record.base_name == (table or "").lower()
            else record
            for record in version.inputs
        ]
        for maker in row_makers(version.definition, session):
            made = InputRecord(maker.name, maker.name, "operator", False, {})
            inputs = [made, *(record for record in inputs if not record.makes_rows)]
        unfitted.drafts[version.identity] = replace(version, inputs=inputs)
    return unfitted.drafts[top.identity]


def _reading(main: str, top: Version, versions: Versions) -> frozenset[str]:
    """The identities of the views whose rows come from the main table, and go on to be those of `top`."""
    primary = {top.identity} | {record.upstream for record, secondary in versions.inputs(top) if not secondary}
    return frozenset(
        version.identity
        for version in versions.with_upstreams(top)
        if version.identity in primary
        and any(not secondary and record.base_name == main for record, secondary in versions.inputs(version))
    )


def _operators(version: Version, registry: Registry) -> list[OperatorClass]:
    called = set(functions(version.definition.nodes)) - version.macros.keys() - registry.reserved
    called -= set(WINDOW_FUNCTIONS if version.tags.windows else ())
    with errors_at(version.definition.statement.place):
        return [registry.find(name) for name in sorted(called) if name.startswith(PREFIX)]


def _chosen(names: list[str], table: str | None) -> str:
    if not names:
        raise Error("reads no table, so there is nothing for X to replace.")
    if table is None and len(names) > 1:
        raise Error(f'reads {listed(names)}, so say which X replaces: store.transformer(view, table="{names[0]}").')
    if table is not None and table.lower() not in names:
        raise Error(f"reads no table named {table} that X could replace.{suggest(table, names)}")
    return (table or names[0]).lower()


def _columns(record: InputRecord, session: Session) -> dict[str, str]:
    """A table that X replaces need not exist."""
    with contextlib.suppress(Error), errors_at(None):
        return record.columns or dict(session.database.describe(current_rows(record, session)))
    return {}


def _gather(ref: str, unfitted: Versions, session: Session, path: tuple[str, ...] = ()) -> Version:
    """Make a draft with no state of the view, and of each beneath it."""
    name = ref.lower()
    if "@" in name:
        stored = session.catalog.version(ref)
        for version in session.versions.with_upstreams(stored):
            unfitted.drafts.setdefault(version.identity, replace(version, calls=[]))
        return unfitted.drafts[stored.identity]
    definition = session.names.to_fit(ref, path)
    if name not in unfitted.drafts:
        unfitted.drafts[name] = unfitted_version(
            definition, session, lambda upstream: _gather(upstream, unfitted, session, (*path, name)).identity
        )
    return unfitted.drafts[name]
