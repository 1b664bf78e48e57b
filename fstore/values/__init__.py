"""Values on their way between Python and DuckDB, exactly or not at all.

Each value has one form in Python. It is Python's own type where that holds the value, and else text that DuckDB casts
back to it: `infinity`, a year before 1, nanoseconds, or an interval of months. `reader` gives that form from whatever a
user sends, `fetch` gives it from a query, and `to_array` takes it back to DuckDB.
"""

from fstore.values.arrow import from_bytes, select_list, to_array, to_bytes
from fstore.values.fields import FieldError, Row
from fstore.values.forms import as_text, fetch, is_held, refuse_unheld
from fstore.values.reading import MISFITS, ValueReader, are_exact, key_reader, moment, plain, reader

__all__ = [
    "MISFITS",
    "FieldError",
    "Row",
    "ValueReader",
    "are_exact",
    "as_text",
    "fetch",
    "from_bytes",
    "is_held",
    "key_reader",
    "moment",
    "plain",
    "reader",
    "refuse_unheld",
    "select_list",
    "to_array",
    "to_bytes",
]
