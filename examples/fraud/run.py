"""Generate payments, build their features, train a model, and score some of the last day's through the server."""

import http.client
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from generate import END, generate
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

import fstore

HERE = Path(__file__).parent
LAST_DAY = END - pd.Timedelta(days=1)

generate(HERE / "data")
with fstore.connect(HERE) as store:
    store.materialize(online=True, as_of=LAST_DAY)
    version = store.version("fraud")
    (train, labels), (test, test_labels) = (store.xy(version.ref, split) for split in ("train", "test"))
    offline = store.sql("FROM fe_stored(fraud)").df().set_index("id")[version.features]
    payments = store.sql("FROM payments WHERE paid_at >= ? ORDER BY id LIMIT 500", [LAST_DAY]).df()

model = HistGradientBoostingClassifier(max_iter=60, random_state=0).fit(train, labels)
chances = model.predict_proba(test)[:, 1]
print(
    f"{version.ref}: trained on {len(train):,} payments. On the {len(test):,} later ones, "
    f"AUC {roc_auc_score(test_labels, chances):.3f} and average precision "
    f"{average_precision_score(test_labels, chances):.3f}, where {test_labels.mean():.1%} are fraud."
)

command = [sys.executable, "-m", "fstore", "-p", str(HERE), "serve", "--port", "0"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        client = http.client.HTTPConnection(server.stderr.readline().strip().rpartition("/")[2])
        body = f'{{"rows": {payments.to_json(orient="records", date_format="iso")}}}'
        client.request("POST", f"/apply/{version.ref}", body, {"content-type": "application/json"})
        served = pd.DataFrame(json.load(client.getresponse())["rows"])[version.features]
    finally:
        server.terminate()

np.testing.assert_allclose(served.astype(float), offline.loc[payments.id].astype(float), rtol=1e-9, atol=1e-12)
print(f"The server gave {len(served)} payments of {LAST_DAY.date()} the same features as training did. The riskiest:")
print(payments.assign(risk=model.predict_proba(served)[:, 1].round(3)).nlargest(3, "risk").to_string(index=False))
