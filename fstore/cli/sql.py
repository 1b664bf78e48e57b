"""`fstore sql`."""

import sys
from pathlib import Path

import click

from fstore.cli.opening import open_session
from fstore.cli.terminal import emit, output_option, progress, rows_format_option, say
from fstore.frontend.statements import Statement, definition, statements
from fstore.frontend.tokens import word_at
from fstore.lifecycle.statements import run
from fstore.project import read_text
from fstore.views.session import Session

_SILENT = {
    "CREATE",
    "DROP",
    "ALTER",
    "SET",
    "RESET",
    "USE",
    "INSERT",
    "UPDATE",
    "DELETE",
    "COPY",
    "ATTACH",
    "DETACH",
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "LOAD",
}


@click.command()
@click.argument("query", required=False)
@click.option("-f", "--file", type=click.Path(path_type=Path), help="Run the statements in this file.")
@rows_format_option
@output_option
def sql(query: str | None, file: Path | None, format: str | None, output: Path | str | None) -> None:
    """Run SQL, in or out of a project, and print the last result.

    With no QUERY it reads standard input, which on a terminal is a shell.
    """
    if query is not None and file:
        raise click.UsageError("Give a QUERY or --file, not both.")
    session = open_session(project_needed=False)
    if query is None and file is None and sys.stdin.isatty():
        from fstore.cli.shell import shell

        shell(session, lambda statement: execute(session, statement, format, None))
        return
    script = read_text(file, str(file)) if file else sys.stdin.read() if query is None else query
    found = statements(script, str(file) if file else None)
    for statement in found:
        execute(session, statement, format, output, shown=statement is found[-1])


def execute(
    session: Session, statement: Statement, format: str | None, output: Path | str | None, shown: bool = True
) -> None:
    with progress(session, "Fitting"):
        result = run(session, statement)
    if view := definition(statement):
        say(f"{view.name} is {session.catalog.version(view.name).ref}.")
    returns = word_at(statement.nodes, 0) not in _SILENT or any(node.word == "RETURNING" for node in statement.nodes)
    if shown and returns and result is not None:
        emit(session, result, format, output)
