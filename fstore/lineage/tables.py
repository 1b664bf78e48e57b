"""`fe_column_lineage`, `fe_explain` and `fe_audit`, as tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from fstore.api.errors import Error
from fstore.frontend.outline import Argument, TableRef
from fstore.frontend.tokens import Token
from fstore.lineage.audit import audit
from fstore.lineage.columns import Lineage
from fstore.lineage.explain import explain
from fstore.state.catalog import Version
from fstore.views.applying import NewRows
from fstore.views.session import Session

_TEXT, _NUMBER = pa.string(), pa.int64()


def answer(call: TableRef, version: Version, rows: NewRows | None, session: Session) -> pa.Table:
    """What a call of one of the three gives."""
    if call.name != "fe_explain":
        if rows is not None or call.named:
            raise Error(f"expected {call.name}(view).")
        return lineage_table(version, session) if call.name == "fe_column_lineage" else audit_table(version, session)
    match call.named:
        case [Argument(name=str(name), nodes=[Token(value=feature)])] if name.lower() == "feature" and rows:
            return explain_table(version, session, rows, feature)
    raise Error("expected fe_explain(view, rows, feature := 'name').")


def lineage_table(version: Version, session: Session) -> pa.Table:
    columns = dict.fromkeys(("feature", "source", "source_column", "role"), _TEXT)
    return _table(Lineage(version, session).rows(), **columns, operators=pa.list_(_TEXT))


def explain_table(version: Version, session: Session, rows: NewRows, feature: str) -> pa.Table:
    steps = explain(version, session, rows, feature)
    return _table(steps, row=_NUMBER, step=_NUMBER, expression=_TEXT, value=_TEXT, note=_TEXT)


def audit_table(version: Version, session: Session) -> pa.Table:
    return _table(map(vars, audit(version, session)), finding=_TEXT, feature=_TEXT, message=_TEXT)


def _table(rows: Iterable[Mapping[str, Any]], /, **columns: pa.DataType) -> pa.Table:
    return pa.Table.from_pylist(list(rows), pa.schema(columns))
