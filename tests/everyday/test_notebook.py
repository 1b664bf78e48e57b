"""The example notebook, the cell magic, and tuning a view's parameters."""

import json
from pathlib import Path

import pandas as pd
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from sklearn.base import clone

import fstore

NOTEBOOK = Path(__file__).parents[2] / "examples/notebook/scorecard.ipynb"
TUNED = """
-- @param edge = 2
CREATE VIEW base AS SELECT x, x > $edge AS big FROM 't.csv';
-- @param bins = 2
-- @param how = 'uniform'
CREATE VIEW v AS SELECT big, fe_bin(x, n_bins := $bins, strategy := $how) FROM base;"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    opened = InteractiveShell.instance()
    yield opened
    opened.user_ns["store"].close()
    opened.cleanup()
    opened.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_the_notebook_goes_from_a_raw_file_to_a_promoted_version(shell):
    cells = [cell for cell in json.loads(NOTEBOOK.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]
    for cell in cells:
        outcome = shell.run_cell("".join(cell["source"]))
        outcome.raise_error()
    variables = shell.user_ns
    assert variables["auc"] > 0.9
    assert variables["findings"].fetchall() == []
    best = variables["search"].best_params_["features__bins"]
    assert variables["store"].version("scorecard@prod").tags.params == {"bins": str(best)}
    assert len(outcome.result.fetchall()) == 3


def test_the_magic_reads_frames_and_shows_errors_briefly(shell):
    shell.run_line_magic("load_ext", "fstore")
    shell.user_ns["sales"] = pd.DataFrame({"x": [1.0, 3.0]})
    assert shell.run_cell_magic("fstore", "", "SELECT fe_minmax(x) FROM sales").fetchall() == [(0.0,), (1.0,)]
    shell.run_cell_magic("fstore", "", "CREATE TABLE own AS SELECT 7 AS x")
    shell.user_ns["own"] = shell.user_ns["sales"]
    assert shell.run_cell_magic("fstore", "", "FROM own").fetchall() == [(7,)]
    with pytest.raises(UsageError, match="Did you mean fe_scale"):
        shell.run_cell_magic("fstore", "", "SELECT fe_scal(x) FROM sales")


def test_versions_and_runs_show_as_tables_with_text_as_text(store):
    store.sql('CREATE VIEW v AS SELECT 1 AS "<b>"')
    assert "<td>&lt;b&gt;</td><td>INTEGER</td><td>feature</td>" in store.version("v")._repr_html_()
    assert "<td>v@1</td><td>ok</td><td>1</td>" in store.materialize()._repr_html_()


def test_a_version_pins_its_parameters_and_a_refit_keeps_them(project, cli):
    folder = project({"t.csv": "x\n0\n1\n2\n3\n4\n", "sql/v.sql": TUNED})
    cli("fit")
    cli("fit", "v", "--set", "bins=4", "--set", "edge=3", "--set", "how=uniform")
    with fstore.connect(folder) as store:
        assert [store.apply(ref, [{"x": 3}]).fetchall() for ref in ("v@1", "v@2")] == [[(True, 1)], [(False, 3)]]
        project({"t.csv": "x\n0\n1\n2\n3\n4\n4\n"})
        store.materialize("v", refit=True)
        assert store.version("v").tags.params == {"bins": "4", "how": "'uniform'"}
        assert store.fit("v").tags.params["bins"] == "2"
        assert store.fit("v", params={"BINS": 2}) is store.fit("v")
    assert "Did you mean bins" in cli("fit", "--set", "bin=4", status=1).output


def test_a_grid_sets_a_parameter_here_or_upstream(project):
    with fstore.connect(project({"t.csv": "x\n0\n4\n", "sql/v.sql": TUNED})) as store:
        features = clone(store.transformer("v").set_params(bins=4, edge=3))
    assert features.fit_transform(pd.DataFrame({"x": [0, 3, 4]})).to_numpy().tolist()[1] == [0, 3]
    with pytest.raises(ValueError, match="Did you mean bins"):
        features.set_params(bin=2)
