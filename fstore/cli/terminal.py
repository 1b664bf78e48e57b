"""What commands print. Data goes to standard output, all else to standard error."""

import dataclasses
import io
import json
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click
import duckdb

from fstore import logs
from fstore.engine.database import errors_at
from fstore.files import is_url, shown
from fstore.state.catalog import plain
from fstore.store import Store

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


def _set_log_format(context: click.Context, _: object, format: str | None) -> None:
    if format:
        logs.use_json(format == "json")
        context.find_root().call_on_close(lambda: logs.use_json(False))


log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    envvar="FSTORE_LOG_FORMAT",
    expose_value=False,
    callback=_set_log_format,
    help="With json, write a line for each request, load, promotion and error; by default FSTORE_LOG_FORMAT.",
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
    print(harmless(message), file=sys.stderr, flush=True)  # not click.echo, which would bypass a live progress line


def out(text: object = "") -> None:
    click.echo(harmless(text))


def print_columns(rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    """Short rows, aligned."""
    cells = [["" if cell is None else harmless(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_json(value: Any) -> None:
    """Records, such as runs, become objects."""

    def fields(one: Any) -> Any:
        return vars(one) if dataclasses.is_dataclass(one) else one

    document = [fields(one) for one in value] if isinstance(value, list) else fields(value)
    click.echo(json.dumps(json.loads(plain.to_json(document)), indent=2))


def answer(format: str, value: Any, *lines: str) -> None:
    """Say what a command did, or print it as JSON."""
    if format == "json":
        print_json(value)
    else:
        say("\n".join(lines))


def emit(store: Store, relation: duckdb.DuckDBPyRelation, format: str | None, output: Path | str | None = None) -> None:
    """Print a result, or write it to a file."""
    if output is not None:
        with progress(store, f"Writing {shown(output)}"):
            rows = store.write(relation, output, None if format == "table" else format)
        say(f"Wrote {rows:,} rows to {shown(output)}.")
    elif format in (None, "table"):
        with errors_at(None), progress(store, "Running"):
            table = _as_table(relation)
        click.echo(harmless(table))
        if _CUT_SHORT.search(table):
            say("Only part of the result is shown. For all of it, add --format csv, or -o FILE.")
    else:
        store.write(relation, sys.stdout.buffer, format)
        sys.stdout.flush()


def _as_table(relation: duckdb.DuckDBPyRelation) -> str:
    if relation.columns == ["explain_key", "explain_value"]:
        return "\n".join(plan for _, plan in relation.fetchall())
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    with redirect_stdout(io.StringIO()) as captured:
        relation.show(max_width=width, max_rows=_SHOWN_ROWS)
    return captured.getvalue().rstrip("\n")


@contextmanager
def progress(store: Store, step: str = "Working") -> Iterator[None]:
    """On a terminal, show the current step, how far DuckDB is with its query, and the time so far."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, ProgressColumn, SpinnerColumn, Task, TextColumn, TimeElapsedColumn
    from rich.text import Text

    class Share(ProgressColumn):
        def render(self, task: Task) -> Text:
            done = percent_done()
            return Text(f"{done:.0f}%" if done > 0 else "")

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), Share(), TimeElapsedColumn())
    display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    with store.reporting(lambda step: display.update(task, description=harmless(step))) as percent_done, display:
        task = display.add_task(harmless(step), total=None)
        yield
