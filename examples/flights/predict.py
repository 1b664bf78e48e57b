"""Train a model on the showcase's features, then ask the server for one new flight's and predict from them."""

import http.client
import json
import subprocess
import sys

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fstore

# A made-up flight, just after the data's last weather report.
FLIGHT = {
    "carrier": "DL", "flight": 9001, "tailnum": "N988DL", "origin": "JFK", "dest": "ATL", "distance": 760,
    "year": 2013, "month": 12, "day": 30, "hour": 20, "minute": 30, "time_hour": "2013-12-31T01:00:00Z",
}  # fmt: skip

with fstore.connect(".") as store:
    version = store.version("flight_delays")
    (train, late), (test, test_late) = (store.xy(version.ref, split) for split in ("train", "test"))

arrived, test_arrived = late.notna(), test_late.notna()
model = HistGradientBoostingClassifier(max_iter=50, random_state=0).fit(train[arrived], late[arrived].astype(bool))
auc = roc_auc_score(test_late[test_arrived].astype(bool), model.predict_proba(test[test_arrived])[:, 1])
print(f"{version.ref}: trained on {arrived.sum():,} flights; AUC {auc:.3f} on the {test_arrived.sum():,} later ones.")

with subprocess.Popen(
    [sys.executable, "-m", "fstore", "serve", "--port", "0"], stderr=subprocess.PIPE, text=True
) as server:
    try:
        client = http.client.HTTPConnection(server.stderr.readline().strip().rpartition("/")[2])
        client.request(
            "POST", f"/apply/{version.ref}", json.dumps({"rows": [FLIGHT]}), {"content-type": "application/json"}
        )
        reply = json.load(client.getresponse())
    finally:
        server.terminate()

[chance] = model.predict_proba(pd.DataFrame(reply["rows"])[version.features])[:, 1]
print(f"Flight {FLIGHT['carrier']} {FLIGHT['flight']} has a {chance:.0%} chance of arriving late.")
for lookup in reply["lookups"][0]:
    print(f"  {lookup['version']} {lookup['key']}: {lookup['status']}")
