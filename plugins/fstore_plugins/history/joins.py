"""The SQL of a point-in-time join.

The ASOF join carries only keys and times, and finds the `Timeline.order` of the row that counts. A hash join then
fetches every such row. So the features are never sorted, and a tie shows as two rows instead of being broken by chance.
The rows of keys that nobody asks for, and those too late for all who do, are left out before the sort.
"""

from collections.abc import Sequence

from fstore.api import ASKED_ROW, ColumnRef, Table, Timeline, identifier, sql, types, validity
from fstore_plugins.history.use import Joined

ROW = ASKED_ROW
_CHECKED_ROWS = 2000


def matches(
    numbered: str,
    rows: Table,
    joined: Joined,
    timeline: Timeline | None,
    as_of: ColumnRef | None,
    strict: bool,
    columns: Sequence[str] | None = None,
) -> str:
    """A SELECT of `ROW` and the view's features, or other `columns`, for the numbered rows that have a match."""
    if joined.view.windows and as_of is not None:
        given = f"SELECT {', '.join([ROW, *_asked_keys(rows, joined), as_of.sql])} FROM {numbered}"
        return joined.view.windows(given, as_of.type)
    keys, features = _key_names(joined), list(map(identifier, columns or joined.features))
    facts = [*_own_keys(joined), *(f"{name} AS f{at}" for at, name in enumerate(features))]
    asked = [ROW, *_asked_keys(rows, joined)]
    versions = joined.view.versions if as_of is not None and types.is_moment(as_of.type) else None
    facts += validity.VALIDITY if versions else ()
    if timeline and as_of is not None:
        facts += [f"{timeline.known(strict)} AS known", f"{timeline.rank} AS rank"]
        facts += [f"{timeline.expires} AS expires"] * bool(timeline.expires)
        asked.append(f"{timeline.ticks(as_of.sql)} AS t")
        needed = _known_in_time(joined)
        found = timeline.counting("facts", "__fe_wanted", keys)
        condition = f"{_same_key(joined, 'found', 'facts')} AND found.{timeline.order} = facts.{timeline.order}"
        if versions:
            stood = validity.stood_at(f"t // {timeline.ticks_per_microsecond}", timeline.tags.delay, strict)
            found, condition = _counting_versions(joined, timeline, stood), f"{condition} AND {stood}"
    else:
        needed, found, condition = "", "FROM __fe_wanted", _same_key(joined, "found", "facts")
        if versions and as_of is not None:  # a row with no time gets what stands now
            asked.append(f"coalesce(epoch_us(CAST({as_of.sql} AS TIMESTAMPTZ)), {2**62}) AS t")
            condition += f" AND {validity.stood_at('t', strict=strict)}"
    digest = f"hash({', '.join(f'f{at}' for at in range(len(features))) or 0})"
    items = [ROW, *(f"first(f{at}) AS {name}" for at, name in enumerate(features))]
    return (
        f"WITH __fe_wanted AS (SELECT {', '.join(asked)} FROM {numbered}), "
        f"facts AS (SELECT * FROM (SELECT {', '.join(facts)} FROM {versions or joined.table.sql}) AS facts {needed}) "
        f"SELECT {', '.join(items)} FROM facts JOIN ({found}) AS found ON {condition} "
        f"{'WHERE t <= expires' if timeline and timeline.expires else ''} GROUP BY {ROW} "
        f"HAVING CASE WHEN min({digest}) = max({digest}) THEN true ELSE {_tie(rows, joined, timeline)} END"
    )


def _counting_versions(joined: Joined, timeline: Timeline, stood: str) -> str:
    """`Timeline.counting` among the facts that `stood` at each time. Only a key that has changed needs a range join."""
    keys, order = _key_names(joined), timeline.order
    changed = f"(SELECT {', '.join(keys)} FROM facts WHERE {validity.IS_LIMITED}) AS changed"
    return f"""
        SELECT of_all.* REPLACE (coalesce(standing.{order}, of_all.{order}) AS {order})
        FROM ({timeline.counting("facts", "__fe_wanted", keys)}) AS of_all
        LEFT JOIN (
            SELECT {ROW}, max({order}) AS {order}
            FROM (FROM facts SEMI JOIN {changed} ON {_same_key(joined, "facts", "changed")}) AS versions
            JOIN __fe_wanted AS wanted ON {_same_key(joined, "wanted", "versions")} AND known <= t AND {stood}
            GROUP BY {ROW}
        ) AS standing ON standing.{ROW} = of_all.{ROW}"""


def _known_in_time(joined: Joined) -> str:
    """A join that keeps the facts which were known by the last time at which their key is asked for."""
    keys = ", ".join(_key_names(joined))
    return f"""
        SEMI JOIN (SELECT {keys}, max(t) AS t FROM __fe_wanted GROUP BY {keys}) AS latest
        ON {_same_key(joined, "facts", "latest")} AND facts.known <= latest.t"""


def own_outcomes(rows: Table, joined: Joined, timeline: Timeline, as_of: ColumnRef) -> float | None:
    """In a sample of the rows, the share of matches that are stamped at the row's own time, if that is most of them."""
    asked = f"SELECT {', '.join(_asked_keys(rows, joined))}, {timeline.ticks(as_of.sql)} AS t FROM {rows.sql}"
    facts = [*_own_keys(joined), f"{timeline.stamped} AS stamped", f"{timeline.known()} AS known"]
    ctes = (
        f"WITH asked AS (FROM ({asked}) USING SAMPLE reservoir({_CHECKED_ROWS} ROWS) REPEATABLE (0)), "
        f"facts AS (SELECT {', '.join(facts)}, {timeline.expires or 'NULL'} AS expires FROM {joined.table.sql})"
    )

    def count(condition: str) -> int:
        on = f"{_same_key(joined, 'asked', 'facts')} AND known <= t AND {condition}"
        return int(rows.query(f"{ctes} SELECT count(*) FROM asked SEMI JOIN facts ON {on}")[0][0].as_py())

    if not (ties := count("stamped = t")):
        return None
    share = ties / max(ties, count("t <= coalesce(expires, t)"))
    return share if share > 0.5 else None


def _tie(rows: Table, joined: Joined, timeline: Timeline | None) -> str:
    key = [
        piece
        for at, name in enumerate(joined.keys)
        for piece in (f"{', ' if at else ''}{name} = ", sql(f"first(facts.k{at})::VARCHAR"))
    ]
    if timeline is None:
        cause = ". Keep one row for each key, or tag the view's time with @timestamp."
    else:
        cause = " at the same time. Keep one of them, or say which came later with @created."
    return rows.render(rows.call.fail(f"{joined.view.name} has rows with different values for ", *key, cause))


def _key_names(joined: Joined) -> list[str]:
    return [f"k{at}" for at in range(len(joined.keys))]


def _own_keys(joined: Joined) -> list[str]:
    return [f"{identifier(name)} AS k{at}" for at, name in enumerate(joined.keys)]


def _asked_keys(rows: Table, joined: Joined) -> list[str]:
    return [f"{rows.render(key)} AS k{at}" for at, key in enumerate(joined.keys.values())]


def _same_key(joined: Joined, left: str, right: str) -> str:
    return " AND ".join(f"{left}.k{at} = {right}.k{at}" for at in range(len(joined.keys)))


def left_join(query: str, alias: str) -> str:
    """Joins a query of `matches` to the rows of `__fe_asked`."""
    return f"LEFT JOIN ({query}) AS {alias} ON {alias}.{ROW} = asked.{ROW}"


def in_asked_order(items: Sequence[str], asked: str, joins: Sequence[str]) -> str:
    """`asked` numbers its rows in ROW. It is materialised, since a join could number them anew at each reading."""
    return (
        f"WITH __fe_asked AS MATERIALIZED ({asked}) "
        f"SELECT {', '.join(items)} FROM __fe_asked AS asked {' '.join(joins)} ORDER BY asked.{ROW}"
    )
