"""Finding views and features by their names and descriptions."""

from collections.abc import Iterator

from fstore.api.errors import Error
from fstore.frontend.comments import description, feature_descriptions
from fstore.views.session import Session


def search(session: Session, words: str) -> list[dict[str, str | None]]:
    """The views, and then the features, that have every word. A feature may have some of them from its view's name."""
    if not (wanted := words.casefold().split()):
        raise Error("give some words to search for.")
    found = []
    for entry in _entries(session):
        own = " ".join(
            filter(None, (entry["feature"] or entry["view"], entry["description"], entry["owner"]))
        ).casefold()
        whole = f"{entry['view']} {own}".casefold()
        if all(word in whole for word in wanted) and any(word in own for word in wanted):
            found.append(entry)
    return sorted(found, key=lambda entry: entry["feature"] is not None)


def _entries(session: Session) -> Iterator[dict[str, str | None]]:
    for name in sorted(session.names.view_names()):
        if view := session.names.definition(name):
            yield {
                "view": view.name,
                "feature": None,
                "description": description(view) or None,
                "owner": view.tags.owner,
            }
            features = version.features if (version := session.catalog.current(name)) else []
            described = feature_descriptions(view, features)
            for feature in features:
                yield {"view": view.name, "feature": feature, "description": described.get(feature), "owner": None}
