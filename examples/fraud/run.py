"""Generate payments and fit their features and the model; then promote, serve, roll back and monitor the score."""

import http.client
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from generate import END, generate
from sklearn.metrics import average_precision_score, roc_auc_score

import fstore

HERE = Path(__file__).parent
LAST_DAY = END - pd.Timedelta(days=1)


def served(store: fstore.Store, address: str, payments: pd.DataFrame) -> pd.Series:
    """The payments' scores under the alias, once the server has followed it."""
    ref = store.version("score@prod").ref
    body = f'{{"rows": {payments.to_json(orient="records", date_format="iso")}}}'
    for _ in range(600):
        client = http.client.HTTPConnection(address)
        client.request("POST", "/apply/score@prod", body, {"content-type": "application/json"})
        if (reply := json.load(client.getresponse())).get("version") == ref:
            return pd.DataFrame(reply["rows"]).risk
        time.sleep(0.1)
    raise SystemExit(f"The server does not give {ref}: {str(reply)[:500]}")


generate(HERE / "data")
with fstore.connect(HERE) as store:
    first = store.fit("score", params={})
    store.materialize(online=True, as_of=LAST_DAY)
    scores, labels = store.xy(first.ref, "test")
    print(
        f"{first.ref}: on the {len(labels):,} later payments, AUC {roc_auc_score(labels, scores.risk):.3f} and average "
        f"precision {average_precision_score(labels, scores.risk):.3f}, where {labels.mean():.1%} are fraud."
    )
    offline = store.sql("FROM fe_stored(score)").df().set_index("id").risk
    payments = store.sql("FROM payments WHERE paid_at >= ? ORDER BY id LIMIT 500", [LAST_DAY]).df()
    store.promote(first.ref, "prod")

    command = [sys.executable, "-m", "fstore", "-p", str(HERE), "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().strip().rpartition("/")[2]
            risks = served(store, address, payments)
            np.testing.assert_allclose(risks, offline.loc[payments.id], rtol=1e-9)
            print(f"The server gave {len(risks)} payments the same scores as training did. The riskiest:")
            print(payments.assign(risk=risks.round(3)).nlargest(3, "risk").to_string(index=False))

            second = store.fit("score", params={"trees": 2})
            store.promote(second.ref, "prod")
            worse = served(store, address, payments)
            print(f"{second.ref}, with two trees, is promoted: the highest risk is now {worse.max():.3f}.")

            store.rollback("score", "prod")
            assert served(store, address, payments).equals(risks)
            print(f"Rolled back: {first.ref} gives its scores again.")
        finally:
            server.terminate()

    snapshot = store.monitor("score@prod", payments).df().set_index("feature").loc["risk"]
    print(f"A snapshot of the score on those payments: mean {snapshot['mean']:.4f}, status {snapshot['status']}.")
