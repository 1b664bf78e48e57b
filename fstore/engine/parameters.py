"""An operator's named arguments, checked against its dataclass fields."""

import ast
import dataclasses
import datetime as dt
import inspect
import itertools
import textwrap
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Union, get_args, get_origin

from fstore.api.annotations import MISFIT, coerce, describe
from fstore.api.call import ColumnName, ColumnRef
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database, errors_at
from fstore.engine.registry import OperatorClass
from fstore.frontend.calls import calls_in
from fstore.frontend.expressions import reference
from fstore.frontend.outline import Argument
from fstore.frontend.tokens import Group, Node, Token, first, mapped, parse, split, text, word_at, written


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any
    """`dataclasses.MISSING` if it is required."""

    @property
    def names_columns(self) -> bool:
        return _holds(self.annotation, ColumnRef) or _holds(self.annotation, ColumnName)

    @property
    def allowed(self) -> str:
        return describe(self.annotation)

    def __str__(self) -> str:
        if self.default is dataclasses.MISSING:
            return f"{self.name} := ..."
        return f"{self.name} := {_shown(self.default)}"


@cache
def parameters_of(operator: OperatorClass) -> dict[str, Parameter]:
    """By name in lower case."""
    hints = typing.get_type_hints(operator, include_extras=True)
    return {
        field.name.lower(): Parameter(
            field.name,
            hints[field.name],
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
        )
        for field in dataclasses.fields(operator)  # type: ignore[arg-type]
    }


def meanings(operator: OperatorClass) -> dict[str, str]:
    """By parameter, the docstring under its field. Python keeps those in the source alone."""
    found = {}
    for ancestor in filter(dataclasses.is_dataclass, reversed(operator.__mro__)):
        try:
            [defined] = ast.parse(textwrap.dedent(inspect.getsource(ancestor))).body
        except (OSError, TypeError):  # as in a notebook
            continue
        for pair in itertools.pairwise(getattr(defined, "body", ())):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(meaning))):
                    found[name] = " ".join(meaning.split())
    return found


def constants(operator: OperatorClass, named: Sequence[Argument], database: Database) -> dict[str, Any]:
    """The value of every parameter that does not name a column, defaults included."""
    known, given = parameters_of(operator), _by_name(operator, named)
    return {
        parameter.name: _constant(parameter, given[key], database) if key in given else parameter.default
        for key, parameter in known.items()
        if not parameter.names_columns
    }


def build(
    operator: OperatorClass,
    values: Mapping[str, Any],
    named: Sequence[Argument],
    ref: Callable[[list[Node]], ColumnRef],
) -> Any:
    """Make the operator from its constants and from the arguments that name columns."""
    known = parameters_of(operator)
    fields = {name: _tupled(value) for name, value in values.items() if name.lower() in known}
    for key, nodes in _by_name(operator, named).items():
        if known[key].names_columns and written(nodes).upper() != "NULL":
            fields[known[key].name] = _columns(known[key], nodes, ref)
    return operator(**fields)


def _by_name(operator: OperatorClass, named: Sequence[Argument]) -> dict[str, list[Node]]:
    known = parameters_of(operator)
    given: dict[str, list[Node]] = {}
    for argument in named:
        key = (argument.name or "").lower()
        if key not in known:
            near = " Did you mean seed?" if key == "random_state" and "seed" in known else None
            remedy = near or suggest(key, (parameter.name for parameter in known.values())) or " It takes none."
            raise Error(f"has no parameter {argument.name}.{remedy}")
        if key in given:
            raise Error(f"{argument.name} is given twice. Keep one.")
        given[key] = argument.nodes
    for key, parameter in known.items():
        if parameter.default is dataclasses.MISSING and key not in given:
            raise Error(f"needs {parameter.name} := {parameter.allowed}.")
    return given


def _constant(parameter: Parameter, nodes: list[Node], database: Database) -> Any:
    head = nodes[0]
    try:
        if any(calls_in(nodes)):
            raise Error("")
        if len(nodes) == 1 and isinstance(head, Token) and head.written.startswith("'"):
            value: Any = head.value
        else:
            with errors_at(None):
                [(value,)] = database.rows(f"SELECT {text(mapped(nodes, _with_quoted_keys))}")
                if isinstance(value, dt.timedelta):  # Python would take a month for 30 days
                    [(spelt,)] = database.rows(f"SELECT ({text(nodes)})::VARCHAR")
                    value = spelt if "month" in spelt or "year" in spelt else value
    except (Error, ValueError):
        raise Error(f"{parameter.name} must be a constant, not {written(nodes)}. Give {parameter.allowed}.") from None
    checked = coerce(parameter.annotation, value)
    if checked is MISFIT:
        raise Error(f"{parameter.name} cannot be {written(nodes)}. Give {parameter.allowed}.")
    return checked


def _with_quoted_keys(level: list[Node]) -> list[Node]:
    """A struct's key may be a word that SQL reserves, as in `{verbose: 0}`."""
    return [
        dataclasses.replace(node, sql=identifier(node.value))
        if isinstance(node, Token)
        and node.kind == "word"
        and word_at(level, at + 1) == ":"
        and (at == 0 or word_at(level, at - 1) == ",")
        else node
        for at, node in enumerate(level)
    ]


def _columns(parameter: Parameter, nodes: list[Node], ref: Callable[[list[Node]], ColumnRef]) -> Any:
    def one(nodes: list[Node]) -> ColumnRef | str:
        if len(nodes) == 1 and first(nodes).kind == "string":
            nodes = parse(identifier(first(nodes).value))
        if _holds(parameter.annotation, ColumnRef):
            return ref(nodes)
        if name := reference(nodes):
            return name
        raise Error(f"{parameter.name} takes columns' names, not {written(nodes)}. Compute it in a subquery first.")

    group = nodes[0] if len(nodes) == 1 and isinstance(nodes[0], Group) else None
    bracket = group.open.word if group else None
    entries = split(group.nodes) if group else [nodes]
    shapes = {get_origin(option) for option in _options(parameter.annotation)}
    if shapes & {dict, Mapping}:
        if bracket == "{" and all(len(entry) > 2 and entry[1].word == ":" for entry in entries):
            return {first(entry).value: one(entry[2:]) for entry in entries}
    elif tuple in shapes and bracket != "{":
        return tuple(map(one, entries))
    elif bracket not in ("[", "{"):
        return one(nodes)
    raise Error(f"{parameter.name} cannot be {written(nodes)}. Give {parameter.allowed}.")


def _options(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _holds(annotation: Any, kind: Any) -> bool:
    return annotation is kind or any(_holds(argument, kind) for argument in get_args(annotation))


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return repr(value) if type(value) in (int, float) else literal(value)
