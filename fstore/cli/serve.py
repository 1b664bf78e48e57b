"""The command that serves features over HTTP."""

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import log_format_option, say
from fstore.serving.listening import TOKEN_VARIABLE


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help=f"Any but loopback needs {TOKEN_VARIABLE}.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="Processes; one for each core.")
@log_format_option
def serve(host: str, port: int, workers: int) -> None:
    """Serve the project's stored versions over HTTP.

    If FSTORE_TOKEN is set, clients must send it as a bearer token.
    """
    open_store().serve(host, port, workers=workers, listening=lambda url: say(f"Serving at {url}"))
