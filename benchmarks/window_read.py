"""Reading the Windows workload's 12 features for one key in process, and for a key with 1M events in its window."""

import datetime as dt
import math
from collections.abc import Callable

import fstore
from benchmarks.harness import Result, at_most, medians
from benchmarks.windows import project

READS = 2000
HOT = -1
END = dt.datetime(2024, 12, 31)
_HOT_EVENTS = f"""
    UNION ALL SELECT {HOT}, TIMESTAMP '{END}' - to_milliseconds(1 + i * 2592), i % 1000 FROM range(1000000) AS t(i)"""


def run(repeats: int) -> list[Result]:
    with fstore.connect(project("window-read", more=_HOT_EVENTS)) as store:
        store.materialize(online=True, as_of=END)
        for id in (7, HOT):
            asked = f"(SELECT {id}::BIGINT AS id, TIMESTAMP '{END}' AS t)"
            [offline] = store.sql(f"FROM fe_history({asked}, spend, as_of := t)").to_arrow_table().to_pylist()
            [online] = store.online("spend", [{"id": id}], as_of=END)
            assert all(math.isclose(value or 0, offline[name] or 0) for name, value in online.items())
        assert online["n_30d"] == 1_000_000
        times = [END + dt.timedelta(seconds=second) for second in range(READS)]

        def reading(view: str, ids: list[int]) -> Callable[[], object]:
            return lambda: [store.online(view, [{"id": id}], as_of=at) for id, at in zip(ids, times, strict=True)]

        ids = list(range(READS))
        reads = {"latest": reading("latest", ids), "any": reading("spend", ids), "hot": reading("spend", [HOT] * READS)}
        latest, usual, hot = (seconds / READS for seconds in medians(reads, repeats).values())
    return [
        at_most("Window read", "a latest-row read", usual, latest, 2.4),
        at_most("Window read, 1M events", "a latest-row read", hot, latest, 21),
    ]
