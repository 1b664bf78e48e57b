"""Optimal bins' information value beside optbinning's: `python -m benchmarks.optimal_bins FOLDER`."""

import sys
import tempfile
from itertools import product

import fstore
from benchmarks.credit_data import SETS, arguments, ask_peer
from fstore.api import identifier, literal

TRENDS = {"auto": "auto_asc_desc", "peak": "peak", "none": None}
"""Ours, and optbinning's name for it."""
N_BINS = 5
LEAST_SHARE = 0.98


def main() -> int:
    given, worst = arguments(__doc__), 1.0
    print("| Set | monotonic | Columns | fstore's sum | optbinning's | Least share |\n|---|---|--:|--:|--:|--:|")
    with fstore.connect() as store, tempfile.TemporaryDirectory() as scratch:
        calls, ours = [], {}
        for name, trend in product(("german", "bank"), TRENDS):
            file, label = SETS[name]
            rows = store.sql(f"FROM {literal(str(given.folder / file))}").df()
            y = rows.pop(label)
            columns = list(rows.select_dtypes("number"))
            store.register("t", rows := rows[columns].assign(y=(y == y.max()).astype(int)))
            rows.to_parquet(path := f"{scratch}/{name}.parquet")
            calls.append([path, columns, TRENDS[trend], N_BINS])
            options = f"target := y, n_bins := {N_BINS}, min_bin_size := 0.05, monotonic := '{trend}'"
            tables = {x: store.sql(f"FROM fe_bin_table(t, x := {identifier(x)}, {options})").df() for x in columns}
            ours[name, trend] = {x: table.information_value.sum() for x, table in tables.items()}
        answers = ask_peer(given.peer_python, "optimal_bins", calls)
    for ((name, trend), own), theirs in zip(ours.items(), answers, strict=True):
        share = min(own[x] / theirs[x] for x in own if theirs[x])
        print(f"| {name} | {trend} | {len(own)} | {sum(own.values()):.4f} | {sum(theirs.values()):.4f} | {share:.1%} |")
        worst = min(worst, share)
    return int(worst < LEAST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
