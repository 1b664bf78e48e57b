import json
import shutil
import zlib

import pytest

import fstore

pytestmark = pytest.mark.filterwarnings("ignore::fstore.Warning")

ROWS = "id;price;color\n" + "".join(f"hidden{n};{n},5;{'red' if n % 2 else 'blue'}\n" for n in range(40))
VIEWS = """
CREATE MACRO net(x) AS x / 1.25;
-- @entity id
CREATE VIEW base AS SELECT id, net(price) AS price, color FROM sales;
-- @entity id
-- @check input.price: missing_rate < 0.5
CREATE VIEW v AS SELECT id, fe_scale(price), fe_onehot(color) FROM base;
CREATE VIEW other AS SELECT fe_impute_knn(price, n, n_neighbors := 2) FROM (SELECT *, length(id) AS n FROM sales);
"""
NEW = "id;price;color\nnew;7,25;red\n"


@pytest.fixture
def home(project, cli):
    """A project in which v@2 is prod, and v@3 is current."""
    settings = '[sources]\nsales = { path = "sales.csv", delimiter = ";", decimal = "," }\n'
    folder = project({"fstore.toml": settings, "sql/v.sql": VIEWS})
    for extra in range(3):
        project({"sales.csv": ROWS + "more;90,5;red\n" * extra})
        cli("fit", "base", "v")
    cli("promote", "v@2", "prod")
    return folder


@pytest.fixture
def shipped(home, cli, tmp_path):
    """The bundle of v@prod in the project's place, a file of new rows, and what the project made of them."""
    new = tmp_path / "new.csv"
    new.write_text(NEW)
    expected = cli("apply", "v@2", new, "--format", "json").stdout
    said = cli("bundle", "v@prod", "-o", tmp_path / "bundle").stderr
    assert "base@2, v@2" in said
    assert "No operator's state holds training rows" in said
    shutil.rmtree(home)
    (tmp_path / "bundle").rename(home)
    return home, new, expected


def test_it_applies_elsewhere_under_the_same_names(shipped, cli):
    folder, new, expected = shipped
    for ref in ("v", "v@2", "v@prod"):
        assert cli("apply", ref, new, "--format", "json").stdout == expected
    with fstore.connect(folder) as store:
        assert store.sql("SELECT view, version FROM fe_versions() ORDER BY 1").fetchall() == [("base", 2), ("v", 2)]


def test_it_serves(shipped):
    from fastapi.testclient import TestClient

    from fstore.serving.app import create_app

    folder, _, expected = shipped
    with fstore.connect(folder) as store, TestClient(create_app(store._session), "http://127.0.0.1") as client:
        reply = client.post("/apply/v@prod", json={"rows": [{"id": "new", "price": 7.25, "color": "red"}]}).json()
    assert (reply["version"], reply["rows"]) == ("v@2", json.loads(expected))


def test_it_monitors_with_the_reference_and_the_checks(shipped, cli):
    folder, new, _ = shipped
    with fstore.connect(folder) as store:
        assert store.monitor("v", new).filter("psi IS NOT NULL").fetchall()
    new.write_text("id;price;color\na;;red\nb;;blue\n")
    cli("monitor", "v", new, status=3)


def test_it_holds_no_training_rows(shipped):
    files = [path for path in shipped[0].rglob("*") if path.is_file()]
    assert {path.name for path in files} == {"README.md", "fstore.toml", "catalog.sqlite"}
    with fstore.connect(shipped[0]) as store:
        profiles = [zlib.decompress(version.profile) for version in store._session.catalog.versions()]
    assert not any(b"hidden" in content for content in (*profiles, *(path.read_bytes() for path in files)))


def test_it_says_which_states_hold_rows(home, cli, tmp_path):
    cli("fit", "other")
    (tmp_path / "empty").mkdir()
    note = "other@1: fe_impute_knn(price, n) holds training rows."
    assert note in cli("bundle", "other", "-o", tmp_path / "empty").stderr
    assert note in (tmp_path / "empty/README.md").read_text()


def test_history_is_supplied_where_it_is_applied(home, project, cli, tmp_path):
    project({"sql/h.sql": "CREATE VIEW h AS FROM fe_history('asked.csv', base)", "asked.csv": "id\nhidden2\n"})
    cli("fit", "h")
    assert "looks up history in sales" in cli("bundle", "h", "-o", tmp_path / "bundle").stderr
    with fstore.connect(tmp_path / "bundle") as store:
        found = store.apply("h", [{"id": "hidden2"}], tables={"sales": home / "sales.csv"})
        assert found.fetchall() == [("hidden2", 2.0, "blue")]


def test_it_overwrites_nothing(home, cli):
    assert "exists already" in cli("bundle", "v", "-o", home / "sql", status=1).stderr
    assert [path.name for path in (home / "sql").iterdir()] == ["v.sql"]
