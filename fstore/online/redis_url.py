"""A Redis client from a URL. redis-py would find most of a URL's mistakes only at the first command, or never."""

import re
from typing import Any
from urllib.parse import parse_qs, urlsplit

from fstore.api.errors import require, suggest
from fstore.online.backend import OnlineError

_SECONDS = ("socket_timeout", "socket_connect_timeout")
_SIZES = ("socket_read_size", "max_connections")
_ENCODING = ("decode_responses", "encoding", "encoding_errors")
"""Allowed, since other programs may share the URL, and ignored, since the store holds bytes."""
_OPTIONS = (
    *("db", "username", "password", "host", "port", "client_name", "lib_name", "lib_version", "protocol"),
    *("health_check_interval", "retry_on_timeout", "socket_keepalive", "legacy_responses"),
    *_SECONDS,
    *_SIZES,
    *_ENCODING,
)


def client_for(url: str) -> Any:
    """No message repeats the URL, which may hold a password."""
    redis = require("redis", "redis")
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 (reading it checks it)
    except ValueError:
        raise _mistake("its host or port cannot be read. In a password, write / # ? [ ] as %XX.") from None
    if parts.scheme.startswith("redis") and "cluster" in parts.scheme:
        raise _mistake("fstore does not support Redis Cluster. Use a standalone Redis.")
    if parts.scheme in ("redis", "rediss") and not re.fullmatch(r"/?\d*/?", parts.path):
        raise _mistake("only a database's number may follow the port, as in redis://localhost:6379/0.")
    for name in parse_qs(parts.query):
        if name.startswith("ssl_") and parts.scheme != "rediss":
            raise _mistake(f"{name} needs TLS. Start the URL with rediss://.")
        if name not in _OPTIONS and not name.startswith("ssl_"):
            raise _mistake(f"it has no option {name}.{suggest(name, _OPTIONS)}")
    try:
        options = {"socket_connect_timeout": 5, "socket_timeout": 60, **redis.connection.parse_url(url)}
        for name in (*_SECONDS, *_SIZES):
            if not 0 < options.get(name, 1) < 1e9:
                raise _mistake(f"{name} must be a number above 0.")
        pool = redis.ConnectionPool(**{name: value for name, value in options.items() if name not in _ENCODING})
        pool.connection_class(**pool.connection_kwargs)  # checks the options, and does not connect
    except (ValueError, TypeError, redis.RedisError) as error:
        raise _mistake(f"{str(error).rstrip('.')}.") from None
    return redis.Redis.from_pool(pool)


def _mistake(cause: str) -> OnlineError:
    return OnlineError(f"the online store's URL is not Redis's: {cause}")
