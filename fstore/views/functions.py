"""Users' Python functions in DuckDB. Each is a macro there, so that a version pins it as it pins any other."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.database import errors_at
from fstore.frontend.outline import PREFIX
from fstore.frontend.statements import statements
from fstore.frontend.tokens import Nodes, functions
from fstore.functions.finding import FOLDER, FileTexts, ProjectFunctions
from fstore.functions.marking import RETURNS
from fstore.views.names import Names
from fstore.views.session import Session


def called_in(nodes: Nodes, macros: Iterable[str]) -> set[str]:
    """The names that are called in the nodes, or in these CREATE MACRO statements."""
    return {*functions(nodes), *(name for sql in macros for name in functions(statements(sql)[0].nodes))}


def used_functions(nodes: Nodes, macros: Iterable[str], view: str, names: Names) -> dict[str, FileTexts]:
    """The Python functions that a view calls, itself or through its macros, as they are now."""
    found = ((name, names.function(name, view)) for name in sorted(called_in(nodes, macros)))
    return {name: files for name, files in found if files}


def refuse_taken_names(used: Mapping[str, FileTexts], session: Session) -> None:
    """Operators and stored versions call DuckDB's functions by name, so none may be replaced."""
    for name, files in used.items():
        if name.startswith(PREFIX) or name in session.names.macros or name in session.database.own_functions:
            owner = "a macro" if name in session.names.macros else "fstore" if name.startswith(PREFIX) else "DuckDB"
            raise Error(f"the name {name} belongs to {owner}. Rename the function.").at(next(iter(files)))


def function_macro(name: str, files: FileTexts, session: Session) -> str:
    """Give DuckDB the function, for as long as the store is open. Returns a CREATE MACRO that calls it."""
    from fstore.functions.calling import as_macro

    key = (name, *files.items())
    if key not in session.names.function_macros:
        function, body = as_macro(name, files)
        with session.database.resources.holding() as held, errors_at(next(iter(files))):
            session.database.resources.hold_forever(held)
            session.database.use(function)
        session.names.function_macros[key] = f"CREATE MACRO {identifier(name)}{body}"
    return session.names.function_macros[key]


def create_function(name: str, session: Session) -> None:
    """Let a query that stores nothing call a Python function by its own name, if there is one so named."""
    if not (files := session.names.function(name)):
        return
    refuse_taken_names({name: files}, session)
    macro = function_macro(name, files, session)
    if session.names.current_functions.get(name) != macro:
        session.database.rows(macro.replace("CREATE", "CREATE OR REPLACE", 1))
        session.names.current_functions[name] = macro
        session.database.forget_macros()


def add_function(body: Callable[..., Any], returns: Any, session: Session) -> None:
    from fstore.functions.extracting import as_file

    text = as_file(body, returns or getattr(body, RETURNS, None))
    name = body.__name__.lower()
    files = ProjectFunctions(session.project.root).with_imports(f"{FOLDER}/_{name}.py", text)
    refuse_taken_names({name: files}, session)
    function_macro(name, files, session)  # its faults are told now
    session.names.added_functions[name] = files
    session.names.signatures.clear()
