"""The bodies of requests and replies, and what OpenAPI says of them."""

from typing import Any, Literal

from fastapi import Depends
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from fstore.online.reader import LookupStatus
from fstore.serving.bodies import as_rows, length_of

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


class RowsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    rows: list[dict[str, Any]]


class ApplyRequest(BaseModel):
    """Either `rows`, or `columns` with a list of values for each field. The fields of `context` hold for every row."""

    model_config = ConfigDict(extra="forbid")
    rows: list[dict[str, Any]] | None = None
    columns: dict[str, list[Any]] | None = None
    context: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> "ApplyRequest":
        if (self.rows is None) == (self.columns is None):
            raise PydanticCustomError("form", "send either rows or columns")
        return self

    @property
    def size(self) -> int:
        return length_of(self.columns or {}) if self.rows is None else len(self.rows)

    def given_rows(self) -> list[dict[str, Any]]:
        return as_rows(self.columns or {}) if self.rows is None else self.rows


class FeaturesReply(BaseModel):
    version: str
    rows: list[dict[str, Any]]
    status: list[LookupStatus]


class LookupReply(BaseModel):
    version: str
    key: dict[str, Any]
    status: LookupStatus


class ApplyReply(BaseModel):
    version: str
    rows: list[dict[str, Any] | None]
    status: list[LookupStatus | Literal["filtered"]]
    lookups: list[list[LookupReply]]


class ColumnsReply(BaseModel):
    version: str
    columns: dict[str, list[Any]]
    status: list[LookupStatus | Literal["filtered"]]


class ExplainedStep(BaseModel):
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
    steps: list[ExplainedStep]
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
