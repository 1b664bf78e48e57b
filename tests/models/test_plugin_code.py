"""A version never gives other values in silence once its plugin's code has changed."""

import dataclasses
import importlib
import sys

import pytest

import fstore

PLUGIN = """
from dataclasses import dataclass
import pyarrow.compute as pc
from fstore.api import ColumnOperator, arrow_function
from .constants import FACTOR

@dataclass(frozen=True)
class Times(ColumnOperator[None]):
    name = "fe_times"
    def apply(self, x, state):
        return {}
"""
VIEW = "-- @label y\nCREATE VIEW v AS SELECT 1 AS y, fe_times(x) FROM 't.csv'"
IN_SQL, IN_PYTHON = "x * FACTOR", "arrow_function(lambda x: pc.multiply(x, FACTOR), x, returns='DOUBLE')"


@pytest.fixture
def installed(project, monkeypatch):
    """Open the project with a release of the plugin."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def connect(body, constants="FACTOR = 1"):
        files = {"site/times/__init__.py": PLUGIN.format(body), "site/times/constants.py": constants}
        folder = project(files | {"t.csv": "x\n3\n", "sql/v.sql": VIEW})
        monkeypatch.syspath_prepend(folder / "site")
        for name in ("times", "times.constants"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        return fstore.connect(folder, plugins=[importlib.import_module("times").Times])

    return connect


@pytest.mark.parametrize("body", [IN_SQL, IN_PYTHON])
def test_other_code_is_refused_until_a_refit(installed, body):
    with installed(body) as store:
        store.materialize()
    with installed(body, "FACTOR = 100") as store:
        for use in (store.xy, lambda ref: store.apply(ref, [{"x": 3}]), lambda ref: store.compile(ref)({"x": 3})):
            with pytest.raises(fstore.Error, match=r"the code of fe_times.* has changed.*run fstore fit"):
                use("v@1")
        assert store.fit("v").ref == store.fit("v").ref == "v@2"
        store.materialize()
        assert store.xy("v")[0].x.tolist() == store.apply("v", [{"x": 3}]).df().x.tolist() == [300]
        assert "fe_times's code" in store.diff("v@1", "v@2")[0]["change"]


@pytest.mark.parametrize(
    ("body", "constants"), [(IN_SQL, "FACTOR = 2 - 1"), (IN_PYTHON, '"""Constants."""\nFACTOR  =  1  # a comment')]
)
def test_the_same_sql_or_the_same_code_goes_on(installed, body, constants):
    with installed(body) as store:
        store.fit("v")
    with installed(body, constants) as store:
        assert store.apply("v@1", [{"x": 3}]).fetchall() == [(1, 3)]


def test_a_version_from_before_the_digests_adopts_the_code_that_it_first_meets(installed):
    with installed(IN_PYTHON) as store:
        version = store.fit("v")
        version.calls = [dataclasses.replace(call, code=None) for call in version.calls]
        store._session.catalog.amend_calls(version)
    with installed(IN_PYTHON, "FACTOR = 2") as store:
        assert store.apply("v@1", [{"x": 3}]).fetchall() == [(1, 6)]
    with installed(IN_PYTHON) as store, pytest.raises(fstore.Error, match="the code of fe_times"):
        store.apply("v@1", [{"x": 3}])
