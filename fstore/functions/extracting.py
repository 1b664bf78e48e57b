"""A function of a notebook as the text of a file that can run by itself."""

import ast
import datetime as dt
import inspect
import re
import symtable
import sys
import textwrap
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fstore.api.errors import Error


def as_file(body: Callable[..., Any], returns: Any) -> str:
    """The function, after the imports, constants and other functions that it uses, as they are now."""
    if not isinstance(body, FunctionType) or body.__name__ == "<lambda>":
        raise Error("store.function takes a function made with def, whose annotations give its types.")
    file = _File(body.__module__)
    spelt = repr(returns) if returns is None or isinstance(returns, str) else file.annotation(returns)
    file.define(body, f"@fstore.function(returns={spelt})\n" if returns else "@fstore.function\n")
    return "\n".join(sorted(file.imports)) + "".join(f"\n\n\n{text}" for text in file.statements) + "\n"


class _File:
    def __init__(self, module: str) -> None:
        self.module = module
        self.imports = {"import fstore"}
        self.statements: list[str] = []
        self.names: set[str] = set()

    def define(self, body: FunctionType, decorator: str = "") -> None:
        self.names.add(body.__name__)
        try:
            text = textwrap.dedent(inspect.getsource(body))
        except OSError:
            raise Error(f"Python has not kept the text of {body.__name__}. Put it in a file in functions/.") from None
        [node] = ast.parse(text).body
        assert isinstance(node, ast.FunctionDef)
        node.decorator_list = [
            one for one in node.decorator_list if not re.match(r"[\w.]*\bfunction\b", ast.unparse(one))
        ]
        inner = inspect.unwrap(body)
        cells = dict(zip(inner.__code__.co_freevars, inner.__closure__ or (), strict=True))
        known = inner.__globals__ | {name: cell.cell_contents for name, cell in cells.items()}
        for name in _outer_names(node):
            if name in known and name not in self.names:
                self.names.add(name)
                self._bind(name, known[name], body.__name__)
        kept = [f"@{ast.unparse(one)}" for one in node.decorator_list]
        self.statements.append(decorator + "\n".join([*kept, *text.splitlines()[node.lineno - 1 :]]))

    def _bind(self, name: str, value: Any, user: str) -> None:
        home = getattr(value, "__module__", None)
        own_name = getattr(value, "__name__", "")
        if isinstance(value, ModuleType):
            self.imports.add(f"import {name}" if own_name == name else f"import {own_name} as {name}")
        elif home == self.module and inspect.isfunction(inspect.unwrap(value)) and own_name != "<lambda>":
            self.define(value)
            self.statements += [f"{name} = {own_name}"] * (name != own_name)
        elif home != self.module and getattr(sys.modules.get(home or ""), own_name, self) is value:
            self.imports.add(f"from {home} import {own_name}" + f" as {name}" * (name != own_name))
        else:
            try:
                self.statements.append(f"{name} = {self._constant(value)}")
            except TypeError as error:
                raise Error(
                    f"{user} uses {name}, and a {error} cannot be stored as text. Make it plain data, or put both in "
                    "a file in functions/. For a model, see fe_sklearn and fe_onnx."
                ) from None

    def _constant(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, np.generic):
            return self._constant(value.item())
        if kind is float and not np.isfinite(value):
            return f"float('{value}')"
        if kind in (type(None), bool, int, float, str, bytes):
            return repr(value)
        if kind is dict:
            return f"{{{', '.join(f'{self._constant(k)}: {self._constant(v)}' for k, v in value.items())}}}"
        if kind in (list, tuple, set, frozenset):
            items = [self._constant(item) for item in value]
            listed = f"[{', '.join(items if kind in (list, tuple) else sorted(items))}]"
            return listed if kind is list else f"{kind.__name__}({listed})"
        if kind is np.ndarray and value.dtype.kind in "biufU":
            return f"{self._module('numpy')}.array({self._constant(value.tolist())}, {value.dtype.str!r})"
        if kind is re.Pattern:
            return f"{self._module('re')}.compile({value.pattern!r}, {value.flags})"
        if kind in (dt.date, dt.timedelta) or (kind is dt.datetime and value.tzinfo in (None, dt.UTC)):
            return repr(value).replace("datetime.", f"{self._module('datetime')}.")
        raise TypeError(kind.__name__)

    def annotation(self, kind: Any) -> str:
        if isinstance(kind, type) and kind.__module__ == "builtins":
            return str(kind.__name__)
        spelt = f"{kind.__module__}.{kind.__name__}" if isinstance(kind, type) else str(kind)
        return spelt.replace("datetime.", f"{self._module('datetime')}.", 1) if "datetime." in spelt else spelt

    def _module(self, name: str) -> str:
        """Under a name that the notebook's own, such as `from datetime import datetime`, cannot hide."""
        self.imports.add(f"import {name} as _{name}")
        return f"_{name}"


def _outer_names(node: ast.FunctionDef) -> list[str]:
    """The names that a function takes from around it, in its signature or its body."""

    def of(table: symtable.SymbolTable) -> list[str]:
        own = [symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()]
        return own + [name for child in table.get_children() for name in of(child)]

    return of(symtable.symtable(ast.unparse(node), "<function>", "exec"))
