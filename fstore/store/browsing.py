"""The calls that look at a project, and those that take something out of it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any

import duckdb

from fstore.api.errors import Error
from fstore.engine.database import errors_at
from fstore.files import is_url, stream, write, write_text
from fstore.state.catalog import Run, Version
from fstore.store.base import Base, after_edits, locked
from fstore.views import overview
from fstore.views.changes import changes, diffs
from fstore.views.fitting import stored

PathOrUrl = str | os.PathLike[str]
"""A path or a URL."""


class Browsing(Base):
    @after_edits
    def views(self, *, online: bool = True) -> list[dict[str, Any]]:
        """Each view's version, status, aliases and stored rows. Without `online`, the online store is not asked."""
        return overview.views(self._session, self._online_status if online else lambda version, run: None)

    def _online_status(self, version: Version, run: Run) -> str | None:
        try:
            if not version.tags.is_served or not self._online.exists():
                return None
            is_named = version.identity in [named.identity for named in self._online.named()]
            return "up to date" if is_named and self._online.holds(version, run) else "behind"
        except Error:
            return "unreachable"

    @after_edits
    def show(self, ref: str) -> dict[str, Any]:
        """A version's SQL, inputs and columns, and what its operators learned."""
        return overview.version_facts(stored(ref, self._session), self._session)

    @after_edits
    def diff(self, old: str, new: str) -> list[dict[str, str]]:
        """What differs between two versions: a `subject` and a `change` for each, and for a text also a `diff`."""
        before, after = stored(old, self._session), stored(new, self._session)
        texts = diffs(before, after)
        return [
            {"subject": subject, "change": change} | ({"diff": texts[subject]} if subject in texts else {})
            for subject, change in changes(before, after, self._session)
        ]

    @locked
    def operators(self, name: str | None = None) -> list[dict[str, Any]]:
        """All the operators in brief, or one with its `help`."""
        return overview.operators(self._session, name)

    @locked
    def completions(self, prefix: str) -> list[str]:
        """The operators, parameters, views, tables, columns and keywords that start with `prefix`."""
        return overview.completions(self._session, prefix)

    @after_edits
    def report(self, *views: str, output: PathOrUrl | None = None) -> str:
        """The recorded snapshots as one HTML page, which is also written to `output`."""
        from fstore.monitoring.report import page

        html = page(self._session, views)
        if output is not None:
            write_text(html, _place(output))
        return html

    @after_edits
    def export(self, ref: str, dialect: str = "duckdb", *, features_only: bool = False) -> str:
        """A version as one standalone SELECT, with its state inlined."""
        from fstore.shipping.export import exported
        from fstore.shipping.formatting import formatted

        query = exported(self._session, stored(ref, self._session), dialect, features_only)
        is_laid_out = dialect.lower() not in ("duckdb", "postgres", "postgresql")  # by sqlglot
        return query if is_laid_out else formatted(query)

    @after_edits
    def bundle(self, ref: str, folder: PathOrUrl) -> dict[str, list[str]]:
        """Write a project with one version and its upstreams. Returns those `versions`, and `notes` on them."""
        from fstore.shipping.bundle import notes_on, write_bundle

        if is_url(str(folder)):
            raise Error("a bundle is a folder on a disk. Write it to one, and then upload it.")
        versions = write_bundle(self._session, stored(ref, self._session), Path(folder))
        return {"versions": [version.ref for version in versions], "notes": notes_on(versions, self._session)}

    @locked
    def write(self, rows: duckdb.DuckDBPyRelation, output: PathOrUrl | IO[bytes], format: str | None = None) -> int:
        """Write one of this store's relations to a path, a URL or a binary file, and return how many rows."""
        connection = self._session.database.connection
        with errors_at(None):
            rows.create_view("__fe_result")
            if isinstance(output, str | os.PathLike):
                return write(connection, "FROM __fe_result", _place(output), format)
            return stream(connection, "FROM __fe_result", format or "csv", output)


def _place(output: PathOrUrl) -> Path | str:
    return output if isinstance(output, str) else Path(output)
