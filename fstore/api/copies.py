"""What is known of rows that an operator has repeated, so that later calls can keep the copies together."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from fstore.api.quoting import names_in

_ANY_COLUMN = "*"
_NEW_FOR_EACH_ROW = re.compile(r"\bOVER\b|\b(random|nextval|\w*uuid\w*)\s*\(", re.IGNORECASE)


@dataclass(frozen=True)
class Copies:
    """Says that some rows are copies of others, or were made from them."""

    operator: str
    """The name of the operator that made them."""
    differing: frozenset[str] = frozenset()
    """In lower case, the columns in which a row and its copies may differ."""

    def may_differ(self, sql: str) -> bool:
        """Whether an SQL expression may give a row one value and its copy another."""
        reads_differing = _ANY_COLUMN in self.differing or names_in(sql) & self.differing
        return bool(reads_differing or _NEW_FOR_EACH_ROW.search(sql))

    def differing_in(self, names: Iterable[str]) -> Copies:
        return replace(self, differing=self.differing.union(map(str.lower, names)))

    def renamed(self) -> Copies:
        """After columns were matched by position, when any name may stand for one that differs."""
        return self.differing_in([_ANY_COLUMN]) if self.differing else self


def merged(parts: Iterable[Copies | None]) -> Copies | None:
    """What holds for rows that come from several tables."""
    found = [part for part in parts if part]
    return found[0].differing_in(name for part in found for name in part.differing) if found else None
