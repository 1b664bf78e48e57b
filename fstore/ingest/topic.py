"""A Kafka topic, read from offsets that fstore keeps. The broker's group only deals the partitions out."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from fstore.api.annotations import from_settings
from fstore.api.errors import Error, require
from fstore.files import Source
from fstore.files.variables import expanded, library_errors, scrubbed

Offsets = Mapping[int, int]
"""By partition, the offset of the next message."""
_MOST_MESSAGES = 2000
_POLL_SECONDS = 0.2
_FIXED = {
    "enable.auto.commit": False,
    "auto.offset.reset": "error",  # a message that retention has taken is never passed over in silence
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "partition.assignment.strategy": "range",
    "group.protocol": "classic",
}
"""The client's settings on which counting each message once depends."""
_DEFAULTS = {
    "session.timeout.ms": 10_000,  # how long a killed consumer's partitions wait
    "heartbeat.interval.ms": 1000,
    "topic.metadata.refresh.interval.ms": 30_000,  # how long a new partition does
    "fetch.queue.backoff.ms": 10,
    "enable.metrics.push": False,
    "log_level": 0,  # errors come through `error_cb`, without secrets
}


class BrokerError(Error):
    """The broker or the registry does not answer. No message is at fault, and waiting may help."""


@dataclass(frozen=True)
class KafkaSettings:
    """A source's `kafka`."""

    servers: str = ""
    topic: str = ""
    format: Literal["json", "debezium", "avro"] = "json"
    registry: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.servers and self.topic):
            raise Error('needs servers and a topic, as in kafka = { servers = "localhost:9092", topic = "payments" }.')
        if (self.format == "avro") != bool(self.registry):
            raise Error('format = "avro" and registry = "http://..." go together.')
        for name in dict(_flat(self.options)).keys() & {*_FIXED, "bootstrap.servers"}:
            raise Error(f"options cannot have {name}, which fstore sets itself. Remove it.")

    @classmethod
    def of(cls, source: Source) -> "KafkaSettings":
        place = f"fstore.toml, source {source.name}"
        if not (source.kafka and source.push):
            raise Error('needs push = true, and kafka = { servers = "...", topic = "..." }.').at(place)
        try:
            return from_settings(cls, expanded(source.kafka, source.secrets))
        except Error as error:
            raise Error(scrubbed(str(error), source.secrets)).at(f"{place}: kafka") from None


def _flat(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML makes nested tables of a name with dots, unless it is in quotes."""
    for name, value in options.items():
        yield from _flat(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [(prefix + name, value)]


class Topic:
    def __init__(
        self, settings: KafkaSettings, group: str, on_error: Callable[[str], None] = lambda said: None
    ) -> None:
        """`on_error` is told of faults from which the client recovers by itself, such as a broker that went away."""
        self.name, self._on_error = settings.topic, on_error
        self._kafka = require("confluent_kafka", "kafka")
        self._options = {**_DEFAULTS, "group.id": group, **dict(_flat(settings.options))}
        self._options |= {**_FIXED, "bootstrap.servers": settings.servers}
        with library_errors("set up the Kafka client", self._options):
            self._client = self._kafka.Consumer(self._options | {"error_cb": self._report})
        self._unread: set[int] | None = None
        """The partitions of this consumer whose end it has not reached. None until the group has dealt them out."""
        self._last_message = time.monotonic()

    def close(self) -> None:
        self._client.close()

    def extents(self, seconds: float) -> dict[int, tuple[int, int]]:
        """By partition, the first offset that the broker still has, and the one after its last."""
        with self._asking():
            found = self._client.list_topics(self.name, timeout=seconds).topics[self.name]
            if found.error:
                raise self._kafka.KafkaException(found.error)
            return {
                number: self._client.get_watermark_offsets(self._kafka.TopicPartition(self.name, number), seconds)
                for number in sorted(found.partitions)
            }

    def join(self, stored: Callable[[], Offsets]) -> None:
        """Share the partitions with the group. Each is read from its stored offset, and a new one from 0."""

        def assigned(client: Any, partitions: Sequence[Any]) -> None:
            offsets = stored()
            for partition in partitions:
                partition.offset = offsets.get(partition.partition, 0)
            client.assign(partitions)
            self._unread, self._last_message = {partition.partition for partition in partitions}, time.monotonic()

        def revoked(client: Any, partitions: Sequence[Any]) -> None:
            self._unread = None

        self._client.subscribe([self.name], on_assign=assigned, on_revoke=revoked, on_lost=revoked)

    def read(self) -> tuple[list[Any], dict[int, int]]:
        """The messages that are waiting, and the offsets after them. A quiet topic waits for no batch to fill."""
        codes, messages, offsets = self._kafka.KafkaError, [], dict[int, int]()
        first = self._client.poll(_POLL_SECONDS)
        for message in [] if first is None else [first, *self._client.consume(_MOST_MESSAGES - 1, 0)]:
            error, partition, offset = message.error(), message.partition(), message.offset()
            if error is None:
                if offset >= offsets.get(partition, 0):  # a rebalance in between reads some again
                    messages.append(message)
                    offsets[partition] = offset + 1
                    if self._unread is not None:
                        self._unread.add(partition)
            elif error.code() == codes._PARTITION_EOF:  # past any aborted messages, and transactions' markers
                offsets[partition] = max(offset, offsets.get(partition, 0))
                if self._unread is not None:
                    self._unread.discard(partition)
            elif error.code() == codes._AUTO_OFFSET_RESET:
                raise gap(self.name, partition)
            else:
                self._report(error)
        if messages:
            self._last_message = time.monotonic()
        return messages, offsets

    @property
    def is_at_end(self) -> bool:
        return self._unread == set()

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self._last_message

    def _report(self, error: Any) -> None:
        said = f"Kafka says of {self.name}: {scrubbed(error.str(), self._options).rstrip('.')}."
        if error.fatal():
            raise Error(said)
        self._on_error(said)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except self._kafka.KafkaException as error:
            cause = scrubbed(error.args[0].str(), self._options).rstrip(".")
            raise BrokerError(f"cannot read the topic {self.name}: {cause}.") from None


def gap(topic: str, partition: int) -> Error:
    return Error(
        f"partition {partition} of {topic} no longer has the next message: retention has passed it, or the topic was "
        "made anew. Put the missing rows into the source in another way, and go on with: fstore consume --skip-gap"
    )


def lag(settings: KafkaSettings, stored: Offsets, seconds: float) -> int:
    """How many of the topic's messages are not stored yet. The broker is asked, since a dead consumer would not say."""
    with closing(Topic(settings, "fstore-status")) as topic:
        extents = topic.extents(seconds)
    return sum(max(end - stored.get(partition, first), 0) for partition, (first, end) in extents.items())
