"""A fit on workers that share no disk with the driver learns what one machine does."""

import contextlib
import json
import os
import shutil
import signal
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import s3fs

import fstore
from fstore.api import scatter
from fstore.api.columns import quantiles
from fstore.api.statistics import Collector
from fstore.cluster import connection, driver
from fstore.engine import ranks
from fstore.engine.learning_rows import LearningRows
from fstore.engine.scans import local
from fstore.files import remote
from fstore.monitoring.collecting import collected, collected_on_workers
from fstore.monitoring.observer import Observer
from fstore_plugins.scaling.bins import _edges
from test_sql import same

EVENTS = """SELECT i AS id, i % 7 AS card, CASE WHEN i % 9 > 0 THEN sin(i) * 100 END AS x, i % 2 AS y,
    (i % 50)::DECIMAL(6, 2) AS paid, i::SMALLINT AS small, 0.1::DOUBLE AS flat, 'c' || i % 4 AS color,
    DATE '2024-01-01' + (i % 3)::INT AS day FROM range({}, {}) r(i)"""
VIEW = """CREATE MACRO twice(a) AS 2 * a;
-- @fit_where id % 5 > 0
CREATE VIEW v AS SELECT id, fe_scale(fe_impute(twice(x))) AS x, fe_scale(paid, small, flat), fe_onehot(color),
    fe_label(day),
    fe_bin(fe_impute(x, strategy := 'median')) AS bin, fe_robust_scale(paid) AS robust, fe_scale(size) AS size,
    fe_minmax(x) OVER (PARTITION BY color) AS within, fe_impute(color) OVER (PARTITION BY y) AS usual,
    fe_bin(card, n_bins := 10) AS tied, fe_robust_scale(x) OVER (PARTITION BY color, y) AS robust_within,
    fe_pca(x, paid, small) AS pca, fe_pca(x, size, svd_solver := 'full') AS qr, fe_lda(x, paid, target := color) AS lda
FROM events JOIN cards USING (card);
CREATE VIEW chosen AS FROM fe_select_uncorrelated((SELECT id, x, paid, small FROM events));
CREATE VIEW totals AS SELECT card, fe_scale(total) AS total FROM (SELECT card, sum(paid) total FROM events GROUP BY 1);
-- @fit_where id % 3 > 0
CREATE VIEW plain AS SELECT id, fe_impute(twice(x)) AS x, color FROM events WHERE card > 0;
CREATE VIEW by_folder AS SELECT part, fe_impute(x) AS x FROM parted;
CREATE VIEW above AS SELECT id, fe_scale(x) AS x FROM plain"""
VIEWS = ("v", "chosen", "totals", "plain", "by_folder", "above")


class ListShares:
    def __init__(self, arrays):
        self.tables = [pa.table({"x": array}) for array in arrays]

    def reduced(self, query, function):
        return [function(duckdb.from_arrow(table).query("rows", query).to_arrow_table()) for table in self.tables]

    def streamed(self, query, function, *arguments):
        return list(map(function, (table.to_batches(64) for table in self.tables), *arguments))


@pytest.mark.parametrize("seed", range(20))
def test_quantiles_of_shares_are_exact(seed, monkeypatch):
    monkeypatch.setattr(ranks, "_MARKS", 5)
    chance = np.random.default_rng(seed)
    arrays = [chance.normal(at, 2, chance.choice([0, 1, 7, 300])).round(seed % 3) for at in range(4)]
    arrays.append(np.array([np.nan, 1.0]))
    wanted = (0, 0.1, 0.5, 0.77, 1)
    reducers = [(quantiles, (wanted,)), (_edges, ("quantile", 20, "averaged_inverted_cdf"))]
    found = ranks.reduced_by_rank(ListShares(arrays), {"x": reducers})["x"]
    assert found == [function(np.sort(np.concatenate(arrays))[:-1], *arguments) for function, arguments in reducers]


@pytest.mark.parametrize("size", [1, 50, 5000])
def test_shares_give_the_sample_of_all_rows(size):
    values = np.where(np.arange(3000) % 7, np.arange(3000.0), np.nan)
    new_collector = partial(Collector, [("x", "DOUBLE")], size)
    [found] = collected_on_workers(ListShares(np.split(values, [0, 10, 1000])), new_collector)
    [wanted] = collected([pa.record_batch({"x": values})], new_collector()).samples()
    np.testing.assert_equal(vars(found), vars(wanted))


@pytest.mark.parametrize("kind", ["whole", "factored", "classes"])
def test_the_scatter_of_shares_is_that_of_all_rows(kind):
    """With a large mean, a constant, an empty share, and shares that lack a class."""
    chance = np.random.default_rng(0)
    codes = np.sort(chance.integers(0, 3, 500)) * (kind == "classes")
    rows = np.stack([chance.normal(1e6 + codes), chance.normal(np.arange(500)), np.full(500, 0.1)], axis=1)
    batch = pa.record_batch([*rows.T, codes.astype(float)], ["a", "b", "flat", "code"])
    shares = [[], [batch[:1]], [batch[1:100], batch[100:300]], [batch[300:]]]
    if kind == "classes":
        own = [scatter.within_classes(share, 3, 3) for share in shares]
    else:
        own = [
            scatter.of_whole_rows([b.drop_columns("code") for b in share], 3, kind == "factored") for share in shares
        ]
    sizes, means, matrix, _ = scatter.together(own, kind == "factored")
    expected = np.stack([rows[codes == code].mean(axis=0) for code in np.unique(codes)])
    apart = rows - expected[codes]
    matrix = matrix.T @ matrix if kind == "factored" else matrix
    assert sizes.tolist() == np.bincount(codes).tolist()
    np.testing.assert_allclose(means, expected, rtol=1e-13)
    np.testing.assert_allclose(matrix, apart.T @ apart, rtol=1e-7, atol=1e-9)
    assert not matrix[2].any()


@pytest.fixture
def apart(bucket_url, tmp_path):
    """Workers that start after the bucket's address is set."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**options, local_directory=tmp_path / "workers") as cluster:
        yield cluster


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_workers_fit_and_write_with_only_a_bucket(project, team, bucket_url, apart, tmp_path, monkeypatch):
    bucket, top = s3fs.S3FileSystem(skip_instance_cache=True), f"{bucket_url}/{team.prefix}"
    for number, ends in enumerate([(0, 20), (20, 3000), (3000, 6000)]):
        duckdb.sql(EVENTS.format(*ends)).to_parquet(str(tmp_path / "part.parquet"))
        for name in (f"events/{number}.parquet", f"parted/part={number}/rows.parquet"):
            bucket.put_file(tmp_path / "part.parquet", f"{top}/{name}")
    team.data = f"{top}/store"
    sources = f'[sources]\nevents = "{top}/events/"\nparted = "{top}/parted/"\ncards = "cards.csv"\n'
    cards = "card,size\n" + "".join(f"{card},{card**2}\n" for card in range(7))
    folder = project({"fstore.toml": sources + "[monitoring]\nsample = 1000\n", "sql/v.sql": VIEW, "cards.csv": cards})
    queries = [f"FROM {table}({view}) ORDER BY ALL" for table in ("fe_state", "fe_stored") for view in VIEWS]
    queries += [
        "SELECT rows, missing_rate, min, max, imputed_rate FROM fe_snapshots() ORDER BY view, stage, feature",
        # Rows are sampled by position, and a join or a grouping gives them in any order, on one machine too.
        """SELECT * EXCLUDE (taken_at, staleness) FROM fe_snapshots() WHERE view NOT IN ('v', 'totals')
           ORDER BY view, stage, feature""",
    ]
    with fstore.connect(folder, env="alone") as store:
        store.materialize()
        expected = {query: rows_of(store, query) for query in queries}
    assert list(folder.glob(stored_files := ".fstore/**/data/*.parquet"))
    shutil.rmtree(folder / ".fstore")

    sent, run = [], connection.Scheduler.run

    def run_and_kill_a_worker(self, task, job, queries, *more):
        sent.extend([job.place, *queries])
        if len(sent) == 6:
            with contextlib.suppress(ProcessLookupError):
                os.kill(next(iter(apart.workers.values())).pid, signal.SIGKILL)
        return run(self, task, job, queries, *more)

    monkeypatch.setattr(connection.Scheduler, "run", run_and_kill_a_worker)
    monkeypatch.setattr(driver, "LEAST_ROWS", 100)
    monkeypatch.setattr(remote, "SMALL_BYTES", 10_000)
    for on_the_driver in ("aggregate", "count", "sort"):
        monkeypatch.setattr(local, on_the_driver, lambda scan, requests: pytest.fail(f"the driver answers {requests}"))
    monkeypatch.setattr(LearningRows, "stream", lambda *_: pytest.fail("the driver streams the rows"))
    sizes, add = [], Collector.add
    monkeypatch.setattr(Observer, "_count", lambda *_: pytest.fail("the driver counts the rows, to sample them"))
    monkeypatch.setattr(Collector, "add", lambda self, batch: add(self, batch) or sizes.append(self.rows))
    project({"fstore.toml": sources + "[monitoring]\nsample = 1000\n" + team.store})
    with fstore.connect(folder) as store:
        store.materialize(engine="dask", scheduler=apart.scheduler_address)
        assert (
            store.apply_on_cluster(
                "v",
                None,
                f"{top}/scored",
                tables={"cards": folder / "cards.csv"},
                scheduler=apart.scheduler_address,
                past=False,
            )
            == 6000
        )
    assert max(sizes) < 1200  # the driver has read samples alone
    assert not list(folder.glob(stored_files))
    assert not [text for text in sent if str(tmp_path) in text]
    assert not bucket.find(f"{top}/store/work")
    assert {name.rpartition("/")[2][:5] for name in bucket.find(f"{top}/scored")} == {"part-", "_SUCC"}
    shutil.rmtree(folder / ".fstore")
    with fstore.connect(folder) as store:
        for query, wanted in expected.items():
            for row, wanted_row in zip(rows_of(store, query), wanted, strict=True):
                assert same(row, wanted_row), query


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_rows_left_in_the_bucket_are_built_on_and_fall_back(project, team, cluster):
    views = """CREATE VIEW kept AS SELECT id FROM t WHERE id % 2 = 0;
        CREATE VIEW nothing AS SELECT id FROM t WHERE id < 0;
        -- @check output.x: missing_rate = 0
        -- @fallback x: 0
        CREATE VIEW gaps AS SELECT id, nullif(id, 3) AS x FROM t"""
    folder = project({"fstore.toml": '[sources]\nt = "t/"\n' + team.store, "sql/v.sql": views})
    (folder / "t").mkdir()
    for part in range(2):
        duckdb.sql(f"SELECT range + {4 * part} AS id FROM range(4)").to_parquet(str(folder / f"t/{part}.parquet"))
        with fstore.connect(folder) as store:
            runs = {run.view: run for run in store.materialize(engine="dask", scheduler=cluster.scheduler_address)}
    assert (runs["kept"].rows_computed, runs["gaps"].status) == (2, "degraded")
    shutil.rmtree(folder / ".fstore")
    with fstore.connect(folder) as store:
        assert rows_of(store, "FROM fe_stored(kept)") == [[0], [2], [4], [6]]
        assert rows_of(store, "FROM fe_stored(nothing)") == []
        assert rows_of(store, "SELECT count(*), max(x) FROM fe_stored(gaps)") == [[8, 0]]


def rows_of(store, query):
    """A state's values are JSON."""
    rows = store.sql(query).fetchall()
    return [[*row[:-1], json.loads(row[-1]) if "fe_state" in query else row[-1]] for row in rows]
