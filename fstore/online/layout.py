"""What the online store holds for one version."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.tags import SPLIT
from fstore.api.timeline import Timeline
from fstore.engine.database import errors_at
from fstore.online.packing import pack
from fstore.state.catalog import Version
from fstore.values import MISFITS, FieldError, key_reader, refuse_unheld
from fstore.values.forms import decoder, fetched_as, or_none
from fstore.views.planner import APPLYING, Tables, bind
from fstore.views.session import Session
from fstore.windows import WindowView

ROW_TIMES = 3
"""How many values stand before a stored row's columns."""


class OnlineSchema:
    """A key is the packed list of the entity's values. Its value is a packed list of rows, by rising rank.

    A row is `[stamped, known, expires, *columns]`, with the times in ticks. The first row is the one that counted at
    the load; any others were not yet known then. The label and `split` are left out. For the values of a window
    view, see `OnlineWindows`.
    """

    def __init__(self, version: Version, windows: WindowView | None = None) -> None:
        self.version, tags = version, version.tags
        if tags.horizon:
            raise Error("looks ahead by its @horizon, so it makes labels and is never served.").at(version.ref)
        if not tags.is_served:
            raise Error("has no key to be looked up by. Write -- @entity and its key columns above it.").at(version.ref)
        by_lower = {name.lower(): name for name in version.columns}
        self.entity = [by_lower[name.lower()] for name in tags.entity]
        self.text_keys = [name for name in self.entity if version.columns[name] == "VARCHAR"]
        self.columns = [c for c in version.columns if c not in (*self.entity, version.label) and c.lower() != SPLIT]
        with errors_at(version.ref):
            refuse_unheld({name: version.columns[name] for name in (*self.entity, *self.columns)}, "the online store")
        self.windows = windows
        self.timeline = windows.timeline() if windows else Timeline(tags, version.columns) if tags.timestamp else None
        self.ticks_per_microsecond = self.timeline.ticks_per_microsecond if self.timeline else 1
        self._readers = [key_reader(version.columns[name]) for name in self.entity]
        kinds = [version.columns[name] for name in self.entity]
        self.keys_pack_as_given = all(kind == "VARCHAR" or types.is_integer(kind) for kind in kinds)
        """Whether `key` changes none of the values that the view itself gives."""
        self._plain_key: type | None = None
        if len(kinds) == 1 and self.keys_pack_as_given:
            self._plain_key = str if self.text_keys else int
        self.names = self.entity + self.columns

    @classmethod
    def of(cls, version: Version, session: Session) -> "OnlineSchema":
        if not version.tags.windows:
            return cls(version)
        return cls(version, bind(version, session, APPLYING, Tables(dry=True)).query.windows)

    @cached_property
    def feature_positions(self) -> list[int]:
        return [self.columns.index(name) for name in self.version.features]

    def for_sql(self, keys: Sequence[str]) -> list[str]:
        """Given SQL for a key's values, SQL that hands them to a Python function with none rounded."""
        return [fetched_as(sql, self.version.columns[name]) for name, sql in zip(self.entity, keys, strict=True)]

    def given_by_sql(self, values: Iterable[Any]) -> list[Any]:
        """What that function got, in the values' own forms."""
        decoders = (or_none(decoder(self.version.columns[name])) for name in self.entity)
        return [decode(value) for decode, value in zip(decoders, values, strict=True)]

    def key(self, values: Sequence[Any]) -> bytes:
        if len(values) == 1 and type(values[0]) is self._plain_key and (not self.text_keys or str(values[0]).isascii()):
            return pack([values[0]])  # which its reader would not change
        parts = []
        for name, read, value in zip(self.entity, self._readers, values, strict=True):
            try:
                parts.append(None if value is None else read(value))
            except MISFITS:
                kind = types.spoken(self.version.columns[name])
                message = f"the key {name} must be {kind}, not {value!r:.80}."
                raise FieldError(message, [name]).at(self.version.ref) from None
        return pack(parts)
