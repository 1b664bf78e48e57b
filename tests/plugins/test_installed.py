"""The example plugin and the tutorial's, each built and installed by pip."""

import json
import re
import shlex
from pathlib import Path

import pytest

import fstore

ROOT = Path(__file__).parents[2]
GEO = ROOT / "examples/fstore-geo"
PLACES = {
    "fstore.toml": '[sources]\nairports = "airports.csv"',
    "airports.csv": "code,lat,lon\nLHR,51.47,-0.45\nCDG,49.01,2.55\nJFK,40.64,-73.78\nBOS,42.36,-71.01\n",
    "new.csv": "code,lat,lon\nORY,48.72,2.38\nKEF,50.0,-35.0\nSYD,-33.95,151.18\n",
    "sql/zones.sql": """
        -- @entity code
        CREATE VIEW zones AS
        SELECT code, fe_geo_zone(lat, lon, n_zones := 2) AS area,
               round(fe_geo_distance(lat, lon, 0 * lat, lon)) AS to_equator
        FROM fe_geo_inside(airports, lat := lat, lon := lon)""",
}


@pytest.fixture(scope="module")
def geo(install):
    return install(GEO)


@pytest.fixture
def with_geo(geo, monkeypatch):
    monkeypatch.syspath_prepend(geo.site)
    return monkeypatch


def test_its_own_tests_pass(geo):
    assert "6 passed" in geo(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", GEO / "pyproject.toml", GEO / "tests"
    )


def test_it_does_not_ask_pypi_for_fstore(geo):
    [metadata] = geo.site.glob("*.dist-info/METADATA")
    assert sorted(re.findall(r"^Requires-Dist: ([\w-]+)", metadata.read_text(), re.MULTILINE)) == ["numpy", "pyarrow"]


def test_the_command_line_lists_and_describes_it(geo, with_geo, project, cli):
    listed = json.loads(geo("-m", "fstore", "operators", "--format", "json"))
    assert [(row["name"], row["kind"]) for row in listed if row["plugin"] == "fstore_geo"] == [
        ("fe_geo_distance", "many columns"),
        ("fe_geo_inside", "table"),
        ("fe_geo_zone", "many columns"),
    ]
    project(PLACES)
    assert "n_zones := 8" in cli("operators", "geo_zone").stdout


def test_it_is_versioned_applied_and_monitored(with_geo, project, cli):
    folder = project(PLACES)
    cli("materialize")
    assert "reach in km" in cli("show", "zones@1").stdout
    applied = cli("apply", "zones@1", folder / "new.csv", "-o", folder / "out.csv")
    assert "dropped 1 of 3 rows" in applied.stderr
    with fstore.connect(folder) as store:
        assert store.sql("SELECT code, area_zone, to_equator FROM 'out.csv'").fetchall() == [
            ("ORY", 1, 5417),
            ("KEF", 1, 5560),
        ]
        snapshot = store.monitor("zones", folder / "new.csv").to_arrow_table().to_pylist()
    [km] = [row for row in snapshot if row["feature"] == "area_km"]
    assert (km["rows"], km["max"] > 2000) == (2, True)


def test_a_version_outlives_its_plugin(with_geo, project, cli):
    folder = project(PLACES | {"sql/plain.sql": "CREATE VIEW plain AS SELECT fe_scale(lat) FROM airports"})
    cli("fit")
    with_geo.undo()
    failed = cli("apply", "zones", folder / "new.csv", status=1)
    assert re.search(r"fe_geo_\w+ was fitted by the plugin fstore_geo, which is not loaded", failed.stderr)
    assert "zones" in cli("list").stdout
    assert "fe_geo_zone" in cli("show", "zones").stdout
    assert "centres" in cli("sql", "SELECT name FROM fe_state(zones)").stdout
    cli("apply", "plain", folder / "new.csv")
    cli("materialize", "plain")


def test_the_tutorial_ends_in_an_installed_and_tested_plugin(install, tmp_path):
    page = (ROOT / "docs/plugins.md").read_text(encoding="utf-8").partition("\n## The contract")[0]
    for name, content in re.findall(r"^`(\S+)`:\n\n```\w+ norun\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
    consoles = "".join(re.findall(r"^```console norun\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    (first, _), *steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", consoles, re.MULTILINE)
    python = install(tmp_path / first.removeprefix("pip install "))
    assert {command.split()[0] for command, _ in steps} == {"fstore", "pytest"}
    for command, shown in steps:
        assert shown.strip() in python("-m", *shlex.split(command), cwd=tmp_path)
