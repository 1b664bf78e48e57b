"""The contract for a kind of source, such as a database or a table format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa


@dataclass(frozen=True)
class Part:
    """A piece of a source that can be read by itself, such as a file or a day's rows."""

    name: str
    """Unique within the source, and the same in every process."""
    digest: str
    """Any text that changes whenever the part's rows do, and that is cheap to get."""


class BaseConnector(ABC):
    """One state of one source. fstore makes an object, calls `open`, uses it from one thread at a time, and closes it.

    Raise `Error` with the cause and the remedy. fstore adds the source's name and takes out any secret.
    """

    name: ClassVar[str]
    """The setting that picks this connector in fstore.toml, as `delta` does in `events = { delta = "lake/events" }`."""
    options: ClassVar[tuple[str, ...]] = ()
    """Its other settings. `key`, `cursor` and `types` suit every source, and fstore applies them."""
    applies_key: ClassVar[bool] = False
    """Whether it gives one row for each `key` by itself, so that fstore need not read the keys of every part."""
    is_ordered: ClassVar[bool] = True
    """Whether a later row was written later, and so wins among those of one `key`. A table that is rewritten is not."""

    def __init__(self, settings: Mapping[str, Any], root: Path, cache: Path) -> None:
        self.settings = settings
        """The source's entry in fstore.toml, with each `${VAR}` filled in."""
        self.root = root
        """The project's folder, where a relative path starts."""
        self.cache = cache
        """A folder for what can be fetched again. It may not exist yet, and `gc` deletes it."""

    @classmethod
    def claims(cls, settings: Mapping[str, Any]) -> bool:
        """Whether these settings are meant for this connector."""
        return cls.name in settings

    def open(self) -> None:  # noqa: B027
        """Connect, and fix the state that the other methods see however the source changes afterwards."""

    @abstractmethod
    def parts(self) -> list[Part]:
        """List the parts in the order of their rows, oldest first."""

    def close(self) -> None:  # noqa: B027
        """Let go of what `open` took. It is also called if `open` failed."""


class Connector(BaseConnector):
    """A source that gives its rows as Arrow."""

    @abstractmethod
    def schema(self) -> pa.Schema:
        """Return the columns of every part."""

    @abstractmethod
    def read(self, part: Part, columns: Sequence[str]) -> Iterable[pa.RecordBatch]:
        """Give these columns of a part. The rows come in the same order each time, whichever the columns."""

    def read_many(self, parts: Sequence[Part], columns: Sequence[str]) -> Iterator[tuple[Part, pa.RecordBatch]]:
        """Give several parts in order. Override it where one request is cheaper than one for each part."""
        for part in parts:
            for batch in self.read(part, columns):
                yield part, batch
