"""Telling whether a plugin has changed. Its code cannot be stored, so a version keeps digests of it and of its SQL."""

import ast
import inspect
import sys
from pathlib import Path
from types import CodeType, ModuleType
from weakref import WeakKeyDictionary

from fstore.functions.finding import imported_files
from fstore.values.comparing import digest

_NOT_THE_PLUGINS = ("fstore", "fstore_plugins", *sys.stdlib_module_names)
_digests: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def code_digest(operator: type) -> str:
    """Of an operator's modules and those of the same package that they import, less comments, docstrings and layout.

    It is kept from the first time that it is asked for, since an edit does not reach a class that is loaded.
    """
    if operator not in _digests:
        own = [base for base in operator.__mro__ if base.__module__.partition(".")[0] not in _NOT_THE_PLUGINS]
        _digests[operator] = digest([_class_code(base) for base in own])
    return _digests[operator]


def _class_code(base: type) -> object:
    module = sys.modules.get(base.__module__)
    file = getattr(module, "__file__", None) or ""
    if module and base.__module__ != "__main__" and file.endswith(".py") and Path(file).is_file():
        return base.__qualname__, _module_texts(module, Path(file))
    # A script or a notebook does much else, and may have no file, so the loaded code is taken.
    methods = (getattr(value, "__func__", value) for value in vars(base).values())
    return [_function_code(method, set()) for method in methods if inspect.isfunction(method)]


def _module_texts(module: ModuleType, file: Path) -> list[str]:
    is_package = file.name == "__init__.py"
    root = file.parents[min(module.__name__.count(".") + is_package, len(file.parents) - 1)]
    start = file.relative_to(root).as_posix()
    package = start.partition("/")[0]

    def is_own(path: str) -> bool:
        is_library = "site-packages" in root.parts and not path.startswith(f"{package}/")
        return not is_library and (root / path).is_file()

    texts, waiting = {}, [start]
    while waiting:
        if (path := waiting.pop()) not in texts:
            try:
                tree = ast.parse((root / path).read_bytes())
            except (SyntaxError, ValueError, OSError):  # it is imported late, if ever, and will say so then
                texts[path] = "unreadable"
                continue
            waiting += imported_files(path, tree, is_own)
            texts[path] = ast.unparse(_WithoutProse().visit(tree))
    return [texts[path] for path in sorted(texts)]


class _WithoutProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node


def _function_code(function: object, seen: set[object]) -> object:
    """A function's instructions, and the constants and the functions of its own module that it names."""
    if not inspect.isfunction(function) or function in seen:
        return function if isinstance(function, str | int | float) else None
    seen.add(function)

    def of(code: CodeType) -> object:
        constants = [of(one) if isinstance(one, CodeType) else _ordered(one) for one in code.co_consts]
        named = (function.__globals__.get(name) for name in code.co_names)
        own = (one for one in named if getattr(one, "__module__", function.__module__) == function.__module__)
        return code.co_code, code.co_names, constants, [_function_code(one, seen) for one in own]

    return of(function.__code__)


def _ordered(constant: object) -> object:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
