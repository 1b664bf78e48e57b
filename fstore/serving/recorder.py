"""Recording a share of the rows that are served. A request only adds to a queue, which a thread writes out."""

import json
import logging
import random
import threading
import time
from collections import deque
from collections.abc import Sequence

from prometheus_client import Counter

from fstore.files.pushed import to_json
from fstore.serving.applier import Answer
from fstore.serving.compiled import CompiledVersion
from fstore.serving.limits import ServeSettings
from fstore.state.served import Served, ServedLog
from fstore.values import Row
from fstore.values.fields import in_lower_case

_MOST_WAITING = 20_000
_WAIT_SECONDS = 0.2
_log = logging.getLogger("fstore.server")


class Recorder:
    def __init__(self, log: ServedLog, limits: ServeSettings, recorded: Counter, dropped: Counter) -> None:
        self._served, self._share, self._most_bytes = log, limits.log, limits.log_megabytes * 1e6
        self._waiting: deque[tuple[int, CompiledVersion, Row, Answer]] = deque()
        self._recorded, self._is_closed = recorded, threading.Event()
        self._dropped = {cause: dropped.labels(cause) for cause in ("queue_full", "write_failed", "log_full")}
        self._thread = threading.Thread(target=self._run, name="fstore-log", daemon=True)
        self._thread.start()

    def add(self, compiled: CompiledVersion, rows: Sequence[Row], answers: Sequence[Answer]) -> None:
        now = time.time_ns() // 1000
        for row, answer in zip(rows, answers, strict=True):
            if answer[0] is None or random.random() >= self._share:
                continue
            if len(self._waiting) < _MOST_WAITING:
                self._waiting.append((now, compiled, row, answer))
            else:
                self._drop("queue_full", 1)

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_closed.wait(_WAIT_SECONDS):
            self._write()
        self._write()

    def _write(self) -> None:
        taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if taken:
                self._drop("log_full", self._served.add([_record(*one) for one in taken], self._most_bytes))
                self._recorded.inc(len(taken))
        except Exception as error:  # such as a full disk, which must not stop the server or this thread
            self._drop("write_failed", len(taken))
            _log.error("%d served rows were not recorded: %s", len(taken), error)

    def _drop(self, cause: str, count: int) -> None:
        self._dropped[cause].inc(count)


def _record(at: int, compiled: CompiledVersion, row: Row, answer: Answer) -> Served:
    """Fields that are no columns of the source are left out."""
    features, looked = answer
    known = set(map(str.lower, compiled.columns))
    request = {name: value for name, value in in_lower_case(row).items() if name in known}
    statuses = json.dumps({one.version: one.status for one in looked})
    return Served(at, compiled.version.identity, to_json(request), to_json(in_lower_case(features)), statuses)
