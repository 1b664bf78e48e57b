"""`store.xy`: a version's rows, ready to train on."""

from importlib.util import find_spec
from typing import Any

from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.api.tags import SPLIT
from fstore.engine.database import errors_at
from fstore.interop.containers import as_kind, for_model, with_nan
from fstore.views.applying import on_sources
from fstore.views.fitting import stored
from fstore.views.session import Session


def xy(session: Session, ref: str, split: str | None = None) -> tuple[Any, Any]:
    """A DataFrame and a Series where pandas is installed, and otherwise an Arrow table and a NumPy array."""
    version = stored(ref, session)
    with errors_at(version.ref):
        if (label := version.label) is None:
            raise Error("has no label. Put `-- @label <column>` above the view, and fit it again.")
        if not version.features:
            raise Error("has no features: each of its columns is tagged. Select some more.")
        if split is not None and SPLIT not in map(str.lower, version.columns):
            raise Error(
                f"has no column named {SPLIT}. Read from fe_split(...) and select {SPLIT}, or leave out split=."
            )
        source = f"({on_sources(version, session).sql})"
        side = "" if split is None else f" WHERE {SPLIT}::VARCHAR = {literal(str(split))}"
        rows = session.database.arrow(
            f"SELECT {', '.join(map(identifier, (*version.features, label)))} FROM {source}{side}"
        )
        if split is not None and not len(rows):
            sides = session.database.rows(f"SELECT DISTINCT {SPLIT}::VARCHAR FROM {source} ORDER BY 1")
            known = suggest(str(split), (side for (side,) in sides if side is not None))
            raise Error(f"has no rows whose split is {literal(str(split))}.{known}")
    features, labels = for_model(rows, version.features), for_model(rows, [label])
    if find_spec("pandas"):
        return as_kind(features, "pandas"), as_kind(labels, "pandas").squeeze(axis="columns")
    return features, with_nan(rows[label] if labels.num_columns > 1 else labels[label]).to_numpy()
