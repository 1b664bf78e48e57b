"""The one reader behind sources, files named in SQL, `apply` and `monitor`."""

from collections.abc import Mapping
from pathlib import Path

import duckdb
import xxhash

from fstore.api.errors import Error
from fstore.api.quoting import literal
from fstore.files.source import Source


class Reader:
    """Turns sources into SQL on one connection. What it creates there goes in the schema `fstore_internal`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, root: Path) -> None:
        self.connection = connection
        self.root = root

    def select(self, source: Source, fitted_types: Mapping[str, str] | None = None) -> str:
        """Return a SELECT of the source's current rows, in order. `fitted_types` are the columns' types at fit."""
        path = self.root / source.path
        if not path.exists():
            raise Error(f"{source.path} does not exist.")
        return f"SELECT * FROM {literal(str(path))}"

    def fingerprint(self, source: Source) -> str:
        """Return a digest that changes when the source's content does, and not when it moves."""
        digest = xxhash.xxh3_128()
        with (self.root / source.path).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()
