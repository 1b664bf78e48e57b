"""PostgreSQL, Redis, an S3 server and replicas on loopback, for this example, the tests and the benchmarks."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import psycopg
import redis

DUMMY_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class NotInstalledError(Exception):
    pass


def _installed(program, name):
    if not program:
        raise NotInstalledError(f"{name} is not installed. On Debian: apt-get install postgresql redis-server")
    return program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(is_so, seconds=120):
    """Return what it returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (result := is_so()):
        assert time.monotonic() < deadline, "it never came to that"
        time.sleep(0.02)
    return result


class RedisServer:
    def __init__(self, folder, *options):
        program, port = _installed(shutil.which("redis-server"), "redis-server"), free_port()
        self.url, self._folder = f"redis://127.0.0.1:{port}", folder
        self._command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]

    def start(self):
        self._process = subprocess.Popen(self._command, cwd=self._folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        assert self._process.poll() is None, "Redis did not start"
        try:
            return redis.Redis.from_url(self.url).ping()
        except redis.ConnectionError:
            return False


@contextmanager
def redis_server(folder, *options):
    """The URL of a Redis of our own."""
    server = RedisServer(folder, *options)
    server.start()
    try:
        yield server.url
    finally:
        server.stop()


class PostgresServer:
    """In a temporary folder. Its collation and time zone are not DuckDB's, and a user named reader needs a password."""

    def __init__(self, *options):
        self._options = " ".join(options)
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        self._programs = Path(_installed(next(filter(None, found), None), "PostgreSQL")).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="fstore-postgres-"))

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        locale = ["--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        self._run("initdb", "-U", "tests", "-A", "trust", "-E", "UTF8", "-N", *locale)
        rules = self.folder / "data/pg_hba.conf"
        rules.write_text("host all reader 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
        self.start()
        return self

    def __exit__(self, *error):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://tests@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), autocommit=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c TimeZone=Asia/Kathmandu -c jit=off {self._options}"
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def s3_server():
    """The URL of moto's mock, in a process of its own."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | DUMMY_AWS, **quiet) as server:
        try:
            wait_until(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@contextmanager
def kafka_broker():
    """A producer, and the address of librdkafka's mock broker, which lives in it."""
    from confluent_kafka import Producer

    with closing(Producer({"test.mock.num.brokers": 1, "enable.metrics.push": False, "log_level": 0})) as producer:
        [broker] = producer.list_topics(timeout=60).brokers.values()
        yield producer, f"{broker.host}:{broker.port}"


@contextmanager
def replica(folder):
    """A client of `fstore serve` in a folder."""
    command = [sys.executable, "-m", "fstore", "serve", "--port", "0"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as server:
        try:
            [url] = wait_until(lambda: re.findall(r"(http://\S+)\n", (folder / "log").read_text()))
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
