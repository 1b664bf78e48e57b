"""Answering a scan's requests on a cluster. What the workers cannot answer is left to the driver."""

from functools import partial
from typing import TYPE_CHECKING

from fstore.engine.collation import collated_columns
from fstore.engine.ranks import reduced_by_rank
from fstore.engine.scans.local import COUNTED_TOGETHER, count_by_sets, grouping_sets
from fstore.engine.scans.requests import AggregateRequest, CountsRequest, SortedRequest
from fstore.engine.shares import can_merge, merged
from fstore.engine.sorting import Reduced, lists_by_group, reduced_by_group

if TYPE_CHECKING:
    from fstore.engine.scans import Scan

_SORTED_TOGETHER = 6
"""So many columns of a share, at once."""


def aggregate(scan: "Scan", requests: list[AggregateRequest]) -> None:
    requests = [request for request in requests if can_merge(request.template, [x.type for x in request.values])]
    names, columns, id = scan.keyed([value for _, values in requests for value in values])
    if not requests or not (shares := scan.shares(columns)):
        return
    calls = [template.format(*map(names.get, values)) for template, values in requests]
    query = merged(calls, id, shares, f"({scan.input_rows.scope.without_rows(scan.input_rows.select(columns))})")
    if scan.partition:
        answers = scan.of_groups(f"FROM ({query}) ORDER BY encode(id)")
    else:
        answers = [[value] for value in scan.database.rows(query)[0][1:]]
    scan.answers.update(zip(requests, answers, strict=True))


def count(scan: "Scan", requests: list[CountsRequest]) -> None:
    for start in range(0, len(requests), COUNTED_TOGETHER):
        some = requests[start : start + COUNTED_TOGETHER]
        names, columns, _ = scan.keyed([request.value for request in some])
        texts = [name for name, value in columns.items() if value.type == "VARCHAR"]
        no_rows = scan.input_rows.scope.without_rows(scan.input_rows.select(columns))
        if (shares := scan.shares(columns)) and not collated_columns(texts, no_rows, scan.database):
            query = f"SELECT {', '.join(columns)}, count(*) AS n FROM rows {grouping_sets(scan, names.values())}"
            count_by_sets(scan, some, shares.gathered(query), "sum(n)::BIGINT")


def sort(scan: "Scan", requests: list[SortedRequest]) -> None:
    """Groups are shuffled, so that one worker has all the values of each."""
    requests = [request for request in requests if hasattr(request.function, "reads_by_rank")]
    for columns, reducers in scan.to_sort(requests, _SORTED_TOGETHER):
        if not (shares := scan.shares(columns)):
            return
        if scan.partition:
            by_share = shares.shuffled("id").reduced(lists_by_group(reducers), partial(reduced_by_group, reducers))
            found: Reduced = {name: dict(group for own in by_share for group in own[name].items()) for name in reducers}
        else:
            found = {name: {"": results} for name, results in reduced_by_rank(shares, reducers).items()}
        scan.note_sorted(columns, reducers, found)
