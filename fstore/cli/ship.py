"""The commands that take a version elsewhere."""

from pathlib import Path

import click

from fstore.cli.opening import open_session
from fstore.cli.terminal import say
from fstore.views.fitting import stored


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.option(
    "--dialect",
    default="duckdb",
    show_default=True,
    help="duckdb or postgres. sqlglot's other dialects are offered, and untested.",
)
def export(ref: str, dialect: str) -> None:
    """Print a version as one standalone SELECT, with its state inlined."""
    from fstore.shipping.export import exported

    session = open_session()
    click.echo(exported(session, stored(ref, session), dialect) + ";")


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="A new or empty folder.")
def bundle(ref: str, output: Path) -> None:
    """Write a project that holds one version and its upstreams, and no training data."""
    from fstore.shipping.bundle import notes_on, write_bundle

    session = open_session()
    versions = write_bundle(session, stored(ref, session), output)
    say(f"Wrote {', '.join(version.ref for version in versions)} to {output}.")
    for note in notes_on(versions, session):
        say(note)
