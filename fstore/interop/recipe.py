"""A view, and all that is needed to fit it away from its store."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from fstore.api.errors import Error, listed, suggest
from fstore.catalog import InputRecord, Version
from fstore.catalog.records import parse_definition
from fstore.engine.database import errors_at
from fstore.engine.registry import OperatorClass
from fstore.frontend.outline import PREFIX
from fstore.frontend.tokens import functions
from fstore.views.inputs import current_rows, describe_input, input_refs
from fstore.views.macros import refuse_hidden_tables, used_macros
from fstore.views.session import Session


@dataclass(frozen=True, repr=False, eq=False)
class Recipe:
    """It holds no connection and nothing learned, so it pickles, and clones share it."""

    ref: str
    views: dict[str, Version]
    """Unfitted, by identity, each after those that it reads. The view itself is last."""
    fed: frozenset[str]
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

    def __repr__(self) -> str:
        return repr(self.ref)

    def __deepcopy__(self, memo: object) -> Recipe:
        return self

    @property
    def view(self) -> Version:
        return next(reversed(self.views.values()))

    def is_replaced(self, record: InputRecord, side: bool) -> bool:
        return not side and not record.upstream and record.base_name == self.table


def recipe_of(session: Session, ref: str, table: str | None = None) -> Recipe:
    """`v` is the view as it is written now, and `v@2` as it was when that version was stored."""
    gathered = _Gatherer(session)
    top = gathered.named(ref)
    reads = list(gathered.reads(top, False))
    leaves = [(record, side) for _, record, side in reads if not record.upstream]
    with errors_at(ref):
        main = _chosen(list(dict.fromkeys(record.base_name for record, side in leaves if not side)), table)
        joined = {record.base_name: record for record, side in leaves if side or record.base_name != main}
        others = {name: session.database.arrow(current_rows(record, session)) for name, record in joined.items()}
    fed: set[str] = set()
    for version in gathered.views.values():
        own = (record for reader, record, side in reads if reader is version and not side)
        if any(record.upstream in fed if record.upstream else record.base_name == main for record in own):
            fed.add(version.identity)
    return Recipe(
        ref,
        gathered.views,
        frozenset(fed),
        main,
        _columns(next(record for record, _ in leaves if record.base_name == main), session),
        others,
        tuple({operator for version in gathered.views.values() for operator in _operators(version, session)}),
        dict(session.project.settings.get("duckdb", {})),
    )


def _operators(version: Version, session: Session) -> list[OperatorClass]:
    called = set(functions(version.definition.nodes)) - version.macros.keys() - session.registry.reserved
    with errors_at(version.definition.statement.place):
        return [session.registry.find(name) for name in sorted(called) if name.startswith(PREFIX)]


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


@dataclass
class _Gatherer:
    session: Session
    views: dict[str, Version] = field(default_factory=dict)

    def named(self, ref: str, path: tuple[str, ...] = ()) -> Version:
        session, name = self.session, ref.lower()
        if "@" in name:
            return self.stored(session.catalog.version(ref))
        if (definition := session.definition(name)) is None:
            raise Error(f"there is no view named {ref}.{suggest(ref, session.view_names())}")
        if name in path:
            raise Error(f"the views form a cycle: {' -> '.join((*path, name))}. Make one of them read a source.")
        if name not in self.views:
            statement, current = definition.statement, session.catalog.current(name)
            definition = parse_definition(definition.text, statement.file, statement.line)
            kept = current.macros if current and name not in session.project.views else {}
            macros = used_macros(definition.nodes, kept | session.macros)
            refuse_hidden_tables(macros)
            inputs = [
                replace(record, upstream=self.named(record.name, (*path, name)).identity)
                if record.kind == "view"
                else record
                for record in (describe_input(found, definition, session) for found in input_refs(definition))
            ]
            self.views[name] = Version(
                definition.name,
                name,
                "",
                definition.text,
                statement.file,
                statement.line,
                macros,
                inputs,
                {},
                False,
                [],
            )
        return self.views[name]

    def stored(self, version: Version) -> Version:
        for record in version.inputs:
            if record.upstream:
                self.stored(self.session.pinned(record.upstream))
        return self.views.setdefault(version.identity, replace(version, calls=[]))

    def reads(self, version: Version, side: bool) -> list[tuple[Version, InputRecord, bool]]:
        """Every input beneath a view, with the view that reads it and whether it is read beside the rows."""
        found = []
        for record in version.inputs:
            found.append((version, record, side or record.side))
            if record.upstream:
                found += self.reads(self.views[record.upstream], side or record.side)
        return found
