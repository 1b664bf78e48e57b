"""Aliases, and the history of where each has pointed."""

import datetime as dt
import re
from dataclasses import dataclass

from fstore.api.errors import Error
from fstore.state.catalog.records import now
from fstore.state.catalog.storage import Storage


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


def move(storage: Storage, view: str, alias: str, version: int | None, kind: str) -> Promotion:
    """Point an alias at a version, or at none. If it points there already, the history gains nothing."""
    check_name(alias)
    key, moment = [view.lower(), alias.lower()], now()
    with storage.transaction() as connection:
        found = connection.execute("SELECT version FROM aliases WHERE view = ? AND alias = ?", key).fetchone()
        previous = found[0] if found else None
        if previous != version:
            connection.execute("DELETE FROM aliases WHERE view = ? AND alias = ?", key)
            if version is not None:
                connection.execute("INSERT INTO aliases VALUES (?, ?, ?)", [*key, version])
            values = [*key, version, previous, kind, moment.isoformat()]
            connection.execute("INSERT INTO promotions VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
    return Promotion(view.lower(), alias.lower(), version, previous, kind, moment)


def history(storage: Storage) -> list[Promotion]:
    """Every move, oldest first."""
    rows = storage.rows("SELECT view, alias, version, previous, kind, promoted_at FROM promotions ORDER BY id")
    return [
        Promotion(**{**row, "promoted_at": row["promoted_at"] and dt.datetime.fromisoformat(row["promoted_at"])})
        for row in rows
    ]


def earlier_version(storage: Storage, view: str, alias: str) -> int | None:
    """Where a rollback leads. Each undoes one promotion, so a second never returns to the version that was left."""
    versions: list[int | None] = []
    for promotion in history(storage):
        if (promotion.view, promotion.alias) == (view.lower(), alias.lower()):
            if promotion.kind == "rollback":
                versions.pop()
            elif promotion.kind == "retire":
                versions.clear()
            else:
                versions.append(promotion.version)
    return versions[-2] if len(versions) > 1 else None
