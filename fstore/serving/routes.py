"""The routes that serve views, and those that say how the server is."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from fstore.api.errors import Error
from fstore.serving.answers import Reply
from fstore.serving.bodies import ARROW, ArrowRequest, with_context
from fstore.serving.request_queue import BusyError, ReplyForm, RequestQueue
from fstore.serving.schemas import ApplyReply, ApplyRequest, ColumnsReply, FeaturesReply, FeaturesRequest, described

_ARROW = ARROW.encode()


def add_view_routes(app: FastAPI, queue: RequestQueue, token: str | None) -> None:
    on_views = described(token, 400, 404, 413, 422, 503)

    @app.post("/features/{view:path}", response_model=FeaturesReply, **on_views)
    async def features(request: Request, view: str, body: FeaturesRequest) -> Response:
        """Look up keys in the online store. The view is such as `v`, `v@2` or `v@prod`."""
        work = partial(queue.answers.features, view, body.keys, body.as_of)
        return await queue.answer(request, len(body.keys), partial(queue.in_thread, work))

    arrow = {"content": {ARROW: {"schema": {"type": "string", "format": "binary"}}}}
    also = {"requestBody": arrow, "responses": {"200": arrow}}

    @app.post("/apply/{view:path}", response_model=ApplyReply | ColumnsReply, openapi_extra=also, **on_views)
    async def apply(request: Request, view: str, body: ApplyRequest) -> Response:
        """Turn rows into features, joining from the online store. A row that the view filters out comes back null."""
        return await _apply(queue, request, view, body)


async def _apply(queue: RequestQueue, request: Request, view: str, body: ApplyRequest | ArrowRequest) -> Response:
    async def work() -> Reply:
        answers, rows = queue.answers, with_context(body.given_rows(), body.context)
        return answers.apply_at_once(view, rows) or await queue.in_thread(partial(answers.apply, view, rows))

    form: ReplyForm = "columns" if isinstance(body, ArrowRequest) or body.rows is None else "rows"
    accepted = next((value for name, value in request.scope["headers"] if name == b"accept"), b"")
    if _ARROW in accepted or (isinstance(body, ArrowRequest) and b"application/json" not in accepted):
        form = "arrow"
    return await queue.answer(request, body.size, work, form)


@dataclass
class QuickApply:
    """Takes a well-formed `/apply` past FastAPI's routing, which costs more than a row does. It reads Arrow too."""

    app: ASGIApp
    queue: RequestQueue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body: ApplyRequest | ArrowRequest | None = None
        is_apply = scope.get("method") == "POST" and scope["path"].startswith("/apply/")
        if is_apply and (b"content-type", b"application/json") in scope["headers"]:
            with suppress(ValidationError):  # the route says what is wrong
                body = ApplyRequest.model_validate_json(scope["fstore.body"])
        elif is_apply and (b"content-type", _ARROW) in scope["headers"]:
            try:
                body = ArrowRequest.read(scope["fstore.body"])
            except Error as error:
                return await self.queue.refusal(Request(scope), 422, str(error))(scope, receive, send)
        if body is None:
            return await self.app(scope, receive, send)
        reply = await _apply(self.queue, Request(scope), scope["path"].removeprefix("/apply/"), body)
        return await reply(scope, receive, send)


def add_status_routes(app: FastAPI, queue: RequestQueue, token: str | None) -> None:
    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str]:
        """Whether the server is up. It needs no token, and answers HEAD too."""
        return {"status": "ok"}

    @app.get("/ready", **described(token, 503))
    async def ready(request: Request) -> Response:
        """Whether every alias can be served."""
        try:
            faults = await queue.in_thread(queue.answers.unservable_aliases)
        except BusyError as error:
            return queue.refusal(request, 503, str(error))
        if faults:
            return queue.refusal(
                request, 503, " ".join(f"{ref} cannot be served: {why}" for ref, why in faults.items())
            )
        return JSONResponse({"status": "ready"})

    @app.get("/metrics", response_class=PlainTextResponse, **described(token))
    async def metrics() -> Response:
        """Counts and times, in Prometheus' text format."""
        text = await asyncio.to_thread(queue.metrics.text)  # it asks the stores and the broker
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)
