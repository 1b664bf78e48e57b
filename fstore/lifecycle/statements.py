"""Running a script: feature views are stored, other statements go to DuckDB."""

import duckdb

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.database import errors_at
from fstore.frontend.outline import PREFIX
from fstore.frontend.statements import Definition, Parameters, Statement, definition, macro_name, statements
from fstore.frontend.tokens import functions, name_at, parse, word_at
from fstore.views.attach import attach
from fstore.views.helpers import create_helpers
from fstore.views.queries import needs_rewriting, rewritten
from fstore.views.session import Session


def run_script(
    session: Session, script: str, parameters: Parameters | None = None, file: str | None = None
) -> duckdb.DuckDBPyRelation | None:
    """Run each statement, and return the last one's result. The parameters are the last one's."""
    found, result = statements(script, file), None
    for statement in found:
        result = run(session, statement, parameters if statement is found[-1] else None)
    return result


def run(session: Session, statement: Statement, parameters: Parameters | None = None) -> duckdb.DuckDBPyRelation | None:
    connection = session.database.connection
    with errors_at(statement.place):
        if view := definition(statement):
            _create(session, (definition(statement.with_parameters(parameters)) if parameters else None) or view)
            return None
        if _drop(session, statement):
            return None
        _check_created(session, statement)
        create_helpers(statement.nodes, session)
        if any("@" in name or name == "duckdb_functions" for name in functions(statement.nodes)):
            attach(session, connection)
        if needs_rewriting(statement.nodes, session):
            relation = rewritten(statement.with_parameters(parameters or ()).nodes, session)
            result, copies = connection.sql(relation.sql), relation.copies
        else:
            result, copies = connection.sql(statement.text, params=parameters), None
    if table := _created_table(statement):
        session.copies.pop(table.lower(), None)
        if copies:
            session.copies[table.lower()] = copies
    if (name := macro_name(statement)) and not (name in session.macros and word_at(statement.nodes, 3) == "NOT"):
        session.macros[name] = statement.text
        session.created.add(name)
        session.database.forget_macros()
    return result


def _create(session: Session, view: Definition) -> None:
    from fstore.lifecycle.fit import fit  # it brings monitoring, which a plain query does not need

    name = view.name.lower()
    if view.if_not_exists and session.is_view(name):
        return
    tables = {row[0].lower() for row in session.database.rows("SHOW TABLES")} | session.project.sources.keys()
    if name in tables:
        raise Error(f"{view.name} is already a table or a source. Give the view another name.")
    before = dict(session.defined)
    session.defined[name] = view
    try:
        fit(session, [name])
    except BaseException:
        session.defined = before
        raise


def _drop(session: Session, statement: Statement) -> bool:
    """Note a dropped macro, and say whether a feature view was dropped."""
    nodes = statement.nodes
    name = (name_at(nodes, 4 if word_at(nodes, 2) == "IF" else 2) or "").lower()
    if word_at(nodes, 0) == "DROP" and word_at(nodes, 1) in ("MACRO", "FUNCTION"):
        create_helpers(parse(f"SELECT {identifier(name)}()"), session)
        session.macros.pop(name, None)
    if (word_at(nodes, 0), word_at(nodes, 1)) != ("DROP", "VIEW") or "@" in name or not session.is_view(name):
        return False
    session.catalog.drop(name)
    session.defined[name] = None
    return True


def _created_table(statement: Statement) -> str | None:
    found = statement.creates("TABLE", "VIEW")
    return name_at(statement.nodes, found[1]) if found and word_at(statement.nodes, found[1] + 1) != "." else None


def _check_created(session: Session, statement: Statement) -> None:
    if name := macro_name(statement):
        called = set(functions(statement.nodes)) - session.macros.keys() - {name}
        if operator := next((other for other in sorted(called) if other.startswith(PREFIX)), None):
            raise Error(f"a macro cannot call {operator}, which learns from rows. Put the call in a view.")
        if name.startswith(PREFIX) and name in session.registry.operators:
            raise Error(f"{name} is an operator. Give the macro another name.")
    name = _created_table(statement)
    if name and (session.is_view(name) or name.lower() in session.project.sources):
        raise Error(f"{name} is already a feature view or a source. Choose another name.")
