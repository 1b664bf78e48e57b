"""How well suggested features score: `python -m benchmarks.suggest [--f1 FOLDER] [WORD...]`."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, roc_auc_score
from threadpoolctl import threadpool_limits

import fstore
from benchmarks.suggest_tasks import OWN, PredictionTask, formula_one

SETTINGS = {
    "learning_rate": 0.04, "max_iter": 200, "max_leaf_nodes": 12, "min_samples_leaf": 30, "max_features": 0.3,
    "early_stopping": False,
}  # fmt: skip


@threadpool_limits.wrap(1)
def score(store, view: str, task: PredictionTask) -> float:
    """On the test rows, from a model of all the others: the mean of three seeds."""
    rows = store.sql(f"FROM {view}").df()
    matrix, y = rows[store.version(view).features].astype(float).to_numpy(), rows[task.label].astype(float).to_numpy()
    test, scores = (rows.split == "test").to_numpy(), []
    for seed in range(3):
        if task.is_number:
            model = HistGradientBoostingRegressor(loss="absolute_error", random_state=seed, **SETTINGS)
            scores.append(mean_absolute_error(y[test], model.fit(matrix[~test], y[~test]).predict(matrix[test])))
        else:
            model = HistGradientBoostingClassifier(random_state=seed, **SETTINGS).fit(matrix[~test], y[~test])
            scores.append(roc_auc_score(y[test], model.predict_proba(matrix[test])[:, 1]))
    return float(np.mean(scores))


def row(task: PredictionTask, is_shown: bool) -> str:
    with fstore.connect() as store, warnings.catch_warnings(action="ignore", category=fstore.Warning):
        task.load(store)
        start = time.process_time()
        found = store.suggest("labels", label=task.label, entity=task.entity, as_of=task.as_of)
        seconds = time.process_time() - start
        if is_shown:
            print(*found.schema, *found.notes, found.sql, sep="\n")
        store.sql(f"{found.sql}\n{task.written}")
        written = f"{score(store, 'written', task):.3f}" if task.written else ""
        cells = task.name, "MAE" if task.is_number else "AUC", f"{score(store, 'suggested', task):.3f}", written
    return f"| {' | '.join(cells)} | {len(found.features)} | {seconds:.0f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Run only the tasks whose names have one of these.")
    parser.add_argument("--f1", type=Path, metavar="FOLDER", help="RelBench's Formula 1 tables, as Parquet files.")
    parser.add_argument("--show", action="store_true", help="Print the schema and the SQL.")
    arguments = parser.parse_args()
    print("| Task | Metric | Suggested | Model-written | Features | CPU s |\n|---|---|--:|--:|--:|--:|")
    for one in [*(formula_one(arguments.f1) if arguments.f1 else []), *OWN]:
        if not arguments.words or any(word in one.name for word in arguments.words):
            print(row(one, arguments.show), flush=True)
