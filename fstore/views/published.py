"""Reading a view's stored rows, also in the place of computing them where they are known to be current."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.tags import Tags
from fstore.engine.collation import collated_columns
from fstore.engine.database import Database
from fstore.files import Source
from fstore.files.output import LACKED_BY_PARQUET
from fstore.state.catalog import Run, Version, manifests
from fstore.values import select_list
from fstore.values.comparing import digest
from fstore.views.bound import BoundInput, BoundView, Swap
from fstore.views.inputs import fingerprints
from fstore.views.session import Session
from fstore.views.volatile import volatile_call

_RESTORED = (*LACKED_BY_PARQUET, "UNION", "BIT", "BIGNUM")


def stored_rows(run: Run, session: Session) -> str:
    """A SELECT of a materialisation."""
    return rows_at(place_of(run, session), session)


def place_of(run: Run, session: Session) -> Path:
    if (place := held_place(run.path, session)) is None:
        raise Error(f"the stored data of {run.view} is gone from {run.path}. Run: fstore materialize {run.view}")
    return place


def held_place(path: str | None, session: Session) -> Path | None:
    """Where a stored path is on this machine, unless it is gone. It stays there for as long as the query may run."""
    if (pin := session.state.blobs.open(path)) is None:
        return None
    session.database.resources.hold(pin)
    return pin.place


def rows_at(place: Path, session: Session) -> str:
    urls = session.state.blobs.objects(place)
    return session.reader.select_objects(urls) if urls else session.reader.select(Source(str(place)))


def restored(rows: str, columns: Mapping[str, str], database: Database) -> str:
    """Stored rows with the types of the columns that were written as text, since Parquet lacks them."""
    lacked = {name: type for name, type in columns.items() if types.parse(type).holds(*_RESTORED)}
    if not lacked:
        return rows
    stored = dict(database.describe(rows))
    as_text = {name: type for name, type in lacked.items() if stored.get(name) not in (None, type, "BIGINT")}
    return f"SELECT * REPLACE ({select_list(as_text)}) FROM ({rows})" if as_text else rows


def typed(rows: str, columns: Mapping[str, str]) -> str:
    """Stored rows with their version's types, some of which Parquet lacks."""
    return f"SELECT {select_list(columns)} FROM ({rows})"


def survives_parquet(kinds: Iterable[str]) -> bool:
    """Whether stored rows of these types are sure to be exact. An earlier release rounded the others."""
    return not any(types.parse(type).holds(*_RESTORED) for type in kinds if not types.is_integer(type))


def run_fingerprint(version: Version, data: list[str], tags: Tags, *beneath: str | None) -> str:
    """A digest of all that a run's rows depend on. `beneath` has those of the degraded runs that it reads."""
    return digest(version.identity, data, tags.check, tags.fallback, *beneath)


def current_rows_of(view: BoundView, session: Session) -> str | None:
    """A SELECT of the stored rows of a view on its sources, if they are just what computing it would give."""
    version, catalog = view.version, session.catalog
    is_events = view.query.windows and not view.query.events
    if is_events or not view.training or not (run := manifests.latest_run(catalog, version)):
        return None
    manifest = manifests.of(catalog, run)
    if not (manifest and manifest.in_order and session.state.blobs.has(run.path)):
        return None
    tags = catalog.own_definition(version).tags
    if run.fingerprint != run_fingerprint(version, fingerprints(version.inputs, session), tags):
        return None
    if not survives_parquet(view.columns.values()) or any("NULL" in type for type in view.columns.values()):
        return None
    texts = [name for name, type in view.columns.items() if type == "VARCHAR"]
    if volatile_call(view) or collated_columns(texts, view.sql, session.database):
        return None
    # Workers read it in the bucket, and their driver holds the lease, so nothing removes it.
    place = session.state.blobs.place(run.path) if run.path and session.workers else held_place(run.path, session)
    if place is None:
        return None
    rows = rows_at(place, session)
    return rows if dict(session.database.describe(rows)) == view.columns else typed(rows, view.columns)


def reusing(session: Session) -> Swap:
    """Puts current stored rows in the place of the upstream views that read only their sources."""
    rows_of = cache(lambda view: current_rows_of(view, session))

    def swap(input: BoundInput) -> str | None:
        return rows_of(input.rows) if isinstance(input.rows, BoundView) and not input.has_new_rows else None

    return swap


def select_reusing(view: BoundView, session: Session) -> str:
    """The view's statement, which computes only what is not stored. Its secondary inputs must be on their sources."""
    return view.by_own_types or current_rows_of(view, session) or view.over(view.body, reusing(session))
