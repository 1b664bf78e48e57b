import datetime as dt
import decimal
import json
import uuid
from types import SimpleNamespace

import duckdb
import pandas as pd
import pytest
from click.testing import CliRunner

import fstore
from fresh.conftest import Shop
from fstore.cli import main
from fstore.cluster.exchange import SharedDisk
from fstore.cluster.shares import as_files
from fstore.files.pushed import rows_to_json, to_json
from fstore.ingest.feed import Feed
from fstore.ingest.following import Following
from fstore.ingest.intake import Intake
from fstore.views.applying import on_sources
from fstore.views.inputs import current_rows


def amounts(store):
    return dict(store.sql("SELECT id, amount FROM payments").fetchall())


def count(store, card, ref="spend"):
    return store.online(ref, [{"card": card}])[0]["n_all"]


@pytest.fixture
def shop(tmp_path, store_settings):
    return Shop(tmp_path, store_settings)


def test_pushed_rows_count_at_once_offline_and_online(shop, store):
    pushed = store.push("payments", [shop.row(10), shop.row(11, paid_at="2024-05-01T02:11:00+02:00")])
    assert (pushed.rows, pushed.repeated, pushed.behind) == (2, 0, {})
    assert sorted(pushed.updated) == ["last_payment@1", "payment@1", "spend@1"]
    assert pushed.deferred == ["shop_total@1"]
    assert list(amounts(store)) == [0, 1, 2, 3, 10, 11]
    assert store.online("last_payment", [{"card": 1}])[0]["paid_at"] == shop.row(11)["paid_at"]
    assert count(store, 0) == 3
    shop.assert_online_is_offline(store)


def test_a_file_wins_over_a_push_and_a_later_push_over_an_earlier(shop, store):
    store.push("payments", [shop.row(10), shop.row(2, amount=99.0), shop.row(12)])
    assert store.push("payments", [shop.row(10)]).repeated == 1
    store.push("payments", [shop.row(12, card=3, amount=1.5)])
    assert amounts(store) == {0: 0, 1: 1, 2: 2, 3: 3, 10: 10, 12: 1.5}
    assert (count(store, 0), count(store, 3)) == (3, 1)
    shop.assert_online_is_offline(store)

    shop.add_file([shop.row(10, amount=7.0)])
    assert store.gc().pushed_rows == 0  # the loads that are being served still need them
    store.push("payments", [shop.row(10)])
    assert count(store, 0) == 3
    store.materialize(online=True)
    assert store.gc().pushed_rows == 2
    assert amounts(store)[10] == 7
    shop.assert_online_is_offline(store)


def test_a_later_file_replaces_the_row_whose_key_is_zero(shop, store):
    for id in (1, 0):
        shop.add_file([shop.row(id, amount=9.0)])
        store.materialize("payment")
    assert store.sql("FROM fe_stored(payment) WHERE id = 0").fetchall() == [(0, 900)]


def test_without_a_key_every_row_counts(shop):
    shop.configure(source="push = true")
    with fstore.connect(shop.root) as store:
        store.materialize("spend", online=True)
        for _ in range(2):
            store.push("payments", [shop.row(10)])
        assert count(store, 0) == 4
        assert len(store.sql("FROM payments")) == 6


def test_a_bad_row_refuses_its_whole_push(shop, store):
    good = shop.row(11)
    for bad, said in [
        (good | {"id": None}, r"rows\[1\] has no value for id, which is the source's key"),
        (good | {"amount": "lots"}, r"rows\[1\] has amount = 'lots'"),
        (good | {"card": 1.5}, r"rows\[1\] has card = 1.5"),
        (good | {"amont": 1}, r"rows\[1\] has a field amont.*Did you mean amount"),
        ({"id": 11, "shop": "a", "card": 1, "amount": 1.0}, r"rows\[1\] has no field paid_at"),
        (good | {"amount": 1e12}, r"rows\[1\] fails in payment@1.*out of range"),
        (7, r"rows\[1\] is 7"),
    ]:
        with pytest.raises(fstore.Error, match=f"nothing was pushed to payments: .*{said}"):
            store.push("payments", [shop.row(10), bad])
    assert len(amounts(store)) == 4
    with pytest.raises(fstore.Error, match="Did you mean payments"):
        store.push("payment", [good])


def test_a_row_that_would_stop_the_next_load_is_refused(shop, store):
    same_time = shop.row(10, card=1, paid_at=shop.row(3)["paid_at"])
    for rows in ([same_time], [shop.row(11, card=4), shop.row(12, card=4, paid_at=shop.row(11)["paid_at"])]):
        with pytest.raises(fstore.Error, match="last_payment@1 would have two different rows"):
            store.push("payments", rows)
    assert list(amounts(store)) == [0, 1, 2, 3]
    store.delete("payments", [{"id": 3}])
    assert store.push("payments", [same_time]).behind == {}
    shop.assert_online_is_offline(store)
    store.materialize(online=True)
    assert list(amounts(store)) == [0, 1, 2, 10]


def test_a_row_does_not_tie_with_the_one_that_it_replaces_in_an_older_load(shop, store):
    (shop.root / "data/000.parquet").unlink()
    shop.add_file([shop.row(id) for id in range(3)])
    store.materialize()
    assert store.push("payments", [shop.row(3, amount=50.0)]).behind == {}
    assert amounts(store)[3] == 50


def test_a_row_does_not_tie_with_one_that_has_left_the_source_since_the_load(shop, store):
    (shop.root / "data/000.parquet").unlink()
    shop.add_file([shop.row(id) for id in range(3)])
    store.materialize()
    with pytest.raises(fstore.Error, match="two different rows for card = 0"):
        store.push("payments", [shop.row(10, paid_at=shop.row(2)["paid_at"])])
    assert store.push("payments", [shop.row(11, shop="b", paid_at=shop.row(3)["paid_at"])]).behind == {}
    assert store.online("last_payment", [{"card": 1}])[0]["shop"] == "b"
    store.materialize(online=True)
    shop.assert_online_is_offline(store)


@pytest.mark.parametrize("id", [11, 20])
@pytest.mark.parametrize("gets_online", [True, False])
def test_of_two_replicas_that_push_a_tie_at_once_the_later_is_refused(shop, store, monkeypatch, id, gets_online):
    """The other stores its row between this one's check and its commit. Row 20 is a correction."""
    store.push("payments", [shop.row(20)])
    same, at_tail = {"card": 4, "paid_at": shop.row(30)["paid_at"]}, Intake._at_tail

    def overtaken(*arguments):
        monkeypatch.undo()
        with fstore.connect(shop.root) as other, monkeypatch.context() as patch:
            if not gets_online:
                patch.setattr(Following, "update", lambda *_: None)
            other.push("payments", [shop.row(10, **same)])
        return at_tail(*arguments)

    monkeypatch.setattr(Intake, "_at_tail", overtaken)
    with pytest.raises(fstore.Error, match="two different rows for card = 4"):
        store.push("payments", [shop.row(id, **same)])
    assert store.sql("SELECT id FROM payments WHERE card = 4").fetchall() == [(10,)]


def test_a_row_that_no_view_could_count_is_bad(shop):
    with fstore.connect(shop.root) as store:
        store.fit("spend")
        with pytest.raises(fstore.Error, match=r"rows\[0\] has no value for paid_at, so no view could count it"):
            store.push("payments", [shop.row(10, paid_at=None)])


def test_a_source_must_allow_pushes_and_allowing_them_refits_nothing(shop):
    shop.configure(source='key = ["id"]')
    with fstore.connect(shop.root) as store:
        store.materialize(online=True)
        with pytest.raises(fstore.Error, match="set push = true"):
            store.push("payments", [shop.row(10)])
        shop.configure()
        assert "spend@1" in store.push("payments", [shop.row(10)]).deferred
        store.materialize(online=True)
        assert "spend@1" in store.push("payments", [shop.row(12)]).updated
        assert count(store, 0) == 4


def test_a_rollback_and_a_new_view_see_earlier_pushes(shop, store):
    store.promote("spend@1", "prod")
    views = shop.root / "sql/views.sql"
    views.write_text(views.read_text().replace("amount >= 0", "amount >= 1"))
    store.push("payments", [shop.row(10)])
    store.materialize(online=True)
    store.promote("spend@2", "prod")
    store.materialize(online=True)
    store.gc()
    assert "spend@1" not in store.push("payments", [shop.row(12)]).updated
    assert count(store, 0, "spend@prod") == 3
    store.rollback("spend", "prod")
    assert "spend@1" in store.push("payments", [shop.row(14)]).updated
    assert count(store, 0, "spend@prod") == 5


def test_joins_and_untuned_aggregates_are_updated_and_what_mixes_rows_is_deferred(shop):
    (shop.root / "shops.csv").write_text("shop,rate\na,2\nb,3\n")
    shop.configure('shops = "shops.csv"')
    (shop.root / "sql/views.sql").write_text("""
        -- @entity card
        -- @timestamp paid_at
        -- @window all
        CREATE VIEW joined AS SELECT card, median(amount * rate) AS middle
        FROM payments JOIN shops USING (shop) GROUP BY card;
        -- @entity id
        CREATE VIEW ranked AS SELECT id, rank() OVER (ORDER BY amount) AS place FROM payments;
        -- @entity id
        CREATE VIEW unioned AS SELECT id, amount FROM payments UNION ALL SELECT -rate, 0 FROM shops;
        -- @entity shop
        CREATE VIEW used AS SELECT shop, shop IN (SELECT shop FROM payments) AS is_used FROM shops;""")
    with fstore.connect(shop.root) as store:
        store.materialize(online=True)
        pushed = store.push("payments", [shop.row(10, card=7, shop="b")])
        assert (pushed.updated, sorted(pushed.deferred)) == (["joined@1"], ["ranked@1", "unioned@1", "used@1"])
        store.push("payments", [shop.row(10, card=7, shop="b", amount=5.0)])
        assert store.online("joined", [{"card": 7}])[0]["middle_all"] == 15


def test_compiled_code_makes_of_rows_what_duckdb_does(shop, store, monkeypatch):
    rows = [shop.row(10), shop.row(11, amount=-1.0), shop.row(12, amount=None), shop.row(13, card=None, shop="é")]
    intake = store._pusher.intake(store._pusher.source("payments"))
    values = intake.checker.stored(intake.checker.typed(rows))
    feeds = [feed for feed in intake.feeds.values() if feed.is_row_wise]
    expected = [feed.facts_by_duckdb(values) for feed in feeds]
    monkeypatch.delattr(Feed, "facts_by_duckdb")
    assert [feed.facts(values) for feed in feeds] == expected
    assert len(feeds) == 3


def test_values_of_every_type_come_back_as_they_were_pushed(tmp_path):
    key = ["id", "name", "day", "uid", "zoned"]
    select = """SELECT {0} AS id, 'é"/{0}' AS name, DATE '2024-01-0{0}' AS day, {0}.25::DECIMAL(9, 2) AS "Net/Price",
        TIMESTAMPTZ '2024-01-0{0} 10:00:00+02' AS zoned, TIMESTAMP_NS '2024-01-01 10:00:00.00000000{0}' AS fine,
        0.{0}::FLOAT AS ratio, [{0}, NULL] AS list, {{'a': 'x, {0}'}} AS struct, '\\x00\\xFF{0}'::BLOB AS bytes,
        '00000000-0000-0000-0000-00000000000{0}'::UUID AS uid, true AS flag, 'inf'::DOUBLE AS most,
        TIME '10:00:0{0}' AS clock"""
    duckdb.sql(select.format(1)).write_parquet(str(tmp_path / "rows.parquet"))
    (tmp_path / "fstore.toml").write_text(f'[sources]\nt = {{ path = "rows.parquet", key = {key}, push = true }}')
    as_dict = {
        "id": 3,
        "name": 'é"/3',
        "day": "2024-01-03",
        "net/price": decimal.Decimal("3.25"),
        "ratio": 0.3,
        "zoned": "2024-01-03T08:00:00Z",
        "fine": "2024-01-01 10:00:00.000000003",
        "list": [3, None],
        "struct": {"a": "x, 3"},
        "bytes": b"\0\xff3",
        "uid": uuid.UUID(int=3),
        "flag": True,
        "most": float("inf"),
        "clock": dt.time(10, 0, 3),
    }
    with fstore.connect(tmp_path) as store:
        store.sql(
            "-- @entity flag\n-- @timestamp day\n-- @window all\n"
            "CREATE VIEW v AS SELECT flag, count(*) n FROM t GROUP BY flag"
        )
        store.materialize("v", online=True)
        for number in (1, 2):
            store.push("t", duckdb.sql(select.format(number)))
        store.push("t", [as_dict])
        expected = " UNION ALL ".join(select.format(number) for number in (1, 2, 3))
        as_text = "SELECT COLUMNS(*)::VARCHAR FROM ({})"
        assert store.sql(as_text.format("FROM t")).fetchall() == store.sql(as_text.format(expected)).fetchall()
        assert store.online("v", [{"flag": True}])[0]["n_all"] == 3


def test_forget_erases_pushed_rows(shop, store):
    store.push("payments", pd.DataFrame([shop.row(10, card=987654321, shop="Zebedee's"), shop.row(11)]))
    assert store.forget("card", 987654321, dry_run=True).pushed_rows == 1
    assert store.forget("card", 987654321).pushed_rows == 1
    assert 10 not in amounts(store)
    assert count(store, 987654321) == 0
    assert not any(b"Zebedee" in path.read_bytes() for path in shop.root.glob(".fstore/*.sqlite*"))
    store.push("payments", [shop.row(13)])
    assert count(store, 1) == 4


def test_the_command_takes_a_file_or_a_stream(shop, store):
    def push(file, lines=""):
        return CliRunner().invoke(main, ["-p", str(shop.root), "push", "payments", str(file)], input=lines)

    pd.DataFrame([shop.row(10), shop.row(12)]).to_csv(shop.root / "new.csv", index=False)
    assert "Pushed 2 rows to payments." in push(shop.root / "new.csv").stderr
    lines = [json.dumps(shop.row(id, amount=amount), default=str) for id, amount in ((14, 1), (16, "x"), (18, 1))]
    said = push("-", "\n".join(lines))
    assert said.exit_code == 1
    assert "line 2: nothing was pushed to payments: the row has amount = 'x'" in said.stderr
    assert count(store, 0) == 5
    assert push("-", lines[2]).stdout == "1\n"
    assert count(store, 0) == 6


def test_a_cluster_is_given_pushed_rows_and_one_row_for_each_key(shop, store):
    def in_runs():
        database = store._session.database
        table = SimpleNamespace(input=bound.leaves()[0], sql=current_rows(bound.leaves()[0].record, store._session))
        runs = as_files(table, SharedDisk(shop.root, {}), database).runs(3, database)
        return [row[0] for run in runs for row in duckdb.sql(run).fetchall()]

    bound = on_sources(store.version("payment"), store._session)
    shop.add_file([shop.row(0), shop.row(5)])
    assert in_runs() == [1, 2, 3, 0, 5]
    store.push("payments", [shop.row(10)])
    assert in_runs() == [1, 2, 3, 0, 5, 10]


@pytest.mark.parametrize(
    "values",
    [
        [1, -(2**70)],
        [1, None, True],
        [0.1, 1e300, -0.0, 1e-7],
        [1e308, 1e308],
        [1.5, float("inf"), float("nan")],
        [dt.datetime(2024, 5, 1), dt.datetime(2024, 5, 1, 2, 3, 4, 5, dt.UTC)],
        [dt.date(2024, 5, 1), decimal.Decimal("1.50"), uuid.UUID(int=1), b"\x00", [1, None]],
        ['%s "é"\n', ""],
    ],
)
def test_rows_are_written_by_column_as_they_are_one_by_one(values):
    rows = [{"ID": at, '100% "Sure"': value} for at, value in enumerate(values)]
    one_by_one = [to_json({name.lower(): value for name, value in row.items()}) for row in rows]
    assert rows_to_json(rows, list(rows[0])) == one_by_one
