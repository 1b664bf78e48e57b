"""The store that a command works on."""

from pathlib import Path

import click

import fstore
from fstore.api.errors import Error
from fstore.project import HOME, SETTINGS, is_project


def open_store(project_needed: bool = True) -> fstore.Store:
    """The project named by -p, or around the working directory. It is closed when the command ends."""
    context, here = click.get_current_context(), Path.cwd()
    folder = context.find_root().params["project"]
    if folder is None:
        above = (parent for parent in here.parents if (parent / SETTINGS).is_file() or (parent / HOME).is_dir())
        folder = here if is_project(here) else next(above, None)
    if project_needed and (folder is None or (folder.is_dir() and not is_project(folder))):
        raise Error(
            f"{folder or here} is not an fstore project: it has no sql/ or {SETTINGS}. Use -p FOLDER, or fstore init."
        )
    return context.with_resource(fstore.connect(folder, env=context.find_root().params["env"]))
