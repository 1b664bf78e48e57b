"""A connector's rows as a table that DuckDB can scan, fetched only as far as a query needs them."""

import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from fstore.api.errors import Error
from fstore.api.sources import Connector, Part
from fstore.files.cache import replacing
from fstore.files.parquet import PART

_BATCH_ROWS = 1 << 16
Opener = Callable[[], AbstractContextManager[tuple[Connector, list[Part]]]]


class LazyTable(ds.Dataset):  # type: ignore[misc]
    """DuckDB tells a dataset which columns it wants. They are streamed to a local file, as a fit scans often."""

    def __init__(
        self, opener: Opener, schema: pa.Schema, parts: list[Part], chosen: Sequence[int] | None, folder: Path
    ) -> None:
        self.source_schema, self.parts, self._chosen = schema, parts, chosen
        self._opener = opener
        self._schema = pa.schema([*((field.name, _plain(field.type)) for field in schema), (PART, pa.int64())])
        self._copy = folder / f"{uuid.uuid4().hex}.arrow"
        self._copied: set[str] = set()
        self._lock = threading.Lock()
        weakref.finalize(self, self._copy.unlink, missing_ok=True)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(self, columns: list[str] | None = None, filter: Any = None) -> ds.Scanner:
        wanted = {*(columns or self._schema.names), *self._columns_in(filter)}
        with self._lock:
            if not wanted <= self._copied or not self._copy.exists():
                self._fetch(wanted | self._copied)
        return ds.dataset(self._copy, format="arrow").scanner(columns=columns, filter=filter)

    def _columns_in(self, condition: Any) -> Iterator[str]:
        """Arrow cannot list the columns of a condition, but it tells when one is missing."""
        for at, name in enumerate(self._schema.names if condition is not None else ()):
            try:
                ds.dataset([], schema=self._schema.remove(at)).scanner(filter=condition)
            except pa.ArrowInvalid:
                yield name

    def _fetch(self, wanted: set[str]) -> None:
        fields = [field for field in self._schema if field.name in wanted - {PART}] or [self._schema.field(0)]
        stored, schema = pa.schema(fields), pa.schema([*fields, self._schema.field(PART)])
        with self._opener() as (connector, parts), replacing(self._copy) as draft:
            if parts != self.parts and self._chosen is not None:
                raise Error("it changed while being read, so old and new rows could be mixed. Run again.")
            positions = {part.name: at for at, part in enumerate(parts)}
            asked = parts if self._chosen is None else [parts[at] for at in self._chosen]
            with pa.ipc.new_file(str(draft), schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as file:
                for part, batch in connector.read_many(asked, stored.names) if asked else ():
                    rows = pa.table(batch).select(stored.names).cast(stored)
                    position = pa.array(np.full(len(rows), positions[part.name], np.int64))
                    file.write_table(rows.append_column(PART, position), _BATCH_ROWS)
        self.parts, self._copied = parts, set(schema.names)


def _plain(type: pa.DataType) -> pa.DataType:
    """A file cannot hold a dictionary that differs between batches, and Arrow cannot filter views."""
    if pa.types.is_dictionary(type):
        return _plain(type.value_type)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(type, type)
