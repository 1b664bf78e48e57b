"""The catalogue as tables."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from fstore.api.quoting import literal
from fstore.engine.parameters import parameters_of
from fstore.engine.registry import kind_of
from fstore.state.catalog import Version, plain, snapshots
from fstore.state.catalog.promotions import history
from fstore.state.journal import Journal
from fstore.views.session import Session

_TEXT, _NUMBER, _MOMENT, _NAMES = pa.string(), pa.int64(), pa.timestamp("us", "UTC"), pa.list_(pa.string())


def _table(rows: Iterable[tuple[Any, ...]], /, **columns: pa.DataType) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in rows], pa.schema(columns))


def state(version: Version) -> pa.Table:
    rows = [
        (
            call.operator,
            ", ".join(call.inputs),
            name + (f"[{', '.join(map(literal, key))}]" if key else ""),
            plain.to_json(value),
        )
        for call in version.calls
        for key, fields in (([], call.state or {}), *call.groups)
        for name, value in fields.items()
    ]
    return _table(rows, operator=_TEXT, input=_TEXT, name=_TEXT, value=_TEXT)


def rejected(source: str, journal: Journal) -> pa.Table:
    """A message is shown as text, with escapes for the bytes that are none."""
    rows = [
        (one.partition, one.offset, bytes(one.message).decode(errors="backslashreplace"), one.reason, one.rejected_at)
        for one in journal.rejected(source).values()
    ]
    return _table(rows, partition=_NUMBER, offset=_NUMBER, message=_TEXT, reason=_TEXT, rejected_at=_MOMENT)


def operators(session: Session) -> pa.Table:
    registry = session.registry
    rows = [
        (
            name,
            kind_of(operator),
            (inspect.getdoc(operator) or "").partition("\n")[0],
            [str(p) for p in parameters_of(operator).values()],
            registry.plugins[name],
        )
        for name, operator in sorted(registry.operators.items())
    ]
    return _table(rows, name=_TEXT, kind=_TEXT, summary=_TEXT, parameters=_NAMES, plugin=_TEXT)


def versions(session: Session) -> pa.Table:
    catalog = session.catalog
    rows = [
        (
            v.view,
            v.number,
            v.ref,
            v is catalog.current(v.view),
            catalog.aliases_of(v),
            v.created_at,
            v.features,
            v.label,
            v.all_rows,
            v.sql.strip(),
        )
        for v in catalog.versions()
    ]
    return _table(
        rows,
        view=_TEXT,
        version=_NUMBER,
        ref=_TEXT,
        current=pa.bool_(),
        aliases=_NAMES,
        created_at=_MOMENT,
        features=_NAMES,
        label=_TEXT,
        all_rows=pa.bool_(),
        sql=_TEXT,
    )


def runs(session: Session) -> pa.Table:
    rows = [
        (r.id, r.view, r.version, r.kind, r.status, r.started_at, r.finished_at, r.rows, r.message, r.rows_computed)
        for r in session.catalog.runs()
    ]
    return _table(
        rows,
        id=_NUMBER,
        view=_TEXT,
        version=_NUMBER,
        kind=_TEXT,
        status=_TEXT,
        started_at=_MOMENT,
        finished_at=_MOMENT,
        rows=_NUMBER,
        message=_TEXT,
        rows_computed=_NUMBER,
    )


def promotions(session: Session) -> pa.Table:
    rows = map(dataclasses.astuple, history(session.catalog))
    return _table(rows, view=_TEXT, alias=_TEXT, version=_NUMBER, previous=_NUMBER, kind=_TEXT, promoted_at=_MOMENT)


def lineage(session: Session) -> pa.Table:
    rows = []
    for version in session.catalog.versions():
        for record in version.inputs:
            upstream = session.versions.pinned(record.upstream) if record.upstream else None
            kind = "source" if record.kind == "table" and record.source else record.kind
            rows.append(
                (
                    version.view,
                    version.number,
                    upstream.view if upstream else record.name,
                    kind,
                    upstream and upstream.number,
                )
            )
    return _table(
        dict.fromkeys(rows), view=_TEXT, version=_NUMBER, upstream=_TEXT, kind=_TEXT, upstream_version=_NUMBER
    )


TABLES: dict[str, Callable[[Session], pa.Table]] = {
    "fe_operators": operators,
    "fe_versions": versions,
    "fe_runs": runs,
    "fe_promotions": promotions,
    "fe_lineage": lineage,
    "fe_snapshots": lambda session: snapshots.table(session.catalog),
}
