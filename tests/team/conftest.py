import pytest

VIEWS = """
-- @entity card
-- @timestamp paid_at
-- @window all
CREATE VIEW spend AS SELECT card, count(*) AS n, sum(amount) AS total FROM payments GROUP BY card;

-- @param factor = 1
CREATE VIEW risk AS SELECT n_all * $factor AS risk FROM fe_history(payments, spend, as_of := paid_at);
"""


class Machines:
    """Folders that share one source and one fstore.toml, as machines would."""

    asked = {"card": 7, "paid_at": "2024-06-01"}  # noqa: RUF012

    def __init__(self, top):
        self.top, self.source = top, top / "payments"
        self.source.mkdir()
        self.add_file(1)

    def add_file(self, id):
        (self.source / f"{id}.csv").write_text(f"id,card,paid_at,amount\n{id},7,2024-05-01 09:00:00,10\n")

    def new(self, name, settings, sql=VIEWS):
        (folder := self.top / name / "sql").mkdir(parents=True)
        source = f'[sources]\npayments = {{ path = "{self.source}/", key = "id", push = true }}\n'
        (folder.parent / "fstore.toml").write_text(source + settings)
        (folder / "views.sql").write_text(sql)
        return folder.parent

    @staticmethod
    def payment(id, amount=1):
        return {"id": id, "card": 7, "paid_at": "2024-05-01T10:00", "amount": amount}


@pytest.fixture
def machines(tmp_path):
    return Machines(tmp_path)
