"""What every change to the stored things begins with."""

from collections.abc import Iterator
from contextlib import contextmanager

from fstore.views.session import Session


@contextmanager
def writing(session: Session) -> Iterator[None]:
    """Hold the lease, and see one state of each source."""
    with session.state.writing(), session.reader.snapshot(), session.database.resources.holding():
        session.notice_edits()  # also those made while it waited for the lease
        session.versions.notice_drops()
        yield
