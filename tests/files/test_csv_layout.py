import gzip
from datetime import date

import pytest

from fstore.api.errors import Error, Notice, Warning

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "n,town,when,paid\n1,Oslo,2023-05-17,2400.5\n2,Cork,2023-06-04,\n"
EXPECTED = (
    {"n": "BIGINT", "town": "VARCHAR", "when": "DATE", "paid": "DOUBLE"},
    [(1, "Oslo", date(2023, 5, 17), 2400.5), (2, "Cork", date(2023, 6, 4), None)],
)
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "byte order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Sales,,,\n,,,\n" + CLEAN,
    "bare title": "\n\nSales\n\n\n" + CLEAN,
    "title of two lines": '"Sales\nby town"\n\n' + CLEAN,
    "notes": "# Exported: today\nOwner:,Ada\n" + CLEAN,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n  \n,,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quote all": '"n","town","when","paid"\n"1","Oslo","2023-05-17","2400.5"\n"2","Cork","2023-06-04",""\n',
    "european": "Sales, 2023\nn;town;when;paid\n1;Oslo;17.05.2023;2.400,5\n \n2;Cork;04.06.2023;n/a\n",
    "formatted": 'n,town,when,paid\n1,Oslo,"May 17, 2023","2,400.50"\n2,Cork,4-Jun-23,#N/A',
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_clean_result(read, form):
    assert read(FORMS[form]) == EXPECTED


def test_gzip(save, load):
    save("rows.tsv.gz", gzip.compress(FORMS["tabs"].encode()))
    assert load("rows.tsv.gz") == EXPECTED
    save("cut.csv.gz", gzip.compress(CLEAN.encode())[:-20])
    with pytest.raises(Error, match=r"cannot read cut\.csv\.gz"):
        load("cut.csv.gz")


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a;b\n1,5;2,5\n", ["a", "b"], [(1.5, 2.5)]),
        ("a\n1,5\n2,5\n", ["a"], [(1.5,), (2.5,)]),
        ("a\nx;y\nz\nw\n", ["a"], [("x;y",), ("z",), ("w",)]),
        (",a\n0,x\n1,y\n", ["column0", "a"], [(0, "x"), (1, "y")]),
        ("a,A,c0\n1,2,3\n", ["a", "A_2", "c0"], [(1, 2, 3)]),
        ("land,2019,2020\nx,1,2\n", ["land", "2019", "2020"], [("x", 1, 2)]),
        ('a,b\n1,"x\r\n""y"""\n', ["a", "b"], [(1, 'x\r\n"y"')]),
        ("a,b\n\n1,2\n1,2\n1,2\n1,2\n", ["a", "b"], [(1, 2)] * 4),
        ("a,b\nNA,NA\n", ["a", "b"], [(None, None)]),
        ("a,b\n", ["a", "b"], []),
    ],
)
def test_awkward_shapes(read, text, names, rows):
    types, found = read(text)
    assert (list(types), found) == (names, rows)


def test_no_header(read):
    options = {"header": False, "columns": ["age", "job"], "null": ["?"]}
    expected = {"age": "BIGINT", "job": "VARCHAR"}, [(39, None), (None, "clerk")]
    assert read("39, ?\nNA, clerk\n", **options) == expected
    assert read("age,job\n39,?\nNA,clerk\n", **options) == expected
    assert read("\n\n1,x\n1,x\n1,x\n1,x\n", **options)[1] == [(1, "x")] * 4
    with pytest.raises(Error, match="has 3 columns, but 2 are named"):
        read("1,2,3\n", **options)
    with pytest.warns(Warning, match="header = false"):
        assert read("39,x\n40,y\n")[1] == [(39, "x"), (40, "y")]


def test_columns_rename_a_header_and_skip_counts_lines(read):
    assert read("x,y\n\na,b\n1,2\n", skip=2, columns=["p", "q"]) == ({"p": "BIGINT", "q": "BIGINT"}, [(1, 2)])


def test_guesses_are_announced(read):
    with pytest.warns(Notice, match="skip = 0"):
        assert read("Staff\nname,team\nAda,red\n")[1] == [("Ada", "red")]
    with pytest.warns(Warning, match='marked "Total"'):
        read("item,n\na,1\nTotal,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "rows.csv is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "rows.csv:3: the row has more cells.*'3,4,5'"),
        ("a,b\n1,2\n3,4\n5", "rows.csv:4: the row has fewer cells"),
        ('a,b\n1,"x\n2,y\n', "rows.csv:2: a quote is not closed"),
        ("a,b\n1,é\n".encode("cp1252"), "not UTF-8.*set encoding"),
        (("a,b\n" + "1,x\n" * 9000 + "1,é\n").encode("cp1252"), "not UTF-8.*set encoding"),
    ],
    ids=["empty", "long row", "short row", "open quote", "encoding", "late encoding"],
)
def test_broken_files(read, text, message):
    with pytest.raises(Error, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding(read, encoding):
    assert read("a,b\r\n1,5 € café\r\n".encode(encoding), encoding=encoding)[1] == [(1, "5 € café")]
