"""What is measured of a file's columns before operators are chosen for them."""

from dataclasses import dataclass

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.expression import column, present
from fstore.api.quoting import identifier
from fstore.engine.database import Database
from fstore.engine.render import inline


@dataclass(frozen=True)
class Facts:
    name: str
    type: str
    rows: int
    present: int
    """How many values are not missing."""
    distinct: int
    words: float
    """In text, the mean number of words."""


def survey(database: Database, query: str) -> list[Facts]:
    columns = dict(database.describe(query))
    measures = []
    for name, type in columns.items():
        value = inline(present(column(name), type), database)
        words = rf"avg(len(regexp_extract_all({identifier(name)}::VARCHAR, '\pL\pL+')))" if types.is_text(type) else "0"
        measures.append(f"[count({value}), count(DISTINCT {value}), coalesce({words}, 0)]::DOUBLE[]")
    [(rows, *found)] = database.rows(f"SELECT count(*), {', '.join(measures)} FROM ({query})")
    if rows < 2:
        raise Error(f"the file has {'one row' if rows else 'no rows'}, which is too few to choose features from.")
    return [
        Facts(name, type, rows, int(known), int(distinct), words)
        for (name, type), (known, distinct, words) in zip(columns.items(), found, strict=True)
    ]
