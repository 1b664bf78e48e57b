"""A table that is a log: when it is full, its oldest rows make way."""

from collections.abc import Collection, Sequence
from typing import Any

from fstore.state.storage import Storage

_ROW_BYTES = 100
"""What a row takes beside its texts."""


class BoundedTable:
    """Its rows have an `id`, and the table `<name>_size` counts their bytes. Use it within a transaction."""

    def __init__(self, storage: Storage, name: str, columns: Sequence[str], sized: Sequence[str]) -> None:
        """`sized` are those of the columns whose length counts."""
        self._storage, self._name, self._columns = storage, name, columns
        self._size = " + ".join([str(_ROW_BYTES), *(f"length({column})" for column in sized)])
        self._places = [columns.index(column) for column in sized]

    def add(self, rows: Sequence[Sequence[Any]], most_bytes: float) -> int:
        """Return how many old rows made way."""
        storage, name = self._storage, self._name
        first = storage.next_id(name)
        storage.insert_rows(name, ["id", *self._columns], [(id, *row) for id, row in enumerate(rows, first)])
        size = self._grow(sum(_ROW_BYTES + sum(len(row[at]) for at in self._places) for row in rows))
        dropped = 0
        while size > most_bytes:
            tenth = f"id <= (9 * (SELECT min(id) FROM {name}) + (SELECT max(id) FROM {name})) / 10"
            count, size = self.delete(tenth, ())
            if not count:
                break
            dropped += count
        return dropped

    def remove(self, ids: Collection[int]) -> None:
        among, parameter = self._storage.among(ids)
        self.delete(f"id {among}", [parameter])

    def delete(self, condition: str, parameters: Sequence[Any]) -> tuple[int, int]:
        """Return how many rows went, and how many bytes are left."""
        sizes = self._storage.rows(f"DELETE FROM {self._name} WHERE {condition} RETURNING {self._size}", parameters)
        return len(sizes), self._grow(-sum(size for (size,) in sizes))

    def _grow(self, size: int) -> int:
        return int(self._storage.rows(f"UPDATE {self._name}_size SET bytes = bytes + ? RETURNING bytes", [size])[0][0])
