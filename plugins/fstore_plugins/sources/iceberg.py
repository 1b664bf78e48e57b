"""An Iceberg table, through PyIceberg."""

import hashlib
from collections.abc import Iterator, Sequence

import pyarrow as pa

from fstore.api import require
from fstore.api.sources import Connector, Part


class Iceberg(Connector):
    """The current snapshot of a table in a catalog. Each data file is a part."""

    name = "iceberg"
    options = ("catalog", "properties")
    is_ordered = False

    def open(self) -> None:
        catalogs = require("pyiceberg.catalog", "iceberg")
        self._catalog = catalogs.load_catalog(self.settings.get("catalog"), **self.settings.get("properties", {}))
        self._table = self._catalog.load_table(self.settings["iceberg"])
        self._tasks = {_name(task.file.file_path): task for task in self._table.scan().plan_files()}

    def schema(self) -> pa.Schema:
        return self._table.schema().as_arrow()

    def parts(self) -> list[Part]:
        snapshot, io = self._table.current_snapshot(), self._table.io
        written = {
            _name(entry.data_file.file_path): entry.sequence_number or 0
            for manifest in (snapshot.manifests(io) if snapshot else ())
            for entry in manifest.fetch_manifest_entry(io)
        }
        # Files never change, but delete files take rows out of them, and a column may be dropped and added anew.
        schema = self._table.schema()
        fields = [field.field_id for field in schema.fields]
        fields += sorted(require("pyiceberg.schema", "iceberg").index_by_id(schema).keys() - fields)
        parts = []
        for name in sorted(self._tasks, key=lambda name: (written[name], name)):
            deletes = sorted(file.file_path for file in self._tasks[name].delete_files)
            parts.append(Part(name, hashlib.sha256(repr((name, deletes, fields)).encode()).hexdigest()))
        return parts

    def read(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        table = self._table
        everything = require("pyiceberg.expressions", "iceberg").AlwaysTrue()
        scan = require("pyiceberg.io.pyarrow", "iceberg").ArrowScan
        yield from scan(table.metadata, table.io, table.schema().select(*columns), everything).to_record_batches(
            [self._tasks[part.name]]
        )

    def close(self) -> None:
        self._catalog.close()


def _name(path: str) -> str:
    """A file's address, less its scheme and any user."""
    host, slash, rest = (path.partition("://")[2] or path).partition("/")
    return host.rpartition("@")[2] + slash + rest
