"""The text that `fstore export` prints. Every test of an export runs it formatted."""

import duckdb
import pandas as pd
import pytest

from fstore.frontend.tokens import canonical, parse
from fstore.shipping.formatting import formatted


def test_long_clauses_are_divided_and_no_token_changes():
    columns = ", ".join(f"len( 'a  ,b' ) + {n} AS \"from  {n}\"" for n in range(4))
    query = f"-- heading\nSELECT {columns}, 'x'\n'y' FROM t LEFT JOIN u USING (k) WHERE a IS DISTINCT FROM left(b, 1)"
    lines = formatted(query).splitlines()
    assert lines[:3] == ["-- heading", "SELECT", """  len('a  ,b') + 0 AS "from  0","""]
    assert lines[-3:] == ["FROM t", "LEFT JOIN u USING (k)", "WHERE a IS DISTINCT FROM left(b, 1)"]
    assert canonical(parse(formatted(query))) == canonical(parse(query))


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_control_characters_in_values_and_names_survive_the_command(project, cli, target):
    values = ["\x1b[31mred", "red", "a\r\nb", "a\nb", "\\x1b", "\x07'\\", "\x9b1m", "\u202e"]
    folder = project({"sql/v.sql": """CREATE VIEW v AS SELECT fe_label(c) AS "\x1b[1mc" FROM 't.parquet';"""})
    pd.DataFrame({"c": values}).to_parquet(folder / "t.parquet")
    cli("fit")
    target.load("t", duckdb.read_parquet(str(folder / "t.parquet")))
    query = cli("export", "v", "--dialect", target.dialect).stdout
    assert target.run(query) == (["\x1b[1mc"], [(sorted(values).index(value),) for value in values])
    assert "\x1b[31m" not in query


def test_a_table_says_when_it_leaves_rows_out(project, cli):
    project({"fstore.toml": ""})
    assert "--format csv" in cli("sql", "FROM range(500)").stderr
    assert cli("sql", "FROM range(40)").stderr == cli("sql", "FROM range(500)", "--format", "csv").stderr == ""
