"""The commands that copy a store."""

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import answer, format_option
from fstore.files import shown
from fstore.state.backup import Copied


@click.command()
@click.argument("destination", metavar="DEST")
@format_option
def backup(destination: str, format: str) -> None:
    """Copy all that cannot be made again to a new folder or URL.

    Others may go on writing meanwhile.
    """
    copied = open_store().backup(destination)
    answer(format, copied, f"Backed up {_counted(copied)} to {shown(destination)}.")


@click.command()
@click.argument("source")
@format_option
def restore(source: str, format: str) -> None:
    """Fill an empty store, embedded or a team's, from a backup."""
    copied = open_store().restore(source)
    answer(format, copied, f"Restored {_counted(copied)}.", "Now run: fstore materialize --online --take-over")


def _counted(copied: Copied) -> str:
    return f"{copied.versions:,} versions, {copied.pushed_rows:,} pushed rows and {copied.datasets:,} datasets"
