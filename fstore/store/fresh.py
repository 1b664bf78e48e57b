"""The calls that keep features fresh, and check what was served."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import duckdb

from fstore.store.base import Base, after_edits, locked

if TYPE_CHECKING:
    import threading

    from fstore.ingest.consumer import Consumption
    from fstore.ingest.following import Pushed
    from fstore.serving.status import Status


class Fresh(Base):
    @locked
    def push(self, source: str, rows: Any) -> Pushed:
        """Add a list of dicts, a frame or a file to a source with `push = true`, and update the online store.

        The rows are stored, all or none, before it returns. With no rows, it only lets the online store catch up.
        """
        self._notice_permission(source)
        return self._pusher.push(source, rows)

    @locked
    def delete(self, source: str, keys: Any) -> Pushed:
        """Remove the rows of these keys from a source with `push = true`, offline and online."""
        self._notice_permission(source)
        return self._pusher.delete(source, keys)

    def consume(
        self,
        source: str,
        *,
        until_idle: float | None = None,
        skip_gap: bool = False,
        stop: threading.Event | None = None,
    ) -> Consumption:
        """Push the messages of a source's topic, until `stop` is set or none has come for `until_idle` seconds.

        With `skip_gap`, it goes on though retention has taken messages that were never stored.
        """
        from fstore.ingest.consumer import Consumer
        from fstore.serving.limits import ServeSettings

        with self._session.lock:
            self._notice_edits()
            limits = ServeSettings.of(self._session.project)
            consumer = Consumer(self._applier.online, source, limits.max_bytes, limits.log_megabytes * 1e6)
        return consumer.run(until_idle, skip_gap, stop)

    @after_edits
    def status(self) -> Status:
        """Whether each alias can be served, how fresh it is, what lags and what failed last. See its `problems`."""
        from fstore.serving.answers import Answers
        from fstore.serving.status import status

        return status(Answers(self._session, self._applier))

    def _notice_permission(self, source: str) -> None:
        known = self._session.project.sources.get(source.lower())
        if known is None or not known.push:  # fstore.toml may have been edited to allow it
            self._notice_edits()

    @after_edits
    def skew(self, ref: str) -> duckdb.DuckDBPyRelation:
        """For each feature, how many of the recorded served rows come out otherwise offline, and why."""
        from fstore.monitoring.skew import skew_table

        return self._session.database.connection.from_arrow(skew_table(ref, self._session))
