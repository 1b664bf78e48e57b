"""A project folder: its settings, sources, views and macros."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from fstore.api.annotations import from_settings
from fstore.api.errors import Error, suggest
from fstore.files import Source
from fstore.frontend.statements import Definition, Statement, definition, macro_name, statements

T = TypeVar("T")

SETTINGS = "fstore.toml"
HOME = ".fstore"
_SECTIONS = ("sources", "duckdb", "online", "serve", "monitoring")


@dataclass
class Project:
    root: Path | None = None
    """None for a store in memory."""
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    """By name in lower case, as are `views` and `helpers`."""
    views: dict[str, Definition] = field(default_factory=dict)
    helpers: dict[str, Statement] = field(default_factory=dict)
    """The macros and temporary views of sql/."""

    def section(self, name: str, kind: type[T]) -> T:
        """A section of fstore.toml, checked against the fields of a dataclass."""
        try:
            return from_settings(kind, self.settings.get(name, {}))
        except Error as error:
            raise error.at(f"{SETTINGS}: [{name}]") from None


def is_project(folder: Path) -> bool:
    return (folder / SETTINGS).is_file() or (folder / "sql").is_dir() or (folder / HOME).is_dir()


def load(root: Path) -> Project:
    if not root.is_dir():
        raise Error(f"{root} is not a folder. Give a project's folder, or make one with fstore init.")
    project = Project(root.resolve(), _settings(root / SETTINGS))
    for source, setting in project.settings.get("sources", {}).items():
        try:
            project.sources[source.lower()] = Source.from_setting(source, setting)
        except Error as error:
            raise error.at(SETTINGS) from None
    places = dict.fromkeys(project.sources, f"a source in {SETTINGS}")
    for path in sorted(path for path in root.glob("sql/**/*.sql") if not path.name.startswith(".")):
        file = path.relative_to(root).as_posix()
        for statement in statements(read_text(path, file), file):
            view = definition(statement)
            if not (name := view.name.lower() if view else macro_name(statement) or statement.temporary_view()):
                raise Error("sql/ holds CREATE VIEW and CREATE MACRO statements only. Run others with fstore sql.").at(
                    statement.place
                )
            key = f"{name}()" if macro_name(statement) else name
            if key in places:
                raise Error(f"{name} is already {places[key]}. Rename one of them.").at(statement.place)
            places[key] = f"defined at {statement.place}"
            if view:
                project.views[name] = view
            else:
                project.helpers[name] = statement
    return project


def read_text(path: Path, shown: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"it is not UTF-8 (at byte {error.start}). Save it as UTF-8.").at(shown) from None
    except OSError as error:
        raise Error(f"it cannot be read: {error.strerror}.").at(shown) from None


def _settings(path: Path) -> dict[str, dict[str, Any]]:
    try:
        settings = tomllib.loads(read_text(path, SETTINGS)) if path.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise Error(f"{error}. Put a Windows path in 'single quotes'." if "\\" in str(error) else f"{error}.").at(
            SETTINGS
        ) from None
    for name, section in settings.items():
        if name not in _SECTIONS or not isinstance(section, dict):
            raise Error(f"{name} is not a section.{suggest(f'[{name}]', (f'[{s}]' for s in _SECTIONS))}").at(SETTINGS)
    return settings
