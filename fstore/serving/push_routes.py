"""How the server keeps features fresh: `POST /push` and `/delete`, and catching up."""

import logging
import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from fstore.api.errors import Error
from fstore.ingest.following import Pushed
from fstore.ingest.pusher import Pusher
from fstore.serving.json_values import with_bytes
from fstore.serving.request_queue import RequestQueue
from fstore.serving.schemas import DeleteRequest, RowsRequest, described

_CATCH_UP_SECONDS = 1.0
_log = logging.getLogger("fstore.server")


def add_push_routes(app: FastAPI, queue: RequestQueue, token: str | None) -> None:
    answers = queue.answers
    pusher = Pusher(answers.applier.online)
    # A thread of their own, since a push waits while SQLite is being loaded, and lookups must not.
    thread = queue.closing.enter_context(ThreadPoolExecutor(1))
    if any(source.push for source in answers.session.project.sources.values()):
        _keep_catching_up(pusher, queue, thread)

    @app.post("/push/{source:path}", response_model=Pushed, **described(token, 400, 404, 413, 422, 503))
    async def push(request: Request, source: str, body: RowsRequest) -> Response:
        """Add rows to a source with `push = true`. They are stored, all or none, before the reply is sent."""

        def work() -> Response:
            pushed = pusher.push(source, with_bytes(body.rows, pusher.columns(source)))
            queue.metrics.pushed_rows.labels(pushed.source).inc(pushed.rows)
            answers.ages.clear()
            return JSONResponse(asdict(pushed))

        return queue.too_many(request, len(body.rows)) or await queue.respond(request, work, thread)

    @app.post("/delete/{source:path}", response_model=Pushed, **described(token, 400, 404, 413, 422, 503))
    async def delete(request: Request, source: str, body: DeleteRequest) -> Response:
        """Remove the rows of some keys from a source with `push = true`, offline and online."""

        def work() -> Response:
            return JSONResponse(asdict(pusher.delete(source, body.keys)))

        return queue.too_many(request, len(body.keys)) or await queue.respond(request, work, thread)


def _keep_catching_up(pusher: Pusher, queue: RequestQueue, pushing: Executor) -> None:
    """So that rows which an outage or a killed writer left out get online with no further push."""
    is_closed = threading.Event()

    def run() -> None:
        said = ""
        while not is_closed.wait(_CATCH_UP_SECONDS):
            try:
                if pusher.lagging():
                    pushing.submit(pusher.catch_up).result()
                said = ""
            except Error as error:
                if said != str(error):
                    _log.error("cannot tell whether the online store has all pushed rows: %s", said := str(error))

    thread = threading.Thread(target=run, name="fstore-catch-up", daemon=True)
    thread.start()
    queue.closing.callback(thread.join)
    queue.closing.callback(is_closed.set)
