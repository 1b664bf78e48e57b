"""`store.xy`: a version's rows, ready to train on."""

from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.api.tags import SPLIT
from fstore.engine.database import errors_at
from fstore.interop.containers import as_kind, as_sparse, categories_of, for_model, with_categories, with_nan
from fstore.state.catalog import Version, datasets
from fstore.views.applying import on_sources, without_rows
from fstore.views.bound import BoundView
from fstore.views.fitting import stored
from fstore.views.published import select_reusing
from fstore.views.queries import dataset_rows
from fstore.views.session import Session


def xy(
    session: Session,
    ref: str,
    split: str | None = None,
    *,
    sparse: bool = False,
    categories: bool = False,
    dataset: str | None = None,
) -> tuple[Any, Any]:
    """A DataFrame and a Series where pandas is installed, and otherwise an Arrow table and a NumPy array."""
    saved = None if dataset is None else datasets.named(session.catalog, dataset)
    version = stored(saved.ref if saved and saved.view == ref.lower() else ref, session)
    if saved and saved.ref != version.ref.lower():
        raise Error(f"the dataset {saved.name} has the rows of {saved.ref}, not of {version.ref}. Name that version.")
    with errors_at(version.ref), session.database.resources.holding():
        if sparse and categories:
            raise Error("a sparse matrix cannot hold categories. Give sparse=True or categories=True.")
        label = _label_of(version)
        bound = without_rows(version, session) if saved else on_sources(version, session)
        source = f"({dataset_rows(saved, session) if saved else select_reusing(bound, session)})"
        rows = _rows_of(source, version, label, split, session)
        features, labels = for_model(rows, version.features), for_model(rows, [label])
        if sparse:
            features = as_sparse(features, _sparse_widths(bound))
        elif categories and (texts := [name for name in version.features if types.is_text(version.columns[name])]):
            every_side = session.database.arrow(f"SELECT {', '.join(map(identifier, texts))} FROM {source}")
            features = with_categories(features, categories_of(every_side))
    if find_spec("pandas"):
        return features if sparse else as_kind(features, "pandas"), as_kind(labels, "pandas").squeeze(axis="columns")
    return features, with_nan(rows[label] if labels.num_columns > 1 else labels[label]).to_numpy()


def _label_of(version: Version) -> str:
    """Raises unless the version has both a label and features."""
    if version.label is None:
        raise Error("has no label. Put `-- @label <column>` above the view, and fit it again.")
    if not version.features:
        raise Error("has no features: each of its columns is tagged. Select some more.")
    return version.label


def _rows_of(source: str, version: Version, label: str, split: str | None, session: Session) -> pa.Table:
    """The features and the label, of one side of the split or of all rows."""
    select = f"SELECT {', '.join(map(identifier, (*version.features, label)))} FROM {source}"
    if split is None:
        return session.database.arrow(select)
    if SPLIT not in map(str.lower, version.columns):
        raise Error(f"has no column named {SPLIT}. Read from fe_split(...) and select {SPLIT}, or leave out split=.")
    rows = session.database.arrow(f"{select} WHERE {SPLIT}::VARCHAR = {literal(str(split))}")
    if not len(rows):
        sides = session.database.rows(f"SELECT DISTINCT {SPLIT}::VARCHAR FROM {source} ORDER BY 1")
        known = suggest(str(split), (side for (side,) in sides if side is not None))
        raise Error(f"has no rows whose split is {literal(str(split))}.{known}")
    return rows


def _sparse_widths(bound: BoundView) -> dict[str, int]:
    """How many columns each feature stands for that is an operator's sparse output."""
    widths = {}
    for name in bound.version.features:
        origin = bound.origins.get(name.lower())
        if origin and (width := origin.fit.outputs[origin.output].sparse_width) is not None:
            widths[name] = width
    return widths
