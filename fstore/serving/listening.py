"""Running the HTTP server on a socket."""

import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from fstore import logs, project
from fstore.api.errors import Error, require
from fstore.serving.limits import ServeSettings
from fstore.views.session import Session

TOKEN_VARIABLE = "FSTORE_TOKEN"
_CHECK_SECONDS = 0.25


def serve(session: Session, host: str, port: int, listening: Callable[[str], None], workers: int = 1) -> None:
    """Answer requests until interrupted. `listening` is told the URL first."""
    for module in ("uvicorn", "fastapi", "prometheus_client"):
        require(module, "serve")
    from fstore.serving.answers import Answers
    from fstore.serving.app import create_app
    from fstore.serving.guard import is_loopback

    token = os.environ.get(TOKEN_VARIABLE) or None
    if token is None and not is_loopback(host):
        raise Error(f"{host} is open to other machines, so it needs a token. Set {TOKEN_VARIABLE} to a long secret.")
    if workers > 1 and session.project.root is None:
        raise Error("a store in memory cannot be shared by several workers. Connect to a folder.")
    if workers > 1:  # so that a wrong setting ends the server, and not each worker again and again
        ServeSettings.of(session.project)
        Answers(session).applier.online.backend.close()
    app = create_app(session, token) if workers == 1 else None
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise Error(f"cannot listen at {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listening(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        if app:
            _run(app, listener)
            return
        with tempfile.TemporaryDirectory(prefix="fstore-metrics-") as metrics:
            given = (session.root, session.project.env, session.plugins, token, listener, metrics, logs.is_json())
            _keep_running(workers, partial(multiprocessing.get_context("spawn").Process, target=_work, args=given))


@contextmanager
def _at_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: stop())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _keep_running(count: int, new_worker: Callable[[], BaseProcess]) -> None:
    """Replace each worker that ends, until SIGTERM. This process answers nothing, so no request can end it."""
    workers, is_stopping = [new_worker() for _ in range(count)], threading.Event()
    with _at_sigterm(is_stopping.set):
        try:
            for worker in workers:
                worker.start()
            while not is_stopping.wait(_CHECK_SECONDS):
                for at, worker in enumerate(workers):
                    if not worker.is_alive():
                        logs.logger.error(
                            "worker %s ended with status %s, and is replaced", worker.pid, worker.exitcode
                        )
                        workers[at] = new_worker()
                        workers[at].start()
        finally:
            running = [worker for worker in workers if worker.is_alive()]
            for worker in running:
                worker.terminate()
            for worker in running:
                worker.join()


def _run(app: Any, listener: socket.socket) -> None:
    """At SIGTERM, stop accepting, finish what was accepted, and return."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False, access_log=False))
    # Once it has finished, uvicorn raises the signal again for the handler that it found.
    with _at_sigterm(lambda: setattr(server, "should_exit", True)):
        server.run([listener])


def _work(
    root: Path,
    env: str | None,
    plugins: Sequence[object],
    token: str | None,
    listener: socket.socket,
    metrics: str,
    logs_json: bool,
) -> None:
    """One of several workers. It ends when their parent does, even if that is killed."""
    from fstore.serving.app import create_app
    from fstore.serving.metrics import share_through

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    share_through(metrics)
    logs.use_json(logs_json)
    threading.Thread(target=follow_parent, daemon=True).start()
    with suppress(KeyboardInterrupt), closing(Session(project.load(root, env), plugins)) as session:
        _run(create_app(session, token), listener)
