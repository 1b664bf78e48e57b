"""`fstore init`."""

import shutil
from pathlib import Path

import click

from fstore.api.errors import Error
from fstore.cli.terminal import say
from fstore.project import HOME

_STARTER = Path(__file__).with_name("starter")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a small project that runs as it is."""
    files = [path.relative_to(_STARTER) for path in sorted(_STARTER.rglob("*")) if path.is_file()]
    if existing := next((folder / file for file in files if (folder / file).exists()), None):
        raise Error(f"{existing} already exists, and nothing was written. Choose an empty folder.")
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_STARTER / file, folder / file)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(f"{HOME}/\n", encoding="utf-8")
    say(f"Wrote a project in {folder}. Next, in that folder: fstore materialize")
