"""Reading the names of tables and columns, and making up new ones."""

import re
import unicodedata
from functools import cache
from itertools import count

import duckdb

from fstore.api.quoting import identifier

_ID_WORDS = ("id", "key", "uuid", "guid")


def words_of(name: str) -> list[str]:
    """`driverId`, `Driver ID` and `driver_id` are alike."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", unicodedata.normalize("NFC", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def squeezed(name: str) -> str:
    return "".join(words_of(name))


def is_id(column: str) -> bool:
    return (words_of(column) or [""])[-1] in _ID_WORDS


def stem(column: str) -> str:
    """What a key stands for: `driver` for `driverId`."""
    words = words_of(column)
    return "_".join(words[:-1] if is_id(column) and len(words) > 1 else words)


def names_table(column: str, table: str) -> bool:
    """Whether a column is named after a table, as `customer` and `last_customer_id` are after `customers`."""
    plural = "".join(word for word in words_of(table) if word not in ("dim", "tbl", "stg", "raw"))
    forms = {plural, plural.removesuffix("s"), plural.removesuffix("es"), re.sub("ies$", "y", plural)}
    words = words_of(column)
    endings = {"".join(words[at:]) for at in range(len(words))}
    return any(f"{form}{suffix}" in endings for form in forms for suffix in ("", *_ID_WORDS, "code", "no", "number"))


def is_year(column: str) -> bool:
    return stem(column) in ("year", "yr", "season", "yearid")


def is_update_time(column: str) -> bool:
    return any(word.startswith(("updat", "modif", "lastupdat", "lastmodif")) for word in words_of(column))


@cache
def _keywords() -> frozenset[str]:
    with duckdb.connect() as connection:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        return frozenset(name for (name,) in connection.execute(query).fetchall())


def spelt(name: str) -> str:
    """A name in SQL, quoted only if it must be."""
    return (
        name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _keywords() else identifier(name)
    )


class NameMaker:
    """Gives names that differ from one another, in any case, and from those that are taken."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(map(str.lower, taken))

    def new(self, *parts: object) -> str:
        wanted = "_".join(word for part in parts for word in words_of(str(part)))[:120] or "x"
        options = (wanted if number == 1 else f"{wanted}_v{number}" for number in count(1))
        name = next(option for option in options if option not in self._taken)
        self._taken.add(name)
        return name
