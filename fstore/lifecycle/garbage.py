"""Removing the stored rows that nothing needs."""

from dataclasses import dataclass
from pathlib import Path

from fstore.lifecycle.online import OnlineStore
from fstore.lifecycle.writing import remove, writing
from fstore.state.catalog import Run, manifests
from fstore.views.service import in_service, with_upstreams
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
        old = superseded(session)
        views = {run.view for run in old}
        runs = [run for view in views for run in [run for run in reversed(old) if run.view == view][keep:]]
        manifests.remove(session.catalog, runs)
        size = sum(_remove_counting(session.home / (run.path or "")) for run in runs)
        session.reader.clear_cache()
        kept = in_service(session) | with_upstreams(online.named(), session)
        unused = [version for version in online.loaded() if version.identity not in kept]
        return Collected(len(runs), size, online.remove(unused), online.drop_needless_pushes())


def _remove_counting(path: Path) -> int:
    """Return the bytes that are freed. A file that another run shares is not."""
    size = sum(stat.st_size for stat in map(Path.stat, files_at(path)) if stat.st_nlink == 1)
    remove(path)
    return size


def superseded(session: Session) -> list[Run]:
    """The runs whose rows are still on disk, and are neither published nor the latest of a version in service."""
    catalog = session.catalog
    runs = [run for run in catalog.runs() if run.path and (session.home / run.path).exists()]
    needed = {catalog.published(view) for view in {run.view for run in runs}}
    needed |= {catalog.last_written(version) for version in in_service(session).values()}
    return [run for run in runs if run not in needed]


def files_at(path: Path) -> list[Path]:
    """The file, or those in the folder."""
    return [file for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
