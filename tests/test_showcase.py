"""What `make demo` does, on all the flights."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fstore
from browser import drawn, opened

ROOT = Path(__file__).parents[1]


def run(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("showcase")
    shutil.copytree(ROOT / "sql", folder / "sql")
    shutil.copy(ROOT / "fstore.toml", folder)
    run(folder, ROOT / "examples/flights/unpack.py", "data")
    return folder


@pytest.fixture(scope="module")
def showcase(folder):
    with fstore.connect(folder) as store:
        assert store.materialize(online=True, as_of="2013-12-31")[-1].rows == 336_776
        yield store


def test_the_join_agrees_with_merge_asof(showcase):
    flights = showcase.sql("FROM fe_stored(departures)").df().reset_index().sort_values("departs_at")
    weather = showcase.sql("FROM fe_stored(origin_weather)").df()
    planes = showcase.sql("FROM fe_stored(plane_history)").df()
    weather["known"], planes["known"] = weather.time_hour + pd.Timedelta("1h"), planes.landed_at
    for facts, key, valid in ((weather, "origin", "5h"), (planes, "tailnum", "7D")):
        facts = facts.sort_values("known")
        flights = pd.merge_asof(
            flights, facts, left_on="departs_at", right_on="known", by=key, tolerance=pd.Timedelta(valid)
        )
    names = ["temp", "wind_speed", "precip", "visib", "last_delay", "recent_delay"]
    ours = showcase.sql("FROM fe_history(departures, origin_weather, plane_history, as_of := departs_at)").df()
    assert ours[names].notna().to_numpy().mean() > 0.9
    np.testing.assert_allclose(ours[names].astype(float), flights.sort_values("index")[names].astype(float))


def test_the_windows_agree_with_a_count_by_hand(showcase):
    flights = showcase.sql("FROM flights WHERE origin = 'JFK' AND dep_delay IS NOT NULL").df()
    left = (flights.time_hour + pd.to_timedelta(flights.minute + flights.dep_delay, "min")).sort_values()
    asked = "(FROM departures WHERE origin = 'JFK')"
    ours = showcase.sql(f"FROM fe_history({asked}, origin_traffic, as_of := departs_at)").df()
    counts = left.searchsorted(ours.departs_at) - left.searchsorted(ours.departs_at - pd.Timedelta("1h"))
    np.testing.assert_array_equal(ours.departed_1h, counts)


def test_a_model_is_trained_and_served(showcase, folder):
    said = run(folder, ROOT / "examples/flights/predict.py")
    assert float(said.split("AUC ")[1][:5]) > 0.65
    assert said.count(": found") == 4


@pytest.mark.filterwarnings("ignore::fstore.Warning")
def test_each_month_is_monitored_and_reported(showcase, folder):
    snapshots = showcase.monitor("flight_delays", by="strftime(timezone('America/New_York', departs_at), '%Y-%m')").df()
    temperature = snapshots.query("feature == 'temp' and stage == 'output'").set_index("period")
    assert (len(temperature), temperature.rows.sum()) == (12, 336_776)
    assert temperature["mean"]["2013-07"] > 1 > -1 > temperature["mean"]["2013-02"]
    assert temperature.psi["2013-07"] > 0.2
    run(folder, "-m", "fstore", "report", "flight_delays", "-o", "report.html")
    with opened(folder / "report.html") as page:
        assert "input.temp" in page.locator("#wrong").inner_text()
        assert len(drawn(page.locator(".overview"))) == 3
        assert len(drawn(page.locator(".feature[open]"))) == 4
    said = run(folder, ROOT / "examples/flights/summary.py")
    assert "most of all temp in 2013-02" in said
    assert "The audit found 0 leaks." in said


def test_a_new_process_applies_the_version_with_the_training_data_gone(showcase, folder, tmp_path):
    shutil.copytree(folder / ".fstore", tmp_path / ".fstore", ignore=shutil.ignore_patterns("data", "spill-*"))
    with (folder / "data/flights.csv").open() as flights:
        (tmp_path / "new.csv").write_text("".join(next(flights) for _ in range(51)))
    for view in ("origin_weather", "plane_history", "airport_places"):
        showcase.sql(f"COPY (FROM fe_stored({view})) TO '{tmp_path / view}.parquet'")
    beside = [f"{view}={view}.parquet" for view in ("origin_weather", "plane_history", "airport_places")]
    beside.append(f"flights={folder / 'data/flights.csv'}")  # the events of origin_traffic
    run(tmp_path, "-m", "fstore", "apply", "flight_delays@1", "new.csv", *beside, "-o", "out.parquet")
    features = showcase.version("flight_delays").features
    wanted = showcase.sql("FROM fe_stored(flight_delays) LIMIT 50").df()[features]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[features], wanted, check_dtype=False)


def test_it_compiles_with_no_fallback(showcase):
    rows = showcase.sql("FROM flights WHERE month = 12 AND day = 31 LIMIT 50").to_arrow_table().to_pylist()
    features = showcase.compile("flight_delays")
    assert features.fallbacks == []
    assert features.current().answers(rows, wait=False), "a row was left to DuckDB"
    expected = showcase.apply("flight_delays", rows, online=True).fetchall()
    assert [tuple(row.values()) for row in features.many(rows)] == expected
