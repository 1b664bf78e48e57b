"""What keeps a notebook or a test away from production."""

import re
from pathlib import Path

import pytest

import fstore
from servers import redis_server

MOCK = [{"card": 1, "amount": 999}]


def spent(store):
    return store.online("spend", [{"card": 1}])[0]["spent"]


@pytest.mark.parametrize("place", ["default", "path", "redis"])
def test_an_environment_has_an_online_store_of_its_own(folder, edit, tmp_path, monkeypatch, place, request):
    if place == "redis":
        server = redis_server(tmp_path)
        monkeypatch.setenv("ONLINE", server.__enter__())
        request.addfinalizer(lambda: server.__exit__(None, None, None))
    setting = {"default": "", "path": 'path = "online.db"', "redis": 'url = "${ONLINE}"'}[place]
    edit("fstore.toml", "[sources]", f"[online]\n{setting}\n[sources]")
    with fstore.connect(folder) as live, fstore.connect(folder, env="test") as test:
        live.materialize(online=True)
        test.register("payments", MOCK)
        test.materialize(online=True)
        test.gc()
        assert (spent(live), spent(test)) == (10, 999)


def test_mock_rows_never_replace_those_of_an_alias(shop):
    shop.register("payments", MOCK)
    with pytest.raises(fstore.Error, match=r"would be served by risk@prod.*env='test'"):
        shop.materialize(online=True)
    assert spent(shop) == 10


def test_an_environments_settings_lie_over_the_others(folder, edit, cli, monkeypatch):
    (folder / "few.csv").write_text("card,amount\n1,7\n")
    extra = (
        '[env.dev.sources]\npayments = "few.csv"\n[env.dev.duckdb]\nthreads = "${N}"\n[monitoring]\nsample = "${N}00"\n'
    )
    edit("fstore.toml", "[sources]", f"{extra}[sources]")
    assert "N is not set" in cli("--env", "dev", "list", status=1).stderr
    monkeypatch.setenv("N", "1")
    cli("--env", "dev", "materialize", "--online")
    assert not (folder / ".fstore/catalog.sqlite").exists()
    assert "cannot name an environment" in cli("--env", "../x", "list", status=1).stderr
    monkeypatch.setenv("FSTORE_ENV", "dev")
    with fstore.connect(folder) as store:
        assert (spent(store), store.sql("SELECT current_setting('threads')").fetchall()) == (7, [(1,)])


def test_an_open_store_notices_edits(project):
    files = {"a.csv": "x\n1\n", "b.csv": "x\n5\n", "fstore.toml": '[sources]\nt = "a.csv"'}
    folder = project(
        files | {"sql/m.sql": "CREATE MACRO m(x) AS x + 1", "sql/v.sql": "CREATE VIEW v AS SELECT m(x) AS x FROM t"}
    )

    def published():
        store.materialize()
        return store.sql("SELECT x, m(0) FROM fe_stored(v)").fetchall()[0]

    with fstore.connect(folder) as store:
        assert published() == (2, 1)
        project({"sql/m.sql": "CREATE MACRO m(x) AS x + 2"})
        assert published() == (3, 2)
        project({"fstore.toml": '[sources]\nt = "b.csv"'})
        assert published() == (7, 2)
        store.sql("CREATE OR REPLACE VIEW v AS SELECT 0 AS x FROM t")
        project({"sql/v.sql": "CREATE VIEW v AS SELECT -x AS x FROM t"})
        assert published() == (-5, 2)
        project({"sql/v.sql": "CREATE VIEW v AS SELECT (x"})
        with pytest.raises(fstore.Error, match=r"sql/v\.sql"):
            store.materialize()
        assert store.apply("v", [{"x": 3}]).fetchall() == [(-3,)]


def test_the_command_line_reaches_into_no_store():
    commands = Path(fstore.__file__).parent.glob("cli/*.py")
    assert [path.name for path in commands if re.search(r"store\._|_session|Session", path.read_text())] == []


def test_a_macro_wins_over_a_table_function_of_its_name(project):
    script = "CREATE MACRO fe_promotions() AS TABLE SELECT 4 AS x; CREATE VIEW v AS SELECT 0 AS y"
    with fstore.connect(project({"sql/v.sql": script})) as store:
        store.fit("v")
        assert store.sql("SELECT x, y FROM fe_promotions(), v").fetchall() == [(4, 0)]
