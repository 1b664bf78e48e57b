import json
import os
import pty
import re
import shutil
import subprocess
import sys

import duckdb
import pytest

import fstore

FILES = {
    "fstore.toml": '[sources]\npeople = { path = "data/people.csv", null = ["?"] }\n',
    "data/people.csv": "id,age,color\n1,30,blue\n2,?,red\n3,46,red\n",
    "sql/a/second.sql": "CREATE VIEW second AS SELECT id, fe_minmax(doubled(age)) AS m FROM first;",
    "sql/first.sql": """-- @entity id
CREATE VIEW first AS SELECT id, fe_impute(age, strategy := 'median'), fe_onehot(color)
FROM people;""",
    "sql/macros.sql": "CREATE MACRO doubled(x) AS plus(x, x);\nCREATE MACRO plus(a, b) AS a + b;",
}


@pytest.fixture
def folder(project):
    return project(FILES)


def rows(cli, query):
    return [tuple(row.values()) for row in json.loads(cli("sql", query, "--format", "json").stdout)]


def test_init_writes_a_project_that_runs(cli, tmp_path):
    cli("init", tmp_path / "project")
    assert "customers@1: 40 rows" in cli("materialize").stderr
    assert "already exists" in cli("init", tmp_path / "project", status=1).stderr


def untimed(result):
    return [line.partition(" in ")[0] for line in result.stderr.splitlines()]


def test_materialize_skips_what_is_up_to_date_and_never_refits_unasked(cli, folder):
    assert re.fullmatch(r"first@1: 3 rows in \d+\.\d s\nsecond@1: 3 rows in \d+\.\d s\n", cli("materialize").stderr)
    assert cli("materialize").stderr.splitlines() == ["first@1: up to date", "second@1: up to date"]
    (folder / "data/people.csv").write_text(FILES["data/people.csv"] + "4,62,red\n")
    assert untimed(cli("materialize")) == ["first@1: 4 rows", "second@1: 4 rows"]
    assert rows(cli, "SELECT m FROM fe_stored(second)") == [(0,), (0.5,), (1,), (2,)]
    assert untimed(cli("materialize", "--refit")) == ["first@2: 4 rows", "second@2: 4 rows"]


@pytest.mark.parametrize(
    ("file", "old", "new", "refs"),
    [
        ("sql/first.sql", "median", "mean", ["first@2", "second@2"]),
        ("sql/macros.sql", "a + b", "a * b", ["first@1", "second@2"]),
        ("fstore.toml", '"?"', '"?", "46"', ["first@2", "second@2"]),
        ("sql/first.sql", "\nFROM", " -- a remark\n  FROM", ["first@1", "second@1"]),
    ],
)
def test_materialize_fits_what_is_edited(cli, folder, file, old, new, refs):
    cli("materialize")
    (folder / file).write_text(FILES[file].replace(old, new))
    assert [line.split(":")[0] for line in cli("materialize").stderr.splitlines()] == refs


def test_a_new_or_edited_view_is_fitted_for_the_query_alone(cli, folder):
    assert "first is new" in cli("sql", "FROM second").stderr
    assert not (folder / ".fstore").exists()
    cli("fit")
    assert cli("sql", "FROM second").stderr == ""
    (folder / "sql/first.sql").write_text(FILES["sql/first.sql"].replace("strategy := 'median'", "fill_value := 62"))
    assert "first has been edited" in cli("sql", "FROM second").stderr
    assert rows(cli, "SELECT m FROM second") == [(0,), (1,), (0.5,)]
    assert rows(cli, "SELECT count(*) FROM fe_versions()") == [(2,)]


def test_a_version_applies_in_a_new_process_after_a_move_and_without_its_data(cli, folder, tmp_path):
    cli("fit")
    shutil.rmtree(folder / "data")
    folder.rename(tmp_path / "moved")
    (tmp_path / "new.csv").write_text("AGE,id\n?,7\n54.5,8\n")
    command = [sys.executable, "-m", "fstore", "-p", "moved", "apply", "second@1", "new.csv", "--format", "csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "id,m\n7,0.5\n8,1.53125\n"


def test_diff_speaks_plainly(cli, folder):
    cli("fit", "first")
    (folder / "data/people.csv").write_text(FILES["data/people.csv"] + "4,41,teal\n")
    cli("fit", "first")
    lines = cli("diff", "first@1", "first@2").stdout.splitlines()
    assert lines == [
        "age: median 38 to 41",
        "color: added teal",
        "columns: added color_teal",
        "sources: people has other rows",
    ]
    assert "No difference" in cli("diff", "first@2", "first").stdout


def test_list_show_and_promote(cli, folder):
    cli("materialize", "first")
    cli("promote", "first@1", "prod")
    listed = json.loads(cli("list", "--format", "json").stdout)
    assert [(v["view"], v["status"], v["aliases"], v["rows"]) for v in listed] == [
        ("first", "fitted", {"prod": 1}, 3),
        ("second", "new", {}, None),
    ]
    assert "median  38" in cli("show", "first@prod").stdout
    assert json.loads(cli("show", "first", "--format", "json").stdout)["features"] == ["age", "color_blue", "color_red"]
    assert rows(cli, "SELECT kind, status, rows FROM fe_runs()") == [("materialize", "ok", 3)]
    assert rows(cli, "FROM fe_lineage()") == [("first", 1, "people", "source", None)]


def test_operators_describes_each_parameter(cli, folder):
    assert "fe_onehot" in cli("operators").stdout
    assert "n_bins := 5" in cli("operators", "bin").stdout
    assert "Did you mean fe_bin" in cli("operators", "fe_bim", status=1).stderr


def test_all_rows_ignores_fit_where(cli, project):
    project({"sql/v.sql": "-- @fit_where i < 3\nCREATE VIEW v AS SELECT fe_minmax(i) FROM range(5) t(i)"})
    cli("fit")
    cli("fit", "--all-rows")
    cli("materialize")
    assert rows(cli, 'SELECT (SELECT max(i) FROM "v@1"), max(i) FROM fe_stored("v@2")') == [(2, 1)]


def test_outputs_go_where_they_are_sent(cli, folder, tmp_path):
    cli("materialize", "-o", tmp_path / "out")
    cli("materialize", "second", "-o", tmp_path / "second.csv")
    cli("sql", "FROM second", "-o", tmp_path / "query.parquet")
    for name in ("out/second.parquet", "second.csv", "query.parquet"):
        assert duckdb.sql(f"FROM '{tmp_path / name}'").fetchall() == [(1, 0), (2, 0.5), (3, 1)]
    cli("materialize", "-o", tmp_path / "one.parquet", status=2)


def test_paths_start_at_the_project_in_sql_files_and_here_on_the_command_line(cli, project, tmp_path, monkeypatch):
    project(
        {"sql/v.sql": "CREATE VIEW v AS SELECT a.x, b.x AS y FROM 'n.csv' a, read_csv('n.csv') b", "n.csv": "x\n1\n"}
    )
    (tmp_path / "n.csv").write_text("x\n2\n")
    monkeypatch.chdir(tmp_path)
    assert rows(cli, "SELECT v.x, y, n.x AS z FROM v, 'n.csv'") == [(1, 1, 2)]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE VIEW z AS\nSELECT fe_scal(age) FROM people", ["sql/z.sql:2", "fe_scale"]),
        ("CREATE VIEW z AS\nSELECT fe_scale(agee) FROM people", ["sql/z.sql:2", "fe_scale(agee)", '"age"']),
        ("CREATE VIEW z AS SELECT fe_scale(age, mean := true) FROM people", ["sql/z.sql:1", "with_mean"]),
        ("\n-- @entty id\nCREATE VIEW z AS FROM people", ["sql/z.sql:2", "@entity"]),
        ("CREATE VIEW z AS SELECT fe_scale(color) FROM people", ["color is text", "'blue'"]),
        ("CREATE VIEW z AS SELECT fe_scale(age) FROM people WHERE id > 9", ["no rows to learn from"]),
        ("CREATE VIEW y AS FROM z;\nCREATE VIEW z AS FROM y", ["sql/z.sql:1", "y -> z -> y"]),
        ("CREATE VIEW z AS\nFROM 'data/gone.csv'", ["sql/z.sql:2", "gone.csv"]),
        ("CREATE VIEW z AS\nFROM poeple", ["sql/z.sql:2", "Did you mean people"]),
        ("CREATE VIEW z AS SELECT 1 +", ["sql/z.sql:1", "syntax error"]),
        ("CREATE VIEW first AS SELECT 1", ["sql/z.sql:1", "sql/first.sql:2"]),
        ("SELECT 1", ["sql/z.sql:1", "CREATE VIEW"]),
    ],
)
def test_bad_input_gets_one_message_and_stores_nothing(cli, project, sql, words):
    folder = project(FILES | {"sql/z.sql": sql})
    [message] = cli("materialize", status=1).stderr.splitlines()
    assert [word for word in words if word not in message] == [], message
    (folder / "sql/z.sql").unlink()
    assert rows(cli, "FROM fe_versions()") == []


def test_files_saved_on_windows(cli, folder):
    for name in ("fstore.toml", "sql/first.sql"):
        (folder / name).write_bytes(FILES[name].replace("\n", "\r\n").encode("utf-8-sig"))
    cli("fit")
    assert fstore.connect(folder).version("first").features == ["age", "color_blue", "color_red"]


def test_names_from_data_stay_text_in_file_names_and_on_the_terminal(cli, project, tmp_path):
    project({"sql/v.sql": "CREATE VIEW \"../up\" AS SELECT fe_onehot(c), c FROM (SELECT chr(27) || '[2J[red]' AS c)"})
    cli("materialize", "-o", tmp_path / "out")
    assert [path.parent for path in tmp_path.rglob("*.parquet") if ".fstore" not in path.parts] == [tmp_path / "out"]
    for command in (["show", "../up"], ["sql", 'FROM "../up"']):
        shown = cli(*command, color=True).stdout
        assert "\x1b" not in shown
        assert "[2J[red]" in shown


def test_gc_keeps_versions_and_the_published_data(cli, folder):
    for extra in ("", "4,50,red\n", "4,60,red\n"):
        (folder / "data/people.csv").write_text(FILES["data/people.csv"] + extra)
        cli("materialize", "first", "--refit")
    assert "Removed 1 old" in cli("gc", "--keep", 1).stderr
    cli("gc")
    assert len(list((folder / ".fstore/data").iterdir())) == 1
    assert rows(cli, "SELECT max(age), (SELECT count(*) FROM fe_versions()) FROM fe_stored(first)") == [(60, 3)]


@pytest.mark.parametrize(
    ("query", "unneeded"),
    [
        ("SELECT fe_scale(i), fe_onehot(i), fe_bin(i) FROM range(3) t(i)", ["sklearn", "numba", "scipy", "pandas"]),
        ("SELECT fe_scale(i) FROM range(3) t(i)", ["pyarrow.compute"]),
        ("SELECT 1", ["fstore.plan", "fstore.engine.rewriter", "fstore.windows"]),
    ],
)
def test_start_up_imports_nothing_heavy(tmp_path, query, unneeded):
    code = f"""import sys, fstore.cli
try: fstore.cli.main(["sql", {query!r}])
finally: print([name for name in {unneeded} if name in sys.modules])"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[]"


def test_the_shell_completes_remembers_and_survives_an_error(folder, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fstore", "-p", folder, "sql", "--format", "csv"]
    shell = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"HOME": str(tmp_path)}
    )
    os.close(theirs)

    def until(prompt):
        seen = ""
        while prompt not in seen:
            seen += os.read(ours, 4096).decode(errors="replace")
        return seen

    until("fstore> ")
    os.write(ours, b"SELECT nope;\n")
    assert "Error" in until("fstore> ")
    os.write(ours, b"SELECT fe_oneh\tcolor)\n")
    until("...> ")
    os.write(ours, b"FROM peop\t;\n")
    assert "color_blue,color_red" in until("fstore> ")
    os.write(ours, b"exit\n")
    assert shell.wait() == 0
    assert "fe_onehot(color)" in (tmp_path / ".fstore_history").read_text()


def test_a_new_file_of_one_row_is_read_as_the_training_file_was(cli, project, tmp_path):
    project(
        {
            "sql/v.sql": "CREATE VIEW v AS SELECT month(day) AS month, amount, fe_onehot(sex, country) FROM 't.csv'",
            "t.csv": "day;amount;sex;country\n25/01/2024;1.250,5;F;NO\n03/02/2024;7,25;M;SE\n",
        }
    )
    (tmp_path / "new.csv").write_text("day;amount;sex;country\n01/02/2024;1.250;F;NO\n")
    cli("fit")
    assert cli("apply", "v", tmp_path / "new.csv", "--format", "csv").stdout.splitlines()[1] == "2,1250.0,1,0,1,0"
