"""Pushing a topic's messages. Their offsets are stored in the same transaction, so each counts once."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import xxhash

from fstore import logs
from fstore.api.errors import Error, printable
from fstore.api.memory import without_collecting
from fstore.ingest.messages import Decoder, MessageChange
from fstore.ingest.pusher import Pusher
from fstore.ingest.topic import BrokerError, KafkaSettings, Offsets, Topic, gap
from fstore.online.backend import NotOwnerError, OnlineError
from fstore.online.reader import Online
from fstore.state.journal import Consumed, OffsetsMovedError, Rejected
from fstore.state.storage import StorageError

T = TypeVar("T")
_PASSING = (StorageError, OnlineError, BrokerError)
_RETRY_SECONDS = 0.5
_BROKER_SECONDS = 5.0
_PATIENCE_SECONDS = 60.0
"""How long a consumer that is to end when idle waits for a server. Any other waits for ever."""


@dataclass
class Consumption:
    """What one consumer stored."""

    source: str
    messages: int = 0
    rejected: int = 0
    """Those of the messages that are in `fe_rejected`."""


@dataclass(slots=True)
class _Read:
    partition: int
    offset: int
    message: Any
    change: MessageChange | Error
    """What the message asks for, or why it is rejected."""


class _StoppedError(Exception):
    pass


class Consumer:
    def __init__(self, online: Online, name: str, max_bytes: int, most_rejected_bytes: float) -> None:
        self._session, self._pusher = online.session, Pusher(online)
        source = self._pusher.source(name)
        self._name, self._settings = name.lower(), KafkaSettings.of(source)
        self._decoder = Decoder(self._settings, source.options.get("key", ()), max_bytes)
        self._max_bytes, self._most_rejected_bytes = max_bytes, most_rejected_bytes
        self._done = Consumption(str(source.name))
        self._reached: Offsets = {}
        self._said: set[str] = set()
        self._is_behind_online = False
        self._stop, self._patience = threading.Event(), float("inf")

    def run(self, until_idle: float | None, skip_gap: bool, stop: threading.Event | None) -> Consumption:
        self._stop = stop or self._stop
        self._patience = self._patience if until_idle is None else _PATIENCE_SECONDS
        with (
            suppress(_StoppedError),
            closing(Topic(self._settings, self._patiently(self._group), self._say)) as topic,
        ):
            extents = partial(topic.extents, min(_BROKER_SECONDS, self._patience))
            self._patiently(lambda: self._start(extents, skip_gap))
            topic.join(lambda: self._patiently(self._offsets))
            while not self._stop.is_set():
                self._patiently(partial(self._take, *topic.read()))
                if until_idle is not None and topic.quiet_seconds >= until_idle + self._patience * (
                    not topic.is_at_end
                ):
                    self._patiently(extents)  # a broker that is gone is quiet too
                    if topic.is_at_end:
                        break
        return self._done

    def _group(self) -> str:
        """One for each catalogue, environment and source, since each of them needs every message."""
        owner = f"{self._session.catalog.owner_name()} {self._session.project.env}"
        return f"fstore-{self._name}-{xxhash.xxh3_64_hexdigest(owner.encode())}"

    def _start(self, extents: Callable[[], Mapping[int, tuple[int, int]]], skip_gap: bool) -> None:
        """The first time, note where each partition starts. After that, a later start is a gap."""
        stored, firsts, gaps = self._offsets(), {}, []
        for partition, (first, end) in extents().items():
            wanted = stored.get(partition, 0 if stored else first)
            if not first <= wanted <= end:
                if not skip_gap:
                    raise gap(self._settings.topic, partition)
                reason = f"it was gone from the topic, and --skip-gap went on from offset {first}."
                gaps.append(Rejected(time.time_ns() // 1000, partition, wanted, b"", reason))
            if partition not in stored or not first <= wanted <= end:
                firsts[partition] = first
        self._push([], stored, firsts, gaps)
        self._reached = {}

    def _offsets(self) -> Offsets:
        stored = self._session.journal.offsets(self._name, self._settings.topic)
        if any(stored.get(partition, 0) < offset for partition, offset in self._reached.items()):
            raise Error(f"the offsets of {self._name} have gone back, as after a restore. Start the consumer again.")
        self._reached = stored
        return stored

    def _take(self, messages: Sequence[Any], ends: Offsets) -> None:
        if ends:
            with without_collecting():
                self._store(list(map(self._decoded, messages)), ends)
        elif self._is_behind_online:
            self._push([], {}, {}, [])

    def _decoded(self, message: Any) -> _Read:
        change: MessageChange | Error
        try:
            change = self._decoder.change(message.key(), message.value())
        except BrokerError:
            raise
        except Error as error:
            change = error
        return _Read(message.partition(), message.offset(), message, change)

    def _store(self, batch: Sequence[_Read], ends: Offsets) -> None:
        """Store what no consumer has yet. A batch that is refused is halved, until each bad message stands alone."""
        stored = self._offsets()
        batch = [one for one in batch if one.offset >= stored.get(one.partition, 0)]
        after = {one.partition: one.offset + 1 for one in batch}
        after |= {partition: end for partition, end in ends.items() if end > stored.get(partition, 0)}
        changes = [one.change for one in batch if not isinstance(one.change, Error)]
        rejected = [self._rejected(one) for one in batch if isinstance(one.change, Error)]
        try:
            if after:
                self._push(changes, stored, after, rejected)
        except (*_PASSING, OffsetsMovedError, NotOwnerError):
            raise
        except Error as error:
            if not changes:  # so a fault that is no message's ends the consumer, and rejects nothing
                raise
            if len(batch) == 1:
                return self._store([replace(batch[0], change=error)], ends)
            self._store(batch[: len(batch) // 2], {})
            return self._store(batch[len(batch) // 2 :], ends)
        self._done.messages += len(batch)
        self._done.rejected += len(rejected)
        for one in rejected:
            logs.event("rejected", source=self._done.source, partition=one.partition, offset=one.offset)
        return None

    def _rejected(self, read: _Read) -> Rejected:
        reason = str(read.change).removeprefix(f"nothing was pushed to {self._done.source}: ")
        reason = printable(reason.replace("rows[0]", "it", 1)).replace("\0", "\\0")
        content = self._decoder.readable(read.message.value() or read.message.key() or b"")
        return Rejected(time.time_ns() // 1000, read.partition, read.offset, content[: self._max_bytes], reason)

    def _push(self, changes: Sequence[Any], stored: Offsets, after: Offsets, rejected: Sequence[Rejected]) -> None:
        before = {partition: stored.get(partition) for partition in after}
        consumed = Consumed(self._settings.topic, before, after, rejected, self._most_rejected_bytes)
        behind = self._pusher.push(self._name, changes, consumed).behind
        self._is_behind_online = bool(behind)
        if not behind:
            self._said.clear()
        for ref in behind:  # the reason may quote a row, which no log does
            self._say(f"the rows are stored, and {ref} is behind online until it can catch up. See: fstore status")

    def _patiently(self, work: Callable[[], T]) -> T:
        started = time.monotonic()
        while True:
            try:
                return work()
            except OffsetsMovedError:
                continue
            except _PASSING as error:
                if time.monotonic() - started >= self._patience:
                    raise
                self._say(f"{error} The consumer waits, and loses nothing.")
            if self._stop.wait(_RETRY_SECONDS):
                raise _StoppedError

    def _say(self, message: str) -> None:
        """Once, until rows have been stored again."""
        if message not in self._said:
            self._said.add(message)
            logs.logger.warning("%s", message, extra={"fields": {"source": self._done.source}})
