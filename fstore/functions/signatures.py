"""A function's annotations as SQL types."""

import datetime as dt
import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Union, get_args, get_origin

import numpy as np
import pyarrow as pa

from fstore.api.errors import Error
from fstore.api.functions import ANY
from fstore.functions.loading import described
from fstore.functions.marking import RETURNS

PLAIN = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", bytes: "BLOB"}
_SINGLE = PLAIN | {dt.date: "DATE", dt.datetime: "TIMESTAMP", dt.time: "TIME", dt.timedelta: "INTERVAL"}
_ELEMENTS = {np.float64: "DOUBLE", np.float32: "FLOAT", np.int64: "BIGINT", np.int32: "INTEGER", np.bool_: "BOOLEAN"}
_CHOICES = "str, int, float, bool, bytes, date, datetime, time, timedelta, or a list of one of them"


@dataclass(frozen=True)
class FunctionParameter:
    name: str
    kind: Any
    """The Python class of what it is handed."""
    type: str
    allows_none: bool
    default: Any
    """`inspect.Parameter.empty` if it has none."""

    @property
    def is_batch(self) -> bool:
        return self.kind in (np.ndarray, pa.Array)


@dataclass(frozen=True)
class FunctionSignature:
    parameters: tuple[FunctionParameter, ...]
    returns: str
    place: str

    @property
    def is_batch(self) -> bool:
        return self.parameters[0].is_batch


def signature_of(body: Callable[..., Any], name: str) -> FunctionSignature:
    code = inspect.unwrap(body).__code__
    place = f"{code.co_filename}:{code.co_firstlineno}"
    try:
        hints = typing.get_type_hints(body)
    except Exception as error:
        message = f"the annotations of {name} cannot be read: {described(error)}. Import them at the top of the file."
        raise Error(message).at(place) from error
    try:
        parameters = tuple(_parameter(one, hints) for one in inspect.signature(body).parameters.values())
        if not parameters:
            raise Error("takes no parameter. Give it one, or use a macro for a constant.")
        if len({one.is_batch for one in parameters}) > 1:
            raise Error("takes both batches and single values. Make every parameter an array, or none.")
        return FunctionSignature(parameters, _result(getattr(body, RETURNS), hints.get("return")), place)
    except Error as error:
        raise Error(f"{name} {error}").at(place) from None


def _parameter(parameter: inspect.Parameter, hints: dict[str, Any]) -> FunctionParameter:
    name = parameter.name
    if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
        raise Error(f"cannot have {name} after a *. Make it an ordinary parameter.")
    if name not in hints:
        raise Error(f"has no annotation for {name}. Give it a type, as in {name}: float.")
    annotation, allows_none = _without_none(hints[name])
    kind = _class_of(annotation)
    # A datetime may have a zone or not, and an array holds whatever its column does.
    type = _sql_type(annotation) or (ANY if kind in (np.ndarray, pa.Array) else None)
    if type is None:
        raise Error(f"cannot take {name}: {_spelt(annotation)}. Use {_CHOICES}; or numpy.ndarray or pyarrow.Array.")
    return FunctionParameter(name, kind, ANY if kind is dt.datetime else type, allows_none, parameter.default)


def _result(returns: Any, annotation: Any) -> str:
    if isinstance(returns, str):
        return returns
    if returns is None and annotation is None:
        raise Error("does not say what it returns. Add an annotation, as in -> float.")
    given, _ = _without_none(returns or annotation)
    if type := _sql_type(given):
        return type
    if _class_of(given) in (np.ndarray, pa.Array):
        raise Error("does not say what its array holds. Mark it with @fstore.function(returns=float), or another type.")
    raise Error(f"cannot return {_spelt(given)}. Use {_CHOICES}; or give DuckDB's type as returns='...'.")


def _without_none(annotation: Any) -> tuple[Any, bool]:
    options = get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else ()
    others = [option for option in options if option is not type(None)]
    return (others[0], True) if len(others) == 1 else (annotation, False)


def _class_of(annotation: Any) -> Any:
    origin = get_origin(annotation) or annotation
    return _class_of(origin.__value__) if hasattr(origin, "__value__") else origin  # NDArray may be an alias


def _sql_type(annotation: Any) -> str | None:
    kind, arguments = _class_of(annotation), get_args(annotation)
    if kind is list and arguments:
        element = _sql_type(_without_none(arguments[0])[0])
        return element and f"{element}[]"
    if kind is np.ndarray and arguments:
        [element_class] = get_args(arguments[-1]) or arguments[-1:]
        return _ELEMENTS.get(element_class)
    return _SINGLE.get(kind)


def _spelt(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)
