import os
import signal
import socket
from dataclasses import dataclass

import duckdb
import pytest

import fstore
from fstore.api import ColumnOperator, Error, arrow_function
from fstore.cluster import on_cluster
from fstore.cluster.exchange import SharedDisk
from fstore.lifecycle.materialize import materialize
from fstore.views.applying import on_sources

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")

EVENTS = """
SELECT i AS id, nullif(i * 7 % 23, 0)::INTEGER AS who, ['red', 'blue', NULL][1 + i % 3] AS color, 'k' || i % 50 AS code,
       CASE WHEN i % 5 > 0 THEN round(sin(i) * 64) / 8 END AS x, i % 4 = 0 AS y,
       TIMESTAMP '2024-01-01' + to_hours(i * 31 % 600) AS at_time
FROM range(600) t(i)
"""
COMPUTED = "FROM fe_apply(v, (FROM events))"  # where FROM v would read the published rows
HISTORY = """
-- @entity who
-- @timestamp at_time
-- @ttl 3 days
CREATE VIEW running AS SELECT who, at_time, sum(x) OVER (PARTITION BY who ORDER BY at_time) AS total FROM events;
-- @entity color
CREATE VIEW colors AS SELECT color, count(*) AS seen FROM events GROUP BY color;
"""
ROW_BY_ROW = [
    "SELECT id, fe_scale(fe_impute(x)), fe_onehot(color), fe_label(code), twice(id) AS t, part "
    "FROM events WHERE id % 9 > 0",
    "SELECT id, fe_target(code, target := y, key := id), split FROM fe_split(events, key := who)",
    "SELECT id, split FROM fe_split(events, order_by := at_time)",
    "SELECT who, big, fe_minmax(age) FROM people",
    "SELECT id FROM events WHERE id < 0",
]
BY_KEY = [
    "SELECT who, fe_scale(sum(x)) AS spent, count(*) AS n, list(id ORDER BY id) AS ids FROM events GROUP BY who",
    "SELECT id, fe_fill(x) OVER (PARTITION BY who), lag(id) OVER (PARTITION BY color, who ORDER BY id) AS b "
    "FROM events",
    "SELECT id FROM fe_dedup(events, subset := [who, color])",
    "SELECT x, count(*) AS n FROM events WHERE x IS NULL OR x > 0 GROUP BY x",
    "SELECT who, big, n FROM people LEFT JOIN (SELECT who, count(*) AS n FROM events GROUP BY 1) USING (who)",
    "SELECT id, age, (SELECT count(*) FROM people p WHERE p.age < e.id) AS n "
    "FROM events e LEFT JOIN people USING (who)",
    "SELECT who FROM events UNION SELECT who FROM people",
    "SELECT id, total, seen FROM fe_history(events, running, colors, as_of := at_time, strict := true)",
]


@pytest.fixture
def folder(project):
    """A project with events in Parquet files of uneven sizes, and people in a CSV file."""
    root = project(
        {
            "fstore.toml": '[sources]\nevents = "events"\n'
            'people = { path = "people.csv", types = { big = "HUGEINT" } }',
            "people.csv": "who,age,big\n" + "".join(f"{n},{20 + n},{10**30 + n}\n" for n in range(5, 40)),
            "sql/shared.sql": f"CREATE MACRO twice(a) AS a * 2;\n{HISTORY}",
        }
    )
    for part, (low, high) in enumerate([(0, 10), (10, 20), (20, 20), (20, 30), (30, 500), (500, 600)]):
        (root / f"events/part={part}").mkdir(parents=True)
        duckdb.sql(f"{EVENTS} WHERE i >= {low} AND i < {high}").to_parquet(f"{root}/events/part={part}/rows.parquet")
    return root


def define(folder, view):
    (folder / "sql/v.sql").write_text(f"CREATE VIEW v AS {view}")


def rows_of(relation, ordered=True):
    rows = relation.to_arrow_table().to_pylist()
    return rows if ordered else sorted(rows, key=repr)


@pytest.mark.parametrize("view", ROW_BY_ROW + BY_KEY)
def test_materialize_gives_the_rows_of_one_machine(folder, cli, dask, view):
    define(folder, view.replace("big", "big::VARCHAR AS big"))
    cli("materialize", "v", *dask)
    with fstore.connect(folder) as store:
        ordered = view in ROW_BY_ROW
        computed = on_sources(store.version("v"), store._session).sql  # FROM v may read the stored rows
        expected = rows_of(store._session.database.connection.sql(computed), ordered)
        assert rows_of(store.sql("FROM fe_stored(v)"), ordered) == expected
        run = store._session.catalog.published("v")
    assert run.rows == len(expected)
    assert list((folder / ".fstore" / run.path).glob("part-*.parquet"))
    assert not list((folder / ".fstore/data").glob(".*"))


@pytest.mark.parametrize("view", [ROW_BY_ROW[0], BY_KEY[-1], "FROM fe_sample(fe_split(events), n := 9)"])
def test_apply_gives_the_rows_of_one_machine(folder, cli, dask, tmp_path, view):
    define(folder, view)
    cli("fit", "v")
    new = tmp_path / "new.parquet"
    duckdb.sql(f"SELECT * REPLACE (id + 1 AS id, who::BIGINT AS who), 7 AS part FROM ({EVENTS})").to_parquet(str(new))
    cli("apply", "v", new, "-o", tmp_path / "one.parquet")
    assert "rows to" in cli("apply", "v", new, "-o", tmp_path / "many", *dask).stderr
    one, many = (duckdb.read_parquet(str(tmp_path / name)) for name in ("one.parquet", "many/*"))
    assert rows_of(many, view not in BY_KEY) == rows_of(one, view not in BY_KEY)
    assert "exists already" in cli("apply", "v", new, "-o", tmp_path / "many", *dask, status=1).stderr
    assert "Name a folder" in cli("apply", "v", new, "-o", tmp_path / "many.csv", *dask, status=1).stderr


def operator_that(react):
    """An operator that passes its input on, after showing `react` the batch that has the value 400."""

    @dataclass(frozen=True)
    class Watch(ColumnOperator[None]):
        """Pass the input on."""

        name = "fe_watch"

        def apply(self, x, state):
            def watch(values):
                if os.getpid() != driver_id and 400 in values.to_pylist():
                    react()
                return values

            return arrow_function(watch, x, returns="DOUBLE")

    driver_id = os.getpid()
    return Watch


def run_on(cluster, store):
    with on_cluster(store._session, cluster.scheduler_address) as workers:
        return materialize(store._session, ["v"], writer=workers.write)


def test_a_worker_killed_midway_changes_no_row(folder, cluster, tmp_path):
    killed = tmp_path / "killed"

    def die_once():
        if not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    define(folder, "SELECT fe_watch(id), sum(x) OVER (PARTITION BY who ORDER BY id) AS total FROM events")
    with fstore.connect(folder, plugins=[operator_that(die_once)]) as store:
        [run] = run_on(cluster, store)
        assert killed.exists()
        assert run.rows == 600
        assert rows_of(store.sql("FROM fe_stored(v)"), False) == rows_of(store.sql(COMPUTED), False)
    assert all(path.name.startswith("part-") for path in (folder / ".fstore" / run.path).iterdir())
    cluster.wait_for_workers(2)


def test_a_share_that_fails_leaves_the_last_good_data(folder, cli, cluster):
    def fail():
        raise Error("met 400.")

    define(folder, "SELECT id FROM events")
    cli("materialize", "v")
    before = set((folder / ".fstore/data").iterdir())
    define(folder, "SELECT fe_watch(id) FROM events")
    with fstore.connect(folder, plugins=[operator_that(fail)]) as store:
        with pytest.raises(fstore.Error, match="met 400"):
            run_on(cluster, store)
        assert store._session.catalog.current("v").ref == "v@1"
        assert len(rows_of(store.sql("FROM fe_stored(v)"))) == 600
    assert set((folder / ".fstore/data").iterdir()) == before


def test_models_run_on_the_workers(folder, cli, dask):
    define(folder, "SELECT id, fe_pca(fe_onehot(code), n_components := 3), fe_tfidf(color) FROM events")
    cli("materialize", "v", *dask)
    with fstore.connect(folder) as store:
        assert rows_of(store.sql("FROM fe_stored(v)")) == rows_of(store.sql(COMPUTED))


def test_the_default_cluster_listens_on_loopback_only(folder, cli, monkeypatch):
    psutil = pytest.importorskip("psutil")
    hosts, publish = set(), SharedDisk.publish

    def watched(*arguments):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            hosts.update(c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
        return publish(*arguments)

    monkeypatch.setattr(SharedDisk, "publish", watched)
    monkeypatch.setattr("fstore.cluster.local.nprocesses_nthreads", lambda *_: (1, 1))
    define(folder, "SELECT fe_scale(x) FROM events")
    assert "600 rows" in cli("materialize", "v", "--engine", "dask").stderr
    assert hosts == {"127.0.0.1"}


def test_a_scheduler_that_does_not_answer_is_one_message(folder, cli):
    config = pytest.importorskip("dask.config")
    define(folder, "SELECT id FROM events")
    with socket.socket() as silent, config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        said = cli("materialize", "v", "--engine", "dask", "--scheduler", address, status=1).stderr
    assert f"cannot reach the scheduler {address}" in said
    assert not list((folder / ".fstore/data").iterdir())
