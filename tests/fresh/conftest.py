import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fstore

START = dt.datetime(2024, 5, 1)
VIEWS = """
-- @entity card
-- @timestamp paid_at
-- @window 1 hour, all
CREATE VIEW spend AS SELECT card, count(*) AS n, sum(amount) AS total, max(amount) AS most
FROM payments WHERE amount >= 0 GROUP BY card;

-- @entity card
-- @timestamp paid_at
CREATE VIEW last_payment AS SELECT card, paid_at, fe_scale(amount) AS size, shop FROM payments;

-- @entity id
CREATE VIEW payment AS SELECT id, (amount * 100)::INTEGER AS cents FROM payments;

-- @entity shop
CREATE VIEW shop_total AS SELECT shop, sum(amount) AS takings FROM payments GROUP BY shop;

-- @keep id
CREATE VIEW risk AS SELECT id, n_1h, total_all, fe_scale(amount) AS scaled
FROM fe_history(payments, spend, as_of := paid_at);
"""


class Shop:
    """A project with pushed payments, of which four are in a file."""

    def __init__(self, root, store_settings=""):
        self.root, self._store_settings = root, store_settings
        (root / "sql").mkdir()
        (root / "data").mkdir()
        (root / "sql/views.sql").write_text(VIEWS)
        self.configure()
        self.add_file([self.row(id) for id in range(4)])

    def configure(self, more="", source='key = ["id"], push = true'):
        sources = f'[sources]\npayments = {{ path = "data/", {source} }}\n'
        (self.root / "fstore.toml").write_text(f"{sources}{more}\n{self._store_settings}")

    def add_file(self, rows):
        path = self.root / f"data/{len(list(self.root.glob('data/*'))):03}.parquet"
        pq.write_table(pa.Table.from_pylist(rows), path)

    @staticmethod
    def row(id, /, **changes):
        paid_at = START + dt.timedelta(minutes=id)
        return {"id": id, "card": id % 2, "shop": "a", "paid_at": paid_at, "amount": float(id)} | changes

    @staticmethod
    def assert_online_is_offline(store, cards=range(5)):
        at = START + dt.timedelta(days=1)
        asked = f"(SELECT unnest({list(cards)})::BIGINT AS card, TIMESTAMP '{at}' AS t)"
        for view in ("spend", "last_payment"):
            offline = store.sql(f"FROM fe_history({asked}, {view}, as_of := t)").to_arrow_table().to_pylist()
            online = store.online(view, [{"card": card} for card in cards], as_of=at)
            names = store.version(view).features
            assert [[row[n] for n in names] for row in online] == [[row[n] for n in names] for row in offline]
        rows = store.sql("FROM payment").to_arrow_table().to_pylist()
        assert store.online("payment", rows) == rows


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def store(shop):
    with fstore.connect(shop.root) as store:
        store.materialize(online=True)
        yield store
