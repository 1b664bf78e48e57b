"""Rows as they are pushed, checked against the source's columns and turned into what the journal stores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.files import Source
from fstore.files.pushed import rows_to_json, with_texts
from fstore.rows.key_numbers import SourceKey
from fstore.values import MISFITS, FieldError, are_exact, reader
from fstore.values.fields import Row, absent_field, fields_of, in_lower_case, repeated_field


class UnknownFieldError(Error):
    pass


@dataclass(frozen=True)
class Needs:
    """What the views in service ask of a row."""

    fields: frozenset[str]
    """Those that a view with a key reads. They may be null, but not left out."""
    values: Sequence[frozenset[str]]
    """For each view with a key, the fields without whose values it cannot count a row."""


class Checker:
    def __init__(self, source: Source, columns: Mapping[str, str], needs: Needs) -> None:
        self.source, self.columns, self._needs = source, columns, needs
        self.key = SourceKey(source, columns)
        self._names = {name.lower(): name for name in columns}
        self.readers = {name: reader(type) for name, type in columns.items()}
        self._nested = {name: with_texts(type) for name, type in columns.items() if types.is_nested(type)}

    def typed(self, rows: Sequence[Any], skipped: Collection[int] = ()) -> list[Row]:
        """Each row with all the source's columns, in the forms of `fstore.values`. Those `skipped` are all NULL."""
        names = list(self.columns)
        if skipped:
            rows = [dict.fromkeys(names) if at in skipped else row for at, row in enumerate(rows)]
        typed = [
            row.copy() if type(row) is dict and list(row) == names else self._named(row, at)
            for at, row in enumerate(rows)
        ]
        with_nulls = set()
        for name in names:
            if self._read_column(name, typed):
                with_nulls.add(name)
        if with_nulls:
            self._refuse_nulls(typed, skipped)
        return typed

    def typed_key(self, given: Any, at: int) -> Row:
        """The key's fields alone. Any others are passed over, so that a whole row can say which to delete."""
        fields = in_lower_case(given)
        key = {name: self._read(name, fields.get(name.lower()), at) for name in self.key.kinds}
        for name, value in key.items():
            if value is None:
                raise Error(f"rows[{at}] must be a dict with a value for {name}, which is the source's key.")
        return key

    def has_exactly(self, name: str, type: str) -> bool:
        """Whether `typed` gives a column with this type."""
        return self.columns.get(name) == type

    def stored(self, typed: Sequence[Row]) -> list[str]:
        """Each row as a JSON object."""
        if self._nested:
            typed = [row | {name: convert(row[name]) for name, convert in self._nested.items()} for row in typed]
        return rows_to_json(typed, list(self.columns))

    def _named(self, row: Any, at: int) -> Row:
        found: Row = {}
        for given, value in fields_of(row, at):
            if (name := self._names.get(str(given).lower())) is None:
                near = suggest(str(given), self.columns)
                raise UnknownFieldError(f"rows[{at}] has a field {given}, and the source has no such column.{near}")
            if name in found:
                raise Error(repeated_field(name, at))
            found[name] = value
        for name in self.columns:
            if name not in found and name in self._needs.fields:
                raise Error(absent_field(name, at))
        return dict.fromkeys(self.columns) | found

    def _read_column(self, name: str, rows: Sequence[Row]) -> bool:
        """Give one field of each row its column's type, and return whether any is null."""
        if are_exact([row[name] for row in rows], self.columns[name]):
            return False
        for at, row in enumerate(rows):
            row[name] = self._read(name, row[name], at)
        return any(row[name] is None for row in rows)

    def _read(self, name: str, value: Any, at: int) -> Any:
        try:
            return self.readers[name](value)
        except MISFITS:
            raise FieldError(
                f"rows[{at}] has {name} = {value!r:.80}, which its type, {self.columns[name]}, cannot hold. "
                f"Correct the value, or {self.source.how_to_set('types')}.",
                [name],
            ) from None

    def _refuse_nulls(self, rows: Sequence[Row], skipped: Collection[int]) -> None:
        cursor = self._names.get(str(self.source.cursor).lower()) if self.source.cursor and self.key.kinds else None
        for at, row in enumerate(rows):
            if at in skipped:
                continue
            nulls = {name for name, value in row.items() if value is None}
            for name in nulls.intersection(self.key.kinds):
                raise FieldError(f"rows[{at}] has no value for {name}, which is the source's key.", [name])
            if cursor in nulls:
                raise FieldError(f"rows[{at}] has no value for {cursor}, which is the source's cursor.", [str(cursor)])
            lacking = [nulls & needed for needed in self._needs.values]
            if lacking and all(lacking):
                names = sorted(set.intersection(*lacking) or set.union(*lacking))
                raise FieldError(f"rows[{at}] has no value for {' or '.join(names)}, so no view could count it.", names)
