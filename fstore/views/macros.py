"""The macros that a version pins. It runs copies of them, so that replacing a macro changes no stored version."""

import dataclasses
from collections.abc import Mapping

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.database import errors_at
from fstore.frontend.outline import Outliner, table_refs
from fstore.frontend.statements import statements
from fstore.frontend.tokens import Node, Nodes, Token, canonical, function_at, functions, mapped, parse, text
from fstore.state.catalog import Version
from fstore.values.comparing import digest
from fstore.views.functions import function_macro
from fstore.views.session import Session


def used_macros(nodes: Nodes, known: Mapping[str, str]) -> dict[str, str]:
    """The macros that the nodes call, directly or not, each after those that it calls."""
    found: dict[str, str] = {}

    def visit(nodes: Nodes, path: tuple[str, ...]) -> None:
        for name in functions(nodes):
            if name in known and name not in found and name not in path:
                visit(_body(known[name]), (*path, name))
                found[name] = known[name]

    visit(nodes, ())
    return found


def macros_digest(macros: Mapping[str, str]) -> str:
    return digest([(name, canonical(_body(sql))) for name, sql in sorted(macros.items())])


def refuse_hidden_tables(macros: Mapping[str, str]) -> None:
    """A table that a macro reads could be neither fingerprinted nor replaced at apply."""
    for name, sql in macros.items():
        for ref in table_refs(Outliner().statement(parse(sql))):
            if ref.kind in ("name", "string") or ref.name.startswith(("query", "read_")):
                raise Error(
                    f"the macro {name} reads the table {ref.name}, which a version cannot pin. Make it "
                    "a view, and join that."
                )


def macros_of(version: Version, session: Session) -> dict[str, str]:
    """A version's macros, after one for each of its Python functions."""
    return {name: function_macro(name, files, session) for name, files in version.functions.items()} | version.macros


def with_pinned(nodes: Nodes, version: Version, session: Session) -> list[Node]:
    """The nodes, calling the pinned copies. These are created if need be."""
    if not (macros := macros_of(version, session)):
        return list(nodes)
    suffix = macros_digest(version.macros)
    suffix = (digest(suffix, version.functions) if version.functions else suffix)[:10]
    copies = {name: f"fstore_{name}_{suffix}" for name in macros}

    def rename(level: list[Node]) -> list[Node]:
        return [
            dataclasses.replace(node, sql=identifier(copies[name]), value=copies[name])
            if isinstance(node, Token) and (name := function_at(level, at) or "") in copies
            else node
            for at, node in enumerate(level)
        ]

    for name, copy in copies.items():
        if copy not in session.names.created:
            with errors_at(f"the macro {name}"):
                body = text(mapped(_body(macros[name]), rename))
                session.database.rows(f"CREATE OR REPLACE {session.database.macro_kind} {identifier(copy)} {body}")
            session.names.created.add(copy)
            session.database.forget_macros()
    return mapped(nodes, rename)


def _body(sql: str) -> list[Node]:
    """What follows a macro's name."""
    [statement] = statements(sql)
    found = statement.creates("MACRO", "FUNCTION")
    assert found is not None
    return statement.nodes[found.name_at + 1 :]
