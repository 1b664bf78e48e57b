"""The command that serves features over HTTP."""

import os
import socket

import click

from fstore.api.errors import Error, require
from fstore.cli.opening import open_session
from fstore.cli.terminal import say

TOKEN_VARIABLE = "FSTORE_TOKEN"


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help=f"Any but loopback needs {TOKEN_VARIABLE}.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
def serve(host: str, port: int) -> None:
    """Serve the project's stored versions over HTTP.

    If FSTORE_TOKEN is set, clients must send it as a bearer token.
    """
    uvicorn, *_ = (require(module, "serve") for module in ("uvicorn", "fastapi", "prometheus_client"))
    from fstore.serving.app import create_app
    from fstore.serving.guard import is_loopback

    token = os.environ.get(TOKEN_VARIABLE) or None
    if token is None and not is_loopback(host):
        raise Error(f"{host} is open to other machines, so it needs a token. Set {TOKEN_VARIABLE} to a long secret.")
    app = create_app(open_session(), token)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Error(f"cannot listen at {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        say(f"Serving at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])
