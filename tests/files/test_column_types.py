import json
import math
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from fstore.api.errors import Error
from fstore.files import Source

# name: cells, type, values
COLUMNS = {
    "zeros": (["007", "12"], "VARCHAR", ["007", "12"]),
    "long": (["9007199254740993", "1"], "BIGINT", [9007199254740993, 1]),
    "longer": (["123456789012345678901", "1"], "VARCHAR", ["123456789012345678901", "1"]),
    "phone": (["+4930123456", "+4930123457"], "VARCHAR", ["+4930123456", "+4930123457"]),
    "signs": (["+5", "\u22123"], "BIGINT", [5, -3]),
    "floats": (["1e-3", "-inf"], "DOUBLE", [0.001, -math.inf]),
    "points": (["1.234", ".5"], "DOUBLE", [1.234, 0.5]),
    "grouped": (["1,234,567", "1,000"], "BIGINT", [1234567, 1000]),
    "spaced": (["1 234.5", "1'000"], "DOUBLE", [1234.5, 1000]),
    "postcode": (["110 001", "400 001"], "VARCHAR", ["110 001", "400 001"]),
    "word": (["1.5", "about 80"], "VARCHAR", ["1.5", "about 80"]),
    "underscore": (["1_000", "0x1F"], "VARCHAR", ["1_000", "0x1F"]),
    "flags": (["TRUE", "false"], "BOOLEAN", [True, False]),
    "answers": (["NO", "F"], "VARCHAR", ["NO", "F"]),
    "none": (["None", "NULL"], "VARCHAR", ["None", None]),
    "sodium": (["Na", "K"], "VARCHAR", ["Na", "K"]),
    "marker": (["na", "1"], "BIGINT", [None, 1]),
    "american": (["1/31/2024", "2/3/24"], "DATE", [date(2024, 1, 31), date(2024, 2, 3)]),
    "named": (["3 March 2024", "2024/1/2"], "DATE", [date(2024, 3, 3), date(2024, 1, 2)]),
    "impossible": (["2024-02-30", "2024-02-03"], "VARCHAR", ["2024-02-30", "2024-02-03"]),
    "version": (["1.2.10", "1.2.3"], "VARCHAR", ["1.2.10", "1.2.3"]),
    "stamp": (["2024-01-02", "2024-01-02T03:04"], "TIMESTAMP", [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)]),
    "evening": (["1/31/2024 1:05 PM", "NA"], "TIMESTAMP", [datetime(2024, 1, 31, 13, 5), None]),
    "clock": (["10:00:00", ""], "TIME", [time(10), None]),
}


def test_each_column_gets_its_type(read):
    lines = [list(COLUMNS), *zip(*(cells for cells, _, _ in COLUMNS.values()), strict=True)]
    types, rows = read("\n".join(map("\t".join, lines)))
    found = {name: (type, [row[at] for row in rows]) for at, (name, type) in enumerate(types.items())}
    assert found == {name: (type, values) for name, (_, type, values) in COLUMNS.items()}


def test_zones_and_nanoseconds(reader, save):
    save("rows.csv", "a,b\n2024-01-02T10:00:00+02:00,2024-01-02 10:00:00.123456789\n")
    rows = reader.connection.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({reader.select(Source('rows.csv'))})").fetchall()
    assert rows == [("2024-01-02 08:00:00+00", "2024-01-02 10:00:00.123456789")]


def test_types_come_from_every_row_and_order_is_kept(read):
    types, rows = read("n,a,b,c\n" + "".join(f"{n},1,1,\n" for n in range(130_000)) + "130000,2.6,01,7\n")
    assert list(types.values()) == ["BIGINT", "DOUBLE", "VARCHAR", "BIGINT"]
    assert rows[-1] == (130_000, 2.6, "01", 7)
    assert [row[0] for row in rows] == list(range(130_001))


@pytest.mark.parametrize(
    ("text", "message", "options", "value"),
    [
        (
            "day\n01/02/2024\n",
            'column day \\("01/02/2024"\\).*date_format',
            {"date_format": "%m/%d/%Y"},
            date(2024, 1, 2),
        ),
        ("at\n1/2/2024 3:04\n", "date_format", {"date_format": "%d/%m/%Y"}, datetime(2024, 2, 1, 3, 4)),
        ('x,n\n"1,250",1\n', 'column x, "1,250".*decimal', {"thousands": ","}, 1250),
        ("x;n\n1.250;1\n", 'column x, "1.250".*decimal', {"decimal": ","}, 1250),
        ("x;n\n1,250;1\n", 'column x, "1,250".*decimal', {"decimal": ","}, 1.25),
        ("d\n13/01/2024\n01/13/2024\n", "day first.*month first", {"types": {"d": "text"}}, "13/01/2024"),
    ],
)
def test_an_option_settles_what_is_ambiguous(read, text, message, options, value):
    with pytest.raises(Error, match=message):
        read(text)
    assert read(text, **options)[1][0][0] == value


def test_other_columns_settle_dates_and_confirm_a_separators_habit(read):
    assert read("a;b;c;d\n1,250;2,5;01/02/2024;13/02/2024\n")[1] == [(1.25, 2.5, date(2024, 2, 1), date(2024, 2, 13))]
    assert read('a,b\n"1,250",2.5\n')[1] == [(1250, 2.5)]


@pytest.mark.parametrize("text", ["1,2\t1.250", "1,2;1.250", '"1,2",1.250', "1,2\t1,250", "1.2;1,250", "1.2\t1,250"])
def test_a_list_or_a_version_settles_no_other_column(read, text):
    with pytest.raises(Error, match=r"column b.*decimal"):
        read(text + "\n", header=False, columns=["a", "b"])


def test_a_stored_version_keeps_the_mark_that_it_was_fitted_with(save, load):
    save("rows.csv", "a;b\n2,5;1.250\n")
    seen = {"delimiter": ";", "decimal": {"a": ",", "b": ","}, "order": {}}
    assert load(Source("rows.csv", {"seen": seen}), {"a": "DOUBLE", "b": "BIGINT"})[1] == [(2.5, 1250)]


def test_a_date_format_of_digits_leaves_other_numbers_alone(read):
    assert read("day,id\n20240115,530101\n", date_format="%Y%m%d")[1] == [(date(2024, 1, 15), 530101)]


def test_null_can_replace_the_usual_markers(read):
    assert read("land,n\nNA,NA\nDE,1\n", null=[""])[1] == [("NA", None), ("DE", 1)]


def test_types_seen_at_fit(read):
    fitted = {"ZIP": "VARCHAR", "n": "BIGINT", "x": "DOUBLE", "gap": "DATE", "word": "DOUBLE", "code": "INTEGER"}
    types, rows = read("zip,n,x,gap,word,code\n12345,2.6,3,,many,007\n", fitted)
    assert list(types.values()) == ["VARCHAR", "DOUBLE", "DOUBLE", "DATE", "VARCHAR", "BIGINT"]
    assert rows == [("12345", 2.6, 3.0, None, "many", 7)]


def test_one_new_row_is_read_as_the_training_file_was(reader, save, load):
    save("train.csv", "day\tpaid\n01/31/2024\t1.250,5\n")
    settled = reader.settled(Source("train.csv"))
    stored = Source(settled.path, json.loads(json.dumps(settled.options)))
    save("new.csv", "day\tpaid\n01/02/2024\t1.250\n")
    assert load(stored.replaced_by("new.csv"), {"day": "DATE", "paid": "DOUBLE"})[1] == [(date(2024, 1, 2), 1250.0)]
    save("other.csv", "day,paid\n2024-01-02,1.250\n")
    with pytest.raises(Error, match="decimal"):
        load(stored.replaced_by("other.csv"))


def test_declared_types_lose_nothing(read):
    types = {"a": "DECIMAL(20, 2)", "b": "boolean", "c": "int"}
    assert read("a,b,c\n123456789012345.67,yes,2.0\n", types=types)[1] == [(Decimal("123456789012345.67"), True, 2)]
    for cell in ("2.6", "many", "99999999999"):
        with pytest.raises(Error, match=f'^rows.csv: the column a is declared INTEGER, but holds "{cell}"'):
            read(f"a\n1\n{cell}\n", types={"a": "INTEGER"})
    with pytest.raises(Error, match="Did you mean zips"):
        read("zips\n1\n", types={"zip": "VARCHAR"})
