"""Rows that come as dicts. `values.reader` gives each value its type, whoever sends it."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error, printable
from fstore.api.quoting import identifier
from fstore.engine.database import Database
from fstore.values import MISFITS, FieldError, are_exact, as_text, moment, plain, reader, to_array

DictRows = list[Mapping[Any, Any]]
_NANOSECONDS = re.compile(r"(?<=\.\d{6})\d+")
_EXACT_KINDS = ({float}, {int}, {str}, {bool})


def checked_records(rows: Sequence[Any]) -> DictRows:
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise Error("rows given as a list must be dicts, and at least one.")
    if not any(rows):
        raise Error("the rows have no fields.")
    return list(rows)


def own_type(value: Any, fitted: str) -> tuple[Any, str]:
    """A new value's form, and its type: the fitted one, or else the first wider one that holds it."""
    if isinstance(value, str) and types.is_moment(fitted) and not types.has_nanoseconds(fitted):
        value = _NANOSECONDS.sub("", value)  # text is read to the column's precision, as from a file
    with suppress(*MISFITS):
        return reader(fitted)(value), fitted
    for type in types.wider(fitted):
        with suppress(*MISFITS):
            return reader(type)(value), type
    raise ValueError(value)


def select_records(records: DictRows, fitted: Mapping[str, str], database: Database) -> str:
    """A SELECT for `conform`. A column has its fitted type if all its values do. A key that a row lacks is NULL."""
    by_lower = {name.lower(): type for name, type in fitted.items()}
    arrays, items = {}, []
    for at, (name, values) in enumerate(_by_column(records).items()):
        array, type = _column(name, values, by_lower.get(name.lower()))
        arrays[f"c{at}"] = array
        items.append(f"{f'CAST(c{at} AS {type})' if type else f'c{at}'} AS {identifier(name)}")
    return f"SELECT {', '.join(items)} FROM {database.stage(pa.table(arrays))}"


def _column(name: str, values: list[Any], fitted: str | None) -> tuple[pa.Array, str | None]:
    """A column's values, and the type to cast them to, if any."""
    if fitted is None:  # nothing reads it, but its name may be a slip for another
        return pa.nulls(len(values)), None
    with suppress(*MISFITS):
        return to_array(values if are_exact(values, fitted) else list(map(reader(fitted), values)), fitted), fitted
    with suppress(*MISFITS):  # as text, which rounds none of them
        forms, kinds = zip(*(own_type(value, fitted) for value in values), strict=True)
        texts = to_array([None if form is None else as_text(form) for form in forms], "VARCHAR")
        return texts, next(filter(types.has_nanoseconds, kinds), None)
    return _inferred(name, values), None


def from_records(records: DictRows) -> pa.Table:
    """Dicts with no types to go by. Each column gets one that holds all its values."""
    return pa.table({name: _inferred(name, values) for name, values in _by_column(records).items()})


def _by_column(records: DictRows) -> dict[str, list[Any]]:
    """Names that differ only in case are one column, unless a row has both."""
    columns: dict[str, list[Any]] = {}
    spellings: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        spellings.setdefault(str(key).lower(), []).append(key)
    for first, *others in spellings.values():
        if others and all(sum(key in record for key in (first, *others)) <= 1 for record in records):
            values = [next((record[key] for key in (first, *others) if key in record), None) for record in records]
            columns[printable(str(first))] = values
        else:
            columns |= {printable(str(key)): [record.get(key) for record in records] for key in (first, *others)}
    return columns


def _inferred(name: str, values: list[Any]) -> pa.Array:
    try:
        if set(map(type, values)) - {type(None)} in _EXACT_KINDS:
            with suppress(OverflowError):
                return pa.array(values, from_pandas=True)
        return _of_one_type(values)
    except (pa.ArrowException, *MISFITS) as error:
        raise FieldError(f"the values of {name} are not of one type that holds them all: {error}.", [name]) from None


def _of_one_type(values: list[Any]) -> pa.Array:
    """Arrow alone would take the first value's type, and cut the others to it."""
    forms = list(map(plain, values))
    present = [(value, form) for value, form in zip(values, forms, strict=True) if form is not None]
    kinds = {type(form) for _, form in present}
    if present and all(isinstance(form, dt.date) or _is_fine_time(value, form) for value, form in present):
        return _moments(forms, kinds)
    if kinds == {int} and not all(-(2**63) <= form < 2**63 for _, form in present):
        return pa.array(forms, pa.decimal128(38, 0))
    if kinds == {dt.time} and any(form.tzinfo for _, form in present):
        raise ValueError("Arrow holds no time of day with a zone. Give it as text")
    if kinds and kinds <= {list, tuple}:
        offsets = [0]
        for form in forms:
            offsets.append(offsets[-1] + len(form or ()))
        items = _of_one_type([item for form in forms for item in form or ()])
        return pa.LargeListArray.from_arrays(offsets, items, mask=pa.array([form is None for form in forms]))
    if kinds == {dict} and (fields := _by_column([form or {} for form in forms])):
        arrays, mask = list(map(_of_one_type, fields.values())), pa.array([form is None for form in forms])
        return pa.StructArray.from_arrays(arrays, list(fields), mask=mask)
    if any(isinstance(value, pa.MonthDayNano) for value in values):
        return pa.array(values)
    return pa.array(forms)


def _is_fine_time(value: Any, form: Any) -> bool:
    """Whether it is a timestamp that `plain` made text of, for its nanoseconds."""
    return isinstance(form, str) and type(value).__name__ in ("Timestamp", "datetime64")


def _moments(forms: list[Any], kinds: set[type]) -> pa.Array:
    if kinds == {dt.date}:
        return pa.array(forms, pa.date32())
    moments = [form and moment(form) for form in forms]
    is_zoned = any(dt.datetime.fromisoformat(str(form)).tzinfo for form in forms if form)
    if str not in kinds:
        return pa.array(moments, pa.timestamp("us", "UTC" if is_zoned else None))
    texts = pa.array([form and as_text(reader("TIMESTAMP_NS")(form)) for form in forms])
    return texts.cast(pa.timestamp("ns")).cast(pa.timestamp("ns", "UTC" if is_zoned else None))
