"""The Push workload fed from librdkafka's mock broker, beside pushing the same rows and beside a bare consumer."""

import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

from confluent_kafka import Consumer, Producer

import fstore
from benchmarks.harness import Result, at_most
from benchmarks.push import CARDS, START, Rows, payments, project
from fstore.ingest.topic import Topic

MESSAGES, BATCH, RATE = 100_000, 1000, 200
_QUIET = {"enable.metrics.push": False, "log_level": 0}
_FETCH_WAIT = 1
"""In milliseconds. A real broker answers a fetch as soon as it has a message, and the mock waits this out."""


def run(repeats: int) -> Iterator[Result]:
    rows = list(itertools.islice(payments(), MESSAGES))
    with closing(Producer({"test.mock.num.brokers": 1, "linger.ms": 0, **_QUIET})) as producer:
        [broker] = producer.list_topics(timeout=60).brokers.values()
        servers = f"{broker.host}:{broker.port}"
        yield _delay(producer, servers, rows[: RATE * repeats])
        with closing(Producer({"bootstrap.servers": servers, "linger.ms": 100, **_QUIET})) as in_bulk:
            for row in rows:
                in_bulk.produce("all", json.dumps(row), str(row["card"]))
            in_bulk.flush()
        times = [(_consumed(_loaded(servers, "all")), _pushed(_loaded(servers, "all"), rows)) for _ in range(repeats)]
    yield at_most("Stream", "store.push", *map(statistics.median, zip(*times, strict=True)), 1.3)


def _loaded(servers: str, topic: str) -> Path:
    kafka = f'{{ servers = "{servers}", topic = "{topic}", options = {{ fetch.wait.max.ms = {_FETCH_WAIT} }} }}'
    with fstore.connect(folder := project("stream", f", kafka = {kafka}")) as store:
        store.materialize(online=True, as_of=START)
    return folder


def _consumed(folder: Path) -> float:
    """From the moment at which the group has dealt out the partitions, which the mock puts off for seconds."""
    dealt, join = [], Topic.join

    def timed_join(topic: Topic, stored: Callable[[], Any]) -> None:
        join(topic, lambda: (dealt.append(time.perf_counter()), stored())[1])

    with fstore.connect(folder) as store, patch.object(Topic, "join", timed_join):
        done = store.consume("payments", until_idle=0)
        assert (done.messages, done.rejected) == (MESSAGES, 0)
        return time.perf_counter() - dealt[0]


def _pushed(folder: Path, rows: Rows) -> float:
    with fstore.connect(folder) as store:
        store.push("payments", [])
        started = time.perf_counter()
        for start in range(0, len(rows), BATCH):
            store.push("payments", rows[start : start + BATCH])
        return time.perf_counter() - started


def _delay(producer: Producer, servers: str, rows: Rows) -> Result:
    rows = [row | {"card": CARDS + number, "paid_at": str(START)} for number, row in enumerate(rows)]
    producer.list_topics("bare", timeout=60), producer.list_topics("slow", timeout=60)
    options = {"group.id": "bare", "auto.offset.reset": "earliest", "fetch.wait.max.ms": _FETCH_WAIT, **_QUIET}
    with closing(Consumer({"bootstrap.servers": servers, **options})) as bare:
        bare.subscribe(["bare"])
        alone = _paced(rows, lambda row: (producer.produce("bare", json.dumps(row)), bare.poll(60)))
    with fstore.connect(_loaded(servers, "slow")) as store:
        push = _paced(rows, lambda row: store.push("payments", [row]))
    command = [sys.executable, "-m", "fstore", "-p", folder := _loaded(servers, "slow"), "consume", "payments"]
    with fstore.connect(folder) as store, subprocess.Popen(command, stderr=subprocess.DEVNULL) as consumer:

        def until_seen(row: dict[str, Any]) -> None:
            producer.produce("slow", json.dumps(row))
            while not store.online("by_card", [row], as_of="2025-01-01T00:01")[0]["n_1h"]:
                assert consumer.poll() is None
                time.sleep(0.0001)

        try:
            ours = _paced(rows, until_seen)
        finally:
            consumer.terminate()
    return at_most("Stream, delay", "a bare consumer and one push", ours, alone + push, 2)


def _paced(rows: Rows, send: Callable[[dict[str, Any]], object]) -> float:
    """The median seconds that a row takes, when `RATE` a second are sent."""
    seconds = []
    for row in rows:
        started = time.perf_counter()
        send(row)
        seconds.append(time.perf_counter() - started)
        time.sleep(max(1 / RATE - seconds[-1], 0))
    return statistics.median(seconds)
