"""The commands that take a version elsewhere."""

import sys
from pathlib import Path

import click

from fstore.cli.opening import open_session
from fstore.cli.terminal import out, path_or_url, say
from fstore.views.fitting import stored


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
    from fstore.shipping.export import exported
    from fstore.shipping.formatting import formatted

    session = open_session()
    query = exported(session, stored(ref, session), dialect, features_only)
    if dialect.lower() in ("duckdb", "postgres", "postgresql"):  # sqlglot has laid out the others
        query = formatted(query)
    if sys.stdout.isatty():
        out(f"{query};")
    else:
        click.echo(f"{query};".encode())  # as bytes, since click strips what looks like a colour code from text


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.option("-o", "--output", required=True, type=path_or_url, metavar="PATH", help="A new or empty folder.")
def bundle(ref: str, output: Path | str) -> None:
    """Write a project that holds one version and its upstreams, and no training data."""
    from fstore.shipping.bundle import notes_on, write_bundle

    if isinstance(output, str):
        raise click.UsageError("A bundle is a folder on a disk. Write it to one, and then upload it.")
    session = open_session()
    versions = write_bundle(session, stored(ref, session), output)
    say(f"Wrote {', '.join(version.ref for version in versions)} to {output}.")
    for note in notes_on(versions, session):
        say(note)
