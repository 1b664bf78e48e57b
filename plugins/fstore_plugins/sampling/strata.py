"""Drawing rows class by class."""

from collections.abc import Sequence

from fstore.api import ColumnRef, Error, Table, literal
from fstore_plugins.sampling.shuffling import RANK, ranked, uniform

_PLACE = "__fe_place"


def classes_of(table: Table, stratify: Sequence[ColumnRef]) -> str:
    return ", ".join(map(table.render, stratify))


def refuse_lone_classes(table: Table, stratify: Sequence[ColumnRef]) -> None:
    classes = classes_of(table, stratify)
    names = ", ".join(f"coalesce({table.render(ref)}::VARCHAR, 'NULL')" for ref in stratify)
    [(count, example)] = map(
        dict.values,
        table.query(
            f"SELECT count(*), min(name) FROM (SELECT any_value(concat_ws(', ', {names})) AS name FROM {table.sql} "
            f"GROUP BY {classes} HAVING count(*) = 1)"
        ).to_pylist(),
    )
    if count:
        raise Error(
            f"cannot stratify: {count:,} of the classes, such as {literal(example)}, {'have' if count > 1 else 'has'} "
            "1 row, and a class needs 2. Merge rare classes with fe_rare, or leave them out."
        )


def interleaved(table: Table, stratify: Sequence[ColumnRef], order: str) -> tuple[str, str]:
    """The ranked rows, and an order that spreads each class evenly, so that any stretch has the classes' shares."""
    if not stratify:
        return ranked(table), order
    classes = f"PARTITION BY {classes_of(table, stratify)}"
    place = f"(row_number() OVER ({classes} ORDER BY {order}) - 0.5) / count(*) OVER ({classes})"
    return f"(SELECT *, {place} AS {_PLACE} FROM {ranked(table)})", f"{_PLACE}, {order}"


def with_replacement(rows: str, classes: str, draws: str, seed: int) -> str:
    """A SELECT of rows drawn from ranked `rows`, each from within its class.

    The classes lie end to end. `draws` is SQL for how many a class gives, from its `size` and the rows `before` it.
    """
    slot = f"row_number() OVER (ORDER BY {classes}{', ' * bool(classes)}{RANK}) - 1"
    chance = uniform("'draw' || before || ':' || number", seed)
    return f"""
        WITH __fe_lined AS MATERIALIZED (SELECT *, {slot} AS __fe_slot FROM {rows}),
        __fe_classes(before, size) AS (SELECT min(__fe_slot), count(*) FROM __fe_lined GROUP BY {classes or "()"}),
        __fe_draws AS (SELECT before, size, unnest(range(({draws})::BIGINT)) AS number FROM __fe_classes)
        SELECT * EXCLUDE (__fe_slot)
        FROM __fe_lined JOIN (SELECT before + floor({chance} * size)::BIGINT AS __fe_slot FROM __fe_draws)
        USING (__fe_slot)"""
