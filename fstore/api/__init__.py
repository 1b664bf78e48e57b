"""All that a plugin may import."""

from fstore.api import types, validity
from fstore.api.call import Call, ColumnName, ColumnRef, Input
from fstore.api.columns import Column, Columns, Counts, Rows, quantiles, reads_by_rank
from fstore.api.copies import Copies
from fstore.api.errors import Error, NoValuesError, listed, require, suggest
from fstore.api.expression import Expression, column, expression, joined, present, sql, when, window
from fstore.api.functions import Floats, arrow_function, linear, matrix_function
from fstore.api.hooks import hookimpl
from fstore.api.kernels import kernel
from fstore.api.lookups import bucket, position, take
from fstore.api.operators import (
    MOST_COLUMNS,
    ColumnOperator,
    Count,
    MultiColumnOperator,
    Operator,
    Output,
    Outputs,
    Positive,
    Range,
    Seed,
    Share,
    numbered,
)
from fstore.api.quoting import identifier, literal, names_in
from fstore.api.tables import ASKED_ROW, Fitted, MadeRows, Outcomes, RowMaker, Table, TableOperator, View
from fstore.api.tags import SPLIT, Tags
from fstore.api.timeline import Timeline, in_utc, moment_of, newest_time

__all__ = [
    "ASKED_ROW",
    "MOST_COLUMNS",
    "SPLIT",
    "Call",
    "Column",
    "ColumnName",
    "ColumnOperator",
    "ColumnRef",
    "Columns",
    "Copies",
    "Count",
    "Counts",
    "Error",
    "Expression",
    "Fitted",
    "Floats",
    "Input",
    "MadeRows",
    "MultiColumnOperator",
    "NoValuesError",
    "Operator",
    "Outcomes",
    "Output",
    "Outputs",
    "Positive",
    "Range",
    "RowMaker",
    "Rows",
    "Seed",
    "Share",
    "Table",
    "TableOperator",
    "Tags",
    "Timeline",
    "View",
    "arrow_function",
    "bucket",
    "column",
    "expression",
    "hookimpl",
    "identifier",
    "in_utc",
    "joined",
    "kernel",
    "linear",
    "listed",
    "literal",
    "matrix_function",
    "moment_of",
    "names_in",
    "newest_time",
    "numbered",
    "position",
    "present",
    "quantiles",
    "reads_by_rank",
    "require",
    "sql",
    "suggest",
    "take",
    "types",
    "validity",
    "when",
    "window",
]
