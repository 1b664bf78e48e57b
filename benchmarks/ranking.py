"""One request for 500 candidates with the Windows workload's 12 features each, beside 500 latest-row lookups."""

import datetime as dt
import itertools
import math

import fstore
from benchmarks.harness import Result, at_most, medians
from benchmarks.windows import KEYS, project

CANDIDATES, REQUESTS = 500, 20
END = dt.datetime(2024, 12, 31)


def run(repeats: int) -> list[Result]:
    with fstore.connect(project("ranking")) as store:
        store.sql("CREATE VIEW ranked AS SELECT * EXCLUDE (t) FROM fe_history(labels, spend, as_of := t)")
        store.materialize("spend", "latest", online=True, as_of=END)
        features, starts = store.compile("ranked"), itertools.cycle(range(0, KEYS, CANDIDATES))
        requests: list[list[dict[str, int]]] = []

        def other_candidates(name: str) -> None:
            firsts = itertools.islice(starts, REQUESTS)
            requests[:] = [[{"id": id} for id in range(first, first + CANDIDATES)] for first in firsts]

        other_candidates("")
        offline = store.apply("ranked", [row | {"t": END} for row in requests[0]]).to_arrow_table().to_pylist()
        for ours, theirs in zip(features.many(requests[0], context={"t": END}), offline, strict=True):
            assert all(math.isclose(value or 0, theirs[name] or 0) for name, value in (ours or {}).items())
        contenders = {
            "ranking": lambda: [features.many(rows, context={"t": END}) for rows in requests],
            "latest": lambda: [store.online("latest", rows, as_of=END) for rows in requests],
        }
        ranking, latest = (seconds / REQUESTS for seconds in medians(contenders, repeats, other_candidates).values())
    return [at_most("Ranking", "500 latest-row lookups", ranking, latest, 3)]
