"""Removing the pushed rows, and the saved keys of files, that nothing needs any longer."""

from dataclasses import replace

from fstore.engine.database import errors_at
from fstore.online.backend import Backend
from fstore.online.progress import Progress, read_progress
from fstore.online.source_keys import FOLDER, are_in_files, save_file_keys
from fstore.views.session import Session


def drop_needless_rows(session: Session, backend: Backend) -> int:
    """Remove the rows that a file's row or a later push has replaced, offline and in every loaded version."""
    journal, count = session.journal, 0
    followers = journal.followers()
    journal.unfollow({identity for _, identity in followers if not backend.stamps([identity])[0]})
    for name, source in session.project.sources.items():
        if not (source.push and "key" in source.options and (rows := journal.keys(name))):
            continue
        loaded = [one for one in _progress(session, backend) if name in one.pushed]
        with errors_at(None):
            columns = dict(session.database.describe(session.reader.select(replace(source, push=False))))
            saved = {save_file_keys(source, columns, session), *(one.file_keys[name] for one in loaded)}
        numbers = [key for _, key, _ in rows]
        in_files = [
            are_in_files(numbers, one, session.home) if (session.home / FOLDER / one).is_file() else [False] * len(rows)
            for one in saved
        ]
        needless = {sequence for (sequence, _, _), *found in zip(rows, *in_files, strict=True) if all(found)}
        reached = min((one.pushed[name] for one in loaded), default=rows[-1][0])
        replaced = {old for sequence, _, old in rows if sequence <= reached}
        needless |= {sequence for sequence, _, _ in rows if sequence in replaced}
        journal.remove(name, needless)
        count += len(needless)
    drop_unused_keys(session, backend)
    return count


def drop_unused_keys(session: Session, backend: Backend) -> None:
    if saved := list(session.home.glob(f"{FOLDER}/*")):
        used = {name for one in _progress(session, backend) for name in one.file_keys.values()}
        for path in saved:
            if path.name not in used:
                path.unlink(missing_ok=True)


def _progress(session: Session, backend: Backend) -> list[Progress]:
    identities = {identity for _, identity in session.journal.followers()}
    return [progress for identity in identities if (progress := read_progress(backend, identity))]
