"""A source: where rows are, and the options for reading them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fstore.api.errors import Error
from fstore.files.options import COMMON, OPTIONS, check
from fstore.files.paths import format_of, suffix_of
from fstore.files.variables import with_variables

_MAY_HOLD_SECRETS = ("path", "storage_options")


@dataclass(frozen=True)
class Source:
    """A file, glob, folder or URL, a table in a DuckDB file, or what a plugin's connector reads."""

    path: str
    """Absolute, or relative to the reader's root. For a connector, its settings as one line."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """As written in fstore.toml, and `seen` from `Reader.settled`; plain JSON, since a version stores them.

    A connector's own settings are under `connector`. Like `path`, they hold `${VAR}` where a secret belongs.
    """
    name: str | None = None
    """The source's name in fstore.toml, if it has one."""
    is_replacement: bool = False
    """Whether the options were written for another file, which may have had more columns."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Secrets that fstore.toml spells out, by the variable that stands for each. They are never stored."""
    push: bool = False
    """Whether it also has pushed rows. No version pins that, so it is not among the options."""
    history: bool = True
    """Whether the versions of its rows are kept, given a key and a cursor that is a time. No version pins it either."""
    time: str | bool | None = None
    """For `suggest`: the column that has its events' time, or False if they have none."""
    links: Mapping[str, str] = field(default_factory=dict)
    """For `suggest`: the table that each of some columns refers to."""
    kafka: Mapping[str, Any] = field(default_factory=dict)
    """The topic that `consume` pushes, with `${VAR}` where a secret belongs. No version pins it."""

    @classmethod
    def from_setting(cls, name: str, setting: object) -> "Source":
        """Check an entry of `[sources]`. A connector's own settings are checked when it is opened."""
        options = dict(setting) if isinstance(setting, Mapping) else {"path": setting}
        if isinstance(options.get("key"), str):
            options["key"] = [options["key"]]
        switches = {"push": options.pop("push", False), "history": options.pop("history", True)}
        for switch, value in switches.items():
            if not isinstance(value, bool):
                raise Error(f"{switch} must be true or false, not {value!r:.80}.").at(f"fstore.toml, source {name}")
        time, links = options.pop("time", None), options.pop("links", {})
        if not isinstance(time, str | None) and time is not False:
            raise Error(f"time must be a column's name or false, not {time!r:.80}.").at(f"fstore.toml, source {name}")
        if not isinstance(links, Mapping) or not all(isinstance(table, str) for table in links.values()):
            raise Error('links must be a table such as { customer = "customers" }.').at(f"fstore.toml, source {name}")
        kafka, kafka_secrets = with_variables(options.pop("kafka", {}), f"{name}_kafka")
        if not isinstance(kafka, Mapping):
            raise Error('kafka must be a table: { servers = "...", topic = "..." }.').at(f"fstore.toml, source {name}")
        names_a_file = ("path" in options or "database" in options) and "url" not in options
        is_file = names_a_file or options.keys() <= OPTIONS.keys()
        reaching = {key for key in options if key not in COMMON and (not is_file or key in _MAY_HOLD_SECRETS)}
        hidden, secrets = with_variables({key: options[key] for key in sorted(reaching)}, name)
        try:
            path, options = _of_files(options | hidden) if is_file else _of_connector(options, hidden)
        except Error as error:
            raise error.at(f"fstore.toml, source {name}") from None
        return cls(
            path,
            options,
            name,
            secrets=secrets | kafka_secrets,
            kafka=kafka,
            time=time,
            links=links,
            push=bool(switches["push"]),
            history=bool(switches["history"]),
        )

    @property
    def cursor(self) -> str | None:
        """A connector has it among its own settings, since it may divide the rows by it."""
        found: str | None = self.options.get("connector", self.options).get("cursor")
        return found

    @property
    def written_options(self) -> dict[str, Any]:
        """Its options without `seen`."""
        return {name: value for name, value in self.options.items() if name != "seen"}

    @property
    def label(self) -> str:
        """Its name in messages."""
        return f"the source {self.name}" if self.name and "connector" in self.options else self.path

    def setting(self) -> dict[str, Any]:
        """Return the entry of `[sources]` that gives this source, with variables in the place of secrets."""
        options = {name: value for name, value in self.options.items() if name in OPTIONS}
        place = self.options.get("connector") or {"database" if "table" in options else "path": self.path}
        return {**place, **options}

    def replaced_by(self, path: str) -> "Source":
        """Another file, read with those of this source's options that suit it."""
        format = format_of(path)
        unsuited = {name for name, option in OPTIONS.items() if format and format not in option.formats}
        unsuited |= {"table", "connector", "storage_options", "key", "cursor"}
        if {suffix_of(path), suffix_of(self.path)} == {".csv", ".tsv"}:
            unsuited.add("delimiter")
        options = {name: value for name, value in self.options.items() if name not in unsuited}
        return Source(path, options, self.name, is_replacement=True)

    def how_to_set(self, setting: str) -> str:
        """Say where an option goes, for the remedy in a message."""
        if self.name:
            return f"set {setting} for the source {self.name} in fstore.toml"
        return f"list the file under [sources] in fstore.toml and set {setting}"


def _of_files(options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    places = {key: options.pop(key) for key in ("path", "database") if key in options}
    check(options, "database" if "database" in places else format_of(str(places.get("path"))))
    path = next(iter(places.values()), None)
    if len(places) != 1 or not isinstance(path, str) or not path:
        raise Error('give either a path, such as "data/rows.csv", or a database and a table.')
    if ("database" in places) != ("table" in options):
        raise Error('database and table go together: { database = "shop.duckdb", table = "orders" }.')
    return path, options


def _of_connector(options: dict[str, Any], own: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    common = {name: options[name] for name in COMMON if name in options}
    check(common | {name: own[name] for name in own.keys() & {"cursor"}}, None)
    try:
        path = ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in own.items())
    except TypeError:
        raise Error("a date or time among its settings must be in quotes.") from None
    return path, {"connector": own, **common}
