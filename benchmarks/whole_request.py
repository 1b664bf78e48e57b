"""The fraud example's request, in process, beside its three lookups alone."""

import runpy
import shutil
from pathlib import Path

import fstore
from benchmarks.harness import WORK, Result, at_most, medians

LAST_DAY = "2025-03-01"


def loaded(name: str, settings: str = "") -> fstore.Store:
    shutil.rmtree(folder := WORK / name, ignore_errors=True)
    shutil.copytree(Path(__file__).parents[1] / "examples/fraud", folder, ignore=shutil.ignore_patterns("data", ".*"))
    (folder / "fstore.toml").write_text((folder / "fstore.toml").read_text() + settings)
    runpy.run_path(str(folder / "generate.py"))["generate"](folder / "data")
    store = fstore.connect(folder)
    store.materialize("fraud", online=True, as_of=LAST_DAY)
    return store


def requests(store: fstore.Store) -> list[dict[str, object]]:
    return store.sql(f"FROM payments WHERE paid_at >= '{LAST_DAY}' LIMIT 1000").to_arrow_table().to_pylist()


def run(repeats: int) -> list[Result]:
    rows = requests(store := loaded("fraud"))
    features = store.compile("fraud")
    assert not features.fallbacks
    assert [tuple(features(row).values()) for row in rows] == store.apply("fraud", rows, online=True).fetchall()
    read = store._applier.online.read  # as `store.online`, less its wait for the store's lock

    def lookups() -> None:
        for row in rows:
            for view in ("card_velocity", "shop_fraud", "card_details"):
                read(view, [row], row["paid_at"])

    seconds = medians({"ours": lambda: [features(row) for row in rows], "lookups": lookups}, repeats)
    ours, least = (one / len(rows) for one in seconds.values())
    return [at_most("A whole request", "its lookups alone", ours, least, 1.1)]
