"""The isolation forest's AUC beside the paper's: `python -m benchmarks.outlier_auc FOLDER`.

FOLDER has a CSV file for each set, with numeric columns and the label `is_outlier`.
"""

import argparse
import statistics
import sys
from pathlib import Path

from sklearn.metrics import roc_auc_score

import fstore
from fstore.api import literal

PAPER = {
    "annthyroid": 0.82, "breastw": 0.99, "ionosphere": 0.85, "mammography": 0.86, "pima": 0.67, "satellite": 0.71,
    "shuttle": 1.00,
}  # fmt: skip
"""Liu, Ting and Zhou (2008), as quoted in the README of linkedin/isolation-forest."""
SEEDS = range(5)
TOLERANCE = 0.03


def measured(file: Path) -> tuple[int, list[float]]:
    """The number of rows, and each seed's AUC."""
    scores = ", ".join(f"fe_iforest(* EXCLUDE (is_outlier), seed := {seed}).score AS s{seed}" for seed in SEEDS)
    with fstore.connect() as store:
        table = store.sql(f"SELECT is_outlier, {scores} FROM {literal(str(file))}").to_arrow_table()
    return len(table), [roc_auc_score(table["is_outlier"], table[f"s{seed}"]) for seed in SEEDS]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if absent := [f"{name}.csv" for name in PAPER if not (folder / f"{name}.csv").is_file()]:
        parser.error(f"{folder} lacks {', '.join(absent)}")
    print("| Set | Rows | Mean AUC | Range | Paper | Difference |\n|---|--:|--:|--:|--:|--:|")
    worst = 0.0
    for name, paper in PAPER.items():
        rows, aucs = measured(folder / f"{name}.csv")
        mean = statistics.mean(aucs)
        spread = f"{min(aucs):.3f} to {max(aucs):.3f}"
        print(f"| {name} | {rows:,} | {mean:.3f} | {spread} | {paper:.2f} | {mean - paper:+.3f} |", flush=True)
        worst = max(worst, abs(mean - paper))
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
