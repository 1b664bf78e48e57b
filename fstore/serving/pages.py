"""The report's pages, live, and the routes that they fetch from."""

from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import APIRoute

from fstore.api.errors import Error
from fstore.lineage.explain import explain
from fstore.monitoring import report
from fstore.serving.answers import Answers
from fstore.serving.request_queue import RequestQueue
from fstore.serving.schemas import ApplyRequest, ExplainReply, described
from fstore.views.frames import new_rows


def add_page_routes(app: FastAPI, queue: RequestQueue, token: str | None) -> None:
    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def first_page(request: Request) -> Response:
        extras = {"routes": _routes(app), "start": "api" if request.url.path == "/docs" else None}

        def work() -> Response:
            return HTMLResponse(report.html(report.index(queue.answers.session) | extras))

        return await queue.in_turn(request, work)

    @app.get("/pages/{view:path}", include_in_schema=False)
    async def view_page(request: Request, view: str) -> Response:
        return await queue.in_turn(request, partial(_view_page, queue.answers, view))

    @app.post("/explain/{view:path}", response_model=ExplainReply, **described(token, 400, 404, 413, 422, 503))
    async def explain_value(request: Request, view: str, feature: str, body: ApplyRequest) -> Response:
        """The steps from each row's fields to one feature's value. History is read offline."""
        return await queue.in_turn(request, partial(_steps, queue.answers, view, feature, body))


def _routes(app: FastAPI) -> list[tuple[str, str, str]]:
    routes = (route for route in app.routes if isinstance(route, APIRoute) and route.include_in_schema)
    return [(method, route.path_format, route.description) for route in routes for method in route.methods or ()]


def _view_page(answers: Answers, view: str) -> Response:
    """What the report has of a view, and the fields that a request for it takes."""
    version = answers.version(view)
    content = report.view_content(answers.session, version.view)
    content["keys"] = [(name, version.columns[name]) for name in version.tags.entity]
    try:
        prepared = answers.applier.prepared(version, online=True)
    except Error as error:
        return JSONResponse(content | {"not_served": str(error)})
    return JSONResponse(content | {"fields": [(name, prepared.columns[name]) for name in prepared.required]})


def _steps(answers: Answers, view: str, feature: str, body: ApplyRequest) -> Response:
    session, version = answers.session, answers.version(view)
    with session.database.resources.holding():
        steps = explain(version, session, new_rows(body.rows, session), feature, remote=True)
    return JSONResponse({"version": version.ref, "steps": steps})
