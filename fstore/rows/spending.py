"""Letting go of the journal's entries: first they are spent, and then, once no load needs them, removed."""

from fstore.files import Source
from fstore.files.parquet import ROW
from fstore.files.scratch import Scratch
from fstore.rows.current import SourceRows, Types
from fstore.rows.key_numbers import SourceKey
from fstore.rows.rule import IS_REPLACED, IS_SPENT, KIND, NUMBER, RowRule, as_table
from fstore.rows.seen import as_json, is_among
from fstore.state.journal import ANY_ROW, DEAD_ROW, DELETE, PUSH, Entry


def spend(reader: SourceRows, source: Source, fitted_types: Types) -> None:
    """Spend the entries that the source has caught up with. The present rows stay as they are."""
    journaled = reader.journaled(source, fitted_types) if "key" in source.options else None
    if journaled is None:
        return
    name, journal, scratch = str(source.name).lower(), reader.state.journal, Scratch(reader.connection)
    spent = [sequence for (sequence,) in scratch.rows(f"SELECT {ROW} FROM {journaled.table} WHERE {IS_SPENT}")]
    is_pushed_again = f"coalesce({ROW} < max({ROW}) FILTER ({KIND} = {PUSH}) OVER (PARTITION BY {NUMBER}), false)"
    unsettled = scratch.rows(f"""
        SELECT {ROW}, {NUMBER}, {is_pushed_again} FROM {journaled.table}
        QUALIFY {KIND} = {ANY_ROW} AND NOT {IS_SPENT}""")
    if unsettled:  # deletes by someone who could not read the source take the row that it has now
        met = own_rows(reader, source, fitted_types, [key for _, key, is_back in unsettled if not is_back])
        entries = {entry.sequence: entry for entry in journal.of_keys(name, {key for _, key, _ in unsettled})}
        settled: list[Entry] = [
            entries[sequence]._replace(kind=DEAD_ROW, value=met[key])
            if key in met and not is_back
            else entries[sequence]._replace(kind=DELETE)
            for sequence, key, is_back in unsettled
        ]
        journal.amend(name, settled)
    journal.spend(name, spent)
    reader.notice_changes_to_journal(source)


def own_rows(reader: SourceRows, source: Source, fitted_types: Types, keys: list[int]) -> dict[int, str]:
    """The rows that the source itself has now for these keys, as JSON."""
    own = reader.own(source, fitted_types)
    columns = Scratch(reader.connection).columns(own)
    numbered = f"SELECT *, {SourceKey(source, columns).sql} AS {NUMBER} FROM ({own})"
    return as_json(reader.connection, f"FROM ({numbered}) WHERE {is_among(NUMBER, keys)}", columns)


def remove_needless(reader: SourceRows, rule: RowRule, reached: int, spendings: int) -> int:
    """Remove what no load needs that has got to this entry and began after so many spendings. Return how many."""
    name, journal = str(rule.source.name).lower(), reader.state.journal
    entries = journal.entries(name, reached)
    needless = {entry.sequence for entry in entries if entry.spent and entry.spent <= spendings}
    live = [entry for entry in entries if not entry.spent]
    if len({entry.key for entry in live}) < len(live):
        with Scratch(reader.connection) as scratch:
            table = scratch.stage(as_table(live))
            judged = rule.judged(table, f"{rule.typed(table)} LIMIT 0", has_deletes=False)
            needless.update(number for (number,) in scratch.rows(f"SELECT {ROW} FROM ({judged}) WHERE {IS_REPLACED}"))
    journal.remove(name, needless, min(reached, entries[-1].sequence) if entries else 0)
    reader.notice_changes_to_journal(rule.source)
    return len(needless)
