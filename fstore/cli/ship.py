"""The commands that take a version elsewhere."""

import sys
from pathlib import Path

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import answer, format_option, out, path_or_url


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.option(
    "--dialect",
    default="duckdb",
    show_default=True,
    help="duckdb or postgres. sqlglot's other dialects are offered, and untested.",
)
@click.option("--features-only", is_flag=True, help="Leave out the label, and what only the label needs.")
def export(ref: str, dialect: str, features_only: bool) -> None:
    """Print a version as one standalone SELECT, with its state inlined."""
    query = open_store().export(ref, dialect, features_only=features_only)
    if sys.stdout.isatty():
        out(f"{query};")
    else:
        click.echo(f"{query};".encode())  # as bytes, since click strips what looks like a colour code from text


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.option("-o", "--output", required=True, type=path_or_url, metavar="PATH", help="A new or empty folder.")
@format_option
def bundle(ref: str, output: Path | str, format: str) -> None:
    """Write a project that holds one version and its upstreams, and no training data."""
    if isinstance(output, str):
        raise click.UsageError("A bundle is a folder on a disk. Write it to one, and then upload it.")
    written = open_store().bundle(ref, output)
    answer(format, written, f"Wrote {', '.join(written['versions'])} to {output}.", *written["notes"])
