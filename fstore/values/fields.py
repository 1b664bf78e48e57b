"""A row that is sent as a dict, in a request, a push or a lookup. Its fields' names are read in any case."""

from collections.abc import Iterable, Mapping
from typing import Any

from fstore.api.errors import Error

Row = dict[str, Any]


class FieldError(Error):
    """A fault in the fields of a row that was sent."""

    def __init__(self, message: str, fields: Iterable[str] | Mapping[str, str] = ()) -> None:
        super().__init__(message)
        self.fields = dict(fields) if isinstance(fields, Mapping) else dict.fromkeys(fields, message)
        """What is wrong with each, by its name."""


def fields_of(row: Any, number: int) -> Iterable[tuple[Any, Any]]:
    if not isinstance(row, Mapping):
        raise Error(f"each row must be a dict, and rows[{number}] is {row!r:.80}.")
    return row.items()


def in_lower_case(row: Any) -> Row:
    """What is no dict has no fields."""
    return {str(name).lower(): value for name, value in row.items()} if isinstance(row, Mapping) else {}


def repeated_field(name: str, number: int) -> str:
    return f"rows[{number}] has two fields named {name}. Keep one."


def absent_field(name: str, number: int) -> str:
    return f"rows[{number}] has no field {name}. If its value is missing, send null."
