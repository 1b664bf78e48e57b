"""A fit on workers that share no disk with the driver learns what one machine does."""

import contextlib
import json
import os
import shutil
import signal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import s3fs

import fstore
from fstore.api.columns import quantiles
from fstore.cluster import connection, driver
from fstore.engine import ranks, scans
from fstore.engine.shares import Shares
from fstore.files import remote
from test_sql import same

EVENTS = """SELECT i AS id, i % 7 AS card, CASE WHEN i % 9 > 0 THEN sin(i) * 100 END AS x, i % 2 AS y,
    (i % 50)::DECIMAL(6, 2) AS paid, i::SMALLINT AS small, 0.1::DOUBLE AS flat, 'c' || i % 4 AS color,
    DATE '2024-01-01' + (i % 3)::INT AS day FROM range({}, {}) r(i)"""
VIEW = """CREATE MACRO twice(a) AS 2 * a;
-- @fit_where id % 5 > 0
CREATE VIEW v AS SELECT id, fe_scale(fe_impute(twice(x))) AS x, fe_scale(paid, small, flat), fe_onehot(color),
    fe_label(day),
    fe_bin(fe_impute(x, strategy := 'median')) AS bin, fe_robust_scale(paid) AS robust, fe_scale(size) AS size,
    fe_minmax(x) OVER (PARTITION BY color) AS within, fe_impute(color) OVER (PARTITION BY y) AS usual
FROM events JOIN cards USING (card);
CREATE VIEW totals AS SELECT card, fe_scale(total) AS total FROM (SELECT card, sum(x) total FROM events GROUP BY 1)"""


class ListShares(Shares):
    def __init__(self, arrays):
        self.tables = [pa.table({"x": array}) for array in arrays]

    def gathered(self, query):
        raise NotImplementedError

    def reduced(self, query, function):
        return list(map(function, self.tables))


@pytest.mark.parametrize("seed", range(20))
def test_quantiles_of_shares_are_exact(seed, monkeypatch):
    monkeypatch.setattr(ranks, "_MARKS", 5)
    chance = np.random.default_rng(seed)
    arrays = [chance.normal(at, 2, chance.choice([0, 1, 7, 300])).round(seed % 3) for at in range(4)]
    arrays.append(np.array([np.nan, 1.0]))
    wanted = (0, 0.1, 0.5, 0.77, 1)
    [found] = ranks.reduced_by_rank(ListShares(arrays), {"x": [(quantiles, (wanted,))]})["x"]
    assert found == quantiles(np.sort(np.concatenate(arrays))[:-1], wanted)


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
        bucket.put_file(tmp_path / "part.parquet", f"{top}/events/{number}.parquet")
    team.data = f"{top}/store"
    sources = f'[sources]\nevents = "{top}/events/"\ncards = "cards.csv"\n'
    cards = "card,size\n" + "".join(f"{card},{card**2}\n" for card in range(7))
    folder = project({"fstore.toml": sources + "[monitoring]\nsample = 1000\n", "sql/v.sql": VIEW, "cards.csv": cards})
    queries = [f"FROM {table}({view}) ORDER BY ALL" for table in ("fe_state", "fe_stored") for view in ("v", "totals")]
    with fstore.connect(folder, env="alone") as store:
        store.materialize()
        expected = {query: rows_of(store, query) for query in queries}

    sent, run = [], connection.Scheduler.run

    def run_and_kill_a_worker(self, task, job, queries):
        sent.extend([job.place, *queries])
        if len(sent) == 6:
            with contextlib.suppress(ProcessLookupError):
                os.kill(next(iter(apart.workers.values())).pid, signal.SIGKILL)
        return run(self, task, job, queries)

    monkeypatch.setattr(connection.Scheduler, "run", run_and_kill_a_worker)
    monkeypatch.setattr(driver, "LEAST_ROWS", 100)
    monkeypatch.setattr(remote, "SMALL_BYTES", 10_000)
    monkeypatch.delattr(scans.Scan, "_aggregate_side_by_side")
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
    assert not [text for text in sent if str(tmp_path) in text]
    assert not bucket.find(f"{top}/store/work")
    assert {name.rpartition("/")[2][:5] for name in bucket.find(f"{top}/scored")} == {"part-", "_SUCC"}
    shutil.rmtree(folder / ".fstore")
    with fstore.connect(folder) as store:
        for query, wanted in expected.items():
            assert same(rows_of(store, query), wanted), query


def rows_of(store, query):
    """A state's values are JSON."""
    rows = store.sql(query).fetchall()
    return [[*row[:-1], json.loads(row[-1]) if "fe_state" in query else row[-1]] for row in rows]
