"""After any changes to the parts, and any killed runs, the rows offline and online are those of a full run."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

import fstore
from incremental.days import START, random_day, stored, write_day

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning", "ignore::fstore.Notice")
SEEDS = range(int(os.environ.get("FSTORE_INCREMENTAL_SEEDS", "4")))
TURNS = int(os.environ.get("FSTORE_INCREMENTAL_TURNS", "2"))

ROWS = [
    "events",
    "(FROM events WHERE x > 4)",
    "(SELECT * REPLACE (fe_impute(x, strategy := 'median') AS x) FROM events)",
    "(SELECT * REPLACE (x + coalesce(weight, 0) AS x) FROM events LEFT JOIN "
    "(SELECT k, max(x) AS weight FROM labels GROUP BY k) USING (k))",
    "(SELECT * REPLACE (sum(x) OVER (PARTITION BY k ORDER BY ts, id, x) AS x) FROM events)",
    "(SELECT * REPLACE (ts + INTERVAL 30 HOUR AS ts) FROM events)",
    "(SELECT * REPLACE (k % 5 AS k) FROM events)",
]
WAITS = ["", "-- @delay 5 hours\n"]
TTL = "-- @ttl 2 days\n"
# Each with whether the order of its rows is defined.
TOPS = [
    ("SELECT id, fe_scale(x) AS x, fe_onehot(tag) FROM events", True),
    ("SELECT id, x FROM events WHERE tag <> 'a'", True),
    ("SELECT id, unnest([x, x + 1]) AS x FROM events", True),
    ("SELECT id, k, x FROM events ORDER BY x DESC, id, k", True),
    ("SELECT k, tag, sum(id) AS ids, max(x) AS most FROM events GROUP BY k, tag ORDER BY k, tag", True),
    ("SELECT DISTINCT k, tag FROM events", False),
    ("SELECT id, fe_fill(x, order_by := ts) OVER (PARTITION BY k) FROM events", True),
    ("SELECT id, k, x - avg(x) OVER (PARTITION BY k) AS x FROM events", False),
    ("FROM fe_dedup(events, subset := k, keep := 'last')", True),
    ("SELECT id, duplicated FROM fe_dedup(events, subset := k, mark := true)", True),
    ("SELECT id, x / sum(x) OVER () AS share FROM events", False),
    ("SELECT row_number() OVER () AS n, id FROM events", True),
    ("SELECT a.id, b.x FROM labels a JOIN events b USING (k)", False),
    ("SELECT id FROM labels WHERE k NOT IN (SELECT k FROM events WHERE x > 17)", False),
    ("SELECT id, (SELECT max(x) FROM events e WHERE e.k = l.k) AS most FROM labels l", False),
    ("SELECT id, x FROM labels UNION ALL SELECT id, x FROM events", False),
    ("SELECT id, fe_target(tag, target := x, key := id) AS tag FROM events", True),
    ("FROM fe_history(labels, spend, as_of := ts)", True),
    ("FROM fe_history(events, spend, latest, as_of := ts)", True),
    ("FROM fe_history(labels, latest, totals, as_of := ts, strict := true)", True),
    ("FROM fe_history((FROM labels WHERE x > 3), spend, latest, as_of := ts)", True),
    ("FROM fe_history((SELECT *, ts - INTERVAL 1 DAY AS t FROM labels), spend, as_of := t)", True),
    ("FROM fe_history(labels, fe_use(latest, keys := {k: id}), as_of := ts)", True),
    ("SELECT k, max(n_1d) AS n FROM fe_history(labels, spend, as_of := ts) GROUP BY k", False),
    ("SELECT id, n_1d FROM labels LEFT JOIN spend USING (k)", False),
]
KEYED = ("spend", "latest", "totals")

KILLED_AT = """
import os, signal, sys
from fstore.cli import main

left, fsync = int(sys.argv[1]), os.fsync

def counted(file):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    fsync(file)

os.fsync = counted
main(["materialize", "--online", "--as-of", "2024-01-08"])
"""


def views(chance, seed):
    """Four seeds in a row cover every one of TOPS."""
    tops = {f"top_{at}": TOPS[at] for at in range(seed % 4, len(TOPS), 4)}
    plain = ROWS[:3] if seed < 2 else ROWS
    sql = f"""
-- @entity k
-- @timestamp ts
-- @window 1 day, {chance.choice(["2 days", "3 days", "all"])}
{chance.choice(WAITS)}CREATE VIEW spend AS
SELECT k, count(*) AS n, sum(x) AS total, median(x) AS usual FROM {chance.choice(plain)} GROUP BY k;

-- @entity k
-- @timestamp ts
{chance.choice([*WAITS, TTL])}CREATE VIEW latest AS
SELECT k, ts, x AS last_x FROM {chance.choice(plain)};

-- @entity k
CREATE VIEW totals AS SELECT k, count(*) AS ever FROM {chance.choice(plain)} GROUP BY k;
"""
    sql += "".join(f"CREATE VIEW {name} AS {select};\n" for name, (select, _) in tops.items())
    return sql, {"spend": True, "latest": False, "totals": False} | {name: top[1] for name, top in tops.items()}


def change(folder, chance, serial):
    source = chance.choice(["events", "events", "labels"])
    days = sorted(int(file.stem[4:]) for file in (folder / source).iterdir())
    what = chance.choice(["new", "new", "late", "corrected", "removed"])
    if what == "removed" and len(days) > 3:
        (folder / source / f"day-{chance.choice(days):02}.parquet").unlink()
        return
    gaps = sorted(set(range(days[-1] + 2)) - set(days))
    day = {"new": days[-1] + 1, "late": chance.choice(gaps)}.get(what, chance.choice(days))
    write_day(folder, source, day, random_day(chance, day, serial))


def online(store):
    keys = [{"k": k} for k in range(12)]
    times = [START.replace(day=day) for day in (8, 10, 12, 15)]
    return [store.online(view, keys, as_of=time) for view in KEYED for time in times]


@pytest.mark.parametrize("seed", SEEDS)
def test_it_equals_a_full_run(seed, tmp_path):
    chance, serial, data = random.Random(seed), itertools.count(), tmp_path / "data"
    data.mkdir()
    for source, day in itertools.product(("events", "labels"), (0, 1, 2, 4, 5, 7)):
        write_day(data, source, day, random_day(chance, day, serial))
    sql, is_ordered = views(chance, seed)
    key = ', key = ["id"]' if seed % 3 == 2 else ""
    (tmp_path / "ours/sql").mkdir(parents=True)
    (tmp_path / "ours/sql/views.sql").write_text(sql)
    sources = f'[sources]\nevents = {{ path = "../data/events/"{key} }}\nlabels = "../data/labels/"\n'
    (tmp_path / "ours/fstore.toml").write_text(sources)
    loaded = {"online": True, "as_of": "2024-01-08"}
    with fstore.connect(tmp_path / "ours") as ours:
        ours.materialize(**loaded)
    shutil.copytree(tmp_path / "ours", tmp_path / "full")  # so that both have the same fitted state
    saved = 0
    with fstore.connect(tmp_path / "ours") as ours, fstore.connect(tmp_path / "full") as full:
        for turn in range(TURNS):
            for _ in range(chance.choice([1, 1, 3])):
                change(data, chance, serial)
            if turn == 1:
                change(data, chance, serial)
                command = [sys.executable, "-c", KILLED_AT, str(chance.randrange(12))]
                assert subprocess.run(command, cwd=tmp_path / "ours").returncode in (0, -signal.SIGKILL)
                ours.gc()
            planned = {run.view: run for run in ours.plan()}
            for run in ours.materialize(**loaded):
                saved += run.rows - run.rows_computed if run.status == "ok" else 0
                if plan := planned.get(run.view):
                    assert (plan.action == "skip") == (run.status == "up to date")
                    assert plan.incremental or plan.action == "skip" or run.rows_computed == run.rows
            full.materialize(full=True, **loaded)
            for view, ordered in is_ordered.items():
                found, expected = (stored(store, view) for store in (ours, full))
                if not ordered:
                    found, expected = sorted(found, key=repr), sorted(expected, key=repr)
                assert found == expected, f"{view} in turn {turn} of\n{sql}"
            assert online(ours) == online(full)
    assert saved
