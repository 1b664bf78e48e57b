"""Settling what a column's own cells may leave open: the decimal mark, and the order of day and month."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fstore.api.errors import Error
from fstore.files.kinds import CellType, decimal_mark
from fstore.files.source import Source
from fstore.files.survey import Survey

_MARKS = {CellType.POINT: ".", CellType.POINT_WHOLE: ".", CellType.COMMA: ",", CellType.COMMA_WHOLE: ","}
_ORDERS = {CellType.DAY_FIRST: CellType.DAY_FIRST.value, CellType.MONTH_FIRST: CellType.MONTH_FIRST.value}


class Conventions:
    """An option decides, else the column's own cells, else the same column at fit."""

    def __init__(self, source: Source, delimiter: str | None, surveys: Iterable[Survey]) -> None:
        self.source, self.delimiter = source, delimiter
        self.kinds = {kind for survey in surveys if CellType.TEXT not in survey.kinds for kind in survey.kinds}
        self.at_fit: Mapping[str, Any] = source.options.get("seen", {})
        self.seen: dict[str, Any] = {"delimiter": delimiter, "decimal": {}, "order": {}}
        """What was settled, as plain JSON, for reading later files."""

    def decimal(self, name: str, survey: Survey, known: bool) -> str | None:
        """Return the column's decimal mark, or None if its cells agree with no mark that is allowed.

        `known` says that the format stores numbers as numbers, so that their text is ours.
        """
        marks = {_MARKS[kind] for kind in survey.kinds & _MARKS.keys()}
        if given := decimal_mark(self.source.options) or (known and "."):
            return given if marks <= {given} else None
        if len(marks) > 1:
            return None
        if not marks and (unclear := sorted(survey.kinds & {CellType.POINT_OR_THOUSANDS, CellType.COMMA_OR_THOUSANDS})):
            if not (mark := self._usual_mark(name, unclear)):
                remedy = self.source.how_to_set('decimal = "." or decimal = ","')
                raise Error(
                    f'in the column {name}, "{survey.examples[unclear[0]]}" could have a decimal mark'
                    f" or a thousands separator. To settle it, {remedy}."
                ).at(self.source.path)
            marks = {mark}
        if marks:
            self.seen["decimal"][name.lower()] = min(marks)
        return min(marks, default=".")

    def _usual_mark(self, name: str, unclear: list[CellType]) -> str | None:
        """Other columns cannot decide alone, since their "1,2" may be a list and their "1.2" a version."""
        others = self._elsewhere("decimal", name, _MARKS)
        if name.lower() in self.at_fit.get("decimal", {}) and self.at_fit["delimiter"] == self.delimiter:
            return min(others) if len(others) == 1 else None
        if CellType.POINT_OR_THOUSANDS in unclear:
            return "." if len(unclear) == 1 and self.delimiter != ";" and "," not in others else None
        habit = {";": ",", ",": "."}.get(self.delimiter or "")
        return habit if others == {habit} else None

    def order(self, name: str, survey: Survey) -> CellType:
        """Return whether the column's dates put the day or the month first."""
        orders = {_ORDERS[kind] for kind in survey.kinds & _ORDERS.keys()}
        if len(orders) > 1:
            day, month = survey.examples[CellType.DAY_FIRST], survey.examples[CellType.MONTH_FIRST]
            remedy = self.source.how_to_set(f'types = {{ "{name}" = "VARCHAR" }}')
            raise Error(
                f'the column {name} has dates with the day first ("{day}") and with the month first ("{month}"),'
                f" so no date_format fits. Write them one way, or to keep them as text, {remedy}."
            ).at(self.source.path)
        if not orders and CellType.EITHER_ORDER in survey.kinds:
            orders = self._stated_order() or self._elsewhere("order", name, _ORDERS)
            if len(orders) != 1:
                example = survey.examples[CellType.EITHER_ORDER]
                mark = "/" if "/" in example else "-"
                year = "%Y" if re.search(r"\d{4}", example) else "%y"
                remedy = self.source.how_to_set(f'date_format = "%d{mark}%m{mark}{year}" or "%m{mark}%d{mark}{year}"')
                raise Error(
                    f'day and month cannot be told apart in the column {name} ("{example}"). To settle it, {remedy}.'
                ).at(self.source.path)
        if orders:
            self.seen["order"][name.lower()] = min(orders)
        return CellType(min(orders, default=CellType.DAY_FIRST))

    def _stated_order(self) -> set[str]:
        """`date_format` also settles columns that add a time to it, or use another separator."""
        first = re.match(r"%-?([dm])\W%-?[dm]", self.source.options.get("date_format", ""))
        return {CellType.DAY_FIRST.value if first[1] == "d" else CellType.MONTH_FIRST.value} if first else set()

    def _elsewhere(self, topic: str, name: str, meanings: Mapping[CellType, str]) -> set[str]:
        """Return what other columns and the file at fit point to. More than one answer means that they disagree."""
        here = {meanings[kind] for kind in self.kinds & meanings.keys()}
        earlier: Mapping[str, str] = self.at_fit.get(topic, {})
        at_fit = {earlier[name.lower()]} if name.lower() in earlier else set(earlier.values())
        if not at_fit:
            return here
        if self.at_fit["delimiter"] == self.delimiter:
            return at_fit if len(set(earlier.values())) > 1 else at_fit | here
        # Another separator means another exporter, so the old habit only casts doubt.
        return here or (set() if at_fit == {"."} else set(meanings.values()))
