"""The log of served rows, as tables."""

from collections.abc import Sequence

import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.engine.database import Database
from fstore.files.pushed import field_text
from fstore.state.catalog import Version
from fstore.state.served import Served
from fstore.views.applying import main_records
from fstore.views.conform import conform
from fstore.views.fitting import stored
from fstore.views.session import Session

_SCHEMA = pa.schema([("served_at", pa.timestamp("us", "UTC")), *((name, pa.string()) for name in Served._fields[1:])])


def served_by_version(ref: str, session: Session) -> list[tuple[Version, list[Served]]]:
    """The rows of the version that `ref` names or, for a bare name, of each of the view's versions."""
    named = stored(ref, session)
    versions = [named] if "@" in ref else session.catalog.versions(named.view)
    return [(version, rows) for version in versions if (rows := session.served.of_version(version.identity))]


def recorded(ref: str, session: Session) -> list[tuple[Version, list[Served]]]:
    """As `served_by_version`, and an error if there are none, since that must not pass for a clean result."""
    if not (found := served_by_version(ref, session)):
        raise Error(f"no served rows of {ref} are recorded. Set log = 0.1 under [serve] in fstore.toml, and serve it.")
    return found


def served_table(ref: str, session: Session) -> pa.Table:
    """What `fe_served` gives."""
    selects = [
        f"""SELECT served_at, {literal(version.ref)} AS version, request, {feature_items(version)}
            FROM {staged(rows, session.database)}"""
        for version, rows in served_by_version(ref, session) or [(stored(ref, session), [])]
    ]
    query = " UNION ALL BY NAME ".join(f"(FROM ({select}))" for select in selects)
    return session.database.connection.sql(f"FROM ({query}) ORDER BY 1").to_arrow_table()


def last_requests(ref: str, session: Session) -> tuple[str, pa.Table]:
    """Of the versions that `ref` names, the one that was last served, and its recorded requests."""
    version, rows = max(recorded(ref, session), key=lambda one: one[1][-1].served_at)
    return version.ref, session.database.connection.sql(requests(version, rows, session)).to_arrow_table()


def staged(rows: Sequence[Served], database: Database) -> str:
    """A table with the fields of `Served`."""
    columns = list(zip(*rows, strict=True)) or [()] * len(_SCHEMA)
    return database.stage(pa.table(list(map(list, columns)), schema=_SCHEMA))


def feature_items(version: Version, widened: bool = False) -> str:
    """A select list over `staged`. If `widened`, numbers are DOUBLE, as a request may have held a fraction."""
    items = []
    for name, type in version.columns.items():
        wanted = "DOUBLE" if widened and types.is_numeric(type) else type
        items.append(f"{_field(name, wanted, 'features')} AS {identifier(name)}")
    return ", ".join(items)


def requests(version: Version, rows: Sequence[Served], session: Session) -> str:
    """A SELECT of the requests, as new rows for the version."""
    columns = main_records(version, session)[0].columns
    items = (
        f"{_field(name, type if types.is_nested(type) else 'VARCHAR', 'request')} AS {identifier(name)}"
        for name, type in columns.items()
    )
    return conform(f"SELECT {', '.join(items)} FROM {staged(rows, session.database)}", columns, session.database).sql


def _field(name: str, type: str, column: str) -> str:
    text = field_text(name, column)
    return f"TRY_CAST({f'TRY_CAST({text} AS JSON)' if types.is_nested(type) else text} AS {type})"
