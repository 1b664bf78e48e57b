"""Removing the journal's entries, and the copies of sources' rows, that nothing needs any longer."""

from collections.abc import Callable

from fstore.engine.database import errors_at
from fstore.online.backend import Backend
from fstore.online.progress import Progress, read_progress
from fstore.rows.history import History
from fstore.rows.rule import RowRule
from fstore.rows.seen import paths_of
from fstore.rows.spending import remove_needless
from fstore.state.blobs import KEYS
from fstore.state.journal import Journal
from fstore.views.session import Session


def drop_needless_rows(session: Session, backend: Backend) -> int:
    """Remove the entries that are spent or replaced, offline, in the kept history and in every loaded version."""
    journal, reader, count = session.journal, session.reader, 0
    journal.unfollow({identity for _, identity in journal.followers() if not backend.revisions([identity])[0]})
    for name, source in session.project.sources.items():
        if not (source.push and "key" in source.options and (state := journal.state(name)).last):
            continue
        loaded = [one for one in _progress(session.journal, backend) if name in one.pushed]
        with errors_at(None):
            columns = dict(session.database.describe(reader.own(source)))
            reached = [state.last, *(one.pushed[name] for one in loaded)]
            if history := History.of(reader, source, columns):
                reached.append(history.kept.sequence if history.kept else 0)
            spendings = min([state.spendings, *(one.spendings.get(name, 0) for one in loaded)])
            count += remove_needless(reader, RowRule(source, columns), min(reached), spendings)
    drop_unused_copies(session, backend, session.state.blobs.remove)
    return count


def drop_unused_copies(session: Session, backend: Backend, remove: Callable[[str], object]) -> None:
    blobs, journal = session.state.blobs, session.journal
    if saved := blobs.paths(KEYS):
        used = {name for one in _progress(session.journal, backend) for name in one.seen.values()}
        used |= {journal.state(source).seen for source in journal.sources()}
        for path in saved.difference(*map(paths_of, used)):
            remove(path)


def _progress(journal: Journal, backend: Backend) -> list[Progress]:
    identities = {identity for _, identity in journal.followers()}
    return [progress for identity in identities if (progress := read_progress(backend, identity))]
