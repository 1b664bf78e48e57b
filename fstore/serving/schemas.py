"""The bodies of requests and replies, and what OpenAPI says of them."""

from typing import Any, Literal

from fastapi import Depends
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict

from fstore.online.reader import Status

_REFUSALS = {
    400: "The body is not UTF-8.",
    401: "The bearer token is missing or wrong.",
    403: "The server has no token, and the request is not addressed to localhost.",
    404: "There is no such view, version or source.",
    413: "The request is over `max_rows` or `max_bytes`.",
    422: "A field is wrong, which `detail` names, or the view cannot answer for one request.",
    503: "The online store is down or lacks the version, or the queue is full.",
}


class Refusal(BaseModel):
    detail: str
    fields: dict[str, str] = {}


class FeaturesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    keys: list[dict[str, Any]]
    as_of: str | None = None


class DeleteRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    keys: list[dict[str, Any]]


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


class Step(BaseModel):
    row: int
    step: int
    expression: str
    value: str | None
    note: str | None
    differs: bool = False
    offline: str | None = None
    offline_note: str | None = None


class ExplainReply(BaseModel):
    version: str
    steps: list[Step]
    not_served: str | None = None
    offline_fault: str | None = None


def described(token: str | None, *codes: int) -> dict[str, Any]:
    """What OpenAPI says of a route's token and refusals. It is the guard that checks the token."""
    schema = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
    responses = {
        code: {"description": _REFUSALS[code], **({"model": Refusal} if codes else {"content": schema})}
        for code in sorted((*codes, 403 if token is None else 401))
    }
    return {"responses": responses, "dependencies": [] if token is None else [Depends(HTTPBearer(auto_error=False))]}
