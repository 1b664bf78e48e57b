"""`fstore suggest` on a shop with 5M orders, as a whole process."""

import shutil
import sys
import time

import duckdb

from benchmarks.harness import WORK, Result, process

TABLES = {
    "customers": """SELECT i AS customer_id, DATE '2020-01-01' - (hash(i, 1) % 900)::INTEGER AS joined,
        'region ' || hash(i, 2) % 12 AS region FROM range(200_000) t(i)""",
    "products": """SELECT i AS product_id, hash(i, 3) % 100 AS price, 'kind ' || hash(i, 4) % 15 AS kind
        FROM range(5000) t(i)""",
    "orders": """SELECT i AS order_id, (hash(i, 5) % 200_000)::BIGINT AS customer_id,
        (hash(i, 6) % 5000)::BIGINT AS product_id,
        TIMESTAMP '2022-01-01' + to_seconds(i * 12) AS placed_at, hash(i, 7) % 10_000 / 100 AS amount,
        ['web', 'app', 'shop'][1 + (hash(i, 8) % 3)::INTEGER] AS channel FROM range(5_000_000) t(i)""",
    "labels": """SELECT customer_id, cutoff, avg(amount) + hash(customer_id, cutoff) % 60 > 80 AS big
        FROM range(TIMESTAMP '2023-01-01', TIMESTAMP '2023-11-01', INTERVAL 2 MONTHS) t(cutoff)
        JOIN orders ON placed_at >= cutoff - INTERVAL 90 DAYS AND placed_at < cutoff GROUP BY 1, 2""",
}


def run(repeats: int) -> list[Result]:
    shutil.rmtree(folder := WORK / "suggest", ignore_errors=True)
    folder.mkdir(parents=True)
    with duckdb.connect() as connection:
        for name, query in TABLES.items():
            connection.sql(query).to_parquet(str(folder / f"{name}.parquet"))
            connection.read_parquet(str(folder / f"{name}.parquet")).create_view(name)
    (folder / "fstore.toml").write_text("[sources]\n" + "".join(f'{name} = "{name}.parquet"\n' for name in TABLES))
    start, flags = time.perf_counter(), ["--label", "big", "--entity", "customer_id", "--as-of", "cutoff"]
    peak = process([sys.executable, "-m", "fstore", "suggest", "labels", *flags], folder)
    seconds = time.perf_counter() - start
    assert "orders_amount_mean" in (folder / "sql/suggested.sql").read_text()
    return [
        Result("Suggest, 5M events", "", seconds, None),
        Result("Suggest, 5M events", "", peak, None, "within 2 GB", 2, "GB"),
    ]
