import random

import pytest

import fstore
from fstore.windows import pages


@pytest.mark.parametrize("seed", range(2))
def test_corrections_and_deletes_in_a_deep_tree_leave_what_a_load_would(shop, seed, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ENTRIES", 3)
    chance, views = random.Random(seed), shop.root / "sql/views.sql"
    views.write_text(views.read_text().split(";")[0])

    def row(id):
        return shop.row(id, card=1, paid_at=shop.row(chance.randrange(8))["paid_at"], amount=chance.randrange(9) / 2)

    rows = {id: row(id) for id in range(10, 50)}
    shop.add_file(list(rows.values()))
    with fstore.connect(shop.root) as store:
        store.materialize(online=True)
        store.delete("payments", [{"id": 1}, {"id": 3}])
        while rows:
            gone = [{"id": rows.pop(id)["id"]} for id in chance.sample(sorted(rows), min(len(rows), 4))]
            assert store.delete("payments", gone).updated == ["spend@1"]
            for id in (100, 101)[: len(rows) // 4]:
                rows[id] = row(id)
                store.push("payments", [rows[id]])
            amounts = [one["amount"] for one in rows.values()]
            [found] = store.online("spend", [{"card": 1}])
            wanted = len(amounts), sum(amounts) if amounts else None, max(amounts, default=None)
            assert (found["n_all"], found["total_all"], found["most_all"]) == wanted
