"""Writing one version's rows, and making them the view's stored data."""

import urllib.parse
import uuid
from collections.abc import Callable
from pathlib import Path

from fstore.catalog import Run, Version
from fstore.catalog.records import now
from fstore.engine.database import errors_at
from fstore.files import write
from fstore.lifecycle.writing import DATA, remove
from fstore.views.applying import on_sources
from fstore.views.plans import Bound
from fstore.views.session import Session

Writer = Callable[[Session, Bound, Path], int]
"""Writes a version's rows as Parquet, to a file or a folder of files at the path, and returns how many."""


def file_stem(view: str) -> str:
    """A view's name as part of a file's, whatever it holds. Different views get different stems."""
    return urllib.parse.quote(view.lower(), safe="").replace(".", "%2E")


def write_here(session: Session, bound: Bound, path: Path) -> int:
    return write(session.database.connection, bound.sql, path)


def publish(session: Session, version: Version, fingerprint: str, writer: Writer) -> Run:
    """The file is written under a new name, and one transaction then stores the version and switches to both."""
    started, catalog = now(), session.catalog
    path = Path(DATA, f"{file_stem(version.view)[:60]}-{uuid.uuid4().hex[:12]}.parquet")
    (session.home / DATA).mkdir(exist_ok=True)
    session.report(f"Writing {version.view}")
    try:
        with errors_at(version.definition.statement.place):
            rows = writer(session, on_sources(version, session), session.home / path)
        with catalog.storage.transaction():
            run = Run(
                version.view,
                catalog.add(version),
                "materialize",
                "ok",
                started,
                now(),
                rows,
                path.as_posix(),
                fingerprint,
            )
            catalog.make_current(version, (session.definition(version.view) or version.definition).text)
            return catalog.record(run, publish=True)
    except BaseException:
        if not any(run.path == path.as_posix() for run in catalog.runs()):
            remove(session.home / path)
        raise
