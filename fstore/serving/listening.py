"""Running the HTTP server on a socket."""

import os
import socket
from collections.abc import Callable

from fstore.api.errors import Error, require
from fstore.views.session import Session

TOKEN_VARIABLE = "FSTORE_TOKEN"


def serve(session: Session, host: str, port: int, listening: Callable[[str], None]) -> None:
    """Answer requests until interrupted. `listening` is told the URL first."""
    uvicorn, *_ = (require(module, "serve") for module in ("uvicorn", "fastapi", "prometheus_client"))
    from fstore.serving.app import create_app
    from fstore.serving.guard import is_loopback

    token = os.environ.get(TOKEN_VARIABLE) or None
    if token is None and not is_loopback(host):
        raise Error(f"{host} is open to other machines, so it needs a token. Set {TOKEN_VARIABLE} to a long secret.")
    app = create_app(session, token)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Error(f"cannot listen at {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listening(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])
