"""Aliases, and the history of where each has pointed."""

import datetime as dt
import re
from dataclasses import dataclass

from fstore.api.errors import Error
from fstore.state.catalog.catalog import Catalog
from fstore.state.catalog.records import now


@dataclass(frozen=True)
class Promotion:
    """One move of an alias."""

    view: str
    alias: str
    version: int | None
    """None if the alias was retired."""
    previous: int | None
    kind: str
    """`promote`, `rollback` or `retire`."""
    promoted_at: dt.datetime | None


def check_name(alias: str) -> None:
    if not re.fullmatch(r"[^\W\d][\w.-]*", alias):
        raise Error(f"{alias} cannot be an alias. Start with a letter, and go on with letters, digits, _, - or .")


def move(catalog: Catalog, view: str, alias: str, version: int | None, kind: str) -> Promotion:
    """Point an alias at a version, or at none. If it points there already, the history gains nothing."""
    check_name(alias)
    key, moment = [view.lower(), alias.lower()], now()
    with catalog.transaction() as storage:
        found = storage.rows("SELECT version FROM aliases WHERE view = ? AND alias = ?", key)
        previous = found[0][0] if found else None
        if previous != version:
            storage.rows("DELETE FROM aliases WHERE view = ? AND alias = ?", key)
            if version is not None:
                storage.rows("INSERT INTO aliases VALUES (?, ?, ?)", [*key, version])
            values = [storage.next_id("promotions"), *key, version, previous, kind, moment.isoformat()]
            storage.rows("INSERT INTO promotions VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    return Promotion(view.lower(), alias.lower(), version, previous, kind, moment)


def history(catalog: Catalog) -> list[Promotion]:
    """Every move, oldest first."""
    query = "SELECT view, alias, version, previous, kind, promoted_at FROM promotions ORDER BY id"
    return [
        Promotion(**{**row, "promoted_at": row["promoted_at"] and dt.datetime.fromisoformat(row["promoted_at"])})
        for row in catalog.storage.records(query)
    ]


def earlier_version(catalog: Catalog, view: str, alias: str) -> int | None:
    """Where a rollback leads. Each undoes one promotion, so a second never returns to the version that was left."""
    versions: list[int | None] = []
    for promotion in history(catalog):
        if (promotion.view, promotion.alias) == (view.lower(), alias.lower()):
            if promotion.kind == "rollback":
                versions.pop()
            elif promotion.kind == "retire":
                versions.clear()
            else:
                versions.append(promotion.version)
    return versions[-2] if len(versions) > 1 else None
