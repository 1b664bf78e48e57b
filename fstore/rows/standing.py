"""The rule, applied to a few keys at a time: for a push, and for the online store as it follows the journal."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from fstore.api.quoting import identifier
from fstore.files.parquet import ROW
from fstore.files.scratch import Scratch
from fstore.rows.rule import HIDES, LOSES, NUMBER, STANDS, RowRule, as_table, has_deletes
from fstore.rows.seen import SeenRows, as_json
from fstore.state.journal import PUSH, Entry


class Standing(NamedTuple):
    rows: dict[int, str]
    """By key, the row that counts, as JSON. A key that has none is left out."""
    losers: set[int]
    """The sequence numbers of the pushes that never counted."""


class Judge:
    def __init__(self, rule: RowRule, in_duckdb: Callable[[], AbstractContextManager[Scratch]]) -> None:
        self.rule, self.in_duckdb = rule, in_duckdb

    def standing(self, keys: Collection[int], entries: Sequence[Entry], seen: SeenRows) -> Standing:
        """What some entries make of these keys, beside the source's rows as they were seen."""
        has_rivals = self.rule.cursor and len({entry.key for entry in entries}) < len(entries)
        if has_rivals or seen.holding(list(keys)):
            return self.standing_by_duckdb(keys, entries, seen)
        last: dict[Any, Entry] = {entry.key: entry for entry in entries}
        return Standing({key: entry.value for key, entry in last.items() if entry.kind == PUSH}, set())

    def standing_by_duckdb(self, keys: Collection[int], entries: Sequence[Entry], seen: SeenRows) -> Standing:
        with self.in_duckdb() as scratch:
            own = seen.select(scratch, self.rule.columns, keys)
            found = Standing(as_json(scratch.connection, own, self.rule.columns), set())
            if not entries:
                return found
            judged = self.rule.judged(scratch.stage(as_table(entries)), own, has_deletes(entries))
            verdicts = scratch.rows(f"SELECT {NUMBER}, {ROW}, {STANDS}, {HIDES}, {LOSES} FROM ({judged})")
        values = {entry.sequence: entry.value for entry in entries}
        for key, _, _, hides, _ in verdicts:
            if hides:
                found.rows.pop(key, None)
        found.rows.update((key, values[sequence]) for key, sequence, stands, _, _ in verdicts if stands)
        found.losers.update(sequence for _, sequence, _, _, loses in verdicts if loses)
        return found

    def all_rows(self, scratch: Scratch, entries: Sequence[Entry], seen: SeenRows, columns: Mapping[str, str]) -> str:
        """A SELECT of every row that counts, with these columns. It lasts as `scratch` does."""
        rule = RowRule(self.rule.source, columns)
        own, names = seen.select(scratch, columns), ", ".join(map(identifier, columns))
        judged = scratch.table(rule.judged(scratch.stage(as_table(entries)), own, has_deletes(entries)))
        return f"""
            SELECT {names} FROM ({own}) WHERE {NUMBER} NOT IN (SELECT {NUMBER} FROM {judged} WHERE {HIDES})
            UNION ALL SELECT {names} FROM {judged} WHERE {STANDS}"""
