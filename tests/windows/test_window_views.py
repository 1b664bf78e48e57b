"""Window views with the rest of fstore."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import fstore

TAGS = "-- @entity card\n-- @timestamp paid_at\n-- @window 1 hour\n"
VIEWS = f"""
CREATE VIEW accepted AS FROM payments WHERE amount IS DISTINCT FROM 0;
{TAGS}
CREATE VIEW spend AS
SELECT card, count(*) AS n, sum(fe_impute(amount)) AS total, total / n AS mean, median(amount) AS middle
FROM accepted GROUP BY ALL;
CREATE VIEW scored AS SELECT id, n_1h, mean_1h, middle_1h FROM fe_history(payments, spend, as_of := paid_at);
"""
PAYMENTS = """id,card,paid_at,amount
1,7,2024-05-01 09:00:00,10
2,7,2024-05-01 09:30:00,
3,8,2024-05-01 09:40:00,20
4,7,2024-05-01 09:50:00,0
5,7,2024-05-01 10:10:00,30
"""
SCORED = [(1, 0, None, None), (2, 1, 10, 10), (3, 0, None, None), (4, 2, 15, 10), (5, 1, 20, None)]
LATER = "2024-05-01 10:35"


@pytest.fixture
def shop(project):
    files = {"fstore.toml": '[sources]\npayments = "p.csv"', "p.csv": PAYMENTS, "sql/views.sql": VIEWS}
    with fstore.connect(folder := project(files)) as store:
        store.materialize(online=True, as_of=LATER)
        store.folder = folder
        yield store


def test_stored_and_applied_rows(shop):
    assert shop.sql("FROM fe_stored(scored)").fetchall() == SCORED
    assert shop.sql("FROM fe_stored(spend)").fetchall() == [(7, 2, 50, 25, 30), (8, 1, 20, 20, 20)]
    row = [{"id": 9, "card": 7, "paid_at": LATER}]
    assert shop.apply("scored", row).fetchall() == shop.apply("scored", row, online=True).fetchall() == [(9, 1, 30, 30)]
    with pytest.raises(fstore.Error, match="Replace its source"):
        shop.apply("scored", row, tables={"spend": row})


def test_the_store_keeps_only_what_the_window_reaches(shop, cli):
    def count(at):
        return shop.online("spend", [{"card": 7}], as_of=at)[0]["n_1h"]

    assert [count("2024-05-01 10:15"), count(LATER), count("2024-05-01 11:11")] == [2, 1, 0]
    cli("materialize", "--online", "--as-of", "2024-05-01 12:00")
    assert [count("2024-05-01 10:15"), count("2024-05-01 11:00")] == [None, 1]  # exact from the lateness before it
    cli("materialize", "--online", "--as-of", "2024-05-01 10:15")
    assert count("2024-05-01 10:15") == 2
    shop.materialize(online=True)
    assert [count(LATER), count(None)] == [None, 0]
    for arguments, message in [
        ({"online": True, "as_of": "2999-01-01"}, "to come"),
        ({"as_of": LATER}, "needs online"),
    ]:
        with pytest.raises(fstore.Error, match=message):
            shop.materialize(**arguments)


def test_a_key_is_forgotten(shop, cli):
    cli("forget", "card=7", "--yes")
    assert [row["n_1h"] for row in shop.online("spend", [{"card": 7}, {"card": 8}], as_of=LATER)] == [0, 1]


def test_export_attach_and_the_transformer(shop, cli):
    connection = duckdb.connect()
    connection.execute("CREATE TABLE payments AS FROM read_csv(?)", [str(shop.folder / "p.csv")])
    assert connection.sql(cli("export", "scored").stdout).fetchall() == SCORED
    shop.attach(connection)
    assert connection.sql("FROM \"scored@1\"('payments', 'payments')").fetchall() == SCORED
    payments = pd.read_csv(shop.folder / "p.csv", parse_dates=["paid_at"])
    assert pd.DataFrame(shop.transformer("scored").fit_transform(payments)).iloc[:, 1].tolist() == [0, 1, 0, 2, 1]


def test_a_bundle_joins_the_events_where_it_runs(shop, cli, tmp_path):
    cli("bundle", "scored@1", "-o", tmp_path / "release")
    with fstore.connect(tmp_path / "release") as release:
        path = shop.folder / "p.csv"
        assert release.apply("scored", path, tables={"payments": path}).fetchall() == SCORED


def test_dask_divides_by_key(shop):
    shutil.rmtree(shop.folder / ".fstore/data")
    shop.materialize(engine="dask")
    assert sorted(shop.sql("FROM fe_stored(scored)").fetchall()) == SCORED
    assert sorted(shop.sql("SELECT card, n_1h FROM fe_stored(spend)").fetchall()) == [(7, 2), (8, 1)]


def test_fe_use_and_lineage(shop):
    asked = f"(SELECT 8 AS other, TIMESTAMP '{LATER}' AS t)"
    used = "fe_use(spend, keys := {card: other}, prefix := 'o')"
    assert shop.sql(f"SELECT o_total_1h FROM fe_history({asked}, {used}, as_of := t)").fetchall() == [(20,)]
    lineage = "SELECT DISTINCT feature FROM fe_column_lineage(scored) WHERE source_column = 'amount' AND role = 'value'"
    assert sorted(shop.sql(lineage).fetchall()) == [("mean_1h",), ("middle_1h",)]


@pytest.fixture
def payments(store):
    store.sql("""CREATE TABLE payments AS SELECT 7 AS card, TIMESTAMP '2024-05-01' + to_minutes(i) AS paid_at,
                 i AS amount, ['a', 'A', 'b'][i + 1] AS shop FROM range(3) t(i)""")
    return store


def test_macros_and_collations_keep_their_meaning(payments):
    payments.sql(f"""CREATE MACRO spread(x) AS max(x) - min(x);\n{TAGS}
        CREATE VIEW v AS SELECT card, spread(amount) AS s, count(DISTINCT shop COLLATE NOCASE) AS shops
        FROM payments GROUP BY 1""")
    joined = payments.sql("SELECT s_1h, shops_1h FROM fe_history(payments, v, as_of := paid_at)")
    assert joined.fetchall() == [(None, 0), (0, 1), (1, 1)]


def test_an_sql_window_over_time_is_warned_of(payments):
    payments.sql("""-- @entity card\n-- @timestamp paid_at\n-- @delay 1 second
        CREATE VIEW v AS SELECT card, paid_at,
        count(*) OVER (PARTITION BY card ORDER BY paid_at RANGE INTERVAL 1 HOUR PRECEDING) AS n FROM payments""")
    with pytest.warns(fstore.Warning, match="@window"):
        payments.sql("FROM fe_history(payments, v, as_of := paid_at)")


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("card, count(*) AS n FROM payments GROUP BY card HAVING n > 1", "HAVING"),
        ("card, count(*) AS n FROM payments GROUP BY card LIMIT 1", "LIMIT"),
        ("card, count(*) FROM payments GROUP BY card", "needs a name"),
        ("card, fe_scale(count(*)) AS n FROM payments GROUP BY card", "operator over the aggregates"),
        ("card, rank() OVER (ORDER BY count(*)) AS n FROM payments GROUP BY card", "SQL window"),
        ("card, count(*) / (SELECT count(*) FROM payments) AS n FROM payments GROUP BY card", "subquery"),
        ("card, shop, count(*) AS n FROM payments GROUP BY ALL", "groups by shop"),
        ("card, count(*) AS n FROM payments GROUP BY ROLLUP (card)", "groups by ROLLUP"),
        ("card, amount FROM payments", "GROUP BY"),
        ("card, latest(amount) AS n FROM payments GROUP BY card", "a macro calls last"),
    ],
)
def test_what_cannot_work_is_refused(payments, select, message):
    with pytest.raises(fstore.Error, match=message):
        payments.sql(f"CREATE MACRO latest(x) AS last(x);\n{TAGS}CREATE VIEW v AS SELECT {select}")


def test_the_fraud_example(tmp_path):
    example = Path(__file__).parents[2] / "examples/fraud"
    shutil.copytree(example, tmp_path / "fraud", ignore=shutil.ignore_patterns("data", ".fstore"))
    said = subprocess.run([sys.executable, tmp_path / "fraud/run.py"], check=True, stdout=subprocess.PIPE, text=True)
    assert float(said.stdout.split("AUC ")[1][:5]) > 0.9
    assert "the same scores as training" in said.stdout
    assert "Rolled back: score@1" in said.stdout
    assert "A snapshot of the score" in said.stdout
