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
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from fstore.api.errors import Error
from fstore.serving.answers import Answers, UnknownViewError
from fstore.serving.backend import OnlineError
from fstore.serving.guard import Guard, Limits
from fstore.serving.online import Status
from fstore.views.session import Session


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
    app.add_middleware(Guard, token=token, limits=limits)

    def refusal(route: str, code: int, message: str) -> Response:
        requests.labels(route, code).inc()
        return JSONResponse({"detail": message.encode(errors="replace").decode()}, code)

    async def answer(route: str, size: int, work: Callable[[], dict[str, Any]]) -> Response:
        if size > limits.max_rows:
            return refusal(
                route, 413, f"{size:,} rows were sent, and the limit is {limits.max_rows:,}. Send fewer at a time."
            )
        started = time.perf_counter()
        try:
            reply = await asyncio.get_running_loop().run_in_executor(worker, work)
            content = _json(reply)
        except Error as error:
            code = 404 if isinstance(error, UnknownViewError) else 503 if isinstance(error, OnlineError) else 422
            return refusal(route, code, str(error))
        except UnicodeError:
            return refusal(route, 422, "a field holds half of a surrogate pair, which is not text.")
        seconds.labels(route).observe(time.perf_counter() - started)
        requests.labels(route, 200).inc()
        for status in set(reply["status"]):
            rows.labels(route, reply["version"], status).inc(reply["status"].count(status))
        return Response(content, media_type="application/json")

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        return refusal(request.url.path.split("/")[1], 422, "; ".join(faults))

    @app.post("/features/{view}", response_model=FeaturesReply)
    async def features(view: str, body: FeaturesRequest) -> Response:
        """Look up keys in the online store. The view is such as `v`, `v@2` or `v@prod`."""
        return await answer("features", len(body.keys), lambda: answers.features(view, body.keys, body.as_of))

    @app.post("/apply/{view}", response_model=ApplyReply)
    async def apply(view: str, body: ApplyRequest) -> Response:
        """Turn rows into features, joining from the online store. A row that the view filters out comes back null."""
        return await answer("apply", len(body.rows), lambda: answers.apply(view, body.rows))

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Whether the server is up. It needs no token."""
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        """Counts and times, in Prometheus' text format."""
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    return app


def _json(reply: dict[str, Any]) -> bytes:
    def number(value: Any) -> Any:
        """A decimal goes as a number if that loses nothing, and else as text."""
        return float(value) if isinstance(value, Decimal) and Decimal(repr(float(value))) == value else value

    rows = [row and {name: number(value) for name, value in row.items()} for row in reply["rows"]]
    return to_json(reply | {"rows": rows}, inf_nan_mode="null", bytes_mode="base64")
