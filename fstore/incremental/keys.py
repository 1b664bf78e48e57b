"""Which keys of a view can differ between two runs, so that the online store need be given only those."""

from fstore.api.quoting import identifier
from fstore.incremental.files import StoredFiles, scan
from fstore.incremental.reach import is_reached, reaches
from fstore.incremental.update import update_of
from fstore.state.blobs import shared_id
from fstore.state.catalog import Run, Version
from fstore.views.applying import on_sources
from fstore.views.published import place_of, typed
from fstore.views.session import Session


def changed_keys(session: Session, version: Version, old: Run, new: Run) -> str | None:
    """A SELECT of their entity columns, or None if any may differ. `new` is the run on the sources as they are now."""
    if not all(session.state.blobs.has(run.path) for run in (old, new)):
        return None
    before, after = (StoredFiles(place_of(run, session), session.database) for run in (old, new))
    rows = _with_other_events(session, version, old, before, after) if version.tags.windows else _unequal(before, after)
    by_lower = {name.lower(): name for name in version.columns}
    keys = {name: version.columns[name] for name in (by_lower[name.lower()] for name in version.tags.entity)}
    present = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in keys)
    return rows and f"SELECT DISTINCT * FROM ({typed(rows, keys)}) WHERE {present}"


def _unequal(before: StoredFiles, after: StoredFiles) -> str:
    """The rows that only one has. The files that they share are not read."""
    shared = set(map(shared_id, before.files)) & set(map(shared_id, after.files))

    def own_rows(stored: StoredFiles) -> str:
        own = [file for file in stored.files if shared_id(file) not in shared]
        return f"({scan(own)})" if own else f"({stored.sql} LIMIT 0)"

    old, new = own_rows(before), own_rows(after)
    return f"({old} EXCEPT ALL {new}) UNION ALL ({new} EXCEPT ALL {old})"


def _with_other_events(
    session: Session, version: Version, old: Run, before: StoredFiles, after: StoredFiles
) -> str | None:
    """A window view is served from its events, which can change while its stored rows do not."""
    update = update_of(on_sources(version, session), session, since=old)
    if update.base is None or update.scheme is None:
        return None
    main, names = update.tables[update.scheme.main], update.scheme.outputs
    condition = is_reached(reaches(update, session), main, session, names=names)
    return f"FROM ({before.sql} UNION ALL {after.sql}) WHERE {condition}"
