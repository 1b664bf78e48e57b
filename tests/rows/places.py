"""The kinds of source that the model test changes. Each says which row it then has for each key."""

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

from rows.model import Row

SCHEMA = pa.schema(
    zip(Row._fields, ["int64", "string", "int64", "timestamp[us]", "int64", "timestamp[us]"], strict=True)
)


def table(rows):
    return pa.Table.from_pylist([row._asdict() for row in rows], SCHEMA)


class Files:
    def __init__(self, folder, has_cursor):
        self.folder, self.has_cursor, self.files, self.count = folder / "payments", has_cursor, {}, 0
        self.folder.mkdir()
        self.setting = 'path = "payments/"'

    def rows(self):
        every = [row for rows in self.files.values() for row in rows]
        return {row.id: row for row in (sorted(every, key=lambda row: row.updated) if self.has_cursor else every)}

    def add(self, rows):
        self.count += 1
        self._write(self.count, rows)

    def update(self, row):
        """Correct the last file that has the key."""
        for name in [name for name, rows in self.files.items() if row.id in [one.id for one in rows]][-1:]:
            self._write(name, [row if one.id == row.id else one for one in self.files[name]])

    def remove(self, id):
        for name, rows in list(self.files.items()):
            if (kept := [row for row in rows if row.id != id]) != rows:
                self._write(name, kept)

    def compact(self):
        rows, old = list(self.rows().values()), list(self.files)
        self.add(rows)
        for name in old:
            self._write(name, [])

    def _write(self, name, rows):
        self.files[name] = rows
        pq.write_table(table(rows), self.folder / f"{name}.parquet")
        if not rows and len(self.files) > 1:
            del self.files[name]
            (self.folder / f"{name}.parquet").unlink()


class Table:
    """One row for each key."""

    def rows(self):
        return dict(self._rows)

    def add(self, rows):
        for row in rows:
            self.update(row)

    def update(self, row):
        self.remove(row.id)
        self._rows[row.id] = row
        self._insert(row)


class Postgres(Table):
    def __init__(self, server, connection, name):
        self._run, self._name, self._rows = connection.execute, name, {}
        columns = "id bigint, email text, card bigint, paid_at timestamp, amount bigint, updated timestamp"
        self._run(f"CREATE TABLE {name} ({columns})")
        self.setting = f'url = "{server.url()}", table = "{name}"'

    def remove(self, id):
        self._rows.pop(id, None)
        self._run(f"DELETE FROM {self._name} WHERE id = %s", [id])

    def compact(self):
        self._run(f"VACUUM FULL {self._name}")

    def _insert(self, row):
        self._run(f"INSERT INTO {self._name} VALUES (%s, %s, %s, %s, %s, %s)", row)


class Delta(Table):
    def __init__(self, folder):
        self._lake, self._rows, self.setting = folder / "lake", {}, 'delta = "lake"'
        deltalake.write_deltalake(self._lake, table([]))

    def remove(self, id):
        if self._rows.pop(id, None):
            deltalake.DeltaTable(self._lake).delete(f"id = {id}")

    def compact(self):
        deltalake.DeltaTable(self._lake).optimize.compact()

    def _insert(self, row):
        deltalake.write_deltalake(self._lake, table([row]), mode="append")
