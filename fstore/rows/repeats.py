"""One row for each key, among the source's own."""

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.files.parquet import PART, ROW
from fstore.files.scratch import Scratch
from fstore.rows.rule import RowRule


def repeats(scratch: Scratch, rows: str, rule: RowRule, names: list[str], is_ordered: bool) -> dict[int, str]:
    """Return, by position, the parts in which some row gives way to another, with a digest of those rows' keys.

    `rows` is a SELECT with the column PART, and `names` are those of the parts.
    """
    keys, label = rule.keys, rule.source.label
    is_missing = " OR ".join(f"{identifier(name)} IS NULL" for name in rule.key)
    suspects = f"""
        FROM ({rows}) SEMI JOIN (
            SELECT hash({keys}) AS __fstore_hash FROM ({rows})
            GROUP BY ALL HAVING count(*) > 1 OR bool_or({is_missing})
        ) ON hash({keys}) = __fstore_hash"""
    ranked = scratch.table(f"""
        SELECT hash({keys}) AS hashed, {PART} AS part, {is_missing} AS is_missing,
            row_number() OVER (PARTITION BY {keys} ORDER BY {rule.best_first}{PART} DESC) AS place
        {suspects}""")
    for (part,) in scratch.rows(f"SELECT part FROM {ranked} WHERE is_missing ORDER BY 1 LIMIT 1"):
        place = label if len(names) == 1 else f"{names[part]} in {label}"
        raise Error(
            f"a row of {place} has no value for the key ({', '.join(rule.key)}). Fill it in, or remove the row."
        )
    # The count too, since the hash of 0 is 0.
    totals = scratch.rows(f"SELECT part, count(*), sum(hashed) FROM {ranked} WHERE place > 1 GROUP BY part")
    if totals and not is_ordered:
        _refuse_ties(scratch, suspects, rule)
    return {part: f"{count}:{total}" for part, count, total in totals}


def best_of_each(rows: str, rule: RowRule) -> str:
    """Given a SELECT with the column ROW, return one of each key's winner."""
    return (
        f"FROM ({rows}) QUALIFY row_number() OVER (PARTITION BY {rule.keys} ORDER BY {rule.best_first}{ROW} DESC) = 1"
    )


def _refuse_ties(scratch: Scratch, suspects: str, rule: RowRule) -> None:
    best = f"""
        SELECT DISTINCT * EXCLUDE ({PART}) {suspects}
        QUALIFY rank() OVER (PARTITION BY {rule.keys} ORDER BY {rule.best_first}{rule.keys}) = 1"""
    texts = ", ".join(f"CAST({identifier(name)} AS VARCHAR)" for name in rule.key)
    for values in scratch.rows(f"SELECT {texts} FROM ({best}) GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1"):
        key = ", ".join(f"{name} = {value!r:.80}" for name, value in zip(rule.key, values, strict=True))
        remedy = "Keep one of them" if rule.cursor else "Set cursor to a column that rises with each change"
        tie = f" and the same {rule.cursor}" if rule.cursor else ""
        raise Error(f"different rows have {key}{tie}, and a table has no order to tell which is later. {remedy}.")
