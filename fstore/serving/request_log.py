"""A line in the log for each request, under an id that the client also gets."""

import logging
import re
import time
import uuid
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fstore import logs

LOGGED = "fstore.logged"
"""In a request's scope: the fields of its line, to which a route may add."""
_HEADER = b"x-request-id"
_ID = re.compile(rb"[!-~]{1,200}")


@dataclass
class RequestLog:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = next((value for name, value in scope.get("headers", ()) if name == _HEADER), None)
        if scope["type"] != "http" or not (given or logs.logger.isEnabledFor(logging.INFO)):
            return await self.app(scope, receive, send)
        request_id = given if given and _ID.fullmatch(given) else uuid.uuid4().hex.encode()
        fields: dict[str, Any] = {"request_id": request_id.decode(), "method": scope["method"], "path": scope["path"]}
        scope[LOGGED], started = fields, time.perf_counter()

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (_HEADER, request_id)]
                logs.event("request", **fields, status=message["status"], seconds=logs.seconds_since(started))
            await send(message)

        return await self.app(scope, receive, send_with_id)


def id_of(scope: Scope) -> dict[str, Any]:
    """The `extra` of an error's line, which ties it to its request's."""
    return {"fields": {"request_id": scope[LOGGED]["request_id"]} if LOGGED in scope else {}}
