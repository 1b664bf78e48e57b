"""A source: where rows are, and the options for reading them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fstore.api.errors import Error
from fstore.files.options import OPTIONS, check
from fstore.files.paths import format_of, suffix_of


@dataclass(frozen=True)
class Source:
    """A file, glob or folder, or a table in a DuckDB file."""

    path: str
    """Absolute, or relative to the reader's root."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """As written in fstore.toml, and `seen` from `Reader.settled`; plain JSON, since a version stores them."""
    name: str | None = None
    """The source's name in fstore.toml, if it has one."""
    is_replacement: bool = False
    """Whether the options were written for another file, which may have had more columns."""

    @classmethod
    def from_setting(cls, name: str, setting: object) -> "Source":
        """Check an entry of `[sources]`."""
        options = dict(setting) if isinstance(setting, Mapping) else {"path": setting}
        places = {key: options.pop(key) for key in ("path", "database") if key in options}
        try:
            check(options, "database" if "database" in places else format_of(str(places.get("path"))))
            path = next(iter(places.values()), None)
            if len(places) != 1 or not isinstance(path, str) or not path:
                raise Error('give either a path, such as "data/rows.csv", or a database and a table.')
            if ("database" in places) != ("table" in options):
                raise Error('database and table go together: { database = "shop.duckdb", table = "orders" }.')
        except Error as error:
            raise error.at(f"fstore.toml, source {name}") from None
        return cls(path, options, name)

    def replaced_by(self, path: str) -> "Source":
        """Another file, read with those of this source's options that suit it."""
        format = format_of(path)
        unsuited = {name for name, option in OPTIONS.items() if format and format not in option.formats} | {"table"}
        if {suffix_of(path), suffix_of(self.path)} == {".csv", ".tsv"}:
            unsuited.add("delimiter")
        options = {name: value for name, value in self.options.items() if name not in unsuited}
        return Source(path, options, self.name, is_replacement=True)

    def how_to_set(self, setting: str) -> str:
        """Say where an option goes, for the remedy in a message."""
        if self.name:
            return f"set {setting} for the source {self.name} in fstore.toml"
        return f"list the file under [sources] in fstore.toml and set {setting}"
