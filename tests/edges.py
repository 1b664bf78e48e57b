"""Edge values of every type, as SQL."""

EDGES = {
    "BOOLEAN": ["true", "false"],
    "TINYINT": ["-128", "127"],
    "INTEGER": ["-2147483648", "2147483647", "0"],
    "BIGINT": ["-9223372036854775808", "9223372036854775807", "9007199254740993"],
    "UBIGINT": ["18446744073709551615", "0"],
    "HUGEINT": ["-170141183460469231731687303715884105728", "170141183460469231731687303715884105727", "7"],
    "UHUGEINT": ["340282366920938463463374607431768211455", "1"],
    "BIGNUM": ["1" + "0" * 50, "-3"],
    "FLOAT": ["0.1", "3.4028235e38", "1e-45", "-999.9"],
    "DOUBLE": ["0.1", "1.7976931348623157e308", "5e-324", "0.30000000000000004", "-0.0"],
    "DECIMAL(4,1)": ["-999.9", "0.1"],
    "DECIMAL(38,10)": ["9999999999999999999999999999.9999999999", "-0.0000000001"],
    "VARCHAR": ["", " NA ", "007", "Zürich 🦆", 'it\'s "a", b\n\\N', "=1+1", "infinity"],
    "BLOB": ["", r"\x00\xFF\x5C", "plain"],
    "UUID": ["00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"],
    "JSON": ['{"a": [1, 2.50]}', '"text"'],
    "BIT": ["0010", "1"],
    "ENUM('low', 'it''s high')": ["low", "it's high"],
    "DATE": ["infinity", "-infinity", "0001-01-01", "9999-12-31", "0044-03-15 (BC)", "12345-01-01", "2024-02-29"],
    "TIMESTAMP": ["infinity", "-infinity", "9999-12-31 23:59:59.999999", "1969-12-31 23:59:59.000001", "0001-01-01"],
    "TIMESTAMP_S": ["2024-01-01 10:00:01", "infinity"],
    "TIMESTAMP_MS": ["2024-01-01 10:00:01.001", "1900-01-01"],
    "TIMESTAMP_NS": ["2024-01-01 10:00:00.123456789", "2024-01-01 10:00:00.123456788", "1969-01-01", "infinity"],
    "TIMESTAMP WITH TIME ZONE": ["2024-03-31 02:30:00.000001+05:45", "infinity", "1900-01-01 00:00:00+00"],
    "TIMESTAMPTZ_NS": ["2024-01-01 10:00:00.000000001+02", "2024-01-01 10:00:00+00"],
    "TIME": ["00:00:00", "23:59:59.999999", "24:00:00"],
    "TIME_NS": ["10:00:00.123456789", "10:00:00"],
    "TIME WITH TIME ZONE": ["10:00:00+05:30", "23:59:59.5-08"],
    "INTERVAL": ["1 month", "-15 minutes", "750 microseconds", "36 hours", "400 days", "1 year -2 days 3 seconds"],
    "BIGINT[]": ["[]", "[9007199254740993, NULL]"],
    "HUGEINT[]": ["[9007199254740993]", "[170141183460469231731687303715884105727]"],
    "VARCHAR[]": ["['NULL', NULL, 'a, b', '']"],
    "FLOAT[2]": ["[0.1, NULL]"],
    "DATE[][]": ["[[infinity, 2024-01-01], [], NULL]"],
    'STRUCT("a b" INTERVAL, "at" TIMESTAMP_NS, raw BLOB, price DECIMAL(4,1))': [
        "{'a b': '-1 month', 'at': '2024-01-01 10:00:00.000000001', raw: 'x', price: 1.5}",
        "{'a b': NULL, 'at': NULL, raw: NULL, price: NULL}",
    ],
    "MAP(INTEGER, INTERVAL)": ["{1='-90 seconds', 2=NULL}", "{}"],
    "TUPLE(HUGEINT, DATE)": ["(9007199254740993, infinity)"],
}


def quoted(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def edge_rows(type):
    """A SELECT of `id` and `x`, with each edge of the type and then NULL."""
    rows = ", ".join(f"({at}, {quoted(text)})" for at, text in enumerate([*EDGES[type], None]))
    return f"SELECT id::BIGINT AS id, CAST(x AS {type}) AS x FROM (VALUES {rows}) AS edges(id, x)"
