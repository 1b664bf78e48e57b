import pytest

import fstore

FILES = {
    "fstore.toml": '[sources]\npayments = "payments.csv"\norders = "orders.csv"\n',
    "payments.csv": "card,amount\n1,10\n2,20\n",
    "orders.csv": "card,price\n1,3\n2,4\n",
    "sql/spend.sql": "-- @entity card\n"
    "CREATE VIEW spend AS SELECT card, sum(amount) AS spent FROM payments GROUP BY card;",
    "sql/risk.sql": "CREATE VIEW risk AS SELECT price, spent FROM fe_history(orders, spend);",
}


@pytest.fixture
def folder(project):
    return project(FILES)


@pytest.fixture
def shop(folder):
    """A project that is loaded online, with risk@1 as prod."""
    with fstore.connect(folder) as store:
        store.materialize(online=True)
        store.promote("risk@1", "prod")
        yield store


@pytest.fixture
def edit(folder):
    def replace(name, old, new):
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))

    return replace
