"""The HTTP routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from decimal import Decimal
from importlib.metadata import version
from typing import Any, Literal

import prometheus_client as prometheus
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from fstore.api.errors import Error
from fstore.serving.answers import Answers, UnknownViewError
from fstore.serving.backend import OnlineError
from fstore.serving.guard import Guard, Limits
from fstore.serving.online import Status
from fstore.views.session import Session

_ROUTES = ("features", "apply", "health", "metrics", "openapi.json")
_REFUSALS = {
    400: "The body is not UTF-8.",
    401: "The bearer token is missing or wrong.",
    403: "The server has no token, and the request is not addressed to localhost.",
    404: "There is no such view or version.",
    413: "The request is over `max_rows` or `max_bytes`.",
    422: "A field is wrong, which `detail` names, or the view cannot answer for one request.",
    503: "The online store is down, or lacks the version.",
}


class Refusal(BaseModel):
    detail: str


class FeaturesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    keys: list[dict[str, Any]]
    as_of: str | None = None


class ApplyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    rows: list[dict[str, Any]]


class FeaturesReply(BaseModel):
    version: str
    rows: list[dict[str, Any]]
    status: list[Status]


class LookupReply(BaseModel):
    version: str
    key: dict[str, Any]
    status: Status


class ApplyReply(BaseModel):
    version: str
    rows: list[dict[str, Any] | None]
    status: list[Status | Literal["filtered"]]
    lookups: list[list[LookupReply]]


def create_app(session: Session, token: str | None = None) -> FastAPI:
    """Without a token, it answers only requests that are addressed to this machine."""
    limits, answers = Limits.of(session.project), Answers(session)
    worker = ThreadPoolExecutor(1)  # a session serves one thread, and /health must not wait for it
    registry = prometheus.CollectorRegistry()
    requests = prometheus.Counter("fstore_requests", "Requests answered", ["route", "code"], registry=registry)
    seconds = prometheus.Histogram(
        "fstore_request_seconds",
        "Time to answer",
        ["route"],
        buckets=[2**n / 4000 for n in range(14)],
        registry=registry,
    )
    rows = prometheus.Counter("fstore_rows", "Rows answered", ["route", "version", "status"], registry=registry)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        worker.shutdown()
        answers.applier.close()

    app = FastAPI(
        title="fstore",
        version=version("fstore"),
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    def refusal(request: Request, code: int, message: str) -> Response:
        requests.labels(_route(request), code).inc()
        return JSONResponse({"detail": message.encode(errors="replace").decode()}, code)

    app.add_middleware(Guard, token=token, limits=limits, refuse=refusal)

    async def answer(request: Request, size: int, work: Callable[[], dict[str, Any]]) -> Response:
        route = _route(request)
        if size > limits.max_rows:
            return refusal(
                request, 413, f"{size:,} rows were sent, and the limit is {limits.max_rows:,}. Send fewer at a time."
            )
        started = time.perf_counter()
        try:
            reply = await asyncio.get_running_loop().run_in_executor(worker, work)
            content = _json(reply)
        except Error as error:
            code = 404 if isinstance(error, UnknownViewError) else 503 if isinstance(error, OnlineError) else 422
            return refusal(request, code, str(error))
        except UnicodeError:
            return refusal(request, 422, "a field holds half of a surrogate pair, which is not text.")
        seconds.labels(route).observe(time.perf_counter() - started)
        requests.labels(route, 200).inc()
        for status in set(reply["status"]):
            rows.labels(route, reply["version"], status).inc(reply["status"].count(status))
        return Response(content, media_type="application/json")

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        return refusal(request, 422, "; ".join(faults))

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        hint = ". The routes are listed at /openapi.json." if error.status_code in (404, 405) else ""
        reply = refusal(request, error.status_code, f"{error.detail}{hint}")
        reply.headers.update(error.headers or {})
        return reply

    on_views = _described(token, 400, 404, 413, 422, 503)

    @app.post("/features/{view:path}", response_model=FeaturesReply, **on_views)
    async def features(request: Request, view: str, body: FeaturesRequest) -> Response:
        """Look up keys in the online store. The view is such as `v`, `v@2` or `v@prod`."""
        return await answer(request, len(body.keys), lambda: answers.features(view, body.keys, body.as_of))

    @app.post("/apply/{view:path}", response_model=ApplyReply, **on_views)
    async def apply(request: Request, view: str, body: ApplyRequest) -> Response:
        """Turn rows into features, joining from the online store. A row that the view filters out comes back null."""
        return await answer(request, len(body.rows), lambda: answers.apply(view, body.rows))

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str]:
        """Whether the server is up. It needs no token, and answers HEAD too."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse, **_described(token))
    async def metrics() -> Response:
        """Counts and times, in Prometheus' text format."""
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    return app


def _route(request: Request) -> str:
    """A label for the metrics, from a fixed set, so that clients cannot make them grow."""
    first = request.scope["path"].removeprefix("/").partition("/")[0]
    return first if first in _ROUTES else "other"


def _described(token: str | None, *codes: int) -> dict[str, Any]:
    """What OpenAPI says of a route's token and refusals. It is the guard that checks the token."""
    schema = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
    responses = {
        code: {"description": _REFUSALS[code], **({"model": Refusal} if codes else {"content": schema})}
        for code in sorted((*codes, 403 if token is None else 401))
    }
    return {"responses": responses, "dependencies": [] if token is None else [Depends(HTTPBearer(auto_error=False))]}


def _json(reply: dict[str, Any]) -> bytes:
    def number(value: Any) -> Any:
        """A decimal goes as a number if that loses nothing, and else as text."""
        return float(value) if isinstance(value, Decimal) and Decimal(repr(float(value))) == value else value

    rows = [row and {name: number(value) for name, value in row.items()} for row in reply["rows"]]
    return to_json(reply | {"rows": rows}, inf_nan_mode="null", bytes_mode="base64")
