"""The HTTP application. Each function of `_ROUTES` adds some routes to it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fstore.serving.guard import Guard
from fstore.serving.pages import add_page_routes
from fstore.serving.push_routes import add_push_routes
from fstore.serving.request_log import RequestLog
from fstore.serving.request_queue import RequestQueue
from fstore.serving.routes import QuickApply, add_status_routes, add_view_routes
from fstore.views.session import Session

_ROUTES = (add_view_routes, add_status_routes, add_page_routes, add_push_routes)


def create_app(session: Session, token: str | None = None) -> FastAPI:
    """Without a token, it answers only requests that are addressed to this machine."""
    queue = RequestQueue(session)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        queue.close()

    app = FastAPI(
        title="fstore",
        version=version("fstore"),
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(QuickApply, queue=queue)
    app.add_middleware(Guard, token=token, limits=queue.limits, refuse=queue.refusal)
    app.add_middleware(RequestLog)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:100])
        return queue.refusal(request, 422, "; ".join(faults))

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        hint = ". The routes are listed at /docs and /openapi.json." if error.status_code in (404, 405) else ""
        reply = queue.refusal(request, error.status_code, f"{error.detail}{hint}")
        reply.headers.update(error.headers or {})
        return reply

    for add in _ROUTES:
        add(app, queue, token)
    return app
