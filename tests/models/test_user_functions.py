"""Python functions in views: how they are called, what a version keeps of them, and where they run."""

import datetime as dt
import math
import pickle
import re
import shutil
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import fstore
from fstore.serving.app import create_app

HEAD = "import datetime as dt\nimport numpy as np\nimport pyarrow as pa\nimport fstore\n"
BOOST = (
    "import fstore\nfrom rates import FACTOR\n@fstore.function\ndef boost(x: float) -> float:\n    return x * FACTOR\n"
)
FILES = {
    "fstore.toml": '[sources]\nt = "t.csv"\n',
    "t.csv": "id,x\n1,3.5\n2,\n3,1\n",
    "functions/boost.py": BOOST,
    "functions/rates.py": "FACTOR = 2\n",
    "sql/v.sql": "CREATE VIEW v AS SELECT boost(x) AS y FROM t",
}


@pytest.fixture
def having(project):
    """A store whose functions/f.py has this text from line 5 on."""
    opened = []

    def connect(text, more=None):
        opened.append(fstore.connect(project({"functions/f.py": HEAD + text} | (more or {}))))
        return opened[-1]

    yield connect
    for store in opened:
        store.close()


def defined(signature, body, decorator="@fstore.function"):
    return f"{decorator}\ndef f{signature}:\n    return {body}\n"


NOON = dt.datetime(2024, 5, 1, 12)
BATCH = "@fstore.function(returns=float)"


@pytest.mark.parametrize(
    ("text", "argument", "wanted", "for_null"),
    [
        (defined("(x: str) -> str | None", "x.partition('@')[2] or None"), "'a@b.c'", "b.c", None),
        (defined("(x: float) -> float", "2"), "1::INTEGER", 2.0, None),
        (defined("(x: float) -> float", "float('nan')"), "1.5::DOUBLE", None, None),
        (defined("(x: int | None) -> bool", "x is None"), "7", False, True),
        (defined("(x: int, by: int = 3) -> int", "np.int64(x * by)"), "7", 21, None),
        (defined("(x: dt.date) -> dt.date", "x.replace(day=1)"), "DATE '2024-05-09'", dt.date(2024, 5, 1), None),
        (defined("(x: dt.datetime) -> str", "x.isoformat()"), "TIMESTAMP '2024-05-01 12:00'", NOON.isoformat(), None),
        (
            defined("(x: dt.datetime) -> str", "x.isoformat()"),
            "TIMESTAMPTZ '2024-05-01 14:00+02'",
            "2024-05-01T12:00:00+00:00",
            None,
        ),
        (defined("(x: dt.datetime) -> dt.datetime", "x"), "TIMESTAMPTZ '2024-05-01 14:00+02'", NOON, None),
        (defined("(x: int) -> dt.timedelta", "dt.timedelta(hours=x)"), "36", dt.timedelta(hours=36), None),
        (defined("(x: dt.timedelta) -> float", "x.total_seconds()"), "INTERVAL 1 DAY", 86400.0, None),
        (defined("(x: str) -> list[str]", "x.split()"), "'a b'", ["a", "b"], None),
        (defined("(x: list[float]) -> float", "sum(x)"), "[1.0, 2.5]::DOUBLE[]", 3.5, None),
        (defined("(x: np.ndarray) -> np.ndarray", "np.sqrt(x)", BATCH), "9", 3.0, None),
        (defined("(x: np.ndarray) -> np.ndarray", "x * 2", BATCH), "1.25::DECIMAL(4, 2)", 2.5, None),
        (defined("(x: np.ndarray | None) -> np.ndarray", "np.nan_to_num(x, nan=-1)", BATCH), "4", 4.0, -1.0),
        (defined("(x: np.typing.NDArray[np.float64]) -> np.typing.NDArray[np.bool_]", "x > 1"), "4", True, None),
        (defined("(x: pa.Array) -> pa.Array", "x", "@fstore.function(returns='VARCHAR')"), "'é'", "é", None),
        (defined("(x: int)", "{'a': x}", "@fstore.function(returns='STRUCT(a INTEGER)')"), "2", {"a": 2}, None),
    ],
)
def test_sql_and_the_compiled_view_give_what_the_function_does(having, text, argument, wanted, for_null):
    store = having(text)
    store.sql(f"CREATE TABLE t AS FROM (VALUES ({argument}), (NULL), ({argument})) t(x)")
    store.sql("CREATE VIEW v AS SELECT f(x) AS y FROM t")
    for query in ("SELECT f(x) FROM t", "FROM v"):
        assert store.sql(query).fetchall() == [(wanted,), (for_null,), (wanted,)]
    [(value,)] = store.sql("FROM t LIMIT 1").fetchall()
    compiled = store.compile("v")
    assert [compiled({"x": value}), compiled({"x": None})] == [{"y": wanted}, {"y": for_null}]
    assert type(compiled({"x": value})["y"]) is type(wanted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (defined("(x) -> float", "x"), r"f.py:5: f has no annotation for x. Give it a type"),
        (defined("(x: float)", "x"), r"f.py:5: f does not say what it returns"),
        (defined("(x: set) -> float", "1"), r"f.py:5: f cannot take x: set. Use str"),
        (defined("(x: np.ndarray) -> np.ndarray", "x"), r"f.py:5: .*returns=float"),
        (defined("(x: np.ndarray, k: int = 1) -> np.ndarray", "x", BATCH), r"both batches and single values"),
        (defined("(x: int) -> int", "x / 2"), r"f.py:5: f is declared to return BIGINT, and returned the float 0.5"),
        (defined("(x: int) -> float", "str(x)"), r"returned the str '0'. Change the annotation"),
        (defined("(x: int) -> str", "x"), r"returned the int 0"),
        (defined("(x: int) -> int", "2**70"), r"returned the int 1180"),
        (defined("(x: int)", "x", "@fstore.function(returns='NUMBR')"), r"NUMBR.* no type"),
        (defined("(x: int) -> float", "1 / (x - 6)"), r"^functions/f.py:7: f\(x=6\) raised ZeroDivisionError"),
        (defined("(x: np.ndarray)", "[1 / (n - 6) for n in x.tolist()]", BATCH), r"f.py:7: f\(x=6\) raised Zero"),
        (defined("(x: np.ndarray)", "x.sum()", BATCH), r"is given 9 rows, and returned .*36"),
        (defined("(x: np.ndarray)", "x - x.mean()", BATCH), r"-4.0 in a batch and 0.0 alone.*fe_scale"),
        (defined("(x: str) -> str", "x"), r"argument types 'f\(BIGINT\)'"),
        ("import nowhere\n" + defined("(x: int) -> int", "x"), r"f.py:5: f did not load: .*nowhere.* Install it"),
        ("open(__file__)\n" + defined("(x: int) -> int", "x"), r"f.py:5: .*join it as a source"),
        (defined("(x: int) -> int", "(x"), r"f.py:7: it is not valid Python"),
    ],
)
def test_a_fault_has_its_place_and_remedy(having, text, message):
    store = having(text, {"sql/v.sql": "CREATE VIEW v AS SELECT f(i) AS y FROM range(9) t(i)"})
    with pytest.raises(fstore.Error, match=message):
        store.materialize()


def test_a_name_is_never_taken_from_another(having):
    store = having(
        "".join(
            f"@fstore.function\ndef {name}(x: str) -> str:\n    return x\n" for name in ("reverse", "fe_x", "twin")
        ),
        {"functions/g.py": "from fstore import function as mark\n@mark\ndef twin(x: str) -> str:\n    return x\n"},
    )
    for name, message in [("reverse", "belongs to DuckDB"), ("fe_x", "belongs to fstore"), ("twin", "g.py too")]:
        with pytest.raises(fstore.Error, match=message):
            store.sql(f"CREATE VIEW v AS SELECT {name}('ab')")


def test_an_edit_makes_a_version_and_the_old_one_keeps_its_text(project, cli):
    with fstore.connect(folder := project(FILES)) as store:
        store.materialize()
        project({"functions/rates.py": "FACTOR = 100\n", "functions/unrelated.py": "x = 1\n"})
        assert store.sql("SELECT boost(1)").fetchall() == [(100,)]
        assert [run.ref for run in store.materialize()] == ["v@2"]
        project({"functions/unrelated.py": "x = 2\n"})
        assert store.fit("v").ref == "v@2"
    shutil.rmtree(folder / "functions")
    with fstore.connect(folder) as store:
        both = store.sql("""FROM "v@1" POSITIONAL JOIN "v@2" """).fetchall()
        assert both == [(7, 350), (None, None), (2, 100)]
        assert store.compile("v@1")({"x": 3.5}) == {"y": 7}
    shown = cli("diff", "v@1", "v@2").stdout
    assert "functions/rates.py: edited" in shown
    assert "-FACTOR = 2\n+FACTOR = 100" in shown


@pytest.mark.parametrize(
    ("statement", "stored"),
    [
        ("from rates import FACTOR", "functions/rates.py"),
        ("from .rates import FACTOR", "functions/rates.py"),
        ("from . import rates; FACTOR = rates.FACTOR", "functions/rates.py"),
        ("import functions.rates; FACTOR = functions.rates.FACTOR", "functions/rates.py"),
        ("from lib import rates; FACTOR = rates.FACTOR", "lib/rates.py"),
        ("import lib.rates as r; FACTOR = r.FACTOR", "lib/rates.py"),
        ("from lib import FACTOR", "lib/__init__.py"),
        ("import rates; FACTOR = rates.FACTOR", "rates.py"),
    ],
)
def test_the_projects_files_are_stored_however_they_are_imported(project, statement, stored):
    files = {name: text for name, text in FILES.items() if name != "functions/rates.py"}
    files |= {"functions/boost.py": BOOST.replace("from rates import FACTOR", statement), stored: "FACTOR = 2"}
    with fstore.connect(folder := project(files)) as store:
        assert list(store.fit("v").functions["boost"]) == ["functions/boost.py", stored]
    (folder / stored).unlink()
    with fstore.connect(folder) as store:
        assert store.apply("v@1", [{"x": 1}]).fetchall() == [(2,)]


def test_a_file_may_have_the_name_of_the_library_that_it_imports(project):
    text = "import numpy, fstore\n@fstore.function\ndef half(x: float) -> float:\n    return numpy.divide(x, 2)\n"
    with fstore.connect(project({"functions/numpy.py": text})) as store:
        assert store.sql("SELECT half(3)").fetchall() == [(1.5,)]


@pytest.mark.filterwarnings("ignore::fstore.Notice")
@pytest.mark.parametrize("half", [BOOST[:-20], BOOST[:20], "", "\0\0", "raise SystemExit\n" + BOOST])
def test_a_half_written_file_stops_no_stored_version(project, cli, half):
    folder = project(FILES | {"sql/w.sql": "CREATE VIEW w AS SELECT abs(x) AS x FROM t"})
    with fstore.connect(folder) as store:
        store.fit("v")
        project({"functions/boost.py": half})
        assert store.apply("v", [{"x": 1}]).fetchall() == [(2,)]
    assert "7.0" in cli("apply", "v", folder / "t.csv").stdout
    cli("materialize", "w")
    assert "boost" in cli("fit", "v", status=1).stderr


def test_it_goes_wherever_sql_does(project):
    view = """CREATE MACRO twice(x) AS boost(boost(x));
        -- @fit_where boost(id) < 5
        CREATE VIEW v AS SELECT boost(x), fe_impute(twice(x)) AS filled, boost(x := fe_minmax(id)) AS z FROM t"""
    with fstore.connect(project(FILES | {"sql/v.sql": view})) as store:
        assert store.fit("v").features == ["boost(x)", "filled", "z"]
        assert store.sql("FROM v").fetchall() == [(7, 14, 0), (None, 14, 2), (2, 4, 4)]
        assert store.sql("SELECT twice(1)").fetchall() == [(4,)]
        assert not store.compile("v").fallbacks
        assert [check.status for check in store.validate()] == ["ok"]
        assert len(store.explain("v", [{"id": 1, "x": 2}], feature="z").fetchall())
        with duckdb.connect() as own:
            store.attach(own)
            store.attach(own)
            assert own.sql('CREATE TABLE n AS SELECT 1 AS id, 1 AS x; FROM "v@1"(n)').fetchall() == [(2, 4, 0)]


def test_a_bundle_a_server_and_a_transformer_need_no_file(project, tmp_path):
    with fstore.connect(folder := project(FILES)) as store:
        store.fit("v")
        store.bundle("v", tmp_path / "bundle")
        pickled = pickle.dumps(store.transformer("v"))
        with pytest.raises(fstore.Error, match=r"boost, in functions/boost\.py, runs in Python"):
            store.export("v")
    shutil.rmtree(folder)
    assert pickle.loads(pickled).fit_transform(pd.DataFrame({"x": [1.0, 2.0]})).y.tolist() == [2, 4]
    with (
        fstore.connect(tmp_path / "bundle") as store,
        TestClient(create_app(store._session), "http://127.0.0.1") as web,
    ):
        assert web.post("/apply/v", json={"rows": [{"x": 4}]}).json()["rows"] == [{"y": 8}]


def test_a_window_views_events_call_it_offline_online_and_after_a_push(project):
    files = {
        "fstore.toml": '[sources]\nt = { path = "t.csv", push = true }\n',
        "t.csv": "card,ts,x\n1,2024-01-01 10:00:00,1\n1,2024-01-01 11:00:00,2\n",
        "sql/v.sql": """-- @entity card
            -- @timestamp ts
            -- @window all
            CREATE VIEW w AS SELECT card, boost(sum(boost(x))) AS s FROM t GROUP BY card;
            CREATE VIEW v AS SELECT s_all FROM fe_history((SELECT card, ts FROM t), w, as_of := ts)""",
    }
    with fstore.connect(project(FILES | files)) as store:
        store.materialize(online=True)
        assert store.sql("FROM v").fetchall() == [(None,), (4,)]
        project({"functions/rates.py": "FACTOR = 100\n"})
        store.push("t", [{"card": 1, "ts": "2024-01-01 12:00:00", "x": 3}])
        assert store.compile("v@1")({"card": 1, "ts": "2100-01-01"}) == {"s_all": 24}


def test_an_incremental_run_computes_only_the_new_rows(project):
    files = {"fstore.toml": '[sources]\nt = "days/*.csv"\n', "days/1.csv": "id,x\n1,1.5\n2,2.5\n"}
    with fstore.connect(project(FILES | files)) as store:
        store.materialize()
    with fstore.connect(project({"days/2.csv": "id,x\n3,3.5\n"})) as store:
        assert [(run.rows, run.rows_computed) for run in store.materialize()] == [(3, 1)]
        assert store.sql("FROM fe_stored(v)").fetchall() == [(3,), (5,), (7,)]


LIMITS = {"low": 1, "since": dt.date(2020, 1, 1), "high": math.inf, "words": re.compile("a+"), "set": {"b", "a"}}


def clipped(x):
    return max(x, LIMITS["low"])


def test_a_notebooks_function_is_stored_with_what_it_uses(project):
    weights = np.array([2.0])

    def level(x: float) -> float:
        return sum(math.floor(clipped(x)) * weight for weight in weights)

    with fstore.connect(folder := project({"t.csv": "x\n0.5\n2.5\n"})) as store:
        assert store.function(level) is level
        store.sql("CREATE VIEW v AS SELECT level(x) AS y FROM 't.csv'")
        weights = np.array([3.0])
        store.function(level)
        assert store.fit("v").ref == "v@2"
    with fstore.connect(folder) as store:
        assert store.sql('FROM "v@1"').fetchall() == [(2,), (4,)]
        assert store.materialize("v", refit=True)[0].ref == "v@2"
        assert store.sql("FROM v").fetchall() == [(3,), (6,)]


def test_what_a_notebook_cannot_store_is_named(store):
    rate = Decimal(2)

    def scaled(x: int) -> float:
        return float(x * rate)

    with pytest.raises(fstore.Error, match="scaled uses rate, and a Decimal cannot be stored"):
        store.function(scaled)
    with pytest.raises(fstore.Error, match="made with def"):
        store.function(lambda x: x)


@pytest.mark.parametrize("path", ["src/tariffs.py", "src/tariffs/__init__.py", "../shared/tariffs.py"])
def test_own_code_from_anywhere_on_pythons_path_is_stored(project, monkeypatch, path):
    folder = project(FILES | {"functions/boost.py": BOOST.replace("rates", "tariffs"), path: "FACTOR = 2\n"})
    monkeypatch.syspath_prepend(folder / path.partition("/tariffs")[0])
    with fstore.connect(folder) as store:
        assert list(store.fit("v").functions["boost"]) == ["functions/boost.py", path[path.index("tariffs") :]]
        project({path: "FACTOR = 30\n"})
        assert store.fit("v").ref == "v@2"
    (folder / path).unlink()
    with fstore.connect(folder) as store:
        assert [store.compile(ref)({"x": 1})["y"] for ref in ("v@1", "v@2")] == [2, 30]
