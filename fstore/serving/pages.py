"""The report's pages, live, and the routes that they fetch from."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import APIRoute

from fstore.api.errors import Error
from fstore.monitoring import report
from fstore.serving.answers import Answers
from fstore.serving.explaining import explained
from fstore.serving.forms import push_form, request_forms
from fstore.serving.request_queue import RequestQueue
from fstore.serving.schemas import ExplainReply, RowsRequest, described
from fstore.serving.status import sections, status
from fstore.views.session import Session


class PageWorker:
    """A thread with a session of its own, so that slow work on it holds up neither requests nor other pages."""

    def __init__(self, queue: RequestQueue) -> None:
        self._queue, self._thread = queue, ThreadPoolExecutor(1)
        self._answers: Answers | None = None
        queue.closing.callback(self._close)

    async def respond(self, request: Request, work: Callable[[Answers], Any]) -> Response:
        """`work` gives the reply, or its body for JSON."""

        def run() -> Response:
            answers = self._opened()
            with answers.session.lock, answers.session.database.resources.holding():
                body = work(answers)
            return body if isinstance(body, Response) else JSONResponse(body)

        return await self._queue.respond(request, run, self._thread)

    def _opened(self) -> Answers:
        if self._answers is None:
            serving = self._queue.answers.session
            self._answers = Answers(Session(serving.project, serving.plugins))
        with suppress(Error):  # a file that is half edited must not take the pages down
            self._answers.session.notice_edits()
        return self._answers

    def _close(self) -> None:
        self._thread.shutdown()
        if self._answers:
            self._answers.applier.close()
            self._answers.session.close()


def add_page_routes(app: FastAPI, queue: RequestQueue, token: str | None) -> None:
    # Forms read sources for their examples, and an explanation reads all of history. The pages read neither.
    pages, forms, explainer = PageWorker(queue), PageWorker(queue), PageWorker(queue)
    watcher = queue.closing.enter_context(ThreadPoolExecutor(1))  # the status may wait seconds for a broker

    def index(answers: Answers) -> dict[str, Any]:
        sources = queue.answers.session.project.sources.values()
        return report.index(answers.session) | {"routes": _routes(app), "pushable": [s.name for s in sources if s.push]}

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def first_page(request: Request) -> Response:
        start = {"start": "routes" if request.url.path == "/docs" else None}
        return await pages.respond(request, lambda answers: HTMLResponse(report.html(index(answers) | start)))

    @app.get("/pages", include_in_schema=False)
    async def index_again(request: Request) -> Response:
        return await pages.respond(request, index)

    @app.get("/pages/{view:path}", include_in_schema=False)
    async def view_page(request: Request, view: str) -> Response:
        return await pages.respond(request, lambda own: report.view_content(own.session, own.version(view).view))

    @app.get("/status", include_in_schema=False)
    async def status_page(request: Request) -> Response:
        def work() -> Response:  # of the session that serves, which may outlast an outage that a new one could not
            found = status(queue.answers)
            return JSONResponse({"problems": found.problems, "sections": sections(found)})

        return await queue.respond(request, work, watcher)

    @app.get("/forms/views/{ref:path}", include_in_schema=False)
    async def view_forms(request: Request, ref: str) -> Response:
        return await forms.respond(request, partial(request_forms, ref))

    @app.get("/forms/sources/{source:path}", include_in_schema=False)
    async def source_form(request: Request, source: str) -> Response:
        return await forms.respond(request, partial(push_form, source))

    @app.post("/explain/{view:path}", response_model=ExplainReply, **described(token, 400, 404, 413, 422, 503))
    async def explain_value(request: Request, view: str, feature: str, body: RowsRequest) -> Response:
        """The steps from each row's fields to a feature's value as `/apply` gives it, and where offline differs."""
        return await explainer.respond(request, partial(explained, view, feature, body.rows))


def _routes(app: FastAPI) -> list[tuple[str, str, str]]:
    routes = (route for route in app.routes if isinstance(route, APIRoute) and route.include_in_schema)
    return [(method, route.path_format, route.description) for route in routes for method in route.methods or ()]
