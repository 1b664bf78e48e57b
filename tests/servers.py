"""The programs that tests start."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
import redis


def lacking(program):
    """Skip a test whose program is not installed, but never in CI."""
    stop = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
    stop(f"{program} is not installed. .ci/run shows how to install it.")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def redis_server(folder, *options):
    """The URL of a Redis of our own, on loopback."""
    program, port = shutil.which("redis-server") or lacking("redis-server"), free_port()
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(200):
                try:
                    redis.Redis.from_url(url := f"redis://127.0.0.1:{port}").ping()
                    break
                except redis.ConnectionError:
                    time.sleep(0.05)
            yield url
        finally:
            server.terminate()
