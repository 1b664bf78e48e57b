"""`fstore init`."""

from pathlib import Path

import click

import fstore
from fstore.cli.terminal import answer, format_option


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--from", "source", metavar="FILE", type=click.Path(path_type=Path), help="Write a view for this file.")
@click.option("--label", metavar="COLUMN", help="The file's column to predict.")
@format_option
def init(folder: Path, source: Path | None, label: str | None, format: str) -> None:
    """Write a small project that runs as it is.

    With --from, its view has an operator for each column of the file, and a comment that says why.
    """
    fstore.init(folder, source=source, label=label)
    is_here = folder.resolve() == Path.cwd().resolve()
    written = (
        "Wrote a project in this folder. Next" if is_here else f"Wrote a project in {folder}. Next, in that folder"
    )
    message = f"{written}: {'read sql/features.sql, and run ' if source else ''}fstore materialize"
    answer(format, {"folder": str(folder.resolve())}, message)
