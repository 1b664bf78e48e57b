"""Deleting a version for good. It can be run again after a kill, and then finishes the work."""

from fstore.api.errors import Error, listed
from fstore.lifecycle.online import OnlineStore
from fstore.lifecycle.writing import writing
from fstore.state.catalog import Version, datasets, manifests, redaction
from fstore.views.service import aliases_over
from fstore.views.session import Session


def drop(session: Session, ref: str, online: OnlineStore, dry_run: bool = False) -> Version:
    """Delete a version that nothing relies on, with its rows, runs and snapshots."""
    if not ref.partition("@")[2].isdecimal():
        raise Error(f"name the version to drop by its number, such as {ref.partition('@')[0]}@1.")
    with writing(session):
        catalog, version = session.catalog, session.catalog.version(ref)
        if reasons := _reasons_to_keep(session, version, online):
            raise Error(f"{version.ref} cannot be dropped. {' '.join(reasons)}")
        online.claim()
        if dry_run:
            return version
        # The rows go first, since nothing would lead to them once the version is gone.
        online.remove([version])
        session.served.remove_version(version.identity)
        runs = [run for run in catalog.runs() if run.ref == version.ref.lower()]
        manifests.remove(catalog, runs)
        for run in runs:
            if run.path:
                session.state.blobs.erase(run.path)
        with catalog.transaction():
            redaction.redact_compared_with(catalog, version)
            catalog.delete(version)
        session.versions.notice_drops()
        scrub(session, online)
    return version


def scrub(session: Session, online: OnlineStore) -> None:
    """Leave no byte of what has been removed."""
    session.reader.clear_cache()
    session.state.scrub()
    online.scrub()


def _reasons_to_keep(session: Session, version: Version, online: OnlineStore) -> list[str]:
    catalog, reasons = session.catalog, []
    if catalog.is_current(version):
        reasons.append(f"It is the current version: first refit {version.view}, or run DROP VIEW {version.view}.")
    elif catalog.current(version.view) and version.identity in [named.identity for named in online.named()]:
        reasons.append(f"It is what {version.view} means online: first run fstore materialize --online.")
    if aliases := aliases_over(version, session):
        reasons.append(f"It is behind {listed(aliases)}: first promote another version, or retire the alias.")
    if above := [v.ref for v in catalog.versions() if version.identity in [record.upstream for record in v.inputs]]:
        reasons.append(f"It is read by {listed(above)}: drop that first.")
    if saved := [dataset.name for dataset in datasets.stored(catalog) if dataset.ref == version.ref.lower()]:
        reasons.append(f"It made the dataset {listed(saved)}: drop that first.")
    return reasons
