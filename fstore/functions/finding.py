"""Which functions a project has, and which of its files each needs. Nothing is run to find out."""

import ast
import re
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.util import decode_source, find_spec
from pathlib import Path, PurePosixPath

from fstore.api.errors import Error
from fstore.files.paths import revision_of

FOLDER = "functions"

FileTexts = dict[str, str]
"""The text of a function's own file, and then of those that it imports, by their paths from the project's folder."""

_DEFINED = re.compile(r"^@[\w.]*function\b.*?^def\s+(\w+)", re.MULTILINE | re.DOTALL)
"""For a file that does not parse."""
_INSTALLED = frozenset(("site-packages", "dist-packages"))


class ProjectFunctions:
    """The functions in functions/, by name in lower case. A broken file is a fault only for whoever calls into it."""

    def __init__(self, root: Path | None) -> None:
        self._root = root
        self._contents: dict[str, bytes] = {}
        self._files: dict[str, FileTexts] = {}
        self._revisions: dict[str, str] = {}
        """Of each file that has been read or looked for."""
        self._listed = self._listing()

    def __contains__(self, name: str) -> bool:
        return name in self._homes

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def files(self, name: str) -> FileTexts:
        if name not in self._files:
            home, *others = self._homes[name]
            with_imports = self.with_imports(home, self._text(home))
            if others:
                raise Error(f"the function {name} is in {others[0]} too. Rename one of them.").at(home)
            self._files[name] = with_imports
        return self._files[name]

    def with_imports(self, path: str, text: str) -> FileTexts:
        files, waiting = {path: text}, [path]
        while waiting:
            importer = waiting.pop()
            for found in imported_files(importer, parsed(files[importer], importer), self._exists):
                if found not in files:
                    files[found] = self._text(found)
                    waiting.append(found)
        return files

    def is_edited(self) -> bool:
        if self._listing() != self._listed:
            return True
        return any(self._revision(path) != was for path, was in self._revisions.items())

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        homes: dict[str, list[str]] = {}
        for path in self._listed:
            try:
                names = _marked(parsed(self._text(path), path))
            except Error:  # raised again by `files`, for these names alone
                names = _DEFINED.findall(self._contents.get(path, b"").decode(errors="replace"))
            for name in names:
                homes.setdefault(name.lower(), []).append(path)
        return homes

    def _listing(self) -> list[str]:
        if self._root is None:
            return []
        paths = (path.relative_to(self._root) for path in (self._root / FOLDER).rglob("*.py"))
        return sorted(path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts))

    def _revision(self, path: str) -> str:
        return revision_of(file) if (file := self._located(path)) else ""

    def _located(self, path: str) -> Path | None:
        """In the project's folder, or else in one from which Python imports the user's own code, such as src/."""
        if self._root and (self._root / path).is_file():
            return self._root / path
        top = path.partition("/")[0].removesuffix(".py")
        return next((folder / path for folder in _own_folders(top) if (folder / path).is_file()), None)

    def _exists(self, path: str) -> bool:
        return bool(self._revisions.setdefault(path, self._revision(path)))

    def _bytes(self, path: str) -> bytes:
        if path not in self._contents:
            self._exists(path)
            try:
                self._contents[path] = (self._located(path) or (self._root or Path()) / path).read_bytes()
            except OSError as error:
                raise Error(f"it cannot be read: {error.strerror}.").at(path) from None
        return self._contents[path]

    def _text(self, path: str) -> str:
        try:
            return decode_source(self._bytes(path))
        except (UnicodeDecodeError, SyntaxError):
            raise Error("it is not UTF-8. Save it as UTF-8.").at(path) from None


def _own_folders(module: str) -> list[Path]:
    """Where Python would find a top-level module that can be edited, as against an installed library."""
    if module in (FOLDER, "fstore_plugins"):
        return []
    try:
        spec = find_spec(module)
    except ValueError:  # as for `__main__`
        return []
    places = [*(spec.submodule_search_locations or filter(None, [spec.origin]))] if spec else []
    return [Path(place).parent for place in places if _INSTALLED.isdisjoint(Path(place).parts)]


def parsed(text: str, path: str) -> ast.Module:
    try:
        return ast.parse(text, path)
    except (SyntaxError, ValueError) as error:
        place = f"{path}:{getattr(error, 'lineno', None) or 1}"
        raise Error(f"it is not valid Python: {getattr(error, 'msg', error)}. Mend the file.").at(place) from None


def _marked(module: ast.Module) -> list[str]:
    """The functions under `@fstore.function`, however that was imported."""
    spellings = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            spellings |= {f"{one.asname or 'fstore'}.function" for one in node.names if one.name.startswith("fstore")}
        elif isinstance(node, ast.ImportFrom) and node.module == "fstore":
            spellings |= {one.asname or "function" for one in node.names if one.name in ("function", "*")}
    spellings.add("fstore.function")  # with no import, running the file says what is lacking
    return [
        node.name
        for node in module.body
        if isinstance(node, ast.FunctionDef)
        and any(ast.unparse(one.func if isinstance(one, ast.Call) else one) in spellings for one in node.decorator_list)
    ]


def imported_files(importer: str, module: ast.Module, exists: Callable[[str], bool]) -> Iterator[str]:
    """The files that a module's import statements may run, wherever in it they stand."""
    yield from _files_along(PurePosixPath(importer).parent.parts, exists)
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names, level = [one.name for one in node.names], 0
        elif isinstance(node, ast.ImportFrom):
            names, level = [".".join(filter(None, (node.module, one.name))) for one in node.names], node.level
        else:
            continue
        for name in names:
            start = PurePosixPath(importer).parts[:-level] if level else import_root(importer, name, exists)
            if start is not None:
                yield from _files_along((*start, *name.split(".")), exists)


def import_root(importer: str, name: str, exists: Callable[[str], bool]) -> tuple[str, ...] | None:
    """The folder in which an absolute import is found: the importer's, or the project's. None if it is installed."""
    if name.partition(".")[0] in (*sys.stdlib_module_names, "fstore"):
        return None
    for start in (PurePosixPath(importer).parent.parts, ()):
        found = _files_along((*start, *name.split(".")), exists, len(start))
        if any(path != importer for path in found):  # functions/holidays.py may import the library of that name
            return start
    return None


def _files_along(parts: tuple[str, ...], exists: Callable[[str], bool], skipped: int = 0) -> list[str]:
    """The files of a module and of the packages that hold it."""
    stems = ("/".join(parts[:end]) for end in range(skipped + 1, len(parts) + 1))
    return [path for stem in stems for path in (f"{stem}/__init__.py", f"{stem}.py") if exists(path)]
