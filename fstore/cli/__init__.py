"""The `fstore` command. Each command's module is imported when it runs, which keeps start-up short."""

import importlib
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from fstore import logs
from fstore.api.errors import CheckFailedError, Error, Notice, Warning
from fstore.cli.terminal import log_format_option, say

_MODULES = {
    "init": "init",
    "suggest": "suggest",
    "sql": "sql",
    "validate": "production",
    "plan": "production",
    "fit": "build",
    "materialize": "build",
    "apply": "build",
    "list": "browse",
    "show": "browse",
    "diff": "browse",
    "operators": "browse",
    "search": "inspecting",
    "lineage": "inspecting",
    "explain": "inspecting",
    "audit": "inspecting",
    "monitor": "monitor",
    "report": "monitor",
    "serve": "serve",
    "push": "fresh",
    "delete": "fresh",
    "consume": "fresh",
    "skew": "fresh",
    "status": "status",
    "export": "ship",
    "bundle": "ship",
    "promote": "production",
    "rollback": "production",
    "retire": "production",
    "dataset": "production",
    "gc": "production",
    "forget": "production",
    "drop": "production",
    "backup": "backup",
    "restore": "backup",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"fstore.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, "list_views" if cmd_name == "list" else cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", Warning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except Error as error:
                _say_error(ctx, error, f"Error: {error}")
                ctx.exit(3 if isinstance(error, CheckFailedError) else 1)
            except BrokenPipeError:  # as after `| head`; without this, Python complains again as it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            except OSError as error:
                _say_error(ctx, error, f"Error: {error.filename or 'a file'}: {error.strerror or error}.")
                ctx.exit(1)


def _say_error(ctx: click.Context, error: Exception, message: str) -> None:
    """The message may quote a value, so it is no part of the event."""
    if logs.is_json():
        logs.logger.error("%s failed", ctx.invoked_subcommand, extra={"fields": {"error": type(error).__name__}})
    say(message)


def _show_warning(message: object, category: type, *_: object, **__: object) -> None:
    say(f"{'Note' if issubclass(category, Notice) else 'Warning'}: {message}")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-p",
    "--project",
    type=click.Path(path_type=Path),
    help="The project's folder; by default the working directory or the nearest project above it.",
)
@click.option("--env", metavar="NAME", help="An environment, with stored things of its own; by default FSTORE_ENV.")
@log_format_option
@click.version_option(package_name="fstore")
def main(project: Path | None, env: str | None) -> None:
    """A feature store that you drive with SQL.

    Exit status: 0 done, 1 error, 2 usage, 3 a check failed or the audit found something.
    """
