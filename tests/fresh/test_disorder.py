"""Whatever the order of pushes, retries, files, loads and kills, the online store ends up equal to offline."""

import random
import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import pytest

import fstore
from fstore.online.backend import OnlineError
from fstore.online.redis import RedisBackend
from fstore.online.sqlite import SqliteBackend


class Killed(BaseException):
    """Nothing catches it, so all that would have followed is left undone."""


@pytest.fixture(params=[SqliteBackend, RedisBackend])
def backend(request, shop):
    if request.param is RedisBackend:
        shop.configure(f'[online]\nurl = "{request.getfixturevalue("redis_url")}"\nprefix = "{uuid.uuid4().hex}"\n')
    return request.param


def run_seeded(shop, backend, seed, monkeypatch):
    rng, sent = random.Random(seed), [shop.row(id) for id in range(4)]
    unsent = rng.sample(range(4, 1200), 1196)
    interruptions = []

    def interrupted(method):
        def call(*arguments):
            before, after = interruptions.pop() if interruptions else (lambda: None,) * 2
            before()
            result = method(*arguments)
            after()
            return result

        return call

    def fail(error):
        def raising():
            raise error

        return rng.choice([(raising, lambda: None), (lambda: None, raising)])

    def some_rows():
        new = [shop.row(unsent.pop(), card=rng.choice([0, 0, 1, 2, 3])) for _ in range(rng.choice([1, 1, 3, 40]))]
        old = rng.sample(sent, rng.choice([0, 0, 1, 3]))
        changes = [{}, {"amount": float(rng.randint(-3, 9))}, {"card": rng.randrange(5)}]
        changes.append({"paid_at": shop.row(unsent.pop())["paid_at"]})
        rows = [*new, *(row | change for row, change in zip(old, rng.sample(changes, 4), strict=False))]
        sent.extend(rows)
        return rng.sample(rows, len(rows))

    for name in ("update", "write"):
        monkeypatch.setattr(backend, name, interrupted(getattr(backend, name)))
    with fstore.connect(shop.root) as one, fstore.connect(shop.root) as other:
        views, are_files_loaded = ("spend", "last_payment", "payment"), True
        one.materialize(*views, online=True)
        for step in rng.sample(["push"] * 30 + ["file"] * 2 + ["load"] * 3 + ["gc"] * 2 + ["check"] * 3, 40):
            store, beside = rng.sample([one, other], 2)
            push_beside = (lambda beside=beside: beside.push("payments", some_rows()), lambda: None)
            interruptions[:] = rng.choice([[], [], [push_beside], [fail(Killed())], [fail(OnlineError("down"))]])
            with suppress(Killed, OnlineError):
                if step == "push":
                    store.push("payments", some_rows())
                elif step == "file":
                    shop.add_file([row | {"amount": 2.0} for row in rng.sample(sent, len(sent) // 3)])
                    are_files_loaded = False
                elif step == "load":
                    store.materialize(*views, online=True)
                    are_files_loaded = True
                elif step == "gc":
                    store.gc()
            interruptions.clear()
            if step == "check" and are_files_loaded:
                assert not store.push("payments", []).behind
                shop.assert_online_is_offline(store)
        one.materialize(*views, online=True)
        for _ in range(5):
            other.push("payments", some_rows())
        shop.assert_online_is_offline(one)
        assert len(one.sql("FROM payments")) == len({row["id"] for row in sent})


def test_online_ends_equal_to_offline(shop, backend, monkeypatch):
    run_seeded(shop, backend, seed=int(backend.is_remote), monkeypatch=monkeypatch)


def test_a_load_keeps_a_correction_that_was_pushed_beside_it(shop, store, monkeypatch):
    def write(*arguments, plain=SqliteBackend.write):
        with fstore.connect(shop.root) as other:
            other.push("payments", [shop.row(10, card=3), shop.row(8)])
        plain(*arguments)

    store.push("payments", [shop.row(10)])
    monkeypatch.setattr(SqliteBackend, "write", write)
    store.materialize("spend", "last_payment", online=True)
    assert store.online("last_payment", [{"card": 0}])[0]["paid_at"] == shop.row(8)["paid_at"]
    shop.assert_online_is_offline(store)


def test_an_outage_is_reported_and_made_up_for_without_a_load(shop, store, monkeypatch):
    def down(*arguments):
        raise OnlineError("it is down.")

    store.push("payments", [shop.row(8)])
    with monkeypatch.context() as patch:
        for name in ("read", "update"):
            patch.setattr(SqliteBackend, name, down)
        pushed = store.push("payments", [shop.row(10)])
    assert (pushed.updated, pushed.behind["spend@1"]) == ([], "it is down.")
    monkeypatch.delattr(SqliteBackend, "write")
    assert store.push("payments", [shop.row(10)]).behind == {}
    assert store.online("spend", [{"card": 0}])[0]["n_all"] == 4


WRITER = """
import datetime, sys, fstore
store, start = fstore.connect(sys.argv[1]), datetime.datetime(2024, 5, 1)
for id in range(int(sys.argv[2]), 10**6, 2):
    paid_at = start + datetime.timedelta(milliseconds=id)
    store.push("payments", [{"id": id, "card": id % 3, "shop": "a", "paid_at": paid_at, "amount": 1.0}])
    print(id, flush=True)
"""


def test_acknowledged_rows_outlive_writers_that_are_killed(shop, store):
    commands = ([sys.executable, "-c", WRITER, shop.root, first] for first in ("10", "11"))
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    try:
        acknowledged = {int(writer.stdout.readline()) for _ in range(50) for writer in writers}
    finally:
        for writer in writers:
            writer.send_signal(signal.SIGKILL)
    acknowledged |= {int(line) for writer in writers for line in writer.communicate()[0].split()}
    assert acknowledged <= {id for (id,) in store.sql("SELECT id FROM payments").fetchall()}
    store.push("payments", [])
    shop.assert_online_is_offline(store)
