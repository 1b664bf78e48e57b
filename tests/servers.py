"""The programs that tests start."""

import os

import pytest

from loopback import DUMMY_AWS, PostgresServer, RedisServer, free_port, redis_server, s3_server, wait_until

__all__ = [
    "DUMMY_AWS",
    "PostgresServer",
    "RedisServer",
    "free_port",
    "lacking",
    "redis_server",
    "s3_server",
    "wait_until",
]


def lacking(program):
    """Skip a test whose program is not installed, but never in CI."""
    stop = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
    stop(f"{program} is not installed. .ci/run shows how to install it.")
