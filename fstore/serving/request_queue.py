"""What the routes share: the queue of work, refusals, and the metrics that count every reply."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Literal, TypeVar

from fastapi import Request, Response
from pydantic_core import to_json

from fstore.api.errors import Error
from fstore.ingest.pusher import UnknownSourceError
from fstore.online.backend import NotOwnerError, OnlineError
from fstore.serving.answers import Answers, Reply, UnknownViewError
from fstore.serving.bodies import ARROW, as_arrow, as_columns
from fstore.serving.limits import ServeSettings
from fstore.serving.metrics import Metrics
from fstore.serving.recorder import Recorder
from fstore.serving.request_log import LOGGED, id_of
from fstore.serving.status import Gauges
from fstore.state.storage import StorageError
from fstore.values import FieldError
from fstore.values.forms import Convert
from fstore.views.session import Session

T = TypeVar("T")
ReplyForm = Literal["rows", "columns", "arrow"]
_ROUTES = (
    "features",
    "apply",
    "push",
    "delete",
    "health",
    "ready",
    "metrics",
    "openapi.json",
    "explain",
    "pages",
    "forms",
    "status",
    "docs",
)
_THREADS = 8
_log = logging.getLogger("fstore.server")


class BusyError(Error):
    pass


class RequestQueue:
    def __init__(self, session: Session) -> None:
        self.limits, self.answers = ServeSettings.of(session.project), Answers(session)
        self.closing = ExitStack()
        """What must stop when the server does."""
        self.metrics = metrics = Metrics(Gauges(self.answers))
        if self.limits.log:
            self.answers.recorder = Recorder(session.served, self.limits, metrics.log_rows, metrics.log_dropped_rows)
            self.closing.callback(self.answers.recorder.close)
        self._threads, self._waiting = ThreadPoolExecutor(_THREADS), 0

    def close(self) -> None:
        self._threads.shutdown()
        self.closing.close()
        self.answers.applier.close()

    async def in_thread(self, work: Callable[[], T], threads: Executor | None = None) -> T:
        """Raises `BusyError` if the queue is full."""
        if self._waiting >= self.limits.max_queue:
            raise BusyError(f"the server is busy with {self._waiting:,} requests. Try again shortly.")
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(threads or self._threads, work)
        finally:
            self._waiting -= 1

    def refusal(self, request: Request, code: int, message: str, fields: Mapping[str, str] | None = None) -> Response:
        self.metrics.requests(_route(request), code).inc()
        body = {"detail": message, "fields": fields} if fields else {"detail": message}
        # A message may quote half of a surrogate pair, which only an escape can spell.
        return Response(json.dumps(body), code, media_type="application/json")

    def too_many(self, request: Request, size: int) -> Response | None:
        if size <= (most := self.limits.max_rows):
            return None
        return self.refusal(request, 413, f"{size:,} rows were sent, and the limit is {most:,}. Send fewer at a time.")

    async def answer(
        self, request: Request, size: int, work: Callable[[], Awaitable[Reply]], form: ReplyForm = "rows"
    ) -> Response:
        """Do the work for a request of so many rows, and turn its result or its error into a reply."""
        route, started, metrics = _route(request), time.perf_counter(), self.metrics
        if refusal := self.too_many(request, size):
            return refusal
        try:
            reply = await work()
            ages = reply.pop("ages", None)  # in a header, since a strict client would refuse a new field
            content = self._content(reply, form)
        except Exception as error:
            return self._failure(request, error)
        metrics.count_reply(route, reply, time.perf_counter() - started)
        if LOGGED in request.scope:
            request.scope[LOGGED] |= {"version": reply["version"], "rows": size}
        kind = ARROW if form == "arrow" else "application/json"
        return Response(content, headers={"Fstore-Data-Age": ages} if ages else None, media_type=kind)

    def _content(self, reply: Reply, form: ReplyForm) -> bytes:
        ref, rows, status = reply["version"], reply["rows"], reply["status"]
        if form == "arrow":
            return as_arrow(rows, self.answers.version(ref).columns, {"version": ref, "status": json.dumps(status)})
        if converters := self.answers.converters(ref):
            reply["rows"] = rows = [row and _converted(row, converters) for row in rows]
        if form == "columns":
            reply = {
                "version": ref,
                "columns": as_columns(rows, [*self.answers.version(ref).columns]),
                "status": status,
            }
        return to_json(reply, inf_nan_mode="null", bytes_mode="base64")

    async def respond(
        self, request: Request, work: Callable[[], Response], threads: Executor | None = None
    ) -> Response:
        """Do work that makes its own reply, and turn its error into one."""
        try:
            response = await self.in_thread(work, threads)
        except Exception as error:
            return self._failure(request, error)
        self.metrics.requests(_route(request), 200).inc()
        return response

    def _failure(self, request: Request, error: Exception) -> Response:
        if isinstance(error, BusyError):
            refusal = self.refusal(request, 503, str(error))
            refusal.headers["Retry-After"] = "1"
            return refusal
        if isinstance(error, OnlineError | StorageError | NotOwnerError):
            _log.error("%s %r: %s", request.method, request.url.path, error, extra=id_of(request.scope))
            return self.refusal(request, 503, str(error))
        if isinstance(error, Error):
            code = 404 if isinstance(error, UnknownViewError | UnknownSourceError) else 422
            return self.refusal(request, code, str(error), _bad_fields(error))
        _log.error("%s %r failed", request.method, request.url.path, exc_info=error, extra=id_of(request.scope))
        return self.refusal(request, 500, "the server failed. Its log has the cause.")


def _bad_fields(error: BaseException | None) -> Mapping[str, str]:
    """What is wrong with each field, though the error that said so has since been put in other words."""
    while error:
        if isinstance(error, FieldError) and error.fields:
            return error.fields
        error = error.__context__
    return {}


def _route(request: Request) -> str:
    """A label for the metrics, from a fixed set, so that clients cannot make them grow."""
    first = request.scope["path"].removeprefix("/").partition("/")[0]
    return first if first in _ROUTES else "other"


def _converted(row: dict[str, Any], converters: Mapping[str, Convert]) -> dict[str, Any]:
    return row | {name: convert(row[name]) for name, convert in converters.items() if row.get(name) is not None}
