"""Reading the online store, by key from Python and from within a view's SQL."""

import datetime as dt
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import pyarrow as pa

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.tables import Lookup
from fstore.api.timeline import Timeline
from fstore.engine.collation import is_collated
from fstore.online.backend import OnlineError
from fstore.online.collation import collated_key
from fstore.online.layout import OnlineSchema
from fstore.online.opening import open_backend
from fstore.online.packing import unpack
from fstore.online.revisions import read_revision
from fstore.online.windows import OnlineWindows
from fstore.state.catalog import Version
from fstore.values import MISFITS, moment
from fstore.values.fields import in_lower_case
from fstore.values.forms import for_function
from fstore.views.fitting import stored
from fstore.views.session import Session

T = TypeVar("T")
LookupStatus = Literal["found", "expired", "not_found", "not_yet_known"]
Question = tuple[OnlineSchema, tuple[Any, ...], int | None, bool]
"""A view, a key, a time in ticks, and whether the join is strict."""
Found = tuple[LookupStatus, list[Any] | None, str]
"""With the key's `layout.columns` at that time, and the revision of the load."""
_SEQUENCES = (list, tuple)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Looked(NamedTuple):
    """What became of one row's lookup in one view."""

    version: str
    key: dict[str, Any]
    status: LookupStatus


@dataclass
class _Request:
    """What one request has read. Its SQL may run several times, and no key is fetched twice."""

    values: dict[str, dict[bytes, bytes | None]] = field(default_factory=dict)
    reads: list[tuple[str, str]] = field(default_factory=list)
    """The identity and the revision of each read."""
    failure: OnlineError | None = None
    """Kept here, since only its text survives the way out through DuckDB."""


class Online:
    def __init__(self, session: Session) -> None:
        self.session, self.backend = session, open_backend(session)
        self.log: dict[str, list[Looked]] = {}
        """The lookups that SQL has made, in order, for each place that makes them. Whoever runs the SQL clears it."""
        self._layouts: dict[str, OnlineSchema] = {}
        self._latest: dict[str, OnlineSchema] = {}
        self._lookups: dict[str, Lookup] = {}
        self._request: _Request | None = None
        self._windows: dict[str, OnlineWindows] = {}
        self._revisions: dict[str, str] = {}
        """That of each version's load, as SQL last read it."""
        self.functions: dict[str, OnlineSchema] = {}
        """By the name of each function that `lookup` has registered, what it reads. See `find`."""

    def read(
        self, ref: str, keys: Sequence[Mapping[str, Any]], as_of: Any = None
    ) -> tuple[Version, list[dict[str, Any]], list[LookupStatus]]:
        """A view's bare name means the version that was last loaded. It is safe in threads."""
        if not isinstance(keys, _SEQUENCES):
            raise Error("keys must be a list of dicts, such as [{'id': 7}].").at(ref)
        at = time.time_ns() // 1000 if as_of is None else microseconds(as_of)
        if (layout := self._latest.get(name := ref.lower())) is None:
            name, layout = self._named(ref)
        entities, packed = [], []
        for given in keys:
            entities.append(entity := _entity(given, layout))
            packed.append(layout.key(entity))
        reading = self.backend.read(name, packed)
        if reading is None:
            raise _not_loaded(layout.version)
        if reading.identity != layout.version.identity:  # another version was loaded, whose key may differ
            self._latest.pop(name, None)
            return self.read(ref, keys, as_of)
        rows, statuses, ticks = [], [], at * layout.ticks_per_microsecond
        for place, value in enumerate(reading.values):
            entity = entities[place]
            status, values = self._answer(layout, entity, packed[place], value, reading.revision, ticks)
            rows.append(dict(zip(layout.names, entity + (values or [None] * len(layout.columns)))))  # noqa: B905
            statuses.append(status)
        return layout.version, rows, statuses

    def find(self, layout: OnlineSchema, entity: Sequence[Any], at: int | None, strict: bool = False) -> Found:
        """It is safe in threads."""
        key = layout.key(entity)
        if (reading := self.backend.read(layout.version.identity, [key])) is None:
            raise _not_loaded(layout.version)
        return *self._answer(layout, entity, key, reading.values[0], reading.revision, at, strict), reading.revision

    def find_many(self, questions: Sequence[Question]) -> list[Found]:
        """`find` for each, in one round trip that reads no key twice."""
        keys, wanted = [], defaultdict[OnlineSchema, dict[bytes, None]](dict)
        for layout, entity, _, _ in questions:
            keys.append(key := layout.key(entity))
            wanted[layout][key] = None
        readings = self.backend.read_many({layout.version.identity: list(own) for layout, own in wanted.items()})
        read, found = {}, []
        for layout, own in wanted.items():
            if (reading := readings[layout.version.identity]) is None:
                raise _not_loaded(layout.version)
            read[layout] = reading.revision, dict(zip(own, reading.values, strict=True))
        for (layout, entity, at, strict), key in zip(questions, keys, strict=True):
            revision, stored_under = read[layout]
            status, values = self._answer(layout, entity, key, stored_under[key], revision, at, strict)
            found.append((status, values, revision))
        return found

    def windows(self, version: Version) -> OnlineWindows:
        """What reads and changes a window view's events."""
        self.layout(version)
        return self._windows[version.identity]

    def _answer(
        self,
        layout: OnlineSchema,
        entity: Sequence[Any],
        key: bytes,
        value: bytes | None,
        revision: str,
        at: int | None,
        strict: bool = False,
    ) -> tuple[LookupStatus, list[Any] | None]:
        if at is None:
            return "not_found", None
        if layout.windows is None:
            return _latest_row(value, at, strict)
        for part in entity:
            if part is None or part != part:  # NaN is missing
                return "not_found", None
        if (exact_from := read_revision(revision).exact_from) is not None and at < exact_from:
            return "not_yet_known", None
        return "found", self._windows[layout.version.identity].features(entity, key, value, at)

    def revisions(self, versions: Sequence[Version]) -> dict[str, str]:
        """By identity, what tells one load of each version from the next."""
        found = {}
        for version, revision in zip(versions, self.backend.revisions([v.identity for v in versions]), strict=True):
            if revision is None:
                raise _not_loaded(version)
            found[version.identity] = revision
        return found

    def from_one_load(self, versions: Sequence[Version], run: Callable[[], T]) -> T:
        """Run what looks up these versions, and again if the store switched over meanwhile."""
        while True:
            self.log.clear()
            self._request = request = _Request()
            try:
                result = run()
            except Exception as error:
                raise request.failure or error from error.__cause__
            finally:
                self._request = None
            if len(request.reads) == 1 or self.revisions(versions).items() >= set(request.reads):
                return result

    def layout(self, version: Version) -> OnlineSchema:
        if version.identity not in self._layouts:
            layout = OnlineSchema.of(version, self.session)
            if layout.windows:
                self._windows[version.identity] = OnlineWindows(
                    layout, layout.windows, self.backend, self.session.database
                )
            self._layouts[version.identity] = layout
        return self._layouts[version.identity]

    def lookup(self, version: Version) -> Lookup:
        """What a table operator calls for SQL that reads this version."""
        if version.identity not in self._lookups:
            self._lookups[version.identity] = self._register(self.layout(version))
        return self._lookups[version.identity]

    def _register(self, layout: OnlineSchema) -> Lookup:
        version, name = layout.version, f"fstore_online_{uuid.uuid4().hex[:12]}"
        features, self.functions[name] = version.features, layout
        places = zip(features, layout.feature_positions, strict=True)
        encoders = [(feature, at, for_function(version.columns[feature])) for feature, at in places]

        def find(place: str, key: dict[str, Any], value: bytes | None, at: int | None, strict: bool) -> Any:
            entity = layout.given_by_sql(key.values())
            packed = layout.key(entity) if layout.windows else b""
            status, values = self._answer(layout, entity, packed, value, self._revisions[version.identity], at, strict)
            self.log.setdefault(place, []).append(
                Looked(version.ref, dict(zip(layout.entity, entity, strict=True)), status)
            )
            return {name: encode(values[at]) for name, at, encode in encoders} if values and features else None

        connection = self.session.database.connection
        fields = ", ".join(f"{identifier(name)} {version.columns[name]}" for name in features) or "nothing BOOLEAN"
        options: dict[str, Any] = {"null_handling": "special", "side_effects": True}
        connection.create_function(name, find, None, connection.sqltype(f"STRUCT({fields})"), **options)
        fetched = self._register_fetch(layout, name)

        def call(keys: Sequence[str], at: str | None, strict: bool) -> str:
            key = f"struct_pack({', '.join(f'k{index} := {sql}' for index, sql in enumerate(layout.for_sql(keys)))})"
            collated = " ".join(
                f"WHEN {is_collated(sql)} THEN {literal(column)}"
                for column, sql in zip(layout.entity, keys, strict=True)
                if column in layout.text_keys
            )
            value = fetched(f"{key}, {f'CASE {collated} END' if collated else 'NULL::VARCHAR'}")
            ticks = layout.timeline.ticks(at) if layout.timeline and at else "0::BIGINT"
            return f"{name}('{uuid.uuid4().hex[:12]}', {key}, {value}, {ticks}, {literal(strict and bool(at))})"

        return call

    def _register_fetch(self, layout: OnlineSchema, name: str) -> Callable[[str], str]:
        """Given SQL for the arguments of `pack`, SQL for what the store holds under that key."""

        def pack(key: dict[str, Any], collated: str | None) -> bytes:
            if collated:
                raise collated_key(collated).at(layout.version.ref)
            return layout.key(layout.given_by_sql(key.values()))

        def fetch_one(key: dict[str, Any], collated: str | None) -> bytes | None:
            return self._fetch(layout.version, [pack(key, collated)])[0]

        def fetch_many(keys: pa.ChunkedArray) -> pa.Array:
            return pa.array(self._fetch(layout.version, keys.to_pylist()), pa.binary())

        connection = self.session.database.connection
        blob = connection.sqltype("BLOB")
        options: dict[str, Any] = {"null_handling": "special", "side_effects": True}
        if not self.backend.is_remote:
            connection.create_function(f"{name}_fetch", fetch_one, None, blob, **options)
            return lambda arguments: f"{name}_fetch({arguments})"
        # Only an Arrow function gets many rows at once. It gets the keys packed, since Arrow changes some types.
        connection.create_function(f"{name}_pack", pack, None, blob, **options)
        options["type"] = "arrow"
        connection.create_function(f"{name}_fetch", fetch_many, [blob], blob, **options)
        return lambda arguments: f"{name}_fetch({name}_pack({arguments}))"

    def _fetch(self, version: Version, keys: Sequence[bytes]) -> list[bytes | None]:
        request = self._request or _Request()
        values = request.values.setdefault(version.identity, {})
        if wanted := list({key for key in keys if key not in values}):
            try:
                if (reading := self.backend.read(version.identity, wanted)) is None:
                    raise _not_loaded(version)
            except OnlineError as error:
                request.failure = error
                raise
            request.reads.append((reading.identity, reading.revision))
            self._revisions[version.identity] = reading.revision
            values.update(zip(wanted, reading.values, strict=True))
        return [values[key] for key in keys]

    def _named(self, ref: str) -> tuple[str, OnlineSchema]:
        """What the backend calls a version, and its layout."""
        with self.session.lock, self.session.catalog.serving():
            if "@" not in ref:
                return ref.lower(), self._loaded_as(ref.lower())
            layout = self.layout(stored(ref, self.session))
            return layout.version.identity, layout

    def _loaded_as(self, view: str) -> OnlineSchema:
        if (reading := self.backend.read(view, [])) is None:
            raise _not_loaded(self.layout(stored(view, self.session)).version)
        if (version := self.session.catalog.by_identity(reading.identity)) is None:
            raise OnlineError(
                f"the online store holds a version of {view} that this project lacks. Ask for one by its number, "
                "or, if another project shares the store, give each its own [online] prefix."
            )
        layout = self._latest[view] = self.layout(version)
        return layout


def _latest_row(value: bytes | None, at: int, strict: bool) -> tuple[LookupStatus, list[Any] | None]:
    """Of a key's rows, the columns of the one that counts at a time."""
    if value is None:
        return "not_found", None
    if (row := Timeline.counting_row(unpack(value), at, strict)) is None:
        return "not_yet_known", None
    return ("expired", None) if row[2] is not None and row[2] < at else ("found", row[3:])


def _entity(key: Mapping[str, Any], layout: OnlineSchema) -> list[Any]:
    try:
        return [key[layout.entity[0]]] if len(layout.entity) == 1 else [key[name] for name in layout.entity]
    except (KeyError, TypeError, IndexError):
        given = in_lower_case(key)
    for name in layout.entity:
        if name.lower() not in given:
            raise Error(f"each key must be a dict with {name}, and one is {key!r:.80}.").at(layout.version.ref)
    return [given[name.lower()] for name in layout.entity]


def microseconds(as_of: Any) -> int:
    try:
        return (moment(as_of) - _EPOCH) // dt.timedelta(microseconds=1)
    except MISFITS:
        raise Error(f"as_of must be a date or a time, such as 2024-05-01T10:00:00Z, not {as_of!r:.80}.") from None


def _not_loaded(version: Version) -> Error:
    return OnlineError(
        f"{version.ref} is not in the online store. Run: fstore materialize --online. "
        "It loads each view's current version, and those that an alias relies on."
    )
