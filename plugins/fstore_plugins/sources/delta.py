"""A Delta Lake table, through deltalake."""

import os
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

import pyarrow as pa

from fstore.api import require
from fstore.api.sources import Connector, Part


class Delta(Connector):
    """The newest version of a table, or `version`. Each data file is a part."""

    name = "delta"
    options = ("version", "storage_options")
    is_ordered = False

    def open(self) -> None:
        deltalake = require("deltalake", "delta")
        place = self.settings["delta"]
        self._table = deltalake.DeltaTable(
            place if "://" in place else str(self.root / os.path.expanduser(place)),
            version=self.settings.get("version"),
            storage_options=self.settings.get("storage_options"),
        )
        try:
            self._dataset = self._table.to_pyarrow_dataset()
        except deltalake.exceptions.DeltaProtocolError:  # deletion vectors or mapped columns: no file stands alone
            self._dataset = None
        else:
            self._files = {fragment.path: fragment for fragment in self._dataset.get_fragments()}

    def schema(self) -> pa.Schema:
        return pa.schema(self._table.schema().to_arrow())

    def parts(self) -> list[Part]:
        if self._dataset is None:
            return [Part("all", f"{self._table.metadata().id} {self._table.version()}")]
        added = pa.table(self._table.get_add_actions()).select(["path", "modification_time"]).to_pydict()
        # The log escapes a path, and the dataset does not.
        times = dict(zip(map(unquote, added["path"]), added["modification_time"], strict=True))
        # A data file is never written twice, so its name and time are its digest.
        files = sorted((times[path], path) for path in self._files)
        return [Part(path, str(time)) for time, path in files]

    def read(self, part: Part, columns: Sequence[str]) -> Iterable[pa.RecordBatch]:
        if self._dataset is not None:
            return self._files[part.name].to_batches(self._dataset.schema, list(columns))  # type: ignore[no-any-return]
        rows = pa.table(self._table.scan()).cast(self.schema())  # in no set order
        sortable = [(field.name, "ascending") for field in rows.schema if not pa.types.is_nested(field.type)]
        return (rows.sort_by(sortable) if sortable else rows).select(columns).to_batches()  # type: ignore[no-any-return]
