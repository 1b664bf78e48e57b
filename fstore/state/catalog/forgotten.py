"""The hashes of the values that have been forgotten."""

import secrets
from collections.abc import Collection

from fstore.state.catalog.catalog import Catalog

ForgottenHash = tuple[str, str, str]
"""A source, its column, and the hash."""


def secret(catalog: Catalog) -> str:
    """The hashes' key, which is made when it is first needed."""
    if not catalog.index().secret:
        with catalog.transaction() as storage:
            storage.rows("UPDATE store SET secret = ? WHERE secret IS NULL", [secrets.token_hex(16)])
    return catalog.index().secret


def add(catalog: Catalog, hashes: Collection[ForgottenHash]) -> None:
    with catalog.transaction() as storage:
        for one in hashes:
            storage.rows("INSERT INTO forgotten VALUES (?, ?, ?) ON CONFLICT DO NOTHING", one)


def remove(catalog: Catalog, hashes: Collection[ForgottenHash]) -> int:
    query = "DELETE FROM forgotten WHERE source = ? AND name = ? AND hash = ? RETURNING 1"
    with catalog.transaction() as storage:
        return sum(len(storage.rows(query, one)) for one in hashes)
