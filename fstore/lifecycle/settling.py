"""What a writer notes of the sources whose rows it has accepted."""

import warnings
from collections.abc import Iterable

from fstore.api.errors import Notice
from fstore.engine.database import errors_at
from fstore.files import Source
from fstore.rows.seen import save_seen
from fstore.rows.spending import spend
from fstore.state.catalog import InputRecord, Version
from fstore.views.inputs import history_of, source_of
from fstore.views.session import Session


def keep_history(session: Session, accepted: Iterable[Version], refused: Iterable[Version] = ()) -> None:
    """Rows that a check has held back, in any of the `refused`, are not yet part of any source's past."""
    for record, _ in _sources(session, accepted, refused):
        with errors_at(record.name):
            if history := history_of(record, session):
                history.store()


def settle(session: Session, accepted: list[Version], refused: list[Version]) -> None:
    """After a run: keep the rows' versions, spend the pushes that they replace, and copy them for later pushes."""
    keep_history(session, accepted, refused)
    reader = session.reader
    for record, source in _sources(session, accepted, refused):
        with errors_at(record.name):
            if source.push:
                spend(reader, source, record.columns)
                session.journal.note_seen(record.base_name, save_seen(reader, source, record.columns))
            if count := reader.forgotten_rows(source, record.columns):
                warnings.warn(f"{count:,} rows of {record.name} have a forgotten value, and are left out.", Notice, 2)


def _sources(
    session: Session, accepted: Iterable[Version], refused: Iterable[Version]
) -> list[tuple[InputRecord, Source]]:
    """Each as the newest of the versions reads it."""
    left_out = {record.base_name for version in refused for record, _ in session.versions.inputs(version)}
    newest = {
        record.base_name: record
        for version in sorted(accepted, key=lambda version: str(version.created_at))
        for record in version.inputs
        if not record.upstream and record.base_name not in left_out
    }
    return [(record, source) for record in newest.values() if (source := source_of(record, session))]
