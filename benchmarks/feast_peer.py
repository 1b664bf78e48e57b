"""Feast's side, run in its own environment from the events' folder: `feast_peer.py join|online REPEATS`."""

import datetime as dt
import json
import shutil
import statistics
import sys
import timeit
import warnings
from pathlib import Path

import pandas as pd
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.data_format import ParquetFormat
from feast.types import Float64

warnings.simplefilter("ignore")  # after the imports, since Feast turns them back on
NAMES = [f"f{index}" for index in range(10)]
REFS = [f"facts:{name}" for name in NAMES]


def opened(offline: str) -> FeatureStore:
    home = Path("feast").absolute()
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    config = RepoConfig(
        project="benchmark",
        provider="local",
        registry=str(home / "registry.db"),
        offline_store={"type": offline},
        online_store={"type": "sqlite", "path": str(home / "online.db")},
        entity_key_serialization_version=3,
    )
    store, entity = FeatureStore(config=config), Entity(name="id", join_keys=["id"], value_type=ValueType.INT64)
    source = FileSource(path=str(home.parent / "events.parquet"), timestamp_field="ts", file_format=ParquetFormat())
    fields = [Field(name=name, dtype=Float64) for name in NAMES]
    store.apply([entity, FeatureView(name="facts", entities=[entity], schema=fields, source=source)])
    return store


def median(work, repeats, number=1):
    return statistics.median(timeit.repeat(work, repeat=repeats, number=number)) / number


def join(repeats):
    store, labels = opened("duckdb"), pd.read_parquet("labels.parquet").rename(columns={"t": "event_timestamp"})

    def joined():
        return store.get_historical_features(labels, REFS).to_arrow()

    total = joined().to_pandas()[NAMES].sum().sum()
    return {"seconds": median(joined, repeats), "total": float(total)}


def online(repeats):
    period = dt.datetime(2023, 1, 1, tzinfo=dt.UTC), dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
    loads = {}
    for offline in ("file", "duckdb"):
        for _ in range(repeats):
            store = opened(offline)
            loads.setdefault(offline, []).append(median(lambda store=store: store.materialize(*period), 1))

    def read():
        return store.get_online_features(REFS, [{"id": 7}]).to_dict()

    total = sum(read()[name][0] for name in NAMES)
    return {
        **{name: statistics.median(s) for name, s in loads.items()},
        "read": median(read, repeats, 2000),
        "total": total,
    }


print(json.dumps({"join": join, "online": online}[sys.argv[1]](int(sys.argv[2]))))
