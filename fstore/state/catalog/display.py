"""Versions and runs as tables in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, Protocol, TypeVar

_MOST_ROWS = 50


class Shown(Protocol):
    def facts(self) -> dict[str, Any]:
        """Its row in a table."""


T = TypeVar("T", bound=Shown)


class Records(list[T]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return html_table([record.facts() for record in self])


def html_table(rows: Sequence[Mapping[str, Any]]) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        return (
            "<tr>" + "".join(f"<{tag}>{escape('' if cell is None else str(cell))}</{tag}>" for cell in cells) + "</tr>"
        )

    body = "".join(line("td", row.values()) for row in rows[:_MOST_ROWS])
    more = f"<p>And {len(rows) - _MOST_ROWS:,} more.</p>" if len(rows) > _MOST_ROWS else ""
    return f"<table><thead>{line('th', rows[0] if rows else ())}</thead><tbody>{body}</tbody></table>{more}"
