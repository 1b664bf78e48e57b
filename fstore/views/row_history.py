"""A joined view's rows at all times, where rows of its sources have been updated in place or deleted.

The source's rows fall into groups that the view never mixes. A group's past is cut into periods in which none of its
rows changed, and the view's own SQL runs once for each. A group that never changed has its present rows, for all time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fstore.api.errors import Error, listed
from fstore.api.quoting import identifier
from fstore.api.validity import IS_LIMITED, VALID_FROM, VALID_TO
from fstore.engine.database import Database
from fstore.plan import UnsupportedError
from fstore.plan.partitions import UnsafeError, check
from fstore.rows.history import RowVersions
from fstore.state.catalog import InputRecord
from fstore.views.bound import BoundInput, BoundView
from fstore.views.conform import Conformed, conform
from fstore.views.inputs import fingerprints, history_of
from fstore.views.session import Session
from fstore.views.timing import Cut

_EVER = -(2**62)
_MOST_ROWS = 200_000_000
"""That the view may read for all the periods together."""


def rows_by_time(
    view: BoundView, record: InputRecord, leaves: Sequence[BoundInput], session: Session, cut: Cut | None = None
) -> str | None:
    """A SELECT of the view's rows with VALID_FROM and VALID_TO. None if no row of these leaves has been replaced."""
    if view.version.tags.horizon:  # outcomes are as they are known now
        return None
    histories = {leaf: history_of(leaf.record, session) for leaf in leaves}
    if not (changed := {leaf: one.versions() for leaf, one in histories.items() if one and one.replaced}):
        return None
    for leaf, needed in zip(view.leaves(), view.needed(view.columns), strict=True):
        leaf.refuse(view.version, needed)
    groups = _group_columns(view, changed)

    def make(table: str) -> str:
        rows = _changed_rows(view, changed, groups, session, cut)
        session.database.rows(f"CREATE OR REPLACE TABLE {table} AS {rows}")
        return table

    purpose = ["past", view.version.identity, list(view.columns.items()), view.training, repr(cut)]
    table = session.reader.tables.made(purpose, fingerprints([record], session), make)
    if not groups:
        return f"FROM {table}"
    [(leaf, versions)] = changed.items()
    touched = _touched(versions, groups)
    untouched = f"""
        SELECT * EXCLUDE (__fe_place) FROM (SELECT *, row_number() OVER () AS __fe_place FROM ({leaf.rows.sql})) AS own
        WHERE NOT EXISTS (FROM ({touched}) AS touched WHERE {_same(groups, "own", "touched")}) ORDER BY __fe_place"""
    present = view.over(view.body, lambda input: untouched if input is leaf else None)
    return f"SELECT *, NULL::BIGINT AS {VALID_FROM}, NULL::BIGINT AS {VALID_TO} FROM ({present}) UNION ALL FROM {table}"


def _group_columns(view: BoundView, changed: Mapping[BoundInput, RowVersions]) -> list[str]:
    """The columns by which the one changed table's rows can be taken apart. With none, all rows are one group."""
    if len(changed) > 1:
        return []
    [(leaf, versions)] = changed.items()
    place = view.leaves().index(leaf)
    for column in (None, *leaf.columns):
        try:
            check(view.plan.known_root, {place: column})
        except (UnsafeError, UnsupportedError):
            continue
        flow = view.plan.rows([place], positions_count=True)
        if flow is not None and flow.effect != "mixed" and (column or not flow.mixed_by):
            return [column] if column else versions.rule.key
    return []


def _changed_rows(
    view: BoundView, changed: Mapping[BoundInput, RowVersions], groups: Sequence[str], session: Session, cut: Cut | None
) -> str:
    """The view's rows for the groups that have changed, in each of their periods."""
    database, group = session.database, "".join(f"{identifier(name)}, " for name in groups)
    tables = {}
    for leaf, versions in changed.items():
        is_touched = f"EXISTS (FROM ({_touched(versions, groups)}) AS touched WHERE {_same(groups, 'own', 'touched')})"
        tables[leaf] = database.keep(f"""
            SELECT * REPLACE (coalesce({VALID_FROM}, {_EVER}) AS {VALID_FROM}) FROM {versions.table} AS own
            WHERE {is_touched}""")
    edges = " UNION ".join(
        f"SELECT DISTINCT {group}{edge} AS __fe_start FROM {table}"
        for table in tables.values()
        for edge in (_EVER, VALID_FROM, VALID_TO)
    )
    partition = f"PARTITION BY {group.rstrip(', ')} " if groups else ""
    periods = database.keep(f"""
        SELECT *, lead(__fe_start) OVER ({partition}ORDER BY __fe_start) AS __fe_end
        FROM ({edges}) WHERE __fe_start IS NOT NULL""")
    is_by_row = any(list(groups) == versions.rule.key for versions in changed.values())
    if not is_by_row:
        _refuse_too_many(view, list(tables), list(tables.values()), periods, groups, session.database)

    def in_period(input: BoundInput) -> str | None:
        if input not in tables:
            return None
        kept = conform(f"FROM {tables[input]}", input.columns, database)
        began = f"own.{VALID_FROM} {'=' if is_by_row else '<='} __fe_period.__fe_start"
        rows = f"""
            SELECT {kept.items or ", ".join(map(identifier, input.columns))} FROM {tables[input]} AS own
            WHERE {_same(groups, "own", "__fe_period")} AND {began}
                AND (own.{VALID_TO} IS NULL OR own.{VALID_TO} > __fe_period.__fe_start)"""
        return cut.of(replace(input, rows=Conformed(rows, input.columns))).rows.sql if cut else rows

    # The group's columns are renamed, so that the view's own SQL can never mean them.
    hidden = "".join(f"{identifier(name)} AS {_hidden(name)}, " for name in groups)
    return f"""
        SELECT __fe_rows.*, nullif(__fe_start, {_EVER}) AS {VALID_FROM}, __fe_end AS {VALID_TO}
        FROM (SELECT {hidden}__fe_start, __fe_end FROM {periods}) AS __fe_period,
            LATERAL ({view.over(view.body, in_period)}) AS __fe_rows"""


def _refuse_too_many(
    view: BoundView,
    leaves: Sequence[BoundInput],
    tables: Sequence[str],
    periods: str,
    groups: Sequence[str],
    database: Database,
) -> None:
    def counted(table: str) -> str:
        return f"(SELECT {', '.join([*map(identifier, groups), 'count(*) AS __fe_n'])} FROM {table} GROUP BY ALL)"

    products = (
        f"SELECT sum(own.__fe_n * other.__fe_n) FROM {counted(table)} AS own JOIN {counted(periods)} AS other "
        f"ON {_same(groups, 'own', 'other')}"
        for table in tables
    )
    if (total := sum(database.rows(query)[0][0] or 0 for query in products)) > _MOST_ROWS:
        names = listed(dict.fromkeys(leaf.record.name for leaf in leaves))
        raise Error(
            f"mixes rows of {names} that have been updated, and to compute it as it stood at each change would read "
            f"{total:,} rows. Join one such source in each view, group it by the @entity or use @window, or else set "
            "history = false for the source."
        ).at(view.version.ref)


def _touched(versions: RowVersions, groups: Sequence[str]) -> str:
    """A SELECT of the groups that have a row which was ever replaced."""
    columns = ", ".join(map(identifier, groups)) or "true"
    return f"SELECT DISTINCT {columns} FROM {versions.table} WHERE {IS_LIMITED}"


def _hidden(name: str) -> str:
    return identifier(f"__fe_group_{name}")


def _same(groups: Sequence[str], left: str, right: str) -> str:
    named = _hidden if right == "__fe_period" else identifier
    return (
        " AND ".join(f"{left}.{identifier(name)} IS NOT DISTINCT FROM {right}.{named(name)}" for name in groups)
        or "true"
    )
