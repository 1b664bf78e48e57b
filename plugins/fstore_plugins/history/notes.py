"""For `fe_explain`: which of a view's rows, or which window, gave a row its feature."""

from fstore.api import ColumnRef, Table, Timeline, identifier, literal
from fstore_plugins.history.joins import ROW, matches
from fstore_plugins.history.use import Joined


def note(
    row: Table, joined: Joined, feature: str, timeline: Timeline | None, as_of: ColumnRef | None, strict: bool
) -> str:
    """A SELECT of one sentence about the table's one row."""
    view, tags = literal(joined.view.name), joined.view.tags
    pairs = (f"{literal(name)} || ' = ' || {_text(row.render(key))}" for name, key in joined.keys.items())
    key = f"concat_ws(', ', {', '.join(pairs)})" if joined.keys else "'all rows'"
    time = as_of.sql if timeline and as_of is not None else "NULL"
    asked = f"SELECT 1 AS {ROW}, *, {key} AS __fe_key, {time} AS __fe_time FROM {row.sql}"
    if tags.window:
        window = dict(zip(tags.windows, tags.window, strict=True))[feature.rpartition("_")[2]]
        plural = "" if window.startswith("1 ") else "s"
        newest = "newest " if window.endswith("row") else ""
        span = literal(" before " if window == "all" else f" in the {newest}{window}{plural} before ")
        sentence = f"concat('The events of ', {view}, ' for ', __fe_key, {span}, {_text('__fe_time')}, '.')"
        return f"SELECT {sentence} FROM ({asked})"
    timestamp = tags.timestamp or next(iter(joined.keys))
    found = matches("__fe_asked", row, joined, timeline, as_of, strict, [timestamp])
    stamped = f"found.{identifier(timestamp)}"
    age = f"' stamped ', {stamped}, ', which was ', __fe_time::TIMESTAMPTZ - {stamped}::TIMESTAMPTZ, ' old'"
    at = f"' that counts at ', {_text('__fe_time')}"
    return f"""
        WITH __fe_asked AS ({asked})
        SELECT CASE WHEN found.{ROW} IS NULL
            THEN concat({view}, ' has no row for ', __fe_key, {at if timeline else "''"}, '.')
            ELSE concat('The row of ', {view}, ' for ', __fe_key, {age if timeline else "''"}, '.')
        END
        FROM __fe_asked LEFT JOIN ({found}) AS found ON true"""


def _text(value: str) -> str:
    return f"coalesce(({value})::VARCHAR, 'NULL')"
