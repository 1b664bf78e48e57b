"""200,000 labels joined to 2M events of 50,000 keys and 10 features, from Parquet to Arrow."""

import math

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

import fstore
from benchmarks.events import FEATURES, feast, project
from benchmarks.harness import Result, at_most, medians


def run(repeats: int) -> list[Result]:
    folder = project()
    store, connection = fstore.connect(folder), duckdb.connect()
    store.fit("facts")
    for name in ("events", "labels"):
        connection.read_parquet(str(folder / f"{name}.parquet")).create_view(name)
    asof = f"SELECT l.*, {', '.join(FEATURES)} FROM labels l ASOF LEFT JOIN events e ON l.id = e.id AND t >= ts"

    def ours() -> pa.Table:
        return store.sql("FROM fe_history(labels, facts, as_of := t)").to_arrow_table()

    def bare() -> pa.Table:
        return connection.sql(asof).to_arrow_table()

    joined, peer = ours(), feast("join", repeats)
    assert joined.select(FEATURES) == bare().sort_by("n").select(FEATURES)
    assert math.isclose(peer["total"], sum(pc.sum(joined[name]).as_py() for name in FEATURES))
    seconds = medians({"ours": ours, "bare": bare}, 3 * repeats)
    mine, theirs = seconds["ours"], seconds["bare"]
    return [
        at_most("Point-in-time join", "a bare ASOF join", mine, theirs, 1.36),
        Result("Point-in-time join", "Feast, DuckDB store", mine, peer["seconds"]),
    ]
