"""Projects over folders with a file for each day."""

import datetime as dt
import random

import pyarrow as pa
import pyarrow.parquet as pq

START = dt.datetime(2024, 1, 1)
SCHEMA = pa.schema({"id": pa.int64(), "k": pa.int32(), "ts": pa.timestamp("us"), "x": pa.float64(), "tag": pa.string()})

WINDOW = """-- @entity k
-- @timestamp ts
-- @window 1 day, 3 days
CREATE VIEW spend AS SELECT k, count(*) AS n, sum(x) AS total FROM events GROUP BY k;
"""
LATEST = """-- @entity k
-- @timestamp ts
CREATE VIEW latest AS SELECT k, ts, x * 2 AS doubled FROM events;
"""


def write_day(folder, source, day, rows):
    """`rows` are (id, k, hours after the day's start, x, tag)."""
    records = [
        dict(zip(SCHEMA.names, (id, k, None if h is None else START + dt.timedelta(day, hours=h), x, tag), strict=True))
        for id, k, h, x, tag in rows
    ]
    (folder / source).mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(records, SCHEMA), folder / source / f"day-{day:02}.parquet")


def plain_day(day, keys=range(10)):
    return [(day * 100 + k, k, k, float(day + k), "ab"[k % 2]) for k in keys]


def make(folder, sql, days=6, settings="", sources=("events", "labels")):
    """A project whose sources have ten rows a day, one for each key."""
    (folder / "sql").mkdir(parents=True)
    (folder / "sql/views.sql").write_text(sql)
    (folder / "fstore.toml").write_text("[sources]\n" + "".join(f'{name} = "{name}/"\n' for name in sources) + settings)
    for source in sources:
        for day in range(days):
            write_day(folder, source, day, plain_day(day))
    return folder


def stored(store, view):
    return store.sql(f"FROM fe_stored({view})").fetchall()


def random_day(chance: random.Random, day, serial):
    """Some rows are days late, some lack a key, a time or a value, and no two have one time."""

    def maybe(value):
        return None if chance.random() < 0.06 else value

    keys = chance.sample(range(12), 4)
    return [
        (
            chance.randrange(60),
            maybe(chance.choice(keys)),
            maybe(chance.randrange(24) - 24 * chance.choice([0, 0, 0, 0, 2, 5]) + next(serial) / 3600),
            maybe(float(chance.randrange(20))),
            chance.choice("abc"),
        )
        for _ in range(chance.choice([0, 3, 8, 8, 12]))
    ]
