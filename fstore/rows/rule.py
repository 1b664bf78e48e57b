"""Which row of a key wins, as SQL.

1. The highest `cursor` wins, whether it is in the source or was pushed. NULL is the lowest.
2. On a tie, or with no cursor, the source's row wins over a push, a later file over an earlier one, and a later push
   over an earlier one. A table has no order, so a tie of different rows in it is an error.
3. A delete takes away the key's earlier pushes. The rows that it met stay dead, and so do those with a lower cursor.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, spelled_in
from fstore.files import Source
from fstore.files.parquet import ROW
from fstore.files.pushed import VALUE, has_field, typed_items
from fstore.state.journal import ANY_ROW, DEAD_ROW, PUSH, Entry

KIND, NUMBER = "__fstore_kind", "__fstore_key"
STANDS = "__fstore_stands"
"""Whether an entry is its key's row."""
HIDES = "__fstore_hides"
"""Whether the source has a row of the entry's key, which does not count."""
LOSES = "__fstore_loses"
"""Whether a push never counted, since another row of its key outranked it."""
IS_SPENT = "__fstore_spent"
"""Whether the source has caught up with an entry, which can then go with no effect on the present rows."""
IS_REPLACED = "__fstore_replaced"
"""Whether a push could not count, whatever the source held."""


class RowRule:
    def __init__(self, source: Source, columns: Mapping[str, str]) -> None:
        self.source, self.columns = source, columns
        self.key = [self._column(name, "key") for name in source.options.get("key", ())]
        self.cursor = self._column(source.cursor, "cursor") if source.cursor and self.key else None

    @property
    def keys(self) -> str:
        return ", ".join(map(identifier, self.key))

    @property
    def best_first(self) -> str:
        """The start of an ORDER BY. The rows' own order, last first, must follow it."""
        return f"{identifier(self.cursor)} DESC NULLS LAST, " if self.cursor else ""

    def has_key_in(self, rows: str) -> str:
        """A condition: that a row's key is among those of a SELECT."""
        key = f"row({self.keys})" if len(self.key) > 1 else self.keys
        return f"{key} IN (SELECT {key} FROM ({rows}))"

    def typed(self, entries: str) -> str:
        """A SELECT of the source's columns, and then the rest, from a table made by `as_table`."""
        return f"SELECT {typed_items(self.columns, self.source)}, {ROW}, {NUMBER}, {KIND}, {VALUE} FROM {entries}"

    def judged(self, entries: str, own: str, has_deletes: bool) -> str:
        """`typed`, with the verdicts above. `own` is a SELECT of the source's own rows, one for each key."""
        if not self.key:
            others = ", ".join(f"false AS {name}" for name in (HIDES, LOSES, IS_SPENT, IS_REPLACED))
            return f"SELECT *, true AS {STANDS}, {others} FROM ({self.typed(entries)})"
        keys, cursor = self.keys, identifier(self.cursor) if self.cursor else "NULL"
        own_cursor = f"own.{cursor}" if self.cursor else "NULL"
        is_older = f"coalesce({own_cursor} < entry.{cursor}, {own_cursor} IS NULL AND entry.{cursor} IS NOT NULL)"
        is_older = is_older if self.cursor else "false"
        # The other columns are read only if a delete must be matched, since a database would have to send them.
        wanted = list(self.columns) if has_deletes else [*self.key, *filter(None, [self.cursor])]
        is_equal = self._is_equal() if has_deletes else "false"
        same_key = " AND ".join(f"own.{identifier(name)} = entry.{identifier(name)}" for name in self.key)
        return f"""
            WITH __fstore_eras AS (
                SELECT *, count(*) FILTER ({KIND} <> {PUSH}) OVER (PARTITION BY {keys} ORDER BY {ROW}) AS __fstore_era,
                    coalesce({ROW} > max({ROW}) FILTER ({KIND} <> {PUSH}) OVER whole, true) AS __fstore_is_undeleted,
                    coalesce({ROW} > max({ROW}) FILTER ({KIND} = {PUSH}) OVER whole, true) AS __fstore_is_after_pushes
                FROM ({self.typed(entries)}) WINDOW whole AS (PARTITION BY {keys})
            ), __fstore_ranked AS MATERIALIZED (
                SELECT *,
                    {KIND} = {PUSH} AND row_number() OVER (
                        PARTITION BY {keys}, __fstore_era, {KIND} ORDER BY {self.best_first}{ROW} DESC
                    ) = 1 AS __fstore_is_best,
                    {cursor} IS DISTINCT FROM max({cursor}) OVER (
                        PARTITION BY {keys}, __fstore_era, {KIND} ORDER BY {ROW}
                    ) AS __fstore_came_late
                FROM __fstore_eras
            ), __fstore_dead AS (
                FROM __fstore_ranked WHERE (__fstore_is_best AND NOT __fstore_is_undeleted)
                    OR {KIND} = {DEAD_ROW} OR ({KIND} = {ANY_ROW} AND __fstore_is_after_pushes)
            ), __fstore_own AS (
                SELECT *, NOT EXISTS (
                    FROM __fstore_dead AS entry WHERE {same_key} AND ({is_equal} OR {is_older})
                ) AS __fstore_is_alive
                FROM (
                    SELECT {", ".join(map(identifier, dict.fromkeys(wanted)))} FROM ({own})
                    WHERE {self.has_key_in("FROM __fstore_ranked")}
                ) AS own
            ), __fstore_met AS (
                SELECT entry.*, own.__fstore_is_alive, {is_equal} AS __fstore_is_equal,
                    coalesce(own.__fstore_is_alive AND NOT {is_older}, false) AS __fstore_is_beaten,
                    __fstore_is_best AND __fstore_is_undeleted AND NOT __fstore_is_beaten AS {STANDS}
                FROM __fstore_ranked AS entry LEFT JOIN __fstore_own AS own ON {same_key}
            )
            SELECT {", ".join(map(identifier, self.columns))}, {ROW}, {NUMBER}, {KIND}, {VALUE}, {STANDS},
                __fstore_is_alive IS NOT NULL AND (NOT __fstore_is_alive OR bool_or({STANDS}) OVER whole) AS {HIDES},
                {KIND} = {PUSH} AND (__fstore_came_late OR __fstore_is_beaten) AS {LOSES},
                (__fstore_is_alive IS TRUE AND ({KIND} <> {PUSH} OR __fstore_is_beaten OR NOT __fstore_is_undeleted))
                    OR bool_or({STANDS} AND __fstore_is_equal) OVER whole AS {IS_SPENT},
                {KIND} = {PUSH} AND NOT __fstore_is_best AS {IS_REPLACED}
            FROM __fstore_met WINDOW whole AS (PARTITION BY {keys})"""

    def _is_equal(self) -> str:
        """A column that the source has gained since does not make another row of a dead one."""
        tests = (
            f"(own.{identifier(name)} IS NOT DISTINCT FROM entry.{identifier(name)}"
            f" OR NOT {has_field(name, f'entry.{VALUE}')})"
            for name in self.columns
        )
        return f"({' AND '.join(tests)})"

    def _column(self, name: str, option: str) -> str:
        if column := spelled_in(self.columns, name):
            return column
        raise Error(f"{option} names {name}, but {self.source.label} has no such column.{suggest(name, self.columns)}")


def as_table(entries: Sequence[Entry]) -> pa.Table:
    sequences, keys, kinds, values, _ = zip(*entries, strict=True) if entries else [()] * len(Entry._fields)
    numbers = {ROW: sequences, NUMBER: keys, KIND: kinds}
    columns = {name: pa.array(column, pa.int64()) for name, column in numbers.items()}
    return pa.table(columns | {VALUE: pa.array(values, pa.large_string())})


def has_deletes(entries: Sequence[Entry]) -> bool:
    return any(entry.kind != PUSH for entry in entries)
