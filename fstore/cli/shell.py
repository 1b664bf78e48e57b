"""The interactive shell, with history and completion where Python has readline."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from fstore.api.errors import Error
from fstore.cli.terminal import say
from fstore.engine.parameters import parameters_of
from fstore.frontend.statements import Statement, statements
from fstore.frontend.tokens import tokenize
from fstore.views.names import CATALOGUE_TABLES, VIEW_FUNCTIONS
from fstore.views.session import Session

_HISTORY = Path("~/.fstore_history")


def shell(session: Session, execute: Callable[[Statement], None]) -> None:
    say("End a statement with ; and leave with Ctrl-D. Tab completes. FROM fe_operators(); lists the operators.")
    script = ""
    with _line_editing(session):
        while True:
            try:
                line = input("   ...> " if script else "fstore> ")
                if not script and line.strip(" ;").lower() in ("exit", "quit", ".exit", ".quit", "\\q"):
                    return None
                script += line + "\n" if script or line.strip() else ""
                if _is_complete(script):
                    whole, script = script, ""
                    for statement in statements(whole):
                        execute(statement)
            except Error as error:
                say(f"Error: {error}")
            except KeyboardInterrupt:
                script = ""
                say("")
            except EOFError:
                return say("")


def completions(session: Session, prefix: str) -> list[str]:
    """Operators, their parameters, views, tables, columns and keywords that start with `prefix`."""
    operators = session.registry.operators
    words = {f"{name}(" for name in (*operators, *VIEW_FUNCTIONS, *CATALOGUE_TABLES, "fe_numeric", "fe_categorical")}
    words |= {parameter.name for operator in operators.values() for parameter in parameters_of(operator).values()}
    words |= {*session.names.view_names(), *session.project.sources}
    words |= {name for view in session.catalog.views() for name in session.catalog.version(view).columns}
    known = "SELECT unnest([table_name, column_name]) FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal"
    words |= {
        word for (word,) in session.database.rows(f"{known} UNION SELECT upper(keyword_name) FROM duckdb_keywords()")
    }
    return sorted(word for word in words if word.lower().startswith(prefix.lower()) and word.strip("(").isidentifier())


def _is_complete(script: str) -> bool:
    try:
        return [token.word for token in tokenize(script)[-1:]] == [";"]
    except Error:  # inside a quote
        return False


@contextlib.contextmanager
def _line_editing(session: Session) -> Iterator[None]:
    try:
        import readline
    except ImportError:
        yield
        return
    matches: list[str] = []

    def complete(prefix: str, index: int) -> str | None:
        matches[:] = matches if index else completions(session, prefix)
        return matches[index] if index < len(matches) else None

    readline.set_completer(complete)
    readline.set_history_length(1000)
    readline.parse_and_bind("bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete")
    with contextlib.suppress(OSError):
        readline.read_history_file(_HISTORY.expanduser())
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            readline.write_history_file(_HISTORY.expanduser())
