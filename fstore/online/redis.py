"""The online store in Redis: a hash for each version, filled under another name and then renamed into place."""

import itertools
import re
import time
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import msgpack

from fstore.api.errors import Warning, require
from fstore.online.backend import Load, NotOwnerError, OnlineError, StoredValues, Update
from fstore.online.redis_url import client_for
from fstore.state.catalog import LeaseLostError

_REVISION = b""
"""The field that no key can be."""
_DRAFT_SECONDS = 3600
"""How long Redis keeps the unfinished load of a writer that died."""
_FIELD_BYTES = 200
"""A generous guess at what a field costs Redis beyond its key and value."""
_WRITING = ("rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled")
_NO_CLUSTER = "the online store's URL names a Redis Cluster, which fstore does not support. Use a standalone Redis."
_DROPPED = "Redis dropped part of the load. Give it more memory, or set its maxmemory-policy to noeviction."
_CLAIM = """
local owner, lease = unpack(redis.call('HMGET', KEYS[1], 'name', 'lease'))
if owner and owner ~= ARGV[1] and ARGV[3] == '0' then return false end
if owner ~= ARGV[1] or tonumber(lease) < tonumber(ARGV[2]) then
    redis.call('HSET', KEYS[1], 'name', ARGV[1], 'lease', ARGV[2])
end
return 1
"""
_UPDATE = """
local updates = cmsgpack.unpack(ARGV[1])
for at, update in ipairs(updates) do
    if redis.call('HEXISTS', KEYS[at], '') == 0 then return false end
    for _, pair in ipairs(update.expected) do
        if redis.call('HGET', KEYS[at], pair[1]) ~= pair[2] then return false end
    end
end
for at, update in ipairs(updates) do
    for _, pair in ipairs(update.put) do
        if pair[2] then redis.call('HSET', KEYS[at], pair[1], pair[2]) else redis.call('HDEL', KEYS[at], pair[1]) end
    end
    for _, pair in ipairs(update.append) do
        redis.call('HSET', KEYS[at], pair[1], (redis.call('HGET', KEYS[at], pair[1]) or '') .. pair[2])
    end
end
return 1
"""
"""Redis runs a script with nothing in between. To it, a missing value is false."""


class RedisBackend:
    is_remote = True

    def __init__(self, url: str, prefix: str) -> None:
        self._exceptions = require("redis.exceptions", "redis")
        self._client = client_for(url)
        self._prefix = f"{prefix}:1"  # the format
        self._views = f"{self._prefix}:views"
        self._owner = f"{self._prefix}:owner"
        self._claimed: tuple[str, int] | None = None
        self._identities: dict[str, str] = {}
        """What each view's name meant last time, so that one round trip can both read it and confirm it."""

    def claim(self, owner: str, lease: int, take_over: bool) -> None:
        with self._errors():
            if self._info("cluster").get("cluster_enabled"):
                raise OnlineError(_NO_CLUSTER)
            if not self._client.eval(_CLAIM, 1, self._owner, owner, lease, int(take_over)):
                raise NotOwnerError
        if lease or not self._claimed:  # a push has none
            self._claimed = owner, lease

    def read(self, name: str, keys: Sequence[bytes]) -> StoredValues | None:
        while True:
            expected = self._identities.get(name, name)
            with self._errors():
                pipeline = self._client.pipeline(transaction=False)
                pipeline.hget(self._views, name).hmget(self._hash(expected), [_REVISION, *keys])
                meant, (revision, *values) = pipeline.execute()
            identity = meant.decode() if meant else name
            if identity == expected:
                return StoredValues(identity, revision.decode(), values) if revision else None
            self._identities[name] = identity

    def read_many(self, keys: Mapping[str, Sequence[bytes]]) -> dict[str, StoredValues | None]:
        with self._errors():
            pipeline = self._client.pipeline(transaction=False)
            for identity, own in keys.items():
                pipeline.hmget(self._hash(identity), [_REVISION, *own])
            found = zip(keys, pipeline.execute(), strict=True)
        return {
            identity: StoredValues(identity, revision.decode(), values) if revision else None
            for identity, (revision, *values) in found
        }

    def revisions(self, identities: Sequence[str]) -> list[str | None]:
        with self._errors():
            pipeline = self._client.pipeline(transaction=False)
            for identity in identities:
                pipeline.hget(self._hash(identity), _REVISION)
            return [revision.decode() if revision else None for revision in pipeline.execute()]

    def write(self, loads: Sequence[Load]) -> None:
        drafts = {
            load.identity: f"{self._prefix}:draft:{uuid.uuid4().hex}" for load in loads if load.entries is not None
        }
        with self._errors():
            limit = self._eviction_limit()
            try:
                counts = {load.identity: self._fill(load, drafts, limit) for load in loads if load.identity in drafts}
                self._switch(loads, drafts, counts)
            except BaseException:
                with suppress(self._exceptions.RedisError):  # they expire anyway
                    for draft in drafts.values():
                        self._client.unlink(draft)
                raise
        if None in self.revisions([load.identity for load in loads]):
            raise OnlineError(_DROPPED)

    def update(self, updates: Sequence[Update]) -> bool:
        def pairs(values: Mapping[bytes, bytes | bytearray | None]) -> list[list[Any]]:
            return [[key, False if value is None else value] for key, value in values.items()]

        changes = [
            {"expected": pairs(update.expected), "put": pairs(update.put), "append": pairs(update.append)}
            for update in updates
        ]
        hashes = [self._hash(update.identity) for update in updates]
        with self._errors():  # Redis's MessagePack has no type for bytes, and takes them as strings
            return bool(self._client.eval(_UPDATE, len(hashes), *hashes, msgpack.packb(changes, use_bin_type=False)))

    def prune(self, kept: Collection[str], known: Collection[str]) -> int:
        unused = [self._hash(identity) for identity in known if identity not in kept]
        if not unused:
            return 0
        with self._errors(), self._client.pipeline(transaction=True) as removal:
            self._watch_claim(removal)
            removal.multi()
            return int(removal.unlink(*unused).execute()[0])

    def erase(self, identity: str, is_unwanted: Callable[[bytes, bytes], bool]) -> None:
        with self._errors():
            entries = self._client.hscan_iter(self._hash(identity), count=10_000)
            if keys := {key for key, value in entries if key != _REVISION and is_unwanted(key, value)}:
                self._client.hdel(self._hash(identity), *keys)

    def scrub(self) -> None:
        """Remove the drafts of writers that died, and have Redis write its files anew."""
        with self._errors():
            pattern = re.sub(r"[][*?\\]", r"\\\g<0>", self._prefix) + ":draft:*"
            for draft in self._client.scan_iter(pattern, count=10_000):
                self._client.delete(draft)
            try:
                if self._once_idle().get("aof_enabled"):
                    self._client.bgrewriteaof()
                    self._expect_written("aof_last_bgrewrite_status")
                if self._may_have_dump():
                    self._client.bgsave()
                    self._expect_written("rdb_last_bgsave_status")
            except self._exceptions.ResponseError as error:
                raise _bytes_stay(str(error)) from None

    def _may_have_dump(self) -> bool:
        """One with no save points has a dump all the same once it has saved, or has started from one."""
        facts = self._once_idle()
        if facts.get("rdb_saves", 1) or facts.get("rdb_last_load_keys_loaded", 1):
            return True
        return bool(self._client.config_get("save").get("save"))

    def _expect_written(self, status: str) -> None:
        if self._once_idle().get(status) != "ok":
            raise _bytes_stay("its log says why")

    def _once_idle(self) -> dict[str, Any]:
        """What Redis says of its files, once it is writing none."""
        while any((facts := self._client.info("persistence")).get(name) for name in _WRITING):
            time.sleep(0.05)
        return dict(facts)

    def close(self) -> None:
        self._client.close()

    def _eviction_limit(self) -> int | None:
        """The memory at which Redis starts to evict keys that have no expiry, as the loaded ones have none."""
        memory = self._info("memory")
        policy = memory.get("maxmemory_policy", "")
        if not (memory.get("maxmemory") and policy.startswith("allkeys")):
            return None
        warnings.warn(
            f"Redis has maxmemory-policy {policy}, so it may evict a whole view when it is full. Set it to noeviction.",
            Warning,
            stacklevel=2,
        )
        return int(memory["maxmemory"])

    def _fill(self, load: Load, drafts: dict[str, str], limit: int | None) -> int:
        """Write one draft, keep the others from expiring meanwhile, and return its number of fields."""
        count = 1
        for batch in itertools.chain([[]], load.entries or ()):
            if limit:
                # Twice, since Redis holds the command as well as the data.
                needed = sum(2 * (len(key) + len(value)) + _FIELD_BYTES for key, value in batch)
                if self._info("memory")["used_memory"] + needed > limit:
                    raise OnlineError(
                        "Redis has no room for the load, and its maxmemory-policy would evict what is being served. "
                        "Give it more memory."
                    )
            pipeline = self._client.pipeline(transaction=True)
            pipeline.hset(drafts[load.identity], mapping={_REVISION: load.revision, **dict(batch)})
            for draft in drafts.values():
                pipeline.expire(draft, _DRAFT_SECONDS)
            pipeline.execute()
            count += len(batch)
        return count

    def _switch(self, loads: Sequence[Load], drafts: dict[str, str], counts: dict[str, int]) -> None:
        """Put the drafts in place, all or none.

        MULTI undoes nothing when one of its commands fails, so each cause of failure is ruled out first. WATCH then
        cancels the whole transaction if a draft is evicted, expires or is deleted after that.
        """
        with self._client.pipeline(transaction=True) as switch:
            switch.watch(*(drafts.get(load.identity) or self._hash(load.identity) for load in loads))
            self._watch_claim(switch)
            switch.hlen(self._views)  # an error if the key is no hash
            if any(switch.hlen(drafts[identity]) != count for identity, count in counts.items()):
                raise OnlineError(_DROPPED)
            if not all(switch.exists(self._hash(load.identity)) for load in loads if load.entries is None):
                raise OnlineError(_DROPPED)
            switch.multi()
            for identity, draft in drafts.items():
                live = self._hash(identity)
                switch.unlink(live).rename(draft, live).persist(live)  # RENAME alone would block to free the old one
            for load in loads:
                if load.changes is not None:
                    values = {key: value for key, value in load.changes.items() if value is not None}
                    switch.hset(self._hash(load.identity), mapping={_REVISION: load.revision, **values})
                    if removed := load.changes.keys() - values.keys():
                        switch.hdel(self._hash(load.identity), *removed)
                if load.view:
                    switch.hset(self._views, load.view, load.identity)
            try:
                switch.execute()
            except self._exceptions.WatchError:
                raise OnlineError(f"the load was interrupted, or {_DROPPED}") from None

    def _watch_claim(self, transaction: Any) -> None:
        """Have a transaction fail if a later writer, or another owner, has come in between."""
        transaction.watch(self._owner)
        owner, lease = transaction.hmget(self._owner, ["name", "lease"])
        if self._claimed and owner and owner.decode() != self._claimed[0]:
            raise NotOwnerError
        if self._claimed and owner and int(lease) > self._claimed[1]:
            raise LeaseLostError

    def _info(self, section: str) -> dict[str, Any]:
        try:
            return dict(self._client.info(section))
        except self._exceptions.ResponseError:  # a server's access rules may forbid INFO
            return {}

    def _hash(self, identity: str) -> str:
        return f"{self._prefix}:version:{identity}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        exceptions = self._exceptions
        try:
            yield
        except (exceptions.AskError, exceptions.ClusterDownError, exceptions.ClusterCrossSlotError) as error:
            raise OnlineError(_NO_CLUSTER) from error
        except exceptions.RedisError as error:
            if "cluster mode" in str(error):  # its answer to a URL with a database's number
                raise OnlineError(_NO_CLUSTER) from error
            raise OnlineError(f"the online store in Redis cannot be used: {error}") from error


def _bytes_stay(cause: str) -> OnlineError:
    return OnlineError(
        f"the rows are gone from Redis, but its own files still hold them, as it did not write those anew: {cause}. "
        "Let it save, and run this again."
    )
