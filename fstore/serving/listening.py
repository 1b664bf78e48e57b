"""Running the HTTP server on a socket."""

import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from fstore import project
from fstore.api.errors import Error, require
from fstore.views.session import Session

TOKEN_VARIABLE = "FSTORE_TOKEN"


def serve(session: Session, host: str, port: int, listening: Callable[[str], None], workers: int = 1) -> None:
    """Answer requests until interrupted. `listening` is told the URL first."""
    for module in ("uvicorn", "fastapi", "prometheus_client"):
        require(module, "serve")
    from fstore.serving.app import create_app
    from fstore.serving.guard import is_loopback

    token = os.environ.get(TOKEN_VARIABLE) or None
    if token is None and not is_loopback(host):
        raise Error(f"{host} is open to other machines, so it needs a token. Set {TOKEN_VARIABLE} to a long secret.")
    if workers > 1 and session.project.root is None:
        raise Error("a store in memory cannot be shared by several workers. Connect to a folder.")
    app = create_app(session, token)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise Error(f"cannot listen at {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listening(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        given = (session.root, session.project.env, session.plugins, token, listener)
        others = [multiprocessing.get_context("spawn").Process(target=_work, args=given) for _ in range(workers - 1)]
        for other in others:
            other.start()
        try:
            _run(app, listener, others)
        finally:
            for other in others:
                other.terminate()
                other.join()


def _run(app: Any, listener: socket.socket, others: Sequence[BaseProcess] = ()) -> None:
    """At SIGTERM, stop accepting, finish what was accepted, and return."""
    import uvicorn

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            for other in others:
                other.terminate()
            await super().shutdown(sockets)

    server = Server(uvicorn.Config(app, log_level="warning", proxy_headers=False, access_log=False))
    if threading.current_thread() is not threading.main_thread():
        server.run([listener])
        return
    # Once it has finished, uvicorn raises the signal again for the handler that it found.
    before = signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    try:
        server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, before)


def _work(root: Path, env: str | None, plugins: Sequence[object], token: str | None, listener: socket.socket) -> None:
    """A further worker. It ends when the first does, even if that is killed."""
    from fstore.serving.app import create_app

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow_parent, daemon=True).start()
    with suppress(KeyboardInterrupt), closing(Session(project.load(root, env), plugins)) as session:
        _run(create_app(session, token), listener)
