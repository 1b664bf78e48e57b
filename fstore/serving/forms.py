"""What the pages' forms ask for: a request's fields, with an example from the stored rows that gets a real answer."""

import datetime as dt
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.database import Database, errors_at
from fstore.ingest.pusher import Pusher
from fstore.serving.answers import Answers
from fstore.serving.json_values import for_reply
from fstore.values import Row, fetch
from fstore.views.applying import main_records
from fstore.views.inputs import current_rows
from fstore.views.published import stored_rows, typed

FormJson = dict[str, Any]
_MOST_TRIED = 10


def request_forms(ref: str, answers: Answers) -> FormJson:
    """The forms for `/apply` and `/features`, each of the version that its route takes `ref` for."""
    version, catalog = answers.version(ref), answers.session.catalog
    view = version.view
    refs = [(view, "the one in service")]
    refs += [(f"{view}@{alias}", f"@{alias} (@{number})") for alias, number in catalog.aliases(view.lower()).items()]
    refs += [(own.ref, f"@{own.number}") for own in reversed(catalog.versions(view.lower()))]
    lookup = _or_fault(lambda: _lookup_form(ref, answers)) if version.tags.is_served else None
    apply = None if lookup and version.tags.windows else _or_fault(lambda: _apply_form(ref, answers))
    return {"refs": refs, "apply": apply, "lookup": lookup}


def push_form(name: str, answers: Answers) -> FormJson:
    """The example lacks the source's key, so that it is not stored by a slip."""
    pusher = Pusher(answers.applier.online)
    source, columns = pusher.source(name), pusher.columns(name)
    key = {column.lower() for column in source.options.get("key", ())}
    rows = _newest(lambda: answers.session.reader.select(source), columns, answers.session.database)
    return {"fields": _fields(columns, {n: v for n, v in next(iter(rows), {}).items() if n.lower() not in key})}


def _or_fault(form: Callable[[], FormJson]) -> FormJson:
    try:
        return form()
    except Error as error:
        return {"fault": str(error)}


def _apply_form(ref: str, answers: Answers) -> FormJson:
    session, version = answers.session, answers.applier.servable(ref)
    prepared = answers.applier.prepared(version, online=True)
    columns = {name: prepared.columns[name] for name in prepared.required}
    record = main_records(version, session)[0]
    rows = _newest(lambda: current_rows(record, session), columns, session.database)
    # The online store answers for the present, so a stored row's own time may find nothing.
    now = dt.datetime.now(dt.UTC).replace(microsecond=0)
    times = {name: now.date() if type == "DATE" else now for name, type in columns.items() if types.is_moment(type)}
    tried = [*rows, *(row | times for row in rows)]
    example = next(iter(tried), {})
    with suppress(Error):
        statuses = answers.apply(ref, tried)["status"] if tried else []
        example = tried[statuses.index("found")] if "found" in statuses else example
    return {"version": version.ref, "fields": _fields(columns, example), "features": version.features}


def _lookup_form(ref: str, answers: Answers) -> FormJson:
    session, online = answers.session, answers.applier.online
    version = online.read(ref, [])[0]
    layout, run = online.layout(version), session.catalog.last_written(version)
    columns = {name: version.columns[name] for name in layout.entity}
    time = {name: version.columns[name]} if (name := version.column(version.tags.timestamp)) else {}
    rows = (
        _newest(lambda: typed(stored_rows(run, session), columns | time), columns | time, session.database)
        if run
        else []
    )
    # Where the data is old, a lookup as of now finds only expired rows and empty windows.
    age = answers.ages.of(version) if version.tags.timestamp else None
    newest = None if age is None else f"{dt.datetime.now(dt.UTC) - dt.timedelta(seconds=age - 1):%Y-%m-%dT%H:%M:%SZ}"
    tried = [
        (status != "found", sum(value is None for value in found.values()), row, as_of)
        for as_of in dict.fromkeys([None, newest])
        for row, found, status in zip(rows, *online.read(ref, rows, as_of)[1:], strict=True)
    ]
    *_, example, as_of = min(tried, key=lambda one: one[:2], default=({}, None))
    return {"version": version.ref, "fields": _fields(columns, example), "as_of": as_of}


def _newest(query: Callable[[], str], columns: Mapping[str, str], database: Database) -> list[Row]:
    """A few rows with these columns, the newest first of those with fewest gaps. None if they cannot be read."""
    names = list(map(identifier, columns))
    gaps = " + ".join(["0", *(f"({name} IS NULL)::INTEGER" for name in names)])
    order = [f"({gaps})", *(f"{identifier(name)} DESC" for name, type in columns.items() if types.is_moment(type))]
    try:
        with errors_at(None):
            select = f"SELECT {', '.join(names)} FROM ({query()}) ORDER BY {', '.join(order[:2])} LIMIT {_MOST_TRIED}"
            return [dict(zip(columns, row, strict=True)) for row in fetch(database.connection, select)]
    except Error:  # as on a replica, which need not reach the sources
        return []


def _fields(columns: Mapping[str, str], example: Row) -> list[FormJson]:
    """`is_text` says that what is typed goes as a JSON string, as a long decimal must."""
    converters, fields = for_reply(columns), []
    for name, type in columns.items():
        is_text = not (types.is_integer(type) or types.is_float(type) or types.is_nested(type) or type == "BOOLEAN")
        text = None
        if (value := example.get(name)) is not None:
            value = converters[name](value) if name in converters else value
            text = to_json(value, inf_nan_mode="null", bytes_mode="base64").decode()
            text = json.loads(text) if text.startswith('"') else text
        fields.append({"name": name, "type": type, "is_text": is_text, "example": text})
    return fields
