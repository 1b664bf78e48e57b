"""`fstore sql`."""

import sys
from pathlib import Path

import click
import duckdb

from fstore import Store, Version
from fstore.cli.opening import open_store
from fstore.cli.terminal import emit, output_option, progress, rows_format_option, say
from fstore.project import read_text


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
    store = open_store(project_needed=False)
    if query is None and file is None and sys.stdin.isatty():
        from fstore.cli.shell import shell

        shell(store, lambda script: _execute(store, script, format))
        return
    script = read_text(file, str(file)) if file else sys.stdin.read() if query is None else query
    last = None
    with progress(store, "Fitting"):
        for last in store.script(script, str(file) if file else None):
            _tell(last)
    if isinstance(last, duckdb.DuckDBPyRelation):
        emit(store, last, format, output)


def _execute(store: Store, script: str, format: str | None) -> None:
    """Run a script, and print every result."""
    outcomes = store.script(script)
    while True:
        with progress(store, "Fitting"):
            outcome = next(outcomes, False)
        if outcome is False:
            return
        _tell(outcome)
        if isinstance(outcome, duckdb.DuckDBPyRelation):
            emit(store, outcome, format)


def _tell(outcome: object) -> None:
    if isinstance(outcome, Version):
        say(f"{outcome.view} is {outcome.ref}.")
