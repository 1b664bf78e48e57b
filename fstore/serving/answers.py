"""What the server says to a request, apart from HTTP."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from fstore.api.errors import Error
from fstore.catalog import Version
from fstore.engine.database import errors_at
from fstore.serving.applier import Applier
from fstore.serving.backend import OnlineError
from fstore.serving.online import Looked
from fstore.serving.prepared import Prepared
from fstore.views.session import Session

Row = dict[str, Any]
_WORST_FIRST = ("not_found", "not_yet_known", "expired", "found")


class UnknownViewError(Error):
    pass


class Answers:
    """It serves one thread at a time."""

    def __init__(self, session: Session) -> None:
        self.session, self.applier = session, Applier(session, remote=True)

    def features(self, ref: str, keys: Sequence[Row], as_of: Any) -> dict[str, Any]:
        keys = _with_bytes(keys, self._version(ref).columns)
        version, rows, statuses = self.applier.online.read(ref, keys, as_of)
        return {"version": version.ref, "rows": rows, "status": statuses}

    def apply(self, ref: str, rows: Sequence[Row]) -> dict[str, Any]:
        version = self._version(ref) if "@" in ref else self._ready(self._version(ref))
        prepared = self.applier.prepared(version, online=True)
        rows = _with_bytes(rows, prepared.columns)
        for number, row in enumerate(rows):
            given = set(map(str.lower, row))
            for name in prepared.required:
                if name.lower() not in given:
                    raise Error(f"rows[{number}] has no field {name}. If its value is missing, send null.").at(
                        version.ref
                    )
        with errors_at(version.ref):
            answered = self.applier.from_one_load(prepared.bound, lambda: self._all(prepared, rows) if rows else [])
        return {
            "version": version.ref,
            "rows": [row for row, _ in answered],
            "status": [
                "filtered"
                if row is None
                else min((one.status for one in looked), key=_WORST_FIRST.index, default="found")
                for row, looked in answered
            ],
            "lookups": [[one._asdict() for one in looked] for _, looked in answered],
        }

    def _all(self, prepared: Prepared, rows: Sequence[Row]) -> list[tuple[Row | None, list[Looked]]]:
        is_remote = self.applier.online.backend.is_remote and self.applier.looked_up(prepared.bound)
        if is_remote and len(rows) > 1 and _joins_rows(prepared):
            self._run(prepared, rows)  # each row will be run alone, so first fetch all their keys together
        return self._each(prepared, rows)

    def _each(self, prepared: Prepared, rows: Sequence[Row]) -> list[tuple[Row | None, list[Looked]]]:
        """Each row's result and lookups. A batch is halved until its results can be paired with its rows."""
        if len(rows) == 1 or not _joins_rows(prepared):
            results, logs = self._run(prepared, rows)
            if len(results) == len(rows) and all(len(log) == len(rows) for log in logs):
                return [(row, [log[at] for log in logs]) for at, row in enumerate(results)]
            if len(rows) == 1 and len(results) > 1:
                raise Error(f"gives {len(results):,} rows for one, so it cannot be served. Use fstore apply.")
            if len(rows) == 1:
                return [(next(iter(results), None), [log[-1] for log in logs])]
        return self._each(prepared, rows[: len(rows) // 2]) + self._each(prepared, rows[len(rows) // 2 :])

    def _run(self, prepared: Prepared, rows: Sequence[Row]) -> tuple[list[Row], list[list[Looked]]]:
        database, version, log = self.session.database, prepared.bound.version, self.applier.online.log
        with database.resources.holding():
            statement = prepared.statement(rows) or self.applier.bound(version, list(rows), {}, online=True).sql
            log.clear()
            results = database.rows(statement)
        return [dict(zip(version.columns, row, strict=True)) for row in results], list(log.values())

    def _version(self, ref: str) -> Version:
        if not self.session.catalog.has_versions(view := ref.partition("@")[0]):
            raise UnknownViewError(f"no view named {view} has been fitted.")
        try:
            return self.session.catalog.version(ref)
        except Error as error:
            raise UnknownViewError(*error.args) from None

    def _ready(self, current: Version) -> Version:
        """The current version or, while the views that it joins are still being loaded, the last one published."""
        if not (lacking := self._lacking(current)):
            return current
        runs = (run for run in reversed(self.session.catalog.runs()) if run.view == current.view.lower() and run.path)
        for ref in dict.fromkeys(run.ref for run in runs if run.status != "failed"):
            if not self._lacking(earlier := self.session.catalog.version(ref)):
                return earlier
        raise lacking

    def _lacking(self, version: Version) -> OnlineError | None:
        try:
            self.applier.online.stamps(self.applier.looked_up(self.applier.prepared(version, online=True).bound))
        except OnlineError as error:
            return error
        return None


def _joins_rows(prepared: Prepared) -> bool:
    return bool(prepared.bound.flow().multiplied_by)


def _with_bytes(rows: Sequence[Row], columns: Mapping[str, str]) -> Sequence[Row]:
    """JSON has no bytes, so a BLOB comes as base64, in either alphabet."""
    blobs = {name.lower() for name, type in columns.items() if type == "BLOB"}

    def decoded(name: str, value: Any) -> Any:
        try:
            return (
                base64.b64decode(value, "-_", validate=True) if name.lower() in blobs and value is not None else value
            )
        except (ValueError, TypeError):
            raise Error(f"{name} holds bytes, so it must be base64 text, not {value!r:.80}.") from None

    return [{name: decoded(name, value) for name, value in row.items()} for row in rows] if blobs else rows
