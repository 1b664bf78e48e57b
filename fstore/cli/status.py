"""The command for whoever is on call."""

import datetime as dt
import json
from dataclasses import asdict

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import format_option, out, print_columns
from fstore.serving.status import sections


@click.command()
@format_option
def status(format: str) -> None:
    """Say whether each alias can be served, how fresh it is, what lags and what failed last.

    The exit status is 3 if someone should act.
    """
    found = open_store().status()
    if format == "json":
        click.echo(json.dumps(asdict(found), indent=2, default=dt.datetime.isoformat))
    else:
        for title, rows in sections(found).items():
            out(title)
            print_columns(rows, "  ")
        out("\n  ".join(["To act on", *found.problems]) if found.problems else "Nothing to act on.")
    if found.problems:
        click.get_current_context().exit(3)
