"""The unedited view of `fstore init --from` beside skrub's TableVectorizer: `python -m benchmarks.first_view FOLDER`.

Both learn from the view's own training rows, feed the same models, and are scored on its test rows.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fstore
from benchmarks.credit_data import SETS, arguments, ask_peer

MODELS = {
    "logistic": make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(random_state=0),
}
SIDES = ("train", "test")
TOLERANCE = 0.005


def prepared(file: Path, label: str, folder: Path) -> list[tuple[pd.DataFrame, pd.Series]]:
    """Each side's features and labels. Its raw rows are left in the folder, for the peer."""
    with fstore.connect(fstore.init(folder, source=file, label=label)) as store:
        store.fit("features")
        raw = store.sql(f"FROM {file.stem.replace('-', '_')}").df().drop(columns=label)
        split = store.sql("SELECT split FROM features").df().split
        for side in SIDES:
            raw[split == side].to_parquet(folder / side, index=False)
        return [store.xy("features", side) for side in SIDES]


def main() -> int:
    given, worst = arguments(__doc__), 0.0
    print("| Set | Model | fstore's AUC | skrub's | Difference |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        ours = {name: prepared(given.folder / file, label, Path(scratch, name)) for name, (file, label) in SETS.items()}
        ask_peer(given.peer_python, "vectorize", [[f"{scratch}/{name}/{side}" for side in SIDES] for name in SETS])
        for name, ((train, y), (test, y_test)) in ours.items():
            skrub = [pd.read_parquet(Path(scratch, name, side)) for side in SIDES]
            for kind, model in MODELS.items():
                own, theirs = (
                    roc_auc_score(y_test, model.fit(seen, y).predict_proba(unseen)[:, 1])
                    for seen, unseen in ((train, test), skrub)
                )
                print(f"| {name} | {kind} | {own:.4f} | {theirs:.4f} | {own - theirs:+.4f} |", flush=True)
                worst = min(worst, own - theirs)
    return int(worst < -TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
