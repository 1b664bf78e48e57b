"""What is particular to Redis, on a real server."""

import pytest
import redis

import fstore
from fstore.online.backend import Load, StoredValues
from fstore.online.redis import RedisBackend
from fstore.serving.answers import Answers
from servers import free_port, redis_server


@pytest.fixture
def url(tmp_path):
    with redis_server(tmp_path) as own:
        yield own


@pytest.fixture
def admin(url):
    return redis.Redis.from_url(url)


@pytest.fixture
def backend(url):
    loaded = RedisBackend(url, "p")
    loaded.write([load("old")])
    return loaded


def load(revision, batches=1):
    entries = ([(b"%d" % (500 * n + at), revision.encode() * 100) for at in range(500)] for n in range(batches))
    return Load("id", revision, entries, "v")


def is_old(backend):
    return backend.read("v", [b"1"]) == StoredValues("id", "old", [b"old" * 100])


def test_a_draft_that_vanishes_at_the_last_moment_leaves_the_live_data(backend, admin, monkeypatch):
    multi = redis.client.Pipeline.multi
    monkeypatch.setattr(redis.client.Pipeline, "multi", lambda p: (admin.delete(*admin.keys("*:draft:*")), multi(p)))
    with pytest.raises(fstore.Error, match="dropped part"):
        backend.write([load("new")])
    assert is_old(backend)


@pytest.mark.parametrize("command", ["rename", "persist"])
def test_a_forbidden_command_leaves_the_live_data(backend, admin, command):
    admin.execute_command("ACL", "SETUSER", "default", f"-{command}", "-info")
    with pytest.raises(fstore.Error, match=command):
        backend.write([load("new")])
    assert is_old(backend)


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru", "allkeys-lru", "allkeys-random"])
def test_a_load_that_does_not_fit_fails_and_leaves_the_live_data(backend, admin, policy):
    admin.config_set("maxmemory", admin.info("memory")["used_memory"] + 2_000_000, "maxmemory-policy", policy)
    with pytest.raises(fstore.Error, match="memory"):
        backend.write([load("new", batches=30)])
    assert is_old(backend)
    assert not admin.keys("*:draft:*")


def test_a_policy_that_may_evict_a_view_later_is_warned_of(backend, admin):
    admin.config_set("maxmemory", "100mb", "maxmemory-policy", "allkeys-lfu")
    with pytest.warns(fstore.Warning, match="allkeys-lfu"):
        backend.write([load("new")])


def test_a_cluster_is_refused(tmp_path):
    with redis_server(tmp_path, "--cluster-enabled", "yes", "--cluster-port", str(free_port())) as url:
        for own in (url, f"{url}/1"):
            with pytest.raises(fstore.Error, match="Redis Cluster"):
                RedisBackend(own, "p").write([load("new")])
            with pytest.raises(fstore.Error, match="Redis Cluster"):
                RedisBackend(own, "p").read("v", [])


def test_a_urls_options(backend, url):
    for options in ("decode_responses=True", "protocol=2", "protocol=3&socket_timeout=2.5&client_name=me"):
        assert is_old(RedisBackend(f"{url}/0?{options}", "p"))
    mistakes = {
        "?socket_timout=1": "Did you mean socket_timeout",
        "?socket_timeout=soon": "socket_timeout",
        "?socket_timeout=-1": "above 0",
        "?protocol=7": "protocol",
        "?retry=3": "no option retry",
        "?ssl_cert_reqs=none": "rediss://",
        "/features": "database's number",
        "/99": "out of range",
    }
    for ending, message in mistakes.items():
        with pytest.raises(fstore.Error, match=message):
            RedisBackend(url + ending, "p").read("v", [])
    with pytest.raises(fstore.Error, match="password") as caught:
        RedisBackend(url.replace("//", "//me:hunter/2@"), "p")
    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize(
    ("query", "trips"),
    [
        ("FROM fe_history(t, a)", 1),
        ("FROM fe_history(t, a) WHERE x % 50 > 0", 1),
        ("FROM fe_history(t, a) LEFT JOIN (VALUES (1, 2)) n(id, z) USING (id)", 1),
        ("FROM fe_history(t, a, b)", 2),  # the second confirms that both came from one load
    ],
)
def test_a_request_reads_all_views_at_once(store, url, monkeypatch, query, trips):
    monkeypatch.setenv("FSTORE_ONLINE_URL", url)
    store.sql("CREATE TABLE t AS FROM range(100) r(id)")
    store.sql("-- @entity id\nCREATE VIEW a AS SELECT id, id * 2 AS x FROM t")
    store.sql(f"-- @entity id\nCREATE VIEW b AS SELECT id, id * 3 AS y FROM t; CREATE VIEW v AS {query}")
    store.materialize(online=True)
    answers, rows, sent = Answers(store._session), [{"id": id} for id in range(100)], []
    answers.features("a", rows, None)
    send = redis.Connection.send_packed_command
    monkeypatch.setattr(redis.Connection, "send_packed_command", lambda *a, **k: (sent.append(1), send(*a, **k)))
    assert answers.apply("v@1", rows)["rows"][7]["x"] == 14
    assert len(sent) == trips
    assert answers.features("a", rows, None)["rows"][7]["x"] == 14
    assert len(sent) == trips + 1
