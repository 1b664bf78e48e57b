"""Files in object storage, against moto's S3 server."""

import io
import logging
import uuid

import boto3
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto import settings
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer

from fstore.api.errors import Error
from fstore.files import Source, remote, write
from fstore.testing import check_source


@pytest.fixture(scope="module")
def s3():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        yield boto3.client("s3")
    server.stop()


@pytest.fixture
def bucket(s3):
    s3.create_bucket(Bucket=(name := uuid.uuid4().hex))
    return name


@pytest.fixture
def put(bucket):
    """Store an object straight in the server, which is much quicker than a request."""
    backend = s3_backends["123456789012"]["aws"]
    return lambda key, content: backend.put_object(bucket, key, content)


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


def test_a_glob_is_refused_only_if_it_reaches_a_tables_files(bucket, put, rows):
    for key in ("lake/shops.parquet", "lake/orders/a.parquet", "lake/orders/_delta_log/0.json"):
        put(key, parquet(id=[1]))
    assert rows(Source(f"s3://{bucket}/lake/*.parquet")) == [(1,)]
    with pytest.raises(Error, match="has files of a Delta table"):
        rows(Source(f"s3://{bucket}/lake/*/*.parquet"))


def test_a_listing_of_several_pages(bucket, put, reader):
    for day in range(1005):
        put(f"t/day={day}/a.csv", f"n\n{day}\n".encode())
    for other in ("t/_SUCCESS", "t/.hidden/a.csv", "t/day=1/", "t2/a.csv"):
        put(other, b"")
    before = reader.parts(Source(f"s3://{bucket}/t"))
    assert [part.name for part in before] == [f"day={day}/a.csv" for day in range(1005)]
    put("t/day=1004/a.csv", b"n\n-1\n")
    assert [part.name for part in reader.parts(Source(f"s3://{bucket}/t/")) if part not in before] == ["day=1004/a.csv"]
    last = reader.select(Source(f"s3://{bucket}/t/day=100?/*.csv"))
    assert reader.connection.sql(last).fetchall() == [*((n, n) for n in range(1000, 1004)), (-1, 1004)]


@pytest.mark.parametrize("small", [0, remote.SMALL_BYTES], ids=["in place", "fetched"])
def test_parquet_conforms(bucket, put, rows, monkeypatch, small):
    monkeypatch.setattr(remote, "SMALL_BYTES", small)
    for day in (1, 2):
        put(f"t/day={day}/a.parquet", parquet(n=[day, 5]))
    assert rows(Source(f"s3://{bucket}/t/")) == [(1, 1), (5, 1), (2, 2), (5, 2)]
    check_source(f"s3://{bucket}/t/", lambda: put("t/day=1/a.parquet", parquet(n=[3, 5])))
    assert rows(Source(f"s3://{bucket}/t/day=1/a.parquet")) == [(3,), (5,)]


def test_a_footer_is_read_once_and_never_for_other_content(bucket, put, reader, monkeypatch):
    monkeypatch.setattr(remote, "SMALL_BYTES", 0)
    opened, open_object = [], remote.Remote.open
    monkeypatch.setattr(remote.Remote, "open", lambda self, file: opened.append(file) or open_object(self, file))
    source = Source(f"s3://{bucket}/t/")
    put("t/a.parquet", parquet(n=range(50_000)))
    earlier = reader.select(source)
    for _ in range(3):
        assert reader.connection.sql(f"SELECT count(*) FROM ({earlier})").fetchall() == [(50_000,)]
    assert len(opened) == 1
    put("t/a.parquet", parquet(m=range(1, 50_001)))
    with pytest.raises(duckdb.Error, match="changed while being read"):
        reader.connection.sql(earlier).fetchall()
    assert reader.connection.sql(f"SELECT max(m) FROM ({reader.select(source)})").fetchall() == [(50_000,)]


@pytest.mark.parametrize("suffix", ["parquet", "csv.gz", "jsonl"])
def test_output_to_a_url(bucket, reader, rows, suffix):
    url = f"s3://{bucket}/out/rows.{suffix}"
    assert write(reader.connection, "SELECT 1 AS n, 'x' AS s", url) == 1
    assert rows(Source(url)) == [(1, "x")]
    with pytest.raises(Error, match=r"cannot write s3://absent/rows\.csv"):
        write(reader.connection, "SELECT 1", "s3://absent/rows.csv")


@pytest.mark.parametrize("path", ["lake/", "lake/*/*.parquet", "lake/k=1/"])
def test_a_delta_folder_is_not_read_as_files(bucket, put, reader, path):
    put("lake/_delta_log/0.json", b"{}")
    put("lake/k=1/a.parquet", parquet(n=[1]))
    with pytest.raises(Error, match="Delta table"):
        reader.parts(Source(f"s3://{bucket}/{path}"))


def test_a_missing_or_denied_bucket(bucket, put, reader, monkeypatch):
    for path in ("s3://absent/t/", f"s3://{bucket}/a.csv"):
        with pytest.raises(Error, match=f"^cannot read {path}: .*found"):
            reader.parts(Source(path))
    put("t/a.csv", b"n\n1\n")
    monkeypatch.setattr(settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
    source = Source.from_setting(
        "t", {"path": f"s3://{bucket}/t/", "storage_options": {"key": "a", "secret": "hunter2"}}
    )
    with pytest.raises(Error, match="permission is denied") as caught:
        reader.parts(source)
    assert "hunter2" not in f"{caught.value} {source}"


def test_commands_write_to_urls(bucket, put, project, cli, s3):
    put("t/a.csv", b"n\n1\n3\n")
    project(
        {"fstore.toml": f'[sources]\nt = "s3://{bucket}/t/"', "sql/v.sql": "CREATE VIEW v AS SELECT fe_scale(n) FROM t"}
    )
    assert f"Wrote s3://{bucket}/out/v.parquet" in cli("materialize", "-o", f"s3://{bucket}/out").stderr
    cli("sql", "FROM v", "-o", f"s3://{bucket}/out/v.csv")
    assert s3.get_object(Bucket=bucket, Key="out/v.csv")["Body"].read() == b"n\n-1.0\n1.0\n"
    cli("report", "-o", f"s3://{bucket}/out/v.html")
    assert all(s3.head_object(Bucket=bucket, Key=f"out/v.{suffix}")["ContentLength"] for suffix in ("parquet", "html"))
