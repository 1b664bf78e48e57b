"""Reading the `-- @tag` lines above a view."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import duckdb

from fstore.api.errors import Error, suggest
from fstore.api.quoting import literal
from fstore.api.tags import WINDOW_UNITS, Tags
from fstore.frontend.params import declaration, value_of
from fstore.frontend.tokens import name_at, parse, split

NAMES = [field.name for field in dataclasses.fields(Tags)]
_LINE = re.compile(r"^[ \t]*(?:--+|/\*+|\*)?[ \t]*@(\w+)[ \t:]*(.*?)(?:\*/)?\s*$")


def tag_lines(comments: str, line: int) -> list[tuple[int, str, str]]:
    """The line, name and text of each tag in comments that start at `line`."""
    matches = ((number, _LINE.match(text)) for number, text in enumerate(comments.split("\n"), line))
    return [(number, match[1].lower(), match[2].strip()) for number, match in matches if match]


def read_tags(comments: str, file: str | None, line: int) -> tuple[Tags, dict[str, int]]:
    """The tags, and the line of each."""
    values: dict[str, Any] = {}
    lines = {}
    # Parameters come first, since a window may use one that is declared beneath it.
    for number, name, text in sorted(tag_lines(comments, line), key=lambda tag: tag[1] != "param"):
        try:
            if name not in NAMES:
                raise Error(f"@{name} is not a tag.{suggest('@' + name, ('@' + known for known in NAMES))}")
            if not text:
                raise Error(f"@{name} needs a value after it.")
            if name in ("window", "horizon"):
                text = _with_values(text.split("--")[0], Tags(param=values.get("param", ())).params)
            value = _value(name, text, file, number)
            if name in values and not isinstance(value, tuple):
                raise Error(f"@{name} is given twice. Keep one, and join conditions with AND.")
        except Error as error:
            raise error.at(f"{file}:{number}" if file else f"line {number}") from None
        values[name] = values[name] + value if name in values else value
        lines[name] = number
    tags = Tags(**values)
    if len(tags.params) < len(tags.param):
        place = f"{file}:{lines['param']}" if file else f"line {lines['param']}"
        raise Error("@param declares one name twice. Keep one.").at(place)
    return tags, lines


def with_params(comments: str, values: Mapping[str, str]) -> str:
    """The comments above a view, with other values in its `@param` tags."""
    lines = comments.split("\n")
    for at, tag, text in tag_lines(comments, 0):
        name = declaration(text, None, at).partition(" ")[0] if tag == "param" else ""
        if name in values:
            lines[at] = lines[at].replace(text, f"{name} = {values[name]}")
    return "\n".join(lines)


def _with_values(text: str, values: Mapping[str, str]) -> str:
    """A tag's text with each `$name` written out, and without the quotes of a value such as '7 days'."""
    return re.sub(r"\$(\w+)", lambda found: value_of(found[1], values).strip("'"), text)


def _value(name: str, text: str, file: str | None, line: int) -> str | tuple[str, ...]:
    if name in ("check", "fallback", "allow"):
        return (text,)
    if name == "param":
        return (declaration(text, file, line),)
    if name in ("fit_where", "drop_training", "owner"):
        return text
    if name in ("window", "horizon"):
        return tuple(_window(name, part.strip(" '").lower()) for part in text.split(","))
    if name in ("ttl", "delay"):
        duration = text.split("--")[0].strip().strip("'")
        with duckdb.connect() as connection:
            query = f"SELECT TRY_CAST({literal(duration)} AS INTERVAL) >= INTERVAL 0 SECONDS"
            if not connection.execute(query).fetchall()[0][0] or duration.isdigit():
                raise Error(f"@{name} needs a duration such as 30 days or 10 minutes, not {text}.")
        return duration
    columns = [name_at(nodes, 0) if len(nodes) == 1 else None for nodes in split(parse(text, file, line))]
    names = tuple(column for column in columns if column)
    several = name in ("entity", "keep")
    if not names or len(names) < len(columns) or (len(names) > 1 and not several):
        wanted = "column names with commas between them" if several else "one column's name"
        raise Error(f'@{name} needs {wanted}, not {text}. Put a name with spaces in "double quotes".')
    return names if several else names[0]


def _window(tag: str, text: str) -> str:
    looks_back = tag == "window"
    if text == "all" and looks_back:
        return text
    found = re.fullmatch(r"(\d{1,9})\s*([a-z]+?)s?", text)
    if found and found[2] in ("month", "quarter", "year"):
        raise Error(f"@{tag} cannot be {text}, since a {found[2]} has no fixed length. Give it in days.")
    if not found or not int(found[1]) or not (found[2] in WINDOW_UNITS or (found[2] == "row" and looks_back)):
        units, example = (
            ("days, weeks or rows, or all", "1 hour, 7 days") if looks_back else ("days or weeks", "30 days")
        )
        raise Error(
            f"@{tag} needs whole numbers of seconds, minutes, hours, {units}, not {text or 'nothing'}. "
            f"For example: -- @{tag} {example}"
        )
    return f"{int(found[1])} {found[2]}"
