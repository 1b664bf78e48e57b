"""Delta Lake and Iceberg."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog import load_catalog
from pyiceberg.types import StringType

from fstore.api.errors import Error
from fstore.files import Source
from fstore.testing import check_source

AT = datetime(2024, 3, 31, 1, 30, tzinfo=UTC)


def events(*ids):
    return pa.table(
        {
            "id": list(ids),
            "paid": pa.array([Decimal("1.25")] * len(ids), pa.decimal128(10, 2)),
            "at": [AT] * len(ids),
            "land": ["a b/%"] * len(ids),
        }
    )


@pytest.fixture
def read(reader):
    return lambda source: reader.connection.sql(reader.select(source)).to_arrow_table().to_pylist()


@pytest.mark.parametrize("configuration", [{}, {"delta.enableDeletionVectors": "true"}])
def test_delta(tmp_path, read, reader, configuration):
    write_deltalake(tmp_path / "lake", events(1, 2), partition_by=["land"], configuration=configuration)
    write_deltalake(tmp_path / "lake", events(3), mode="append")
    check_source({"delta": "lake"}, lambda: DeltaTable(tmp_path / "lake").delete("id = 1"), root=tmp_path)
    for source in Source.from_setting("s", {"delta": "lake"}), Source("lake/"):
        assert sorted(read(source), key=str) == events(2, 3).to_pylist()
    assert read(Source.from_setting("s", {"delta": "lake", "version": 1})) == events(1, 2, 3).to_pylist()
    with pytest.raises(Error, match="Delta table, which may hold deleted rows"):
        read(Source("lake/*/*.parquet"))


def test_an_append_to_delta_leaves_the_other_parts_alone(tmp_path, reader):
    source = Source.from_setting("s", {"delta": "lake"})
    with pytest.raises(Error, match="cannot read the source s"):
        reader.parts(source)
    write_deltalake(tmp_path / "lake", events(1))
    before = reader.parts(source)
    write_deltalake(tmp_path / "lake", events(2), mode="append")
    assert reader.parts(source)[:-1] == before


def test_iceberg(tmp_path, read, reader):
    properties = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}/lake"}
    setting = {"iceberg": "city.trips", "catalog": "local", "properties": properties}
    source = Source.from_setting("trips", setting)
    with load_catalog("local", **properties) as catalog:
        catalog.create_namespace("city")
        table = catalog.create_table("city.trips", events(1).schema)
        assert read(source) == []
        table.append(events(1, 2))
        before = reader.parts(source)
        table.append(events(3))
        assert reader.parts(source)[:-1] == before
        assert read(source) == events(1, 2, 3).to_pylist()
        check_source(setting, lambda: table.delete("id = 1"))
        table.update_schema().rename_column("paid", "fare").add_column("note", StringType()).commit()
    assert [(row["id"], row["fare"], row["note"]) for row in read(source)] == [(3, 1.25, None), (2, 1.25, None)]
    with pytest.raises(Error, match="Iceberg table"):
        read(Source("lake/city/trips/data/"))
    with pytest.raises(Error, match=r"cannot read the source trips: .*city\.gone"):
        read(Source.from_setting("trips", {**setting, "iceberg": "city.gone"}))
