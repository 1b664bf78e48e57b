"""An update in place does not rewrite what training saw."""

import datetime as dt
import random

import duckdb
import pytest

import fstore

SETTINGS = """[sources]
labels = "labels.csv"
customers = { database = "shop.duckdb", table = "customers", key = "id", cursor = "updated" }
"""
TRAINING = "CREATE VIEW training AS FROM fe_history(labels, profile, as_of := asked);"
PROFILE = "-- @entity id\n-- @timestamp updated\nCREATE VIEW profile AS SELECT id, updated, score FROM customers;\n"


def day(number):
    return dt.datetime(2024, 1, 1) + dt.timedelta(days=number)


@pytest.fixture
def shop(project):
    """Opens a store over a table that `change` updates. Customer 1 is asked about on days 5, 10 and 15."""

    def make(views, settings=SETTINGS, labels=((1, 5), (1, 10), (1, 15), (2, 15))):
        asked = "id,asked\n" + "".join(f"{id},{day(number)}\n" for id, number in labels)
        folder = project({"fstore.toml": settings, "sql/v.sql": views, "labels.csv": asked})

        def change(sql, *values):
            with duckdb.connect(folder / "shop.duckdb") as connection:
                connection.execute(sql, values)

        change("CREATE TABLE customers (id INTEGER, updated TIMESTAMP, score INTEGER, town TEXT)")
        change("INSERT INTO customers VALUES (1, ?, 100, 'a'), (2, ?, 200, 'a')", day(0), day(0))
        stores.append(fstore.connect(folder))
        return stores[-1], change

    stores = []
    yield make
    for store in stores:
        store.close()


def last_column(store, query):
    return [row[-1] for row in store.sql(query).fetchall()]


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (PROFILE, [100, 111, 111, 200]),
        ("-- @delay 2 days\n" + PROFILE, [100, 100, 111, 200]),
        ("-- @entity id\nCREATE VIEW profile AS SELECT id, score FROM customers;", [100, 111, 111, 200]),
        (
            "-- @entity id\nCREATE VIEW profile AS SELECT id, sum(score) OVER (PARTITION BY town) x FROM customers;",
            [300, 311, 311, 311],
        ),
        (
            "-- @entity id\n-- @timestamp updated\n-- @window 30 days\n"
            "CREATE VIEW profile AS SELECT id, sum(score) AS total FROM customers GROUP BY id;",
            [100, 100, 111, 200],
        ),
    ],
    ids=["stamped", "delayed", "unstamped", "mixing", "window"],
)
@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_a_join_sees_the_source_as_it_stood(shop, profile, expected):
    store, change = shop(profile + TRAINING)
    store.materialize()
    change("UPDATE customers SET score = 111, updated = ? WHERE id = 1", day(10))
    assert last_column(store, "FROM training") == expected
    assert last_column(store, "FROM fe_history(labels, profile, as_of := asked)") == expected
    store.materialize()
    assert last_column(store, "FROM fe_stored(training)") == expected
    assert last_column(store, "FROM fe_apply(training, labels)") == expected
    assert store.sql("SELECT DISTINCT version FROM fe_versions()").fetchall() == [(1,)]
    assert last_column(store, "SELECT score FROM customers ORDER BY id") == [111, 200]
    store.materialize("training", refit=True)
    assert last_column(store, "FROM training") == expected


def test_a_delete_and_an_update_that_left_the_cursor_count_from_when_they_were_seen(shop):
    store, change = shop(PROFILE + TRAINING, labels=[(1, 5), (2, 5), (1, 30_000), (2, 30_000)])
    store.materialize()
    change("UPDATE customers SET score = 111 WHERE id = 1")
    change("DELETE FROM customers WHERE id = 2")
    store.materialize()
    assert last_column(store, "FROM fe_stored(training)") == [100, 200, 111, None]
    changes = "SELECT id, score, valid_from IS NULL, valid_to IS NULL FROM fe_changes(customers) ORDER BY ALL"
    assert store.sql(changes).fetchall() == [(1, 100, True, False), (1, 111, False, True), (2, 200, True, False)]


def test_history_can_be_turned_off(shop):
    store, change = shop(PROFILE + TRAINING, SETTINGS.replace('"updated" }', '"updated", history = false }'))
    store.materialize()
    change("UPDATE customers SET score = 111, updated = ? WHERE id = 1", day(10))
    assert last_column(store, "FROM training") == [None, 111, 111, 200]
    with pytest.raises(fstore.Error, match="customers keeps no versions"):
        store.sql("FROM fe_changes(customers)")


def test_the_audit_names_rows_from_before_history_was_kept(shop):
    store, change = shop(PROFILE + TRAINING)
    change("UPDATE customers SET score = 111, updated = ? WHERE id = 1", day(9))
    store.materialize()
    change("UPDATE customers SET score = 222, updated = ? WHERE id = 2", day(20))
    store.materialize()
    [(finding, message)] = store.sql("SELECT finding, message FROM fe_audit(training)").fetchall()
    assert finding == "overwritten"
    assert "1 of its rows, from 2024-01-06" in message


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_windows_over_updated_events_are_those_of_the_table_as_it_stood(shop, seed):
    chance, towns = random.Random(seed), "abcd"
    views = """-- @entity town
-- @timestamp updated
-- @window 6 days, 2 rows
CREATE VIEW recent AS SELECT town, count(*) AS n, sum(score) AS total FROM customers GROUP BY town;"""
    store, change = shop(views)
    table, stood = {1: (0, 100, "a"), 2: (0, 200, "a")}, {}
    store.materialize()
    for today in range(1, 12):
        id, score, town = chance.choice([1, 3, 4, 10 + today]), chance.randrange(50), chance.choice(towns[1:3])
        town = "d" if id > 10 else town  # a key that keeps the fast route
        change("DELETE FROM customers WHERE id = ?", id)
        change("INSERT INTO customers VALUES (?, ?, ?, ?)", id, day(today), score, town)
        stood[today], table[id] = dict(table), (today, score, town)
        store.materialize()
    asked = ", ".join(f"('{town}', TIMESTAMP '{day(today)}')" for today in stood for town in towns)
    found = store.sql(
        f"SELECT n_6d, total_6d, n_2r FROM fe_history((FROM (VALUES {asked}) t(town, t)), recent, as_of := t)"
    )
    expected = []
    for today, town in ((today, town) for today in stood for town in towns):
        events = [(at, score) for at, score, own in stood[today].values() if own == town]
        scores = [score for at, score in events if at >= today - 6]
        expected.append((len(scores), sum(scores) if scores else None, min(len(events), 2)))
    assert found.fetchall() == expected


def test_different_rows_of_one_key_in_a_table_ask_for_a_cursor(shop):
    store, change = shop("", SETTINGS.replace(', cursor = "updated"', ""))
    change("INSERT INTO customers FROM customers")
    assert last_column(store, "SELECT count(*) FROM customers") == [2]
    change("INSERT INTO customers VALUES (1, NULL, 5, 'b')")
    with pytest.raises(fstore.Error, match="cursor"):
        store.sql("FROM customers").fetchall()


def test_a_cluster_and_the_audit_see_the_source_as_it_stood(shop):
    recent = "-- @entity id\n-- @timestamp updated\n-- @window all\n"
    recent += "CREATE VIEW recent AS SELECT id, sum(score) AS total FROM customers GROUP BY id;\n"
    training = "-- @entity id\n-- @timestamp asked\n" + TRAINING.replace("profile", "profile, recent")
    store, change = shop(PROFILE + recent + training)
    store.materialize()
    change("UPDATE customers SET score = 111, updated = ? WHERE id = 1", day(10))
    store.materialize(engine="dask")
    found = store.sql("SELECT score, total_all FROM fe_stored(training) ORDER BY id, asked").fetchall()
    assert found == [(100, 100), (111, 100), (111, 111), (200, 200)]
    assert store.audit("training") == {"training@1": []}
