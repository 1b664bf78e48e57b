"""What a message asks for: a row to push, or a key to delete."""

import base64
import datetime as dt
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from fstore.api.errors import Error, require
from fstore.files.variables import library_errors, scrubbed
from fstore.ingest.intake import Deletion
from fstore.ingest.topic import BrokerError, KafkaSettings

_EPOCH = dt.datetime(1970, 1, 1)
_UNAVAILABLE = "__debezium_unavailable_value"


MessageChange = dict[str, Any] | Deletion
_read_json = json.JSONDecoder().raw_decode


class Decoder:
    def __init__(self, settings: KafkaSettings, key: Sequence[str], max_bytes: int) -> None:
        """`key` has the columns of the source's key, if it has one."""
        self._key, self._max_bytes, self._is_debezium = key, max_bytes, settings.format == "debezium"
        self._avro = _avro_reader(settings.registry) if settings.registry else None

    def change(self, key: bytes | None, value: bytes | None) -> MessageChange:
        """Raises `Error` if the message is bad, and `BrokerError` if the registry cannot say."""
        if value is None:
            return self._delete(self._message_key(key))
        if len(value) > self._max_bytes:
            raise Error(f"it has {len(value):,} bytes, and max_bytes is {self._max_bytes:,}.")
        row = self._avro(value) if self._avro else _json(value)
        if not isinstance(row, dict):
            raise Error("it must be one row, with a name for each field.")
        return self._of_debezium(row) if self._is_debezium else row

    def readable(self, data: bytes) -> bytes:
        """A message as JSON that spells out its values, so that people and `forget` can find them. Else as it is."""
        if (self._avro or self._is_debezium) and len(data) <= self._max_bytes:
            with suppress(Error, RecursionError):
                decoded = self._avro(data) if self._avro else _payload(_json(data))
                return json.dumps(decoded, default=str, ensure_ascii=False).encode(errors="backslashreplace")
        return data

    def _of_debezium(self, message: dict[str, Any]) -> MessageChange:
        event = _payload(message)
        operation = event.get("op") if isinstance(event, dict) else None
        if operation not in ("c", "r", "u", "d"):
            raise Error(f"it is no create, read, update or delete of Debezium's: its op is {operation!r:.20}.")
        if not isinstance(row := event.get(side := "before" if operation == "d" else "after"), dict):
            raise Error(f"its op is {operation}, and it has no row under {side}.")
        if operation != "d" and _UNAVAILABLE in row.values():
            raise Error("Debezium left out a long value that did not change. Set REPLICA IDENTITY FULL on the table.")
        return self._delete(row) if operation == "d" else row

    def _message_key(self, key: bytes | None) -> dict[str, Any]:
        """A tombstone's key: a row, or for a key of one column that column's value."""
        if key is None:
            raise Error("it has neither a value nor a key.")
        if self._avro and key.startswith(b"\0"):
            value = self._avro(key)
        elif key.startswith((b"{", b'"')):
            value = _payload(_json(key))
        else:
            try:
                value = key.decode()
            except UnicodeError:
                raise Error("its key is neither JSON nor text.") from None
        return value if isinstance(value, dict) else dict(zip(self._key, [value], strict=False))

    def _delete(self, row: Mapping[str, Any]) -> MessageChange:
        if not self._key:
            raise Error("it deletes a row, and the source has no key. Set key in fstore.toml.")
        wanted = set(map(str.lower, self._key))
        return Deletion({name: value for name, value in row.items() if name.lower() in wanted})


def _json(data: bytes) -> Any:
    try:
        value, end = _read_json(text := data.decode().strip())  # quicker than `json.loads`
        return value if end == len(text) else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(
            f"it is not JSON: {getattr(error, 'msg', None) or getattr(error, 'reason', 'too deep or long')}."
        ) from None


def _payload(message: Any) -> Any:
    """What Kafka Connect wraps with its schema, with the values that the schema names as times and decimals."""
    if not (isinstance(message, dict) and message.keys() == {"schema", "payload"}):
        return message
    try:
        return _typed(message["payload"], message["schema"] or {})
    except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError):
        raise Error("its payload does not fit its schema.") from None


def _typed(value: Any, schema: Mapping[str, Any]) -> Any:
    if value is None:
        return None
    match (schema.get("name") or "").removeprefix("org.apache.kafka.connect.data.").removeprefix("io.debezium."):
        case "Date" | "time.Date":
            return _EPOCH.date() + dt.timedelta(days=value)
        case "Timestamp" | "time.Timestamp":
            return _EPOCH + dt.timedelta(milliseconds=value)
        case "time.MicroTimestamp":
            return _EPOCH + dt.timedelta(microseconds=value)
        case "time.NanoTimestamp":
            return f"{_EPOCH + dt.timedelta(seconds=value // 10**9)}.{value % 10**9:09}"
        case "Time" | "time.Time":
            return (_EPOCH + dt.timedelta(milliseconds=value)).time()
        case "time.MicroTime":
            return (_EPOCH + dt.timedelta(microseconds=value)).time()
        case "Decimal" if isinstance(value, str):
            return _decimal(value, schema["parameters"]["scale"])
        case "data.VariableScaleDecimal":
            return _decimal(value["value"], value["scale"])
    if schema.get("type") == "bytes" and isinstance(value, str):
        return base64.b64decode(value)
    if schema.get("type") == "struct":
        fields = {field["field"]: field for field in schema["fields"]}
        return {name: _typed(inner, fields.get(name, {})) for name, inner in value.items()}
    return [_typed(item, schema["items"]) for item in value] if schema.get("type") == "array" else value


def _decimal(unscaled: str, scale: str | int) -> Decimal:
    return Decimal(f"{int.from_bytes(base64.b64decode(unscaled), signed=True)}e{-int(scale)}")


def _avro_reader(url: str) -> Callable[[bytes], Any]:
    """Reads Confluent's framing: a zero, the schema's id in four bytes, and the record."""
    registry = require("confluent_kafka.schema_registry", "kafka")
    avro = require("confluent_kafka.schema_registry.avro", "kafka")
    with library_errors("set up the schema registry's client", url):
        client = registry.SchemaRegistryClient({"url": url})
    deserialize = avro.AvroDeserializer(client)

    def read(data: bytes) -> Any:
        if len(data) < 5 or data[0]:
            raise Error("it is not Avro with a schema's id before it.")
        try:
            client.get_schema(schema_id := int.from_bytes(data[1:5]))  # which the client then remembers
        except Exception as error:
            if getattr(error, "error_code", None) == 40403:
                raise Error(f"the registry has no schema {schema_id}.") from None
            raise BrokerError(f"cannot ask the schema registry: {scrubbed(str(error), url).rstrip('.')}.") from None
        try:
            return deserialize(data)
        except Exception as error:  # a decoder fails in many ways on bytes that are not what it was told
            raise Error(f"it does not fit the schema {schema_id}: {type(error).__name__}.") from None

    return read
