"""Running a function from its text. Each set of files is a package of its own, so versions run side by side."""

import builtins
import importlib
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import xxhash

from fstore.api.errors import Error
from fstore.functions.finding import FileTexts, import_root
from fstore.functions.marking import RETURNS

_PACKAGE = "_fstore_functions_"


def files_digest(files: FileTexts) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(sorted(files.items())).encode())


def load(name: str, files: FileTexts) -> Callable[..., Any]:
    """The function, from the first of the files."""
    home = next(iter(files))
    stem = home.removesuffix(".py").removesuffix("/__init__")
    if "." in stem:
        raise Error("Python cannot import a file with a dot in its name. Rename it.").at(home)
    try:
        module = importlib.import_module(f"{_importer.add(files)}.{stem.replace('/', '.')}")
    except (Exception, SystemExit) as error:
        remedy = "Install it, or mend the import." if isinstance(error, ImportError) else "Mend the file."
        if isinstance(error, NameError) and error.name == "__file__":
            remedy = "A version stores text, and no files beside it. Put the data in the code, or join it as a source."
        raise Error(f"{name} did not load: {described(error)}. {remedy}").at(place_of(error) or home) from error
    for key, value in vars(module).items():
        if key.lower() == name and hasattr(value, RETURNS):
            return value  # type: ignore[no-any-return]
    raise Error(f"{name} is hidden by another decorator or definition. Put @fstore.function first, above it.").at(home)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).rstrip('.')}".removesuffix(": ")


def place_of(error: BaseException) -> str | None:
    """The innermost line of the user's files that an exception passed through."""
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_PACKAGE)
    ]
    return places[-1] if places else None


class _Importer:
    """Python's finder and loader for those packages."""

    def __init__(self) -> None:
        self._packages: dict[str, FileTexts] = {}
        self._lock = threading.Lock()

    def add(self, files: FileTexts) -> str:
        package = _PACKAGE + files_digest(files)
        with self._lock:
            self._packages[package] = files
            if self not in sys.meta_path:
                sys.meta_path.append(self)
        return package

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if (files := self._packages.get(package)) is None:
            return None
        stem = "/".join(parts)
        origin = next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in files), None)
        is_package = not parts or any(path.startswith(f"{stem}/") for path in files)
        if not (origin or is_package):
            return None
        return ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        package, path = module.__name__.partition(".")[0], module.__spec__.origin
        if path is not None:
            files = self._packages[package]
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": _importing(package, files, path)}
            exec(compile(files[path], path, "exec", dont_inherit=True), vars(module))


def _importing(package: str, files: FileTexts, importer: str) -> Callable[..., ModuleType]:
    """An `__import__` for one file, which takes the project's modules from the stored text."""

    def own_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> ModuleType:
        wanted = [] if level else [f"{name}.{item}" for item in fromlist or ()] or [name]
        roots = (import_root(importer, one, files.__contains__) for one in wanted)
        if (root := next((root for root in roots if root is not None), None)) is None:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        prefix = ".".join((package, *root))
        module = builtins.__import__(f"{prefix}.{name}", fromlist=fromlist or ())
        return module if fromlist else sys.modules[f"{prefix}.{name.partition('.')[0]}"]

    return own_import


_importer = _Importer()
