"""The hook for sources, and their conformance kit."""

import random
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pytest

import fstore
from fstore.api import Error, hookimpl
from fstore.api.errors import Warning
from fstore.api.sources import Connector, Part
from fstore.files import Source
from fstore.testing import check_source


@pytest.fixture
def memory():
    """A connector over a dict, which notes what it is asked for."""

    class Memory(Connector):
        name = "memory"
        options = ("token",)
        data = {"a": [1, 2, 3, 4, 5, 6, 7, 8], "b": [8, 9]}  # noqa: RUF012
        asked = []  # noqa: RUF012

        def open(self):
            self.held = {name: list(ids) for name, ids in self.data.items()}

        def parts(self):
            return [Part(name, str(ids)) for name, ids in self.held.items()]

        def schema(self):
            return pa.schema({"id": pa.int64(), "twice": pa.int64(), "of": pa.dictionary(pa.int8(), pa.string())})

        def read(self, part, columns):
            self.asked.append((part.name, *columns))
            ids = self.held[part.name]
            columns = {"id": ids, "twice": [2 * id for id in ids], "of": [part.name] * len(ids)}
            return pa.table(columns, self.schema()).to_batches()

    return Memory


SOURCE = Source.from_setting("s", {"memory": "x"})


def test_only_what_a_query_needs_is_read_and_only_once(new_reader, memory):
    reader = new_reader([SimpleNamespace(fstore_sources=hookimpl(lambda: [memory]))])
    query = reader.select(SOURCE, parts=["b"])
    assert memory.asked == []
    for _ in range(2):
        assert reader.connection.sql(f"SELECT id FROM ({query}) WHERE twice > 16").fetchall() == [(9,)]
    assert memory.asked == [("b", "id", "twice")]
    query = reader.select(SOURCE)
    joined = f'SELECT a."of", b."of" FROM ({query}) a JOIN ({query}) b USING (id) WHERE a."of" < b."of"'
    assert reader.connection.sql(joined).fetchall() == [("a", "b")]
    reader.clear_cache()
    assert reader.connection.sql(f"SELECT count(*) FROM ({query})").fetchall() == [(10,)]


def test_key_and_types_suit_every_connector(new_reader, memory):
    reader = new_reader([memory])
    source = Source.from_setting("s", {"memory": "x", "key": "id", "types": {"twice": "VARCHAR"}})
    assert reader.connection.sql(reader.select(source)).fetchall()[-3:] == [
        (7, "14", "a"),
        (8, "16", "b"),
        (9, "18", "b"),
    ]
    assert Source.from_setting("s", source.setting()) == source


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"memori": "x"}, "Did you mean memory"),
        ({"paht": "a.csv"}, "Did you mean path"),
        ({"memory": "x", "tokn": "y"}, "Did you mean token"),
        ({"url": "mysql://host/db"}, "postgresql://"),
        ({"memory": "${FSTORE_UNSET}"}, "source s: the environment variable FSTORE_UNSET is not set"),
    ],
)
def test_bad_settings(new_reader, memory, setting, message):
    with pytest.raises(Error, match=message):
        new_reader([memory]).select(Source.from_setting("s", setting))


@pytest.mark.parametrize(
    "setting",
    [
        {"memory": "db://me:hunter2@host/db"},
        {"memory": "db://me:ab@hunter2/x@host/db?user=a@b"},
        {"memory": "db://host/db?a=1&password=hunter2"},
        {"memory": "host=h password=hunter2"},
        {"memory": "x", "token": "hunter2"},
        {"memory": "db://me:${PASSWORD}@host/db"},
        {"memory": "${URL}"},
        {"memory": "${PASSWORD}"},
    ],
)
def test_a_secret_reaches_the_connector_and_nothing_else(new_reader, memory, monkeypatch, setting):
    def fail(self, part, columns):
        assert "hunter2" in str(self.settings)
        raise ConnectionError(f"lost {self.settings}")

    monkeypatch.setenv("PASSWORD", "hunter2")
    monkeypatch.setenv("URL", "db://me:hunter2@host/db")
    memory.read = fail
    source, reader = Source.from_setting("s", setting), new_reader([memory])
    query = reader.select(source)
    with pytest.raises(duckdb.Error, match="cannot read the source s: lost") as caught:
        reader.connection.sql(query).fetchall()
    assert "hunter2" not in f"{source} {source.setting()} {query} {caught.value}"


def test_a_broken_plugin_is_named_and_the_others_work(new_reader, memory):
    broken = SimpleNamespace(__name__="odd", fstore_sources=hookimpl(lambda: [int]))
    with pytest.warns(Warning, match="plugin odd.*not a subclass of Connector"):
        assert len(new_reader([broken, memory]).parts(SOURCE)) == 2


def test_the_kit_passes_a_sound_connector(memory):
    check_source({"memory": "x"}, lambda: memory.data["b"].append(10), plugins=[memory])


@pytest.mark.parametrize(
    ("member", "broken", "message"),
    [
        ("parts", lambda self: [Part(name, "same") for name in self.held], "changed, and its digest did not"),
        ("parts", lambda self: [Part("a", str(random.random()))], "differ between two listings"),
        ("parts", lambda self: [Part("a", "1"), Part("a", "2")], "two parts the same name"),
        ("open", lambda self: setattr(self, "held", self.data), r"after open\(\) shows in the rows"),
        ("read", lambda self, part, columns: [pa.record_batch({"id": [1]})], "columns alone: .*twice"),
    ],
)
def test_the_kit_finds_faults(memory, member, broken, message):
    setattr(memory, member, broken)
    with pytest.raises(AssertionError, match=message):
        check_source({"memory": "x"}, lambda: memory.data["b"].append(10), plugins=[memory])


@pytest.mark.filterwarnings("error")
def test_a_project_reads_a_plugins_source(project, memory):
    folder = project({"fstore.toml": '[sources]\ns = { memory = "x" }'})
    with fstore.connect(folder, plugins=[memory]) as store:
        store.sql("CREATE VIEW v AS SELECT fe_minmax(id) FROM s")
        assert store.apply("v", [{"id": 5}]).fetchall() == [(0.5,)]
    assert {column for _, *columns in memory.asked for column in columns} == {"id"}
