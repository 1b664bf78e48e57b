"""The option `key`: one row for each key, which is the last one that the source holds."""

from collections.abc import Sequence

from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier
from fstore.files.parquet import PART, ROW
from fstore.files.scratch import Scratch


def repeats(scratch: Scratch, rows: str, key: Sequence[str], names: list[str], label: str) -> dict[int, str]:
    """Return, by position, the parts in which some row gives way to a later one, with a digest of those rows' keys.

    `rows` is a SELECT with the column PART, and `names` are those of the parts.
    """
    columns = [name for name in scratch.columns(rows) if name != PART]
    for name in key:
        if name.lower() not in map(str.lower, columns):
            raise Error(f"key names {name}, but {label} has no such column.{suggest(name, columns)}")
    keys = ", ".join(map(identifier, key))
    is_missing = " OR ".join(f"{identifier(name)} IS NULL" for name in key)
    suspects = scratch.table(f"""
        SELECT hash({keys}) AS hashed, list({PART}) AS parts, {is_missing} AS is_missing
        FROM ({rows}) SEMI JOIN (
            SELECT hash({keys}) AS __fstore_hash FROM ({rows})
            GROUP BY ALL HAVING count(*) > 1 OR bool_or({is_missing})
        ) ON hash({keys}) = __fstore_hash
        GROUP BY {keys}""")
    for (part,) in scratch.rows(f"SELECT list_min(parts) FROM {suspects} WHERE is_missing ORDER BY 1 LIMIT 1"):
        place = label if len(names) == 1 else f"{names[part]} in {label}"
        raise Error(f"a row of {place} has no value for the key ({', '.join(key)}). Fill it in, or remove the row.")
    losers = f"SELECT hashed, unnest(list_sort(parts)[:-2]) AS part FROM {suspects}"
    # The count too, since the hash of 0 is 0.
    totals = scratch.rows(f"SELECT part, count(*), sum(hashed) FROM ({losers}) GROUP BY part")
    return {part: f"{count}:{total}" for part, count, total in totals}


def last_of_each(rows: str, key: Sequence[str]) -> str:
    """Return a SELECT of the last row of each key, in the rows' order."""
    return f"""
        SELECT * EXCLUDE ({ROW}) FROM (SELECT *, row_number() OVER () AS {ROW} FROM ({rows}))
        QUALIFY {ROW} = max({ROW}) OVER (PARTITION BY {", ".join(map(identifier, key))})
        ORDER BY {ROW}"""
