"""Giving DuckDB the project's sources, macros, functions and temporary views, when a statement first needs them."""

from fstore.api.quoting import identifier
from fstore.engine.database import errors_at
from fstore.frontend.outline import Outliner, table_refs
from fstore.frontend.tokens import Nodes, first, functions, tokens_of
from fstore.views.functions import called_in, create_function
from fstore.views.macros import used_macros
from fstore.views.session import Session


def create_helpers(nodes: Nodes, session: Session, seen: set[str] | None = None) -> None:
    """Create what the nodes name. A source is looked at again each time, since its file may have changed."""
    project, seen = session.project, set() if seen is None else seen
    called = set(functions(nodes))
    for name in sorted(called_in(nodes, used_macros(nodes, session.names.macros).values())):
        create_function(name, session)
    if not project.sources and not project.helpers:
        return
    names = {ref.name.lower() for ref in table_refs(Outliner().statement(nodes)) if ref.kind in ("name", "string")}
    if called & {"query_table", *session.names.macros} or any(
        "@" in name for name in called
    ):  # a table can be an argument
        names |= {token.value.lower() for token in tokens_of(nodes)} & project.sources.keys()
    for name in sorted((names | called) - seen - session.names.frames):
        seen.add(name)
        if name in names and name in project.sources:
            with errors_at(first(nodes).place):
                query = session.reader.select(project.sources[name])
                session.database.rows(f"CREATE OR REPLACE VIEW memory.main.{identifier(name)} AS {query}")
        elif helper := project.helpers.get(name):
            create_helpers(helper.nodes, session, seen)
            if name not in session.names.created:
                with errors_at(helper.place):
                    session.database.rows(helper.text)
                session.names.created.add(name)
                session.database.forget_macros()
