"""The online store in Redis: a hash for each version, filled under another name and then renamed into place."""

import itertools
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from fstore.api.errors import Error, require
from fstore.serving.backend import Load, OnlineError, Reading

_STAMP = b""
"""The field that no key can be."""
_DRAFT_SECONDS = 3600
"""How long Redis keeps the unfinished load of a writer that died."""


class RedisBackend:
    def __init__(self, url: str, prefix: str) -> None:
        self._redis = require("redis", "redis")
        try:
            self._client = self._redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=60)
        except ValueError as error:
            raise Error(f"the online store's URL is not Redis's: {error}.") from None
        self._prefix = f"{prefix}:1"  # the format
        self._views = f"{self._prefix}:views"

    def read(self, name: str, keys: Sequence[bytes]) -> Reading | None:
        with self._errors():
            meant = self._client.hget(self._views, name)
            identity = meant.decode() if meant else name
            stamp, *values = self._client.hmget(self._hash(identity), [_STAMP, *keys])
        return (identity, stamp.decode(), values) if stamp else None

    def write(self, loads: Sequence[Load]) -> None:
        drafts = {
            load.identity: f"{self._prefix}:draft:{uuid.uuid4().hex}" for load in loads if load.entries is not None
        }
        with self._errors():
            try:
                counts = {load.identity: self._fill(load, drafts) for load in loads if load.identity in drafts}
                if any(self._client.hlen(drafts[identity]) != count for identity, count in counts.items()):
                    raise OnlineError("Redis dropped part of the load. Give it more memory, or turn eviction off.")
                switch = self._client.pipeline(transaction=True)
                for identity, draft in drafts.items():
                    switch.unlink(self._hash(identity)).rename(draft, self._hash(identity)).persist(
                        self._hash(identity)
                    )
                for load in loads:
                    if load.view:
                        switch.hset(self._views, load.view, load.identity)
                switch.execute()
            finally:
                if drafts:
                    self._client.unlink(*drafts.values())

    def prune(self, kept: Collection[str], known: Collection[str]) -> int:
        unused = [self._hash(identity) for identity in known if identity not in kept]
        with self._errors():
            return int(self._client.unlink(*unused)) if unused else 0

    def close(self) -> None:
        self._client.close()

    def _fill(self, load: Load, drafts: dict[str, str]) -> int:
        """Write one draft, keep the others from expiring meanwhile, and return its number of fields."""
        count = 1
        for batch in itertools.chain([[]], load.entries or ()):
            pipeline = self._client.pipeline(transaction=True)
            pipeline.hset(drafts[load.identity], mapping={_STAMP: load.stamp, **dict(batch)})
            for draft in drafts.values():
                pipeline.expire(draft, _DRAFT_SECONDS)
            pipeline.execute()
            count += len(batch)
        return count

    def _hash(self, identity: str) -> str:
        return f"{self._prefix}:version:{identity}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except self._redis.RedisError as error:
            raise OnlineError(f"the online store in Redis cannot be used: {error}") from error
