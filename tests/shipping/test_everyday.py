"""The everyday operators that are arithmetic run as plain SQL, and give what they give in fstore."""

import pytest

import real_data
from shipping.everyday import CALLS


@pytest.mark.filterwarnings("ignore::fstore.Notice")
def test_they_export(store, target, agree):
    store.register("birds", real_data.penguins().rename_axis("id").reset_index())
    store.sql("""
        CREATE TABLE t AS SELECT id, bill_length_mm AS bill, body_mass_g AS mass, sex = 'male' AS male,
                                 TIMESTAMP '2020-12-25' + to_seconds(id * 54321) AS seen FROM birds""")
    store.sql(f"CREATE VIEW v AS SELECT id, {CALLS} FROM t")
    target.load("t", store.sql("FROM t"))
    agree(store, "v", target, store.sql("FROM fe_apply(v, t)"))
