"""Following a column through every rename: down to the sources that it comes from, and up to all its copies."""

from functools import cache

from fstore.api.errors import Error, listed, suggest
from fstore.state.catalog import InputRecord, Version
from fstore.views.applying import without_rows
from fstore.views.session import Session

BaseColumn = tuple[str, str]
"""A base table and its column, in lower case."""


class Trace:
    def __init__(self, session: Session, written: str) -> None:
        """`written` is a column's name, which may follow that of a source or a view."""
        self._session, self._copied = session, cache(self._copied_columns)
        stored = session.catalog.versions()
        tables = {r.base_name for v in stored for r in v.inputs} | {v.view.lower() for v in stored}
        table, _, column = written.lower().rpartition(".")
        self._table: str | None
        self._table, self.column = (table, column) if table in tables else (None, written.lower())
        self.types: dict[BaseColumn, set[str]] = {}
        """Where the column comes from, with each type that it has had there."""
        for version in stored:
            for origin, type in self._named_in(version):
                self.types.setdefault(origin, set()).add(type)
        self.versions = [version for version in stored if self._reads_column(version)]
        if not self.versions:
            known = {name for v in stored for columns in self._tables_of(v) for name in columns}
            raise Error(f"no stored version has or reads a column {written}.{suggest(self.column, sorted(known))}")
        if self.column == "id" and not self._table and len(self.types) > 1:
            choices = listed(f"{table}.{column}" for table, column in sorted(self.types))
            raise Error(f"several tables have an id, and each numbers other things. Say which: {choices}.")

    def copies(self, version: Version) -> set[str]:
        """The outputs that have the column's own values, under whatever name."""
        origins = self._copied(version)
        if not self._is_beneath(version):
            return self.named(version)
        return {name for name in version.columns if origins.get(name) in self.types}

    def named(self, version: Version) -> set[str]:
        """The outputs that have its name."""
        is_meant = self._table in (None, version.view.lower())
        return {name for name in version.columns if name.lower() == self.column and is_meant}

    def columns_of(self, record: InputRecord) -> dict[str, str]:
        """Those of a base table that it comes from, with their types."""
        columns = {} if record.upstream else record.columns
        return {name: type for name, type in columns.items() if (record.base_name, name.lower()) in self.types}

    def all_types(self) -> set[str]:
        named = (version.columns[name] for version in self.versions for name in self.named(version))
        return {*named, *(type for types in self.types.values() for type in types)}

    def _named_in(self, version: Version) -> list[tuple[BaseColumn, str]]:
        found = []
        for record in version.inputs:
            if not record.upstream and self._table in (None, record.base_name):
                columns = record.columns.items()
                found += [
                    ((record.base_name, self.column), type) for name, type in columns if name.lower() == self.column
                ]
        for name in self.named(version):
            if origin := self._copied(version).get(name):
                found.append((origin, version.columns[name]))
        return found

    def _reads_column(self, version: Version) -> bool:
        is_named = any(self.named(inner) for inner in self._session.versions.with_upstreams(version))
        return is_named or self._is_beneath(version)

    def _is_beneath(self, version: Version) -> bool:
        return any(self.columns_of(record) for record, _ in self._session.versions.inputs(version))

    def _tables_of(self, version: Version) -> list[dict[str, str]]:
        return [version.columns, *(record.columns for record in version.inputs)]

    def _copied_columns(self, version: Version) -> dict[str, BaseColumn]:
        """For each output that repeats a base table's column, that column."""
        try:
            plan = without_rows(version, self._session).query.plan
        except Error:  # as when its plugin is gone; it is then reported as untraced
            return {}
        found = {}
        for name in version.columns:
            if source := plan.copy_of(name):
                record, column = version.inputs[source.input], source.name
                if not record.upstream:
                    found[name] = record.base_name, column.lower()
                elif origin := self._copied(self._session.versions.pinned(record.upstream)).get(column):
                    found[name] = origin
        return found
