"""A source: where rows are, and the options for reading them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Source:
    """A file, glob or folder, or a table in a DuckDB file."""

    path: str
    """Absolute, or relative to the reader's root."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """As written in fstore.toml; plain JSON, since a version stores them."""
    name: str | None = None
    """The source's name in fstore.toml, if it has one."""

    @classmethod
    def from_setting(cls, name: str, setting: object) -> "Source":
        """Check an entry of `[sources]`."""
        options = dict(setting) if isinstance(setting, dict) else {"path": setting}
        return cls(options.pop("path", None) or options.pop("database"), options, name)

    def replaced_by(self, path: str) -> "Source":
        """Another file, read with those of this source's options that suit it."""
        return Source(path, self.options, self.name)


def is_file_name(name: str) -> bool:
    """Whether a quoted name in FROM is a file that the reader handles."""
    return name.lower().endswith((".csv", ".tsv", ".parquet", ".jsonl", ".gz"))
