"""What `suggest` finds, what it must not see, and whether its SQL goes to production as it is."""

import json

import numpy as np
import pandas as pd
import pytest

import fstore

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")

START, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1)
ASK = {"label": "y", "entity": "customer_id", "as_of": "cutoff"}
FLAGS = ["--label", "y", "--entity", "customer_id", "--as-of", "cutoff"]


def grid(customers=150):
    cutoffs = [START + days * DAY for days in range(120, 360, 30)]
    labels = pd.merge(pd.DataFrame({"cutoff": cutoffs}), pd.DataFrame({"customer_id": range(customers)}), how="cross")
    return labels.assign(split=np.where(labels.cutoff == cutoffs[-1], "test", "train"))


def orders_of(random, count=4000, customers=150):
    times = START + pd.to_timedelta(random.integers(360 * 86400, size=count), "s")
    return pd.DataFrame({"customer_id": random.integers(customers, size=count), "placed_at": times})


def recent_mean(labels, events, column, days=60):
    pairs = labels.reset_index().merge(events, on="customer_id")
    inside = pairs[(pairs.placed_at < pairs.cutoff) & (pairs.placed_at >= pairs.cutoff - days * DAY)]
    return inside.groupby("index")[column].mean().reindex(labels.index).fillna(events[column].mean())


def shop():
    """The label follows the weight of the products among the items of a customer's recent orders."""
    random = np.random.default_rng(0)
    orders = orders_of(random).rename_axis("id").reset_index().assign(channel=random.choice(["web", "it's"], 4000))
    items = pd.DataFrame({"order_id": random.integers(4000, size=5000), "product_id": random.integers(200, size=5000)})
    products = pd.DataFrame({"id": range(200), "weight": random.normal(size=200), "price": random.normal(size=200)})
    customers = pd.DataFrame({"customer_id": range(150), "joined": START - random.integers(1, 900, 150) * DAY})
    bought = items.merge(orders, left_on="order_id", right_on="id").merge(products, left_on="product_id", right_on="id")
    labels = grid()
    labels["y"] = recent_mean(labels, bought, "weight") + random.normal(0, 0.25, len(labels)) > 0
    return {"customers": customers, "orders": orders, "items": items, "products": products, "labels": labels}


def simple(label=lambda signal: signal > 0):
    """The label follows the recent amounts."""
    random = np.random.default_rng(1)
    orders, labels = orders_of(random).assign(amount=random.normal(size=4000)), grid()
    labels["y"] = label(recent_mean(labels, orders, "amount") + random.normal(0, 0.3, len(labels)))
    return {"orders": orders, "labels": labels}


def write(folder, tables, settings=None):
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet", index=False)
    lines = (f'{name} = {{ path = "{name}.parquet"{(settings or {}).get(name, "")} }}\n' for name in tables)
    (folder / "fstore.toml").write_text(f"[sources]\n{''.join(lines)}")
    return folder


def suggested(store, tables, **options):
    for name, rows in tables.items():
        store.register(name, rows)
    return store.suggest("labels", **ASK | options)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    with fstore.connect(folder := write(tmp_path_factory.mktemp("shop"), shop())) as store:
        suggestion = store.suggest("labels", **ASK)
        assert not store.views()
    (folder / "sql").mkdir()
    (folder / "sql/suggested.sql").write_text(suggestion.sql)
    with fstore.connect(folder) as store:
        store.materialize(online=True, as_of=grid().cutoff.max())
        yield suggestion, store


def test_it_finds_a_signal_two_links_away(found):
    suggestion, store = found
    assert suggestion.features[0].startswith("items_product_weight_")
    assert suggestion.score > 0.75 > 0.6 > suggestion.baseline
    assert "items: 5,000 rows; time order_id; links order_id -> orders, product_id -> products" in suggestion.schema
    version = store.version("suggested")
    assert list(version.columns) == ["customer_id", "cutoff", "y", "split", *suggestion.features]
    assert version.features == suggestion.features


def test_the_view_is_clean_and_gives_online_what_it_gives_offline(found):
    suggestion, store = found
    assert not any(store.audit().values())
    offline, compiled = store.sql("FROM suggested WHERE split = 'test'").df(), store.compile("suggested")
    assert not compiled.fallbacks
    online = pd.DataFrame([compiled(row) for row in offline[["customer_id", "cutoff"]].to_dict("records")])
    features = suggestion.features
    np.testing.assert_allclose(online[features].astype(float), offline[features].astype(float), rtol=1e-9, atol=1e-9)


def test_no_feature_changes_without_the_events_from_its_time_on(found):
    (suggestion, store), tables = found, shop()
    cutoff = sorted(set(tables["labels"].cutoff))[3]
    orders = tables["orders"].assign(placed_at=lambda rows: rows.placed_at.mask(rows.id % 10 == 0, cutoff))
    earlier = orders[orders.placed_at < cutoff]
    cut = {"orders": earlier, "items": tables["items"][tables["items"].order_id.isin(earlier.id)]}
    asked = tables["labels"][tables["labels"].cutoff == cutoff]
    with_all, without = (
        store.apply("suggested", asked, tables={name: rows for name, rows in given.items() if name in suggestion.sql})
        .df()[suggestion.features]
        .astype(float)
        for given in ({"orders": orders}, cut)
    )
    assert with_all.notna().any().all()
    np.testing.assert_allclose(with_all, without, rtol=1e-9, atol=1e-9)


def test_the_test_rows_labels_change_no_byte(store):
    tables = simple()
    first, labels = suggested(store, tables), tables["labels"]
    other = labels.assign(y=labels.y.mask(labels.split == "test", True)).sample(frac=1, random_state=0)
    assert suggested(store, tables | {"labels": other}).sql == first.sql
    assert first.beats_baseline


@pytest.mark.parametrize("seed", [0, 1])
def test_it_finds_nothing_in_noise(store, seed):
    suggestion = suggested(store, simple(lambda signal: np.random.default_rng(seed).random(len(signal)) < 0.3))
    assert not suggestion.beats_baseline
    assert "-- Nothing beats count and recency" in suggestion.sql
    assert all(name.startswith(("orders_count_", "orders_days_since_last")) for name in suggestion.features)


@pytest.mark.parametrize(
    ("label", "metric"),
    [
        (lambda x: 100 * x, "RMSE"),
        (lambda x: np.array(["low", "mid", "high"])[np.digitize(x, [-0.3, 0.3])], "log loss"),
    ],
)
def test_amounts_and_classes(store, label, metric):
    suggestion = suggested(store, simple(label), max_features=4)
    assert (suggestion.metric, suggestion.score < suggestion.baseline) == (metric, True)
    assert "amount" in suggestion.features[0]
    assert len(suggestion.features) <= 4


def test_what_was_written_afterwards_is_left_out_and_named(store):
    tables, random = simple(), np.random.default_rng(2)
    gone = random.random(150) < 0.5
    labels = tables["labels"].assign(y=lambda rows: gone[rows.customer_id])
    keys = {"customer_id": range(150)}
    tables |= {
        "labels": labels,
        "customers": pd.DataFrame(keys | {"closed": gone, "last_year": 2024 + 3 * ~gone}),
        "accounts": pd.DataFrame(keys | {"balance": gone + random.random(150), "updated_at": START}),
        "other_labels": labels.assign(cutoff=labels.cutoff - DAY),
        "tags": pd.DataFrame({"customer_id": [1, 1, 2], "tag": list("abc")}),
    }
    suggestion = suggested(store, tables)
    notes = "\n".join(suggestion.notes)
    for wanted in (
        "customers.closed: it all but gives the label",
        "customers.last_year: for ",
        "accounts: updated_at shows that its rows are updated in place",
        "other_labels: it has a split",
        "tags: it has no time",
    ):
        assert wanted in notes
    assert all(name.startswith("orders_") for name in suggestion.features)


def test_a_source_with_a_cursor_gives_its_counts_and_none_of_its_values(tmp_path):
    tables = simple()
    tables["orders"] = tables["orders"].rename_axis("id").reset_index().assign(seen=lambda rows: rows.placed_at + DAY)
    with fstore.connect(write(tmp_path, tables, {"orders": ', key = "id", cursor = "seen"'})) as store:
        suggestion = store.suggest("labels", **ASK)
    assert "seen shows that its rows are updated in place" in suggestion.notes[0]
    assert "amount" not in suggestion.sql


def test_a_row_whose_date_is_mostly_still_to_come_is_not_used(store):
    tables, random = simple(), np.random.default_rng(3)
    seen = START + random.integers(400, size=150) * DAY
    tables["customers"] = pd.DataFrame({"id": range(150), "last_seen": seen, "score": random.random(150)})
    tables["labels"]["y"] = seen[tables["labels"].customer_id] < tables["labels"].cutoff
    suggestion = suggested(store, tables)
    assert "Left out the columns of customers" in suggestion.notes[0]
    assert "FROM customers" not in suggestion.sql


def test_yearly_records_a_second_key_and_awkward_names(store):
    """A player's result follows the past years of the team that he is in now."""
    random = np.random.default_rng(4)
    teams = pd.merge(
        pd.DataFrame({"Team ID": [f"t'{at}" for at in range(40)]}),
        pd.DataFrame({"year": range(1990, 2010)}),
        how="cross",
    )
    teams["select\n-- @label x"] = random.normal(size=len(teams))
    labels = teams.loc[teams.index.repeat(2), ["Team ID", "year"]].reset_index(drop=True)
    labels["order"] = random.integers(300, size=len(labels))
    last_year = teams.assign(year=teams.year + 1).merge(labels, how="right").iloc[:, 2]
    labels["y"] = last_year.fillna(0) + random.normal(0, 0.7, len(labels))
    suggestion = suggested(store, {"team years": teams, "labels": labels}, entity="order", as_of="year")
    store.sql(suggestion.sql)
    rows = store.sql("FROM suggested").df()
    np.testing.assert_allclose(rows[suggestion.features[0]], last_year)


def test_the_labels_may_be_a_view_that_looks_ahead(store):
    random = np.random.default_rng(5)
    store.register("orders", orders_of(random).assign(customer_id=random.geometric(0.01, 4000), amount=1.5))
    store.sql("""
        -- @entity customer_id
        -- @timestamp placed_at
        -- @horizon 30 days
        CREATE VIEW outcome AS SELECT customer_id, count(*) = 0 AS gone FROM orders GROUP BY customer_id;
        -- @label gone_next_30d
        CREATE VIEW labels AS FROM fe_future(
            fe_cutoffs(orders, entity := customer_id, time := placed_at, every := '30 days'),
            outcome, as_of := cutoff)""")
    suggestion = store.suggest("labels", **ASK | {"label": "gone_next_30d"})
    store.sql(suggestion.sql)
    assert suggestion.score > 0.75
    assert not any(store.audit("suggested").values())


def with_labels(**columns):
    return lambda tables: tables | {"labels": tables["labels"].assign(**columns)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_labels(y=1), "the label y is always 1"),
        (with_labels(y=lambda rows: rows.cutoff > "2024-10-01"), "earlier rows are too few or have a single y"),
        (with_labels(y=lambda rows: rows.index.astype(str)), r"classes, and may have 20"),
        (with_labels(cutoff=START), "all the labels have one cutoff"),
        (with_labels(cutoff="soon"), "as_of names cutoff, which is text"),
        (with_labels(customer_id=lambda rows: rows.customer_id.astype(str)), "no table is linked.*links = "),
        (lambda tables: tables | {"labels": tables["labels"][:40]}, "labels has 40 rows.*It takes 100"),
        (lambda tables: tables | {"labels": tables["labels"].rename(columns={"y": "z"})}, "label names y"),
        (
            lambda tables: tables | {"orders": tables["orders"].assign(shipped_at=START)},
            'orders has several times: placed_at, shipped_at.*time = "placed_at"',
        ),
    ],
)
def test_a_refusal_names_the_cause(store, change, message):
    with pytest.raises(fstore.Error, match=message):
        suggested(store, change(simple()))


def test_the_command_follows_the_settings_and_overwrites_nothing(cli, tmp_path):
    tables = simple()
    tables["orders"] = tables["orders"].rename(columns={"customer_id": "buyer"}).assign(shipped_at=START)
    tables["customers"] = pd.DataFrame({"customer_id": range(150), "born": START, "since": START})
    settings = {"orders": ', time = "placed_at", links = { buyer = "customers" }', "customers": ", time = false"}
    path = write(tmp_path / "project", tables, settings) / "sql/churn.sql"
    said = cli("suggest", "labels", *FLAGS, "--name", "churn").stderr
    assert "orders: 4,000 rows; time placed_at; links buyer -> customers" in said
    assert "with count and recency alone" in said
    text = path.read_text()
    cli("materialize")
    assert "sql/churn.sql exists already" in cli("suggest", "labels", *FLAGS, "--name", "churn", status=1).stderr
    assert path.read_text() == text
    hurried = json.loads(cli("suggest", "labels", *FLAGS, "--max-seconds", "1e-9", "--format", "json").stdout)
    assert "The search was cut short" in hurried["notes"][0]


def test_ctrl_c_leaves_nothing(tmp_path):
    def interrupt(step):
        if step.startswith("Ranking"):
            raise KeyboardInterrupt

    folder = write(tmp_path, simple())
    with fstore.connect(folder) as store:
        with store.reporting(interrupt), pytest.raises(KeyboardInterrupt):
            store.suggest("labels", **ASK)
        assert store.sql("SHOW TABLES").fetchall() == [("labels",), ("orders",)]
        assert not store.views()
    assert not (folder / "sql").exists()
