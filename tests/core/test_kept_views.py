"""Fitting a chain over kept rows, held to fitting it with every view computed in each statement."""

import gc

import pyarrow as pa
import pytest

import fstore
from fstore.engine.database import Database
from fstore.monitoring.reference import stored_reference

LENGTH = 8
ROWS = pa.table({"id": range(12), "x": [float(at % 5) for at in range(12)], "c": ["a", "A", "b"] * 4})


def fit_chain(folder, extra, last, monkeypatch):
    """What is learned of a chain in which each view joins the two before it, and how many tables were kept."""
    (folder / "sql").mkdir(parents=True)
    views = [f"CREATE VIEW v{at} AS SELECT id, x, c COLLATE nocase AS c FROM t;" for at in (1, 2)]
    views += [
        f"CREATE VIEW v{at} AS SELECT id, fe_minmax(a.x + b.x * id) AS x, b.c, fe_frequency(b.c) AS f, "
        f"{extra} AS e FROM v{at - 1} a JOIN v{at - 2} b USING (id);"
        for at in range(3, LENGTH + 1)
    ]
    (folder / "sql/chain.sql").write_text("\n".join([*views[:-1], last, views[-1]]))
    kept, keep = [], Database.keep
    with monkeypatch.context() as patch, fstore.connect(folder) as store:
        patch.setattr(Database, "keep", lambda self, query: kept.append(query) or keep(self, query))
        store.register("t", ROWS)
        store.fit(f"v{LENGTH}")
        versions = [store._session.catalog.current(f"v{at}") for at in range(1, LENGTH + 1)]
        gc.collect()
        rows = store.sql(f"SELECT id, x, c, f FROM v{LENGTH} ORDER BY id").fetchall()
        assert store._session.database.rows("FROM duckdb_tables() WHERE table_name LIKE 'kept%'") == []
    states = [[call.state for call in version.calls] for version in versions]
    profiles = [
        {key: (own.rows, own.min, own.max, own.counts) for key, own in stored_reference(version).profiles.items()}
        for version in versions
    ]
    return (repr(states), profiles, rows), len(kept)


@pytest.mark.parametrize(
    ("extra", "last", "attempts"),
    [
        ("[id]", "", LENGTH - 4),
        ("id::HUGEINT", "-- @fit_where id < 7", LENGTH - 5),
        ("CAST(b.c AS INTEGER)", "", 2),  # it fails, and nothing reads it
    ],
)
def test_kept_rows_give_the_same_fit(tmp_path, monkeypatch, extra, last, attempts):
    quick, kept = fit_chain(tmp_path / "quick", extra, last, monkeypatch)
    assert kept == attempts
    monkeypatch.setattr("fstore.views.kept.shared_views", lambda inputs, swap: {})
    assert (quick, 0) == fit_chain(tmp_path / "plain", extra, last, monkeypatch)


def test_a_view_of_too_many_rows_is_tried_once_and_read_whole(tmp_path, monkeypatch):
    quick, _ = fit_chain(tmp_path / "quick", "1", "", monkeypatch)
    monkeypatch.setattr("fstore.views.kept._MOST_VALUES", 9)
    assert (quick, 1) == fit_chain(tmp_path / "large", "1", "", monkeypatch)
