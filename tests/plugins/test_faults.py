"""A plugin that is wrong is reported by name, and the rest keeps working."""

import sys
from dataclasses import dataclass
from types import ModuleType

import duckdb
import pytest

import fstore
from fstore.api import ColumnOperator, hookimpl

SOUND = """
from dataclasses import dataclass
from fstore.api import ColumnOperator, hookimpl

@dataclass(frozen=True)
class Twice(ColumnOperator[None]):
    name = "fe_twice"
    def apply(self, x, state):
        return x * 2

@hookimpl
def fstore_operators():
    return [Twice]
"""
OTHER = SOUND.replace("fe_twice", "fe_other")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Lay out modules as pip would, each with an entry point."""
    names = []

    def lay_out(**modules):
        for name, source in modules.items():
            (tmp_path / f"{name}.py").write_text(source)
            (info := tmp_path / f"{name}-1.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
            (info / "entry_points.txt").write_text(f"[fstore]\n{name} = {name}\n")
            names.append(name)
        monkeypatch.syspath_prepend(tmp_path)

    yield lay_out
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_library", "did not load: ModuleNotFoundError: No module named 'no_such_library'"),
        ("def (", "did not load: SyntaxError"),
        ("raise SystemExit('no licence')", "did not load: SystemExit: no licence"),
        (
            OTHER.replace("fstore_operators", "fstore_operator"),
            "no hook named fstore_operator. Name it fstore_operators",
        ),
        (OTHER.replace("@hookimpl", ""), "it has no hook"),
        (OTHER.replace("fstore_operators()", "fstore_operators(store)"), "did not load: .*store"),
        (OTHER.replace("return [Twice]", "return 1 / 0"), "did not load: ZeroDivisionError"),
        (OTHER.replace("return [Twice]", "return Twice"), "must return a list"),
        (OTHER.replace("return [Twice]", "[Twice]"), "must return a list"),
        (OTHER.replace("[Twice]", "[Twice()]"), "is not a subclass of ColumnOperator"),
        (SOUND.replace("fe_twice", "fe_apply"), "the name fe_apply is taken by fstore, which keeps it"),
        (SOUND.replace("fe_twice", "fe_apply"), "the name fe_apply is taken by fstore"),
        (SOUND.replace("fe_twice", "twice"), "start with fe_"),
        (OTHER.replace("def apply", "def transform"), "has no apply method"),
        (OTHER.replace("@dataclass(frozen=True)", ""), "is not a dataclass"),
        (OTHER.replace("name =", "name: str ="), "makes name an SQL parameter"),
        (OTHER.replace("    def apply", "    k: 'Count' = 1\n    def apply"), "types cannot be read: name 'Count'"),
    ],
    ids=lambda value: "" if "\n" in value else value[:40],
)
def test_a_faulty_plugin_is_named_and_the_others_work(installed, store, source, message):
    installed(a_faulty=source, b_sound=SOUND)
    with pytest.warns(fstore.Warning, match=f"(?s)The plugin a_faulty .*{message}") as warned:
        result = store.sql("SELECT fe_twice(x), fe_scale(x) FROM (VALUES (1), (3)) t(x)")
    assert (result.fetchall(), len(warned)) == ([(2, -1), (6, 1)], 1)
    assert ("b_sound",) in store.sql("SELECT plugin FROM fe_operators()").fetchall()
    with pytest.raises(fstore.Error, match=r"fe_other is not an operator.*The plugin a_faulty"):
        store.sql("SELECT fe_other(x) FROM (VALUES (1)) t(x)")


def test_of_two_plugins_with_one_name_the_first_in_order_keeps_it(installed, project, cli):
    installed(second=SOUND.replace("* 2", "* 3"), first=SOUND)
    project({"fstore.toml": ""})
    result = cli("sql", "SELECT fe_twice(x) FROM (VALUES (1)) t(x)", "--format", "csv")
    assert result.stdout.split() == ["x", "2.0"]
    assert "The plugin second offers Twice, but the name fe_twice is taken by first" in result.stderr


@pytest.mark.filterwarnings("error::fstore.Warning")
def test_connect_takes_modules_objects_and_classes_installed_or_not(installed):
    module = ModuleType("notebook")
    exec(OTHER, vars(module))

    class Holder:
        @hookimpl
        def fstore_operators(self):
            yield module.Twice

    installed(sound=SOUND)
    for plugin in (module, Holder, Holder(), module.Twice):
        with fstore.connect(plugins=[plugin, plugin, __import__("sound")]) as store:
            assert store.sql("SELECT fe_other(fe_twice(x)) FROM (VALUES (1)) t(x)").fetchall() == [(4,)]
    with fstore.connect() as store, pytest.raises(fstore.Error, match="fe_other is not an operator"):
        store.sql("SELECT fe_other(x) FROM (VALUES (1)) t(x)")


def test_a_plugins_name_is_not_a_plugin():
    with fstore.connect(plugins=["my_plugin"]) as store, pytest.warns(fstore.Warning, match="'my_plugin' is no plugin"):
        store.sql("FROM fe_operators()")


@dataclass(frozen=True)
class Mean:
    mean: float


@dataclass(frozen=True)
class Centre:
    centre: float


@dataclass(frozen=True)
class First(ColumnOperator[Mean]):
    name = "fe_shift"

    def fit(self, x):
        return Mean(x.mean)

    def apply(self, x, state):
        return x - state.mean


@dataclass(frozen=True)
class Second(ColumnOperator[Centre]):
    name = "fe_shift"
    state_version = 2

    def fit(self, x):
        return Centre(x.mean)

    def apply(self, x, state):
        return x - state.centre


class Upgrading(Second):
    @classmethod
    def upgrade(cls, state, version):
        return {"centre": state["mean"]}


class Unversioned(Second):
    state_version = 1


@pytest.fixture
def fitted_by(project):
    folder = project(
        {
            "t.csv": "x\n1\n3\n",
            "sql/v.sql": "CREATE VIEW v AS SELECT fe_shift(x) FROM 't.csv'",
            "sql/w.sql": "CREATE VIEW w AS SELECT fe_scale(x) FROM 't.csv'",
        }
    )

    def fit(operator):
        with fstore.connect(folder, plugins=[operator]) as store:
            store.fit("v"), store.fit("w")
        return folder

    return fit


@pytest.mark.parametrize(
    ("then", "now", "message"),
    [
        (First, [], "fe_shift was fitted by the plugin First, which is not loaded"),
        (First, [Second], "state of fe_shift has version 1, but the plugin First reads version 2"),
        (Second, [First], "state of fe_shift has version 2, but the plugin Second reads version 1"),
        (First, [Unversioned], "state of fe_shift .* the plugin First"),
    ],
)
def test_a_version_that_cannot_be_read_is_refused_by_name(fitted_by, then, now, message):
    with fstore.connect(fitted_by(then), plugins=now) as store:
        for use in (lambda: store.apply("v", [{"x": 5}]), lambda: store.sql("FROM v")):
            with pytest.raises(fstore.Error, match=message):
                use()
        assert store.apply("w", [{"x": 5}]).fetchall() == [(3,)]
        with duckdb.connect() as own:
            with pytest.warns(fstore.Warning, match=message):
                store.attach(own)
            assert own.sql('WITH t AS (SELECT 5 AS x) FROM "w@1"(t)').fetchall() == [(3,)]


def test_older_state_is_upgraded_and_a_refit_makes_a_new_version(fitted_by):
    with fstore.connect(fitted_by(First), plugins=[Upgrading]) as store:
        assert store.apply("v", [{"x": 5}]).fetchall() == [(3,)]
        assert store.fit("v").ref == "v@2"
