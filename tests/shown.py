"""The examples of a page of the manual, and the output that it shows for each.

A table straight after an SQL block is its result, and a `text` block straight after a Python block is what that
prints. In a console block, what follows a command is its output. A block opened as `sql norun` is no example.
"""

import doctest
import re
import shlex
from decimal import Decimal

_EXAMPLE = re.compile(
    r"^```(?P<language>sql|python|console)\n(?P<code>.*?)^```\n\n?"
    r"(?:(?P<table>(?:\|[^\n]*\n)+)|```text\n(?P<text>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)


def examples(page):
    return list(_EXAMPLE.finditer(page.read_text(encoding="utf-8")))


def files(page):
    """The blocks opened as `python file`, by the path that stands before each."""
    text = page.read_text(encoding="utf-8")
    return dict(re.findall(r"^`(\S+)`:\n\n```\w+ file\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def commands(code):
    """The arguments of each `fstore` command, and its output."""
    found = re.findall(r"^\$ fstore (.*)\n((?:[^$\n].*\n|\n)*)", code, re.MULTILINE)
    return [(shlex.split(line, comments=True), output) for line, output in found]


def assert_text(shown, printed):
    """Spacing, times of day and durations may differ, and `...` stands for any text."""
    wanted = re.sub(r"\bin [\d.]+ s\b|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?=\s)", "...", shown)
    if not doctest.OutputChecker().check_output(wanted, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE):
        raise AssertionError(f"The page shows:\n{shown}\nThe example gives:\n{printed}")


def assert_table(shown, relation):
    """A number may be rounded."""
    header, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in shown.splitlines())
    assert relation.columns == header, relation
    texts = relation.select("coalesce(COLUMNS(*)::VARCHAR, 'NULL')").fetchall()
    assert len(texts) == len(rows), relation
    assert [list(map(_rounded_like, found, row)) for found, row in zip(texts, rows, strict=True)] == rows, relation


def _rounded_like(text, cell):
    is_rounded = re.fullmatch(r"-?\d+(\.\d+)?", cell) and re.fullmatch(r"-?\d+\.\d+(e-\d+)?", text)
    return cell if is_rounded and Decimal(text).quantize(Decimal(cell)) == Decimal(cell) else text
