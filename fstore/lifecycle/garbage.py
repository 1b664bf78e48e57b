"""Removing the stored rows that nothing needs."""

from dataclasses import dataclass

from fstore.lifecycle.online import OnlineStore
from fstore.lifecycle.writing import writing
from fstore.state.blobs import DATA
from fstore.state.catalog import Run, Version, manifests
from fstore.views.service import in_service
from fstore.views.session import Session


@dataclass(frozen=True)
class Collected:
    """What `gc` removed."""

    materializations: int
    bytes: int
    online_versions: int
    pushed_rows: int = 0
    """Those that a file's row or a later push has replaced."""


def collect_garbage(session: Session, online: OnlineStore, keep: int = 0) -> Collected:
    """Remove old materialisations, but for the last `keep` of each view, and the online rows of unused versions."""
    with writing(session):
        online.claim()
        old = superseded(session)
        views = {run.view for run in old}
        runs = [run for view in views for run in [run for run in reversed(old) if run.view == view][keep:]]
        manifests.remove(session.catalog, runs)
        sizes = [size for run in runs if (size := session.state.blobs.remove(run.path or "")) is not None]
        session.reader.clear_cache()
        unused = unused_online(session, online)
        return Collected(len(sizes), sum(sizes), online.remove(unused), online.drop_needless_pushes())


def unused_online(session: Session, online: OnlineStore) -> list[Version]:
    """The loaded versions on which no alias relies, and no view's name, here or online."""
    kept = in_service(session) | session.versions.needed_by(online.named())
    return [version for version in online.loaded() if version.identity not in kept]


def superseded(session: Session) -> list[Run]:
    """The runs whose rows are still stored, and are neither published nor the latest of a version in service."""
    catalog, present = session.catalog, session.state.blobs.paths(DATA)
    runs = [run for run in catalog.runs() if run.path in present]
    needed = {catalog.published(view) for view in {run.view for run in runs}}
    needed |= {catalog.last_written(version) for version in in_service(session).values()}
    return [run for run in runs if run not in needed]
