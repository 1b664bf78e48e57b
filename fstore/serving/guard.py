"""Who may ask the server, and for how much."""

import hmac
import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fstore.monitoring.report import login_page
from fstore.serving.limits import ServeSettings


@lru_cache(64)
def _names_loopback(host_header: str) -> bool:
    found = re.fullmatch(r"(?:\[([\w:.]+)\]|([\w.-]+))(?::\d+)?", host_header)
    return bool(found and is_loopback(found[1] or found[2]))


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass
class Guard:
    """Turns a request away before its body is parsed."""

    app: ASGIApp
    token: str | None
    limits: ServeSettings
    refuse: Callable[[Request, int, str], Response]
    """Makes the reply with a code and a message."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        if refusal := self._unauthorised(request):
            return await refusal(scope, receive, send)
        body = await self._body(request)
        if body is None:
            message = f"the body is over the limit of {self.limits.max_bytes:,} bytes. Send fewer rows at a time."
            return await self.refuse(request, 413, message)(scope, receive, send)
        scope["fstore.body"] = body
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)

    def _unauthorised(self, request: Request) -> Response | None:
        if self.token is None:  # a web page can reach loopback under a name of its own, so the name counts too
            if _names_loopback(request.headers.get("host") or request.url.netloc):
                return None
            return self.refuse(request, 403, "without a token, the server answers at localhost only.")
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), self.token.encode()):
            return None
        refusal = self.refuse(request, 401, "send Authorization: Bearer <token>.")
        if request.url.path in ("/", "/docs") and "text/html" in request.headers.get("accept", ""):
            refusal = HTMLResponse(login_page(), 401)
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal

    async def _body(self, request: Request) -> bytes | None:
        if int(dict(request.scope["headers"]).get(b"content-length", 0)) > self.limits.max_bytes:
            return None
        body = bytearray()
        while len(body) <= self.limits.max_bytes:
            message = await request.receive()
            body += message.get("body", b"")
            if not message.get("more_body") and len(body) <= self.limits.max_bytes:
                return bytes(body)
        return None
