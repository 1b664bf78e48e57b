import math

import pytest
from fstore_geo import fstore_operators

import fstore
from fstore.testing import check_operator


@pytest.fixture
def store():
    with fstore.connect() as opened:
        yield opened


@pytest.mark.parametrize("operator", fstore_operators(), ids=lambda operator: operator.name)
def test_conforms(operator):
    check_operator(operator)


def test_the_pole_is_a_quarter_of_the_way_round(store):
    store.register("t", [{"a": 0, "b": 30, "c": 90, "d": 0}])
    query = "SELECT fe_geo_distance(a, b, c, d), fe_geo_distance(a, b, c, d, unit := 'miles') FROM t"
    quarter = math.pi / 2 * 6371.0088
    assert store.sql(query).fetchall() == [pytest.approx((quarter, quarter / 1.609344))]


def test_a_zone_reaches_across_the_180th_meridian(store):
    store.register("t", [{"lat": 0, "lon": 179}, {"lat": 50, "lon": 0}, {"lat": 0, "lon": -179}])
    degree = pytest.approx(math.radians(1) * 6371.0088)
    found = store.sql("SELECT fe_geo_zone(lat, lon, n_zones := 2) FROM t").fetchall()
    assert found == [(0, degree), (1, pytest.approx(0, abs=1e-6)), (0, degree)]


def test_new_rows_are_judged_by_the_fitted_box(store):
    store.register("t", [{"y": 0, "x": 0}, {"y": 10, "x": 20}])
    store.sql("CREATE VIEW v AS FROM fe_geo_inside(t, lat := y, lon := x, margin := 1)")
    with pytest.warns(fstore.Notice, match="dropped 2 of 3"):
        kept = store.apply("v", [{"y": 11, "x": -1}, {"y": 12, "x": 5}, {"y": None, "x": 5}])
    assert kept.fetchall() == [(11, -1)]
