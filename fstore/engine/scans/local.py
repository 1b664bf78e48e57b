"""Answering a scan's requests on this machine."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import duckdb
import numpy as np
import pyarrow as pa

from fstore.api import types
from fstore.api.columns import Counts
from fstore.api.expression import Expression
from fstore.api.functions import floats
from fstore.engine.collation import is_collated, is_sorted_by_language
from fstore.engine.scans.requests import ROW_COUNT, AggregateRequest, CountsRequest, SortedRequest
from fstore.engine.sorting import Reduced, Reducer, lists_by_group, reduced, reduced_by_group, sort_for
from fstore.engine.stacked import LEAST_COLUMNS, Stacker
from fstore.state.catalog.groups import Values, unpacked

if TYPE_CHECKING:
    from fstore.engine.scans import Scan

COUNTED_TOGETHER = 16
"""GROUPING SETS gives a column for each set, so its cost grows with the square of their number."""
_LEAST_STACKED, _MOST_STACKED = 8, 1 << 20
"""With this many columns of text, and up to this many values, setting up each GROUPING SET costs more than its rows."""
_SORTED_TOGETHER = 1 << 25
"""How many values are held for sorting at once, unless one column has more."""


def aggregate(scan: "Scan", requests: list[AggregateRequest]) -> None:
    if len(requests) >= LEAST_COLUMNS and not scan.partition:
        with suppress(duckdb.BinderException):  # as for a function that needs a constant
            _aggregate_stacked(scan, requests)
    if left := [request for request in requests if request not in scan.answers]:
        _aggregate_side_by_side(scan, left)


def _aggregate_stacked(scan: "Scan", requests: list[AggregateRequest]) -> None:
    input_rows = scan.input_rows
    if input_rows.stackers is None:
        return
    wanted: dict[Expression, list[str]] = {}
    for template, values in requests:
        if len(values) == 1:
            wanted.setdefault(values[0], []).append(template)
    which_rows = input_rows.inner(["1"]), scan.condition.test
    stacker = input_rows.stackers.setdefault(which_rows, Stacker(input_rows.scope.database))
    found = stacker.aggregates(wanted, partial(_first_rows, scan))
    scan.answers.update((AggregateRequest(*request), [answer]) for request, answer in found.items())


def _in_memory(scan: "Scan", values: Sequence[Expression]) -> list[pa.ChunkedArray] | None:
    return scan.input_rows.in_memory(values) if scan.condition.test is None else None


def _first_rows(scan: "Scan", values: Sequence[Expression], limit: int) -> pa.Table:
    columns = {f"c{at}": value for at, value in enumerate(values)}
    if arrays := _in_memory(scan, values):
        return pa.Table.from_arrays(arrays, list(columns)).slice(0, limit)
    database = scan.database
    with database.planning(len(columns)):
        return database.arrow(scan.statement(columns, f"FROM rows LIMIT {limit}"))


def _aggregate_side_by_side(scan: "Scan", requests: list[AggregateRequest]) -> None:
    names, columns, _ = scan.keyed([value for _, values in requests for value in values])
    items = ", ".join(template.format(*map(names.get, values)) for template, values in requests)
    database = scan.database
    with database.planning(len(requests)):
        if scan.partition:
            answers = _by_group(scan, columns, items)
        else:
            [row] = database.rows(scan.statement(columns, f"SELECT '', {items} FROM rows"))
            answers = [[value] for value in row[1:]]
    scan.answers.update(zip(requests, answers, strict=True))


def _by_group(scan: "Scan", columns: dict[str, Expression], items: str) -> list[Values]:
    query = f"SELECT id, {items} FROM rows GROUP BY id"
    if all(types.is_integer(key.type or "") or key.type == "BOOLEAN" for key in scan.partition):
        # Such keys are equal just when their texts are, so the text is made once for each group.
        keys = {f"k{at}": key for at, key in enumerate(scan.partition)}
        columns = {name: value for name, value in columns.items() if name != "id"} | keys
        listed = ", ".join(keys)
        query = f"SELECT to_json(row({listed}))::VARCHAR AS id, {items} FROM rows GROUP BY {listed}"
    return scan.of_groups(scan.statement(columns, f"FROM ({query}) ORDER BY encode(id)"))


def _size(scan: "Scan") -> int:
    if (rows := AggregateRequest(*ROW_COUNT)) not in scan.answers:
        aggregate(scan, [rows])
    return sum(filter(None, unpacked(scan.answers[rows])))


def count(scan: "Scan", requests: list[CountsRequest]) -> None:
    texts = [request for request in requests if request.value.type == "VARCHAR"]
    if len(texts) >= _LEAST_STACKED and not scan.partition and _size(scan) * len(texts) <= _MOST_STACKED:
        with suppress(duckdb.BinderException):  # as for two collations in one concat
            _count_texts(scan, texts)
    left = [request for request in requests if request not in scan.answers]
    for start in range(0, len(left), COUNTED_TOGETHER):
        count_by_sets(scan, left[start : start + COUNTED_TOGETHER])


def _count_texts(scan: "Scan", requests: list[CountsRequest]) -> None:
    """Count them in Arrow, unless one has a collation."""
    values = [request.value for request in requests]
    arrays = None if "default_collation" in scan.database.changed_settings else _in_memory(scan, values)
    if arrays is None:
        columns = {f"c{at}": value for at, value in enumerate(values)}
        whole = f"SELECT *, concat({', '.join(columns)}) AS whole FROM rows"  # which has the collation of any part
        query = f"SELECT * REPLACE ({is_collated('whole')} OR {is_sorted_by_language('whole')} AS whole) FROM ({whole})"
        *arrays, has_collation = scan.database.arrow(scan.statement(columns, query)).columns
        if True in has_collation.unique().to_pylist():
            return
    for request, array in zip(requests, arrays, strict=True):
        texts, counts = (field.to_pylist() for field in array.drop_null().value_counts().flatten())
        found = dict(sorted(zip(texts, counts, strict=True)))  # code points sort as UTF-8's bytes do
        scan.answers[request] = [Counts(list(found), list(found), list(found.values())) if found else None]


def grouping_sets(scan: "Scan", names: Iterable[str]) -> str:
    sets = ", ".join(f"({name}, id)" if scan.partition else f"({name})" for name in names)
    return f"GROUP BY GROUPING SETS ({sets})"


def count_by_sets(scan: "Scan", requests: list[CountsRequest], rows: str = "rows", total: str = "count(*)") -> None:
    """`rows` may be a table that is partly counted already, with the aggregate `total` to add up its counts."""
    names, columns, id = scan.keyed([request.value for request in requests])
    counted = list(names.values())
    which = " ".join(f"WHEN {name} IS NOT NULL THEN {index}" for index, name in enumerate(counted))
    lists = ", ".join(f"{name}, {name}::VARCHAR" for name in counted)
    query = f"SELECT CASE {which} END, {id}, {total}, {lists} FROM {rows} {grouping_sets(scan, counted)}"
    if (limit := max(request.limit for request in requests)) < sys.maxsize:
        query += f" QUALIFY row_number() OVER (PARTITION BY CASE {which} END, {id}) <= {limit}"
    query += f" ORDER BY {', '.join(counted)}"
    answers: list[dict[str, Counts]] = [{} for _ in counted]
    found = scan.database.rows(scan.statement(columns, query))
    for index, group, count, *pairs in found:  # a value and its label for each of `counted`
        if index is not None:
            counts = answers[index].get(group) or answers[index].setdefault(group, Counts([], [], []))
            counts.counts.append(count)
            counts.values.append(pairs[2 * index])
            counts.labels.append(pairs[2 * index + 1])
    for request in requests:
        scan.answers[request] = scan.in_order(answers[counted.index(names[request.value])])


def sort(scan: "Scan", requests: list[SortedRequest]) -> None:
    for columns, reducers in scan.to_sort(requests, max(1, _SORTED_TOGETHER // max(1, _size(scan)))):
        if scan.partition:
            found = reduced_by_group(reducers, scan.database.arrow(scan.statement(columns, lists_by_group(reducers))))
        else:
            found = _reduced_whole(scan, columns, reducers)
        scan.note_sorted(columns, reducers, found)


def _reduced_whole(scan: "Scan", columns: dict[str, Expression], reducers: Mapping[str, list[Reducer]]) -> Reduced:
    held, filled = np.empty((len(columns), _size(scan))), 0
    for batch in scan.database.batches(scan.statement(columns, "FROM rows")):
        if filled + len(batch) > held.shape[1]:  # a random sample can grow between two scans
            held = np.hstack([held, np.empty((len(columns), filled + len(batch)))])
        for row, column in zip(held, batch.columns, strict=True):
            row[filled : filled + len(batch)] = floats(column)
        filled += len(batch)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(sort_for, held[:, :filled], reducers.values()))
    return {name: {"": reduced(row[:filled], reducers[name])} for name, row in zip(reducers, held, strict=True)}
