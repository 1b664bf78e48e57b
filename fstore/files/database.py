"""A table in a DuckDB file."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.files.paths import File
from fstore.files.scratch import Scratch


@contextmanager
def attached_table(scratch: Scratch, file: File, table: str) -> Iterator[str]:
    """Yield the table's name in SQL. The file is attached only meanwhile, since that locks out its writers."""
    for name, path in scratch.rows("SELECT database_name, path FROM duckdb_databases() WHERE path IS NOT NULL"):
        if Path(path).resolve() == file.path.resolve():  # DuckDB cannot attach one file twice
            yield _find(scratch, name, file, table)
            return
    name = f"fstore_source_{uuid.uuid4().hex}"
    try:
        scratch.rows(f"ATTACH {literal(str(file.path))} AS {name} (TYPE duckdb, READ_ONLY)")
    except duckdb.Error as error:
        if "set lock" in str(error) or "handle conflict" in str(error):
            raise Error(f"{file.label} is open for writing elsewhere. Close it there, and try again.") from error
        raise
    try:
        yield _find(scratch, name, file, table)
    finally:
        with suppress(duckdb.TransactionException):  # an aborted transaction runs nothing, and its cause matters more
            scratch.rows(f"DETACH {name}")


def _find(scratch: Scratch, catalog: str, file: File, table: str) -> str:
    tables = {
        name if schema == "main" else f"{schema}.{name}": (schema, name)
        for schema, name in scratch.rows(
            f"SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = {literal(catalog)}"
        )
    }
    for known, (schema, name) in tables.items():
        if table.lower() in (known.lower(), f"{schema}.{name}".lower()):
            return ".".join(map(identifier, (catalog, schema, name)))
    raise Error(f"{file.label} has no table {table}.{suggest(table, sorted(tables))}")
