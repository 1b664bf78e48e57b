"""Running a script: feature views are stored, other statements go to DuckDB.

The planner is imported by the first statement that needs it, which keeps start-up short for the others.
"""

from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.engine.database import errors_at
from fstore.engine.resources import keep_with
from fstore.frontend.outline import PREFIX, Outliner, TableRef, table_refs
from fstore.frontend.statements import Definition, Parameters, Statement, definition, macro_name, statements
from fstore.frontend.tokens import Nodes, functions, name_at, parse, word_at
from fstore.state.catalog import Version
from fstore.views.helpers import create_helpers
from fstore.views.inputs import file_of
from fstore.views.names import Names
from fstore.views.session import Session

if TYPE_CHECKING:
    from fstore.views.applying import NewRows

_SILENT = {
    *("CREATE", "DROP", "ALTER", "SET", "RESET", "USE", "INSERT", "UPDATE", "DELETE", "COPY", "ATTACH", "DETACH"),
    *("BEGIN", "COMMIT", "ROLLBACK", "LOAD"),
}
"""The statements whose result, such as a count, is not worth showing."""


def run_script(session: Session, script: str, parameters: Parameters | None = None) -> duckdb.DuckDBPyRelation | None:
    """Run each statement, and return the last one's result. The parameters are the last one's."""
    found, result = statements(script), None
    for statement in found:
        result = run(session, statement, parameters if statement is found[-1] else None)
    return result


def outcome_of(session: Session, statement: Statement) -> duckdb.DuckDBPyRelation | Version | None:
    """Run a statement, and return the version that it creates or the rows that it asks for."""
    result = run(session, statement)
    if view := definition(statement):
        return session.catalog.version(view.name)
    returns = word_at(statement.nodes, 0) not in _SILENT or any(node.word == "RETURNING" for node in statement.nodes)
    return result if returns else None


def run(session: Session, statement: Statement, parameters: Parameters | None = None) -> duckdb.DuckDBPyRelation | None:
    resources = session.database.resources
    with resources.holding() as held:
        result = _run(session, statement, parameters)
    is_temporary_view = statement.creates("VIEW") and not definition(statement)
    if is_temporary_view or macro_name(statement) or word_at(statement.nodes, 0) == "PREPARE":
        resources.hold_forever(held)
    elif result is not None:
        keep_with(result, held)
    if word_at(statement.nodes, 0) in ("SET", "RESET", "PRAGMA"):
        session.database.forget_settings()
        session.queries.clear()
    return result


def _run(session: Session, statement: Statement, parameters: Parameters | None) -> duckdb.DuckDBPyRelation | None:
    connection = session.database.connection
    with errors_at(statement.place):
        if view := definition(statement):
            _create(session, (definition(statement.with_parameters(parameters)) if parameters else None) or view)
            return None
        if _drop(session, statement):
            return None
        if [node.word for node in statement.nodes] == ["SHOW", "TABLES"]:
            return _tables(session)
        _check_created(session, statement)
        with session.reader.snapshot():
            create_helpers(statement.nodes, session)
        if any("@" in name or name == "duckdb_functions" for name in functions(statement.nodes)):
            from fstore.views.attach import attach

            attach(session, connection)
        if _needs_rewriting(statement.nodes, session.names):
            from fstore.views.queries import rewritten

            with session.reader.snapshot():  # so that each source is opened once
                relation = rewritten(statement.with_parameters(parameters or ()).nodes, session, _inspection)
            result, copies = connection.sql(relation.sql), relation.copies
        else:
            result, copies = connection.sql(statement.text, params=parameters), None
    if table := statement.created_name("TABLE", "VIEW"):
        session.names.copies.pop(table.lower(), None)
        session.names.temporary_views.pop(table.lower(), None)
        if statement.creates("VIEW"):
            session.names.temporary_views[table.lower()] = statement
        if copies:
            session.names.copies[table.lower()] = copies
    if (name := macro_name(statement)) and not (name in session.names.macros and word_at(statement.nodes, 3) == "NOT"):
        session.names.macros[name] = statement.text
        session.names.created.add(name)
        session.database.forget_macros()
    return result


def _needs_rewriting(nodes: Nodes, names: Names) -> bool:
    if any(name.startswith(PREFIX) and name not in names.macros for name in functions(nodes)):
        return True
    refs = (ref for ref in table_refs(Outliner().statement(nodes)) if ref.kind in ("name", "string"))
    return any(names.means_view(ref) or file_of(ref, names) or ref.name.lower() in names.copies for ref in refs)


def _inspection(ref: TableRef, version: Version, rows: "NewRows | None", session: Session) -> pa.Table:
    from fstore.lineage.tables import answer  # a plain query need not load these
    from fstore.monitoring.served import served_table
    from fstore.monitoring.skew import skew_table

    if table := {"fe_served": served_table, "fe_skew": skew_table}.get(ref.name):
        if rows is not None or ref.named:
            raise Error(f"expected {ref.name}(view).")
        return table(ref.tables[0].name, session)
    return answer(ref, version, rows, session)


def _tables(session: Session) -> duckdb.DuckDBPyRelation:
    """SHOW TABLES, with the feature views and the sources."""
    own = [name for (name,) in session.database.rows("SHOW TABLES") if not name.startswith("__fe_")]
    views = [view.name for name in session.names.view_names() if (view := session.names.definition(name))]
    names = {name.lower(): name for name in (*session.project.sources, *views, *own)}
    listed = literal([names[name] for name in sorted(names)])
    return session.database.connection.sql(f"SELECT unnest({listed}::VARCHAR[]) AS name")


def _create(session: Session, view: Definition) -> None:
    from fstore.lifecycle.fit import fit  # it brings monitoring, which a plain query does not need

    name = view.name.lower()
    if view.if_not_exists and session.names.is_view(name):
        return
    tables = {row[0].lower() for row in session.database.rows("SHOW TABLES")} | session.project.sources.keys()
    if name in tables:
        raise Error(f"{view.name} is already a table or a source. Give the view another name.")
    before = dict(session.names.defined)
    session.names.defined[name] = view
    try:
        fit(session, [name])
    except BaseException:
        session.names.defined = before
        raise


def _drop(session: Session, statement: Statement) -> bool:
    """Note a dropped macro, and say whether a feature view was dropped."""
    nodes = statement.nodes
    name = (name_at(nodes, 4 if word_at(nodes, 2) == "IF" else 2) or "").lower()
    if word_at(nodes, 0) == "DROP" and word_at(nodes, 1) in ("MACRO", "FUNCTION"):
        create_helpers(parse(f"SELECT {identifier(name)}()"), session)
        session.names.macros.pop(name, None)
    if (word_at(nodes, 0), word_at(nodes, 1)) != ("DROP", "VIEW") or "@" in name or not session.names.is_view(name):
        return False
    session.catalog.drop(name)
    session.names.defined[name] = None
    return True


def _check_created(session: Session, statement: Statement) -> None:
    if name := macro_name(statement):
        called = set(functions(statement.nodes)) - session.names.macros.keys() - {name}
        if operator := next((other for other in sorted(called) if other.startswith(PREFIX)), None):
            raise Error(f"a macro cannot call {operator}, which learns from rows. Put the call in a view.")
        if name.startswith(PREFIX) and name in session.registry.operators:
            raise Error(f"{name} is an operator. Give the macro another name.")
    name = statement.created_name("TABLE", "VIEW")
    if name and (session.names.is_view(name) or name.lower() in session.project.sources):
        raise Error(f"{name} is already a feature view or a source. Choose another name.")
