"""How much a run computes, and what keeps working with rows that runs share."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fstore
from fstore.api import TableOperator
from fstore.online.progress import PROGRESS
from fstore.views.volatile import VOLATILE_FUNCTIONS
from incremental.days import LATEST, WINDOW, make, plain_day, stored, write_day
from servers import redis_server

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning", "ignore::fstore.Notice")
ROW_WISE = "CREATE VIEW v AS SELECT id, k, x * 2 AS y FROM events;"
JOINED = WINDOW + "CREATE VIEW v AS FROM fe_history(labels, spend, as_of := ts);"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def built(folder):
    """Opens a project of six days that has been materialised."""
    stores = []

    def build(sql, online=False, **options):
        stores.append(store := fstore.connect(make(folder, sql, **options)))
        store.materialize(online=online, as_of="2024-01-07" if online else None)
        return store

    yield build
    for store in stores:
        store.close()


def computed(store, view="v", **options):
    """How many of the view's rows a run computes. They must be those of a full run."""
    [run] = [run for run in store.materialize(**options) if run.view == view]
    rows = stored(store, view)
    store.materialize(full=True)
    assert rows == stored(store, view)
    return run.rows_computed


def files(store, folder):
    path = folder / ".fstore" / store.materialize("v")[-1].path
    return sorted(path.iterdir()) if path.is_dir() else [path]


@pytest.mark.parametrize(("where", "each"), [("", 10), (" WHERE k < 4", 4)])
def test_a_row_wise_view_computes_only_new_late_and_corrected_parts(built, folder, where, each):
    store = built(ROW_WISE.replace(";", f"{where};"))
    write_day(folder, "events", 8, plain_day(8))
    assert computed(store) == each
    write_day(folder, "events", 7, plain_day(7))
    write_day(folder, "events", 2, plain_day(20))
    assert computed(store) == 2 * each
    (folder / "events/day-01.parquet").unlink()
    assert computed(store) == 0
    assert store.sql("SELECT rows, rows_computed FROM fe_runs()").fetchall()[-2:] == [(7 * each, 0), (7 * each,) * 2]


def test_a_key_of_nan_joins_the_group_of_null(built, folder):
    store = built(
        "CREATE VIEW v AS SELECT x, count(*) AS n FROM events WHERE x IS NULL OR x > 0 GROUP BY x ORDER BY x;"
    )
    for day, x in [(7, None), (8, float("nan"))]:
        write_day(folder, "events", day, [(1, 1, 1, x, "a")])
        assert computed(store) == 1
    assert stored(store, "v")[-1] == (None, 2)


@pytest.mark.parametrize(
    ("select", "rows"),
    [
        ("SELECT k, sum(x) AS total FROM events GROUP BY k ORDER BY k DESC", 2),
        ("SELECT id, fe_fill(x, order_by := ts) OVER (PARTITION BY k) FROM events", 14),
    ],
)
def test_a_view_that_mixes_rows_within_keys_computes_the_keys_in_the_parts(built, folder, select, rows):
    store = built(f"CREATE VIEW v AS {select};")
    write_day(folder, "events", 6, plain_day(6, [3, 4]))
    assert computed(store) == rows
    write_day(folder, "events", 6, plain_day(6, [3]))  # 4 is in no part that is there now
    assert computed(store) == (rows if rows == 2 else rows - 1)


def test_a_late_event_reaches_the_later_rows_of_its_key_within_the_window(built, folder):
    store = built(JOINED)
    write_day(folder, "events", 6, plain_day(6))
    assert computed(store) == 0
    write_day(folder, "events", 7, [(1, 4, -6 * 24, 5.0, "a")])
    assert computed(store) == 3
    write_day(folder, "labels", 6, plain_day(6))
    assert computed(store) == 10


def test_a_window_view_leaves_idle_keys_alone(built, folder):
    store = built(WINDOW)
    write_day(folder, "events", 20, plain_day(20, [1]))
    assert computed(store, "spend") == 10
    write_day(folder, "events", 21, plain_day(21, [2]))
    assert computed(store, "spend") == 2


@pytest.mark.parametrize(
    ("select", "why"),
    [
        ("SELECT id, x / sum(x) OVER () AS share FROM events", "a window can mix any rows"),
        ("SELECT id, ts < now() AS is_past FROM events", "it calls now()"),
        ("SELECT id, ts < current_date AS is_past FROM events", "it calls current_date"),
        ("SELECT id, noisy(x) > -9 AS y FROM events", "it calls random()"),
        ("SELECT id, fe_target(tag, target := x, key := id) FROM events", "fe_target looks at all the training rows"),
        ("SELECT id, x / (SELECT max(x) FROM events) AS y FROM labels", "events has changed, and any row may depend"),
    ],
)
def test_anything_else_computes_all_and_the_run_and_the_plan_say_why(built, folder, select, why):
    store = built(f"CREATE MACRO noisy(x) AS x + random();\nCREATE VIEW v AS {select};")
    write_day(folder, "events", 6, plain_day(6))
    [planned], [run] = store.plan(), store.materialize()
    assert run.rows_computed == run.rows
    assert not planned.incremental
    assert why in planned.computes
    assert f"computed {planned.computes}" in run.message


def test_the_list_of_volatile_functions_has_all_of_duckdbs():
    query = "SELECT function_name FROM duckdb_functions() GROUP BY 1 HAVING bool_and(stability <> 'CONSISTENT')"
    assert {name for (name,) in duckdb.sql(query).fetchall()} - VOLATILE_FUNCTIONS == {"error"}


def test_a_part_that_widens_a_column_has_all_computed(built, folder):
    store = built("CREATE VIEW v AS SELECT id, k FROM events;")
    pq.write_table(pa.table({"id": [1], "k": [0.5]}), folder / "events/day-06.parquet")
    assert computed(store) == 61


def test_a_row_that_gives_way_to_a_later_one_of_its_key_goes(project):
    days = {f"events/{day}.csv": f"id,x\n{day}1,1\n{day}2,2\n" for day in (1, 2, 3)}
    settings = '[sources]\nevents = { path = "events/", key = ["id"] }'
    folder = project({"fstore.toml": settings, "sql/v.sql": "CREATE VIEW v AS FROM events;", **days})
    with fstore.connect(folder) as store:
        store.materialize()
        project({"events/4.csv": "id,x\n21,9\n"})
        assert computed(store) == 2
        assert stored(store, "v") == [(11, 1), (12, 2), (22, 2), (31, 1), (32, 2), (21, 9)]


def test_runs_share_files_and_small_ones_are_merged_and_gc_keeps_them(built, folder, cli):
    store = built(ROW_WISE)
    [first] = files(store, folder)
    write_day(folder, "events", 6, plain_day(6))
    assert "computes: only the rows that the changed parts of events reach" in cli("plan").output
    assert "70 rows" in (said := cli("materialize", "-o", folder / "v.csv").output)
    assert "(10 computed)" in said
    assert files(store, folder)[0].samefile(first)
    assert store.gc().bytes == 0
    assert len(stored(store, "v")) == len((folder / "v.csv").read_text().splitlines()) - 1 == 70
    counts = []
    for day in range(7, 18):
        write_day(folder, "events", day, plain_day(day))
        counts.append(len(files(store, folder)))
    assert max(counts) <= 10
    assert counts[-1] <= 5
    assert [row[0] for row in stored(store, "v")] == [row[0] for row in store.sql("FROM events").fetchall()]
    assert "180 rows" in (said := cli("materialize", "--full").output)
    assert "computed" not in said


def test_forget_reaches_shared_files_and_no_later_run_builds_on_them(built, folder):
    store = built(ROW_WISE)
    write_day(folder, "events", 6, plain_day(6))
    store.materialize()
    store.forget("k", 3)
    every = [str(file) for file in (folder / ".fstore/data").rglob("*.parquet") if file.is_file()]
    assert duckdb.sql(f"SELECT count(*) FILTER (k = 3), count(*) FROM read_parquet({every})").fetchall() == [(0, 117)]
    write_day(folder, "events", 0, plain_day(0, [1]))
    assert computed(store) == 55  # the forgotten rows stay out


def test_one_bad_day_cannot_hide_among_good_ones(built, folder):
    checks = "-- @check x: missing_rate < 0.2 AND rows >= 60\n"
    store = built(checks + ROW_WISE)
    write_day(folder, "events", 6, plain_day(6))
    assert computed(store) == 10
    write_day(folder, "events", 7, [(id, k, h, None, tag) for id, k, h, _, tag in plain_day(7)])
    for full in (False, True):
        with pytest.raises(fstore.CheckFailedError, match=r"missing_rate is 1 .* new rows of day-07\.parquet"):
            store.materialize(full=full)
    assert len(stored(store, "v")) == 70


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_the_online_store_gets_only_the_changed_keys(built, folder, tmp_path, monkeypatch, backend):
    with redis_server(tmp_path) as url:
        store = built(WINDOW + LATEST, online=True, settings=f'[online]\nurl = "{url}"\n' if backend == "redis" else "")
        kind, loads = type(store._online._backend), []
        monkeypatch.setattr(kind, "write", lambda self, own, write=kind.write: (loads.extend(own), write(self, own)))

        def served(**options):
            store.materialize(online=True, as_of="2024-01-07", **options)
            keys = [{"k": k} for k in (3, 4, 50)]
            return [store.online(view, keys, as_of="2024-01-07T12:00") for view in ("spend", "latest")]

        write_day(folder, "events", 6, [(1, 3, 1, 7.0, "a"), (2, 50, 1, 8.0, "a")])
        assert [row["doubled"] for row in served()[1]] == [14, 18, 16]
        write_day(folder, "events", 6, [(1, 3, 1, 6.0, "a")])
        found = served()
        assert [len(load.changes.keys() - {PROGRESS}) for load in loads] == [2, 2, 2, 2]
        assert [row["doubled"] for row in found[1]] == [12, 18, None]
        assert found == served(full=True)
        assert [load.changes for load in loads[4:]] == [None, None]


def test_queries_read_published_rows_while_those_are_current(built, folder):
    store = built(LATEST + "CREATE VIEW v AS FROM fe_history(labels, latest, as_of := ts);")
    row = "(SELECT 0 AS id, 1 AS k, TIMESTAMP '2025-01-01' AS ts, 0.0::DOUBLE AS x, 'a' AS tag)"
    queries = [f"FROM fe_history({row}, latest, as_of := ts)", f"FROM fe_apply(v, {row})", "FROM latest"]

    def answers():
        relations = [store.sql(query) for query in queries]
        assert ("latest-" in store.apply("v", store.sql(row)).sql_query()) == ("latest-" in relations[0].sql_query())
        return [("latest-" in rows.sql_query(), rows.max("doubled").fetchall()[0][0]) for rows in relations]

    assert answers() == [(True, 12), (True, 12), (True, 28)]
    write_day(folder, "events", 6, plain_day(6))
    assert answers() == [(False, 14), (False, 14), (False, 30)]
    store.materialize()
    assert answers() == [(True, 14), (True, 14), (True, 30)]


def test_a_query_computes_a_view_whose_stored_rows_would_differ(built):
    store = built(
        "CREATE VIEW noisy AS SELECT random() AS r FROM events;"
        "CREATE VIEW loose AS SELECT tag COLLATE NOCASE AS tag FROM events;"
    )
    assert store.sql("FROM noisy").fetchall() != stored(store, "noisy")
    assert store.sql("SELECT count(*) FROM loose WHERE tag = 'A'").fetchall() == [(30,)]


def test_workers_compute_only_the_changed_parts(built, folder):
    store = built(ROW_WISE + WINDOW + "CREATE VIEW joined AS FROM fe_history(events, spend, as_of := ts);")
    write_day(folder, "events", 6, plain_day(6))
    runs = store.materialize(engine="dask")
    assert [run.rows_computed for run in runs] == [10, 10, 10]
    found = [stored(store, "v"), sorted(stored(store, "spend")), sorted(stored(store, "joined"))]
    store.materialize(full=True)
    assert found == [stored(store, view) for view in ("v", "spend", "joined")]


def test_a_store_of_the_first_release_goes_on_incrementally(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "compatibility/format-2", tmp_path / "project")
    (folder / "home").rename(folder / ".fstore")
    (folder / "t").mkdir()
    (folder / "fstore.toml").write_text('[sources]\nt = { path = "t/", null = ["?"] }\n')
    header, *lines = (folder / "new.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    with fstore.connect(folder) as store:
        counts = []
        for day, line in enumerate(lines[:3]):
            (folder / f"t/{day}.csv").write_text(header + line, encoding="utf-8")
            [run] = store.materialize("facts")
            counts.append((run.version, run.rows, run.rows_computed))
        assert counts == [(1, 1, 1), (1, 2, 1), (1, 3, 1)]


def test_a_snapshot_of_very_many_rows_samples_each_file_once(built, folder, monkeypatch):
    monkeypatch.setattr("fstore.monitoring.observer.LARGE_ROWS", 0)
    store = built("CREATE VIEW v AS SELECT ts, x * 2 AS y FROM events;", settings="[monitoring]\nsample = 40\n")
    write_day(folder, "events", 0, [(1, 1, 1, -50.0, "a")] * 30)
    store.materialize()
    query = "SELECT feature, rows, min, max, mean FROM fe_snapshots() WHERE stage = 'input' AND rows = 80 ORDER BY 1"
    times, x = store.sql(query).fetchall()
    assert [times[:4], x[:4]] == [("ts", 80, 1704070800, 1704531600), ("x", 80, -50, 14)]
    assert -35 < x[4] < 0
    [sample] = (folder / ".fstore/cache").glob("*-sample.parquet")
    assert duckdb.sql(f"SELECT count(DISTINCT __fe_file) FROM '{sample}' WHERE ts < '2024-01-02'").fetchall() == [(1,)]
    extents = "SELECT min, max FROM fe_snapshots() WHERE stage = 'input' AND feature = 'x' AND rows = {}"
    write_day(folder, "events", 9, [(1, 1, 1, 70.0, "a")])
    store.materialize()
    assert store.sql(extents.format(81)).fetchall() == [(-50, 70)]
    write_day(folder, "events", 0, [(1, 1, 1, -20.0, "a")])
    store.materialize()
    assert store.sql(extents.format(52)).fetchall() == [(-20, 70)]


@dataclass(frozen=True)
class Odd(TableOperator[None]):
    """Drops rows, and says that it does not."""

    name = "fe_odd"
    row_effect = "one to one"

    def apply(self, table, state):
        return f"SELECT * FROM {table.sql} WHERE k % 2 = 1"


def test_an_operator_that_declares_wrongly_costs_only_time(folder):
    with fstore.connect(make(folder, "CREATE VIEW v AS FROM fe_odd(events);"), plugins=[Odd]) as store:
        store.materialize()
        write_day(folder, "events", 1, plain_day(1, [1, 2]))
        assert computed(store) == len(stored(store, "v")) == 26


def test_a_database_goes_by_its_cursor_and_key(postgres_server, project):
    run = postgres_server.execute
    run("CREATE TABLE daily AS SELECT n AS id, n AS x, DATE '2024-01-01' + n / 10 AS day FROM generate_series(0, 49) n")
    url = f"postgresql://tests@127.0.0.1:{postgres_server.info.port}/postgres"
    source = f'[sources]\ndaily = {{ url = "{url}", table = "daily", key = ["id"], cursor = "day" }}'
    folder = project({"fstore.toml": source, "sql/v.sql": "CREATE VIEW v AS SELECT id, x * 2 AS y FROM daily;"})
    with fstore.connect(folder) as store:
        store.materialize()
        run("UPDATE daily SET x = 100, day = '2024-02-01' WHERE id = 3")
        assert computed(store) == 10
        run("UPDATE daily SET x = 7 WHERE id = 3")
        assert computed(store) == 1
        assert stored(store, "v")[-1] == (3, 14)
    run("DROP TABLE daily")
