"""A table or a query in PostgreSQL, through ADBC."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from fstore.api import Error, identifier, literal, require, suggest
from fstore.api.sources import Connector, Part

_IDS_IN_A_PART = 100_000
_SETTINGS = """
    SET LOCAL TimeZone = 'UTC'; SET LOCAL client_encoding = 'UTF8';
    SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 1"""
_MOMENT = re.compile(r"date|timestamp.* zone")
_FIRST_DAY, _LAST_DAY = -2_440_588, 100_000_000
"""In days from 1970, what stands for each infinity on its way through the driver, which would make a date of it."""
# What the driver gives as the Arrow type that one would expect. All else but NUMERIC is read as its text.
_PLAIN = re.compile(
    r"(boolean|smallint|integer|bigint|real|double precision|text|character varying(\(\d+\))?|bytea|date|interval"
    r"|timestamp(\(\d\))? with(out)? time zone|time(\(\d\))? without time zone)(\[\])?"
)
_TYPES_OF_TABLE = """
    SELECT attname::text, format_type(coalesce(nullif(typbasetype, 0), atttypid), greatest(atttypmod, typtypmod))
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum"""


class Postgres(Connector):
    """The rows that one read-only transaction sees. With a `cursor`, each of its days is a part."""

    name = "url"
    options = ("table", "query", "cursor", "trust_cursor")
    applies_key = True

    @classmethod
    def claims(cls, settings: Mapping[str, Any]) -> bool:
        return str(settings.get("url")).startswith(("postgresql://", "postgres://"))

    def open(self) -> None:
        if ("table" in self.settings) == ("query" in self.settings):
            raise Error('give either a table or a query, as in { url = "${SHOP_URL}", table = "orders" }.')
        url = self.settings["url"]
        if "connect_timeout" not in url:  # libpq would wait for ever
            url += f"{'&' if '?' in url else '?'}connect_timeout=15"
        self._connection = require("adbc_driver_postgresql.dbapi", "postgres").connect(url, autocommit=True)
        with self._connection.cursor() as cursor:
            cursor.executescript(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}")
        self._rows, self._types = self._table() if "table" in self.settings else self._query()
        self._key = [self._column(name, "key") for name in self.settings.get("key", [])]
        self._cursor = self._column(self.settings["cursor"], "cursor") if "cursor" in self.settings else None
        self._trusts_cursor = self.settings.get("trust_cursor", False)
        if not isinstance(self._trusts_cursor, bool) or (self._trusts_cursor and not (self._key and self._cursor)):
            raise Error("trust_cursor must be true or false, and needs both key and cursor.")
        if self._key:
            self._keep_one_row_for_each_key()

    def close(self) -> None:
        self._connection.close()

    def schema(self) -> pa.Schema:
        with self._connection.cursor() as cursor:
            cursor.execute(f"SELECT {', '.join(map(self._value, self._types))} FROM {self._rows} LIMIT 0")
            sent = cursor.fetch_arrow_table().schema.types
        return pa.schema((name, self._number_type(name) or type) for name, type in zip(self._types, sent, strict=True))

    def parts(self) -> list[Part]:
        """The server works out the digests: from whole rows, or under `trust_cursor` from the key and the cursor."""
        watched = [*self._key, self._cursor] if self._cursor and self._trusts_cursor else list(self._types)
        return [
            Part(name, digest)
            for name, digest in self._fetch(f"""
                SELECT coalesce(part::text, 'none'), count(*) || ' ' || sum(hashtextextended(watched, 0))
                FROM (
                    SELECT {self._part()} AS part, ROW({", ".join(map(identifier, watched))})::text AS watched
                    FROM {self._rows}
                ) AS hashed
                GROUP BY part ORDER BY part NULLS FIRST""")
        ]

    def read(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (batch for _, batch in self.read_many([part], columns))

    def read_many(self, parts: Sequence[Part], columns: Sequence[str]) -> Iterator[tuple[Part, pa.RecordBatch]]:
        import pyarrow.compute as pc  # here, since every command loads this plugin

        by_name = {part.name: part for part in parts}
        name = f"coalesce(({self._part()})::text, 'none')"
        # A table has no order of its own, and the same rows must give the same folds and samples.
        order = ", ".join(map(self._value, self._key or self._types))
        with self._connection.cursor() as cursor:
            cursor.execute(f"""
                SELECT {name} AS part, {", ".join(f"{self._value(c)} AS c{at}" for at, c in enumerate(columns))}
                FROM {self._rows}
                WHERE {name} IN ({", ".join(f"'{part}'" for part in by_name)}) AND {self._lower_bound(parts[0])}
                ORDER BY {self._part()} NULLS FIRST, {order}""")
            for batch in cursor.fetch_record_batch():
                values = [self._typed(column, batch.column(at)) for at, column in enumerate(columns, 1)]
                rows, runs, start = pa.record_batch(values, list(columns)), pc.run_end_encode(batch.column(0)), 0
                for part, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
                    yield by_name[part], rows.slice(start, end - start)
                    start = end

    def _fetch(self, query: str, *parameters: str) -> list[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(query, parameters or None)
            return list(cursor.fetchall())

    def _table(self) -> tuple[str, dict[str, str]]:
        """Return a FROM item and its columns' types. The name is tried as it is spelt, and then as SQL reads it."""
        given = self.settings["table"]
        for name in (".".join(map(identifier, given.split("."))), given):
            [(table,)] = self._fetch("SELECT to_regclass($1)::text", name)
            if table:
                return f"{table} AS source", dict(self._fetch(_TYPES_OF_TABLE, name))
        known = self._fetch(
            "SELECT table_name::text FROM information_schema.tables WHERE table_schema = current_schema"
        )
        raise Error(f"the database has no table {given}.{suggest(given, [name for (name,) in known])}")

    def _query(self) -> tuple[str, dict[str, str]]:
        query = self.settings["query"].strip().rstrip(";") + "\n"  # it may end in a comment
        with self._connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({query}) AS source LIMIT 0")
            names = cursor.fetch_arrow_table().column_names
        # COALESCE turns a domain into its base type, and the join gives a row though the query gives none.
        asked = ", ".join(f"pg_typeof(coalesce({identifier(name)}, NULL))::text" for name in names)
        [types] = self._fetch(f"SELECT {asked} FROM (SELECT) AS one LEFT JOIN ({query}) AS source ON false")
        return f"({query}) AS source", dict(zip(names, types, strict=True))

    def _column(self, name: str, option: str) -> str:
        for column in (name, *self._types):
            if column in self._types and column.lower() == name.lower():
                return column
        raise Error(f"{option} names {name}, but there is no such column.{suggest(name, self._types)}")

    def _keep_one_row_for_each_key(self) -> None:
        key = ", ".join(map(identifier, self._key))
        [(has_null, has_repeats)] = self._fetch(f"""
            SELECT bool_or(missing > 0), bool_or(copies > 1)
            FROM (SELECT num_nulls({key}) AS missing, count(*) AS copies FROM {self._rows} GROUP BY {key}) AS keys""")
        if has_null:
            raise Error(f"a row has no value for the key ({', '.join(self._key)}). Fill it in, or leave the row out.")
        if not has_repeats:
            return
        # The rule of fstore.rows, worked out by the server so that a run need not fetch every key.
        order = f"{identifier(self._cursor)} DESC NULLS LAST" if self._cursor else key
        ranked = (
            f"SELECT {key}, source::text AS __fe_row, rank() OVER (PARTITION BY {key} ORDER BY {order}) AS __fe_rank"
        )
        tied = f"SELECT 1 FROM ({ranked} FROM {self._rows}) AS ranked WHERE __fe_rank = 1 GROUP BY {key}"
        if self._fetch(f"{tied} HAVING count(DISTINCT __fe_row) > 1 LIMIT 1"):
            remedy = f" and a {self._cursor}. Keep one" if self._cursor else ". Set cursor, so that the latest one wins"
            raise Error(f"different rows share a key ({', '.join(self._key)}){remedy}.")
        self._rows = f"(SELECT DISTINCT ON ({key}) * FROM {self._rows} ORDER BY {key}, {order}) AS source"

    def _part(self) -> str:
        """SQL for the lowest cursor of a row's part."""
        if self._cursor is None:
            return "'all'::text"
        cursor, type = f"source.{identifier(self._cursor)}", self._types[self._cursor]
        if _MOMENT.fullmatch(type):
            return f"{cursor}::date"
        if re.fullmatch(r"smallint|integer|bigint|numeric(\(.*\))?|double precision", type):
            exact = "::text" if type == "double precision" else ""  # a cast to numeric keeps 15 digits
            return f"floor({cursor}{exact}::numeric / {_IDS_IN_A_PART}) * {_IDS_IN_A_PART}"
        raise Error(f"the cursor {self._cursor} is {type}. Name a time or a number that rises with each change.")

    def _lower_bound(self, first: Part) -> str:
        """A condition that lets an index on the cursor pass over earlier parts."""
        if self._cursor is None or not re.fullmatch(r"\d[\d-]*", first.name):
            return "true"
        return f"source.{identifier(self._cursor)} >= '{first.name}'"

    def _value(self, name: str) -> str:
        column, type = f"source.{identifier(name)}", self._types[name]
        if type.endswith("]"):
            return _array(column, type, name)
        if _MOMENT.fullmatch(type):
            first, last = (f"(DATE '1970-01-01' + {day})::{type}" for day in (_FIRST_DAY, _LAST_DAY))
            return f"CASE {column} WHEN '-infinity' THEN {first} WHEN 'infinity' THEN {last} ELSE {column} END"
        if _PLAIN.fullmatch(type):
            return column
        return f"nullif({column}, 'NaN')" if type.startswith("numeric") else f"{column}::text"

    def _number_type(self, name: str) -> pa.DataType | None:
        """What a NUMERIC, which arrives as text, becomes. It stays text if `types` says how to cast it."""
        numeric = re.fullmatch(r"numeric(?:\((\d+),(-?\d+)\))?(\[\])?", self._types[name])
        if not numeric:
            return None
        if name.lower() in map(str.lower, self.settings.get("types", {})):
            type = pa.string()
        elif numeric[1] and 0 <= int(numeric[2]) <= int(numeric[1]) <= 38:
            type = pa.decimal128(int(numeric[1]), int(numeric[2]))
        else:
            type = pa.float64()
        return pa.list_(type) if numeric[3] else type

    def _typed(self, name: str, values: pa.Array) -> pa.Array:
        if _MOMENT.fullmatch(self._types[name]):
            return _with_infinities(values)
        if (type := self._number_type(name)) is None:
            return values
        text = values.storage if isinstance(values, pa.ExtensionArray) else values
        if type in (pa.float64(), pa.list_(pa.float64())):
            _refuse_long(text.flatten() if pa.types.is_list(type) else text, name, "[]" * pa.types.is_list(type))
        return text.cast(type)


def _array(column: str, type: str, name: str) -> str:
    """SQL for an array. One that the driver would flatten, or whose infinity it would change, stops the query."""
    item = type.removesuffix("[]")
    sent = type if _PLAIN.fullmatch(type) else "text[]"
    value = f"array_replace({column}, 'NaN', NULL)" if item.startswith("numeric") else column
    is_odd = f"array_ndims({column}) > 1"
    if _MOMENT.fullmatch(item):
        is_odd += f" OR {column} && '{{infinity,-infinity}}'"
    message = f"the column {name} has several dimensions or an infinite time. Cast it to text in a query: "
    failure = f"({literal(message)} || {column}::text)::{sent}"
    return f"CASE WHEN {is_odd} THEN {failure} ELSE {value}::{sent} END"


def _with_infinities(values: pa.Array) -> pa.Array:
    """DuckDB takes the largest number, and its negative, for the infinities."""
    import pyarrow.compute as pc

    is_date = pa.types.is_date(values.type)
    numbers, day = (values.view(pa.int32()), 1) if is_date else (values.view(pa.int64()), 86_400_000_000)
    largest = 2 ** (numbers.type.bit_width - 1) - 1
    for stand_in, infinity in ((_FIRST_DAY * day, -largest), (_LAST_DAY * day, largest)):
        numbers = pc.if_else(pc.equal(numbers, stand_in), pa.scalar(infinity, numbers.type), numbers)
    return numbers.view(values.type)


def _refuse_long(texts: pa.Array, name: str, brackets: str) -> None:
    import pyarrow.compute as pc

    for whole in texts.filter(pc.match_substring_regex(texts, r"^-?\d{16,}(\.0*)?$")).to_pylist():
        if int(whole.partition(".")[0]) != float(whole):
            remedy = f'Set types = {{ "{name}" = "DECIMAL(38, 0){brackets}" }} or "VARCHAR{brackets}"'
            raise Error(f"the column {name} holds {whole}, which a DOUBLE would round. {remedy}.")
