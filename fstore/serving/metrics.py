"""What `/metrics` shows: counts over all workers, and the store's state at that moment."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import prometheus_client as prometheus
from prometheus_client import multiprocess, values
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fstore.api.errors import Error
from fstore.serving.answers import Reply
from fstore.serving.status import Gauges

_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_GAUGES = {
    "alias_servable": ("1 if the alias can be served, else 0", "alias"),
    "data_age_seconds": ("Time since the newest row online", "version"),
    "last_load_timestamp_seconds": ("When the run whose rows are online ended", "version"),
    "journal_lag_rows": ("Pushed rows that are not online yet", "version"),
    "journal_lag_seconds": ("Time since the oldest pushed row that is not online yet", "version"),
    "consumer_lag_messages": ("Messages of the topic that are not stored yet", "source"),
    "rejected_messages": ("Messages in fe_rejected", "source"),
    "last_rejected_timestamp_seconds": ("When a message was last rejected", "source"),
    "broker_up": ("1 if the source's broker answered, else 0", "source"),
    "store_up": ("1 if the catalogue and the online store answered, else 0",),
}


def share_through(folder: str) -> None:
    """Count in files from now on. Those of a dead worker stay, so that no counter falls."""
    os.environ[_FOLDER_VARIABLE] = folder
    values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self, gauges: Gauges) -> None:
        self._state, self._registry = _State(gauges), prometheus.CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"fstore_{name}", meaning, labels, registry=self._registry)

        buckets = [2**n / 16000 for n in range(16)]
        seconds = prometheus.Histogram(
            "fstore_request_seconds", "Time to answer", ["route"], buckets=buckets, registry=self._registry
        )
        self._seconds = lru_cache(seconds.labels)
        self._rows = lru_cache(4096)(counter("rows", "Rows answered", "route", "version", "status").labels)
        self._lookups = lru_cache(4096)(counter("lookups", "Lookups in the online store", "version", "status").labels)
        self.requests = lru_cache(4096)(counter("requests", "Requests answered", "route", "code").labels)
        self.pushed_rows = counter("pushed_rows", "Rows pushed", "source")
        self.log_rows = counter("log_rows", "Served rows recorded")
        self.log_dropped_rows = counter("log_dropped_rows", "Served rows dropped from the log", "cause")

    def count_reply(self, route: str, reply: Reply, seconds: float) -> None:
        self._seconds(route).observe(seconds)
        self.requests(route, 200).inc()
        for status in set(reply["status"]):
            self._rows(route, reply["version"], status).inc(count := reply["status"].count(status))
            if "lookups" not in reply:
                self._lookups(reply["version"], status).inc(count)
        looked = [(one["version"], one["status"]) for row in reply.get("lookups", ()) for one in row]
        for labels in set(looked):
            self._lookups(*labels).inc(looked.count(labels))

    def text(self) -> bytes:
        counts = self._registry
        if _FOLDER_VARIABLE in os.environ:
            multiprocess.MultiProcessCollector(counts := prometheus.CollectorRegistry())  # type: ignore[no-untyped-call]
        return prometheus.generate_latest(counts) + prometheus.generate_latest(self._state)


class _State(Collector):
    def __init__(self, gauges: Gauges) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[Metric]:
        families = {
            name: GaugeMetricFamily(f"fstore_{name}", meaning, labels=labels)
            for name, (meaning, *labels) in _GAUGES.items()
        }
        is_up = False
        with suppress(Error):  # the other metrics matter most when something is broken
            for name, label, value in self._values():
                if value is not None:
                    families[name].add_metric([label], value)
            is_up = True
        families["store_up"].add_metric([], is_up)
        yield from families.values()

    def _values(self) -> Iterator[tuple[str, str, float | None]]:
        for alias in self._gauges.aliases():
            yield "alias_servable", alias.alias, alias.fault is None
        for version in self._gauges.served():
            yield "data_age_seconds", version.ref, self._gauges.age(version)
        for one in self._gauges.online():  # from here on, the catalogue's database is needed
            yield "last_load_timestamp_seconds", one.version, one.loaded_at.timestamp() if one.loaded_at else None
            yield "journal_lag_rows", one.version, one.rows_behind
            yield "journal_lag_seconds", one.version, one.seconds_behind
        for topic in map(self._gauges.topic, self._gauges.sources()):
            last = topic.last_rejected_at
            yield "broker_up", topic.source, topic.fault is None
            yield "consumer_lag_messages", topic.source, topic.waiting
            yield "rejected_messages", topic.source, topic.rejected
            yield "last_rejected_timestamp_seconds", topic.source, last.timestamp() if last else None
