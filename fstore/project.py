"""A project folder: its settings, sources, views and macros."""

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from fstore.api.annotations import from_settings
from fstore.api.errors import Error, suggest
from fstore.files import Source, expanded
from fstore.files.paths import revision_of
from fstore.frontend.statements import Definition, Statement, definition, macro_name, statements
from fstore.functions.finding import ProjectFunctions

T = TypeVar("T")

SETTINGS = "fstore.toml"
HOME = ".fstore"
_SECTIONS = ("sources", "duckdb", "store", "online", "serve", "monitoring")
ENV_VARIABLE = "FSTORE_ENV"
ONLINE_PREFIX = "fstore"

SettingsBySection = dict[str, dict[str, Any]]


@dataclass
class Project:
    root: Path | None = None
    """None for a store in memory."""
    settings: SettingsBySection = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    """By name in lower case, as are `views` and `helpers`."""
    views: dict[str, Definition] = field(default_factory=dict)
    helpers: dict[str, Statement] = field(default_factory=dict)
    """The macros and temporary views of sql/."""
    functions: ProjectFunctions = field(default_factory=lambda: ProjectFunctions(None))
    env: str | None = None
    revision: object = None
    """What tells whether its files have been edited since they were read."""

    @property
    def home(self) -> Path | None:
        """The folder of all that is stored. Each environment has its own."""
        if self.root is None:
            return None
        return self.root / HOME / "envs" / self.env if self.env else self.root / HOME

    def section(self, name: str, kind: type[T]) -> T:
        """A section of fstore.toml with its variables filled in, checked against the fields of a dataclass."""
        try:
            written = self.settings.get(name, {})
            values = expanded(written, {})
            for one in fields(kind):  # type: ignore[arg-type]
                if values.get(one.name) != written.get(one.name) and not re.search(r"\bstr\b", str(one.type)):
                    with suppress(tomllib.TOMLDecodeError):  # a variable is text, where a number may be wanted
                        values[one.name] = tomllib.loads(f"value = {values[one.name]}")["value"]
            return from_settings(kind, values)
        except Error as error:
            raise error.at(f"{SETTINGS}: [{name}]") from None

    def is_edited(self) -> bool:
        """Whether sql/, functions/ or fstore.toml has changed since it was read."""
        if self.root is None or self.revision is None:
            return False
        return _revision(self.root) != self.revision or self.functions.is_edited()


def is_project(folder: Path) -> bool:
    return (folder / SETTINGS).is_file() or (folder / "sql").is_dir() or (folder / HOME).is_dir()


def load(root: Path, env: str | None = None) -> Project:
    if not root.is_dir():
        raise Error(f"{root} is not a folder. Give a project's folder, or make one with fstore init.")
    revision = _revision(root.resolve())  # first, so that an edit made while the files are read is noticed later
    project = Project(root.resolve(), _for_environment(_settings(root / SETTINGS), env), env=env, revision=revision)
    project.functions = ProjectFunctions(project.root)
    for source, setting in project.settings.get("sources", {}).items():
        try:
            project.sources[source.lower()] = Source.from_setting(source, setting)
        except Error as error:
            raise error.at(SETTINGS) from None
    places = dict.fromkeys(project.sources, f"a source in {SETTINGS}")
    for path in _sql_files(root):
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


def _sql_files(root: Path) -> list[Path]:
    return sorted(path for path in root.glob("sql/**/*.sql") if not path.name.startswith("."))


def _revision(root: Path) -> object:
    return {path: revision_of(path) for path in (root / SETTINGS, *_sql_files(root))}


def read_text(path: Path, shown: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"it is not UTF-8 (at byte {error.start}). Save it as UTF-8.").at(shown) from None
    except OSError as error:
        raise Error(f"it cannot be read: {error.strerror}.").at(shown) from None


def _settings(path: Path) -> SettingsBySection:
    try:
        settings = tomllib.loads(read_text(path, SETTINGS)) if path.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise Error(f"{error}. Put a Windows path in 'single quotes'." if "\\" in str(error) else f"{error}.").at(
            SETTINGS
        ) from None
    _check_sections(settings, (*_SECTIONS, "env"), "")
    for env, own in settings.get("env", {}).items():
        if not isinstance(own, dict):
            raise Error(f"[env] holds a table for each environment, such as [env.{env}.sources].").at(SETTINGS)
        _check_sections(own, _SECTIONS, f"env.{env}.")
    return settings


def _check_sections(settings: dict[str, Any], known: tuple[str, ...], prefix: str) -> None:
    for name, section in settings.items():
        if name not in known or not isinstance(section, dict):
            near = suggest(f"[{prefix}{name}]", (f"[{prefix}{other}]" for other in known))
            raise Error(f"{prefix}{name} is not a section.{near}").at(SETTINGS)


def _for_environment(settings: SettingsBySection, env: str | None) -> SettingsBySection:
    """The settings with `[env.NAME]` laid over them. An environment never inherits the place of the online rows."""
    environments = settings.pop("env", {})
    if env is None:
        return settings
    if not re.fullmatch(r"\w[\w-]*", env):
        raise Error(f"{env!r} cannot name an environment. Use letters, digits, _ and -.")
    online = settings.setdefault("online", {})
    online.pop("path", None)
    online["prefix"] = f"{online.get('prefix', ONLINE_PREFIX)}:env:{env}"
    for name, section in environments.get(env, {}).items():
        replaced = {key.lower() for key in section}
        kept = {key: value for key, value in settings.get(name, {}).items() if key.lower() not in replaced}
        settings[name] = kept | section
    return settings
