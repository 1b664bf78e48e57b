"""Saving a version's rows as a training set that never changes."""

import re

from fstore.api.errors import Error
from fstore.engine.database import errors_at
from fstore.lifecycle.publish import write_here
from fstore.lifecycle.writing import writing
from fstore.state.blobs import DATASETS, new_path
from fstore.state.catalog import datasets
from fstore.state.catalog.datasets import Dataset
from fstore.state.catalog.records import now
from fstore.views.applying import on_sources
from fstore.views.fitting import stored
from fstore.views.inputs import fingerprints
from fstore.views.session import Session


def save(session: Session, name: str, ref: str) -> Dataset:
    """Save what `FROM v` and `store.xy` give now."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Error(f"{name!r} cannot name a dataset. Use letters, digits, _, - and .")
    with writing(session):
        if name.lower() in (dataset.name.lower() for dataset in datasets.stored(session.catalog)):
            raise Error(f"the dataset {name} exists, and a dataset never changes. Choose another name, or drop it.")
        version, path = stored(ref, session), new_path(DATASETS, name)
        tables = {record.name: record for record, _ in session.versions.inputs(version) if not record.upstream}
        session.report(f"Writing {name}")
        with errors_at(version.ref):
            digests = dict(zip(tables, fingerprints(list(tables.values()), session), strict=True))
            rows = write_here(session, on_sources(version, session), session.state.blobs.place(path))
        session.reader.check_unchanged()
        session.state.blobs.save(path)
        dataset = Dataset(name, version.view.lower(), version.number or 0, now(), rows, path, digests)
        datasets.add(session.catalog, dataset)
    return dataset


def drop(session: Session, name: str) -> Dataset:
    with writing(session):
        dataset = datasets.named(session.catalog, name)
        datasets.remove(session.catalog, dataset)
        session.state.blobs.erase(dataset.path)
        session.state.blobs.scrub()
    return dataset
