"""What commands print. Data goes to standard output, all else to standard error."""

import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click
import duckdb

from fstore.engine.database import errors_at
from fstore.files import is_url, shown, stream, write
from fstore.views.session import Session

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SHOWN_ROWS = 40
_CUT_SHORT = re.compile(r"\d shown\)")
"""What DuckDB writes under a table from which it left out rows or columns."""

format_option = click.option("--format", type=click.Choice(["table", "json"]), default="table", show_default=True)
rows_format_option = click.option(
    "--format",
    type=click.Choice(["table", "csv", "json"]),
    help="By default a table, or what the output file's suffix says.",
)


def path_or_url(text: str) -> Path | str:
    """A URL stays text, since a Path would merge its slashes."""
    return text if is_url(text) else Path(text)


output_option = click.option(
    "-o", "--output", type=path_or_url, metavar="PATH", help="Write a .parquet, .csv or .json file instead."
)


def harmless(text: object) -> str:
    """Text with its control characters spelt out, so that data cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(message: object) -> None:
    print(harmless(message), file=sys.stderr)  # not click.echo, which would bypass a live progress line


def out(text: object = "") -> None:
    click.echo(harmless(text))


def print_columns(rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    """Short rows, aligned."""
    cells = [["" if cell is None else harmless(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def emit(
    session: Session, relation: duckdb.DuckDBPyRelation, format: str | None, output: Path | str | None = None
) -> None:
    """Print a result, or write it to a file."""
    connection = session.database.connection
    with errors_at(None):
        if output is None and format in (None, "table"):
            with progress(session, "Running"):
                table = _as_table(relation)
            click.echo(harmless(table))
            if _CUT_SHORT.search(table):
                say("Only part of the result is shown. For all of it, add --format csv, or -o FILE.")
            return
        relation.create_view("__fe_result")
        if output is None:
            stream(connection, "FROM __fe_result", format or "csv", sys.stdout.buffer)
            sys.stdout.flush()
            return
        with progress(session, f"Writing {shown(output)}"):
            rows = write(connection, "FROM __fe_result", output, None if format == "table" else format)
        say(f"Wrote {rows:,} rows to {shown(output)}.")


def _as_table(relation: duckdb.DuckDBPyRelation) -> str:
    if relation.columns == ["explain_key", "explain_value"]:
        return "\n".join(plan for _, plan in relation.fetchall())
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    with redirect_stdout(io.StringIO()) as captured:
        relation.show(max_width=width, max_rows=_SHOWN_ROWS)
    return captured.getvalue().rstrip("\n")


@contextmanager
def progress(session: Session, step: str = "Working") -> Iterator[None]:
    """On a terminal, show the current step, how far DuckDB is with its query, and the time so far."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, ProgressColumn, SpinnerColumn, Task, TextColumn, TimeElapsedColumn
    from rich.text import Text

    connection = session.database.connection

    class Share(ProgressColumn):
        def render(self, task: Task) -> Text:
            done = connection.query_progress()
            return Text(f"{done:.0f}%" if done > 0 else "")

    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), Share(), TimeElapsedColumn())
    before = session.report
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task(harmless(step), total=None)
        session.report = lambda step: display.update(task, description=harmless(step))
        try:
            yield
        finally:
            session.report = before
