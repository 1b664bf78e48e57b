"""The SQLite online store gives what a dict would, whether its updates are waiting or merged."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from fstore.online import sqlite_changes
from fstore.online.backend import Load, StoredValues, Update
from fstore.online.sqlite import SqliteBackend

KEYS = [bytes([number]) for number in range(6)]


@pytest.fixture
def backends(tmp_path, monkeypatch):
    """As three processes have them."""
    monkeypatch.setattr(sqlite_changes, "MOST_BYTES", 150)
    backends = [SqliteBackend(tmp_path / "online.sqlite") for _ in range(3)]
    backends[0].write([Load(name, "first", [[(KEYS[0], b"")]]) for name in "ab"])
    yield backends
    for backend in backends:
        backend.close()


@pytest.mark.parametrize("seed", range(3))
def test_any_steps_give_what_a_dict_does(backends, seed):
    rng = random.Random(seed)
    dicts = {name: {KEYS[0]: b""} for name in "ab"}

    def some(*choices):
        return {key: rng.choice(choices) for key in rng.sample(KEYS, rng.randrange(3))}

    for _ in range(300):
        backend, name, step = rng.choice(backends), rng.choice("ab"), rng.random()
        held, value = dicts[name], rng.randbytes(2) + b"\0\xff"
        if step < 0.02:
            dicts[name] = some(value)
            backend.write([Load(name, "again", [list(dicts[name].items())])])
        elif step < 0.04:
            held.update(changes := some(value, None))
            backend.write([Load(name, "changed", None, changes=changes)])
        elif step < 0.06:
            held.pop(KEYS[1], None)
            backend.erase(name, lambda key, value: key == KEYS[1])
        else:
            expected = {key: held.get(key) for key in some(None)} | (some(None) if step < 0.2 else {})
            update = Update(name, some(value, None), some(value), expected)
            is_as_expected = all(held.get(key) == one for key, one in expected.items())
            assert backend.update([update]) == is_as_expected
            if is_as_expected:
                held.update(update.put)
                held.update({key: (held.get(key) or b"") + more for key, more in update.append.items()})
        asked = rng.sample(KEYS, rng.choice([0, 1, 1, 6]))
        assert rng.choice(backends).read(name, asked).values == [dicts[name].get(key) for key in asked]


def test_threads_see_each_update_whole_and_once(backends):
    def append(backend):
        for count in range(1, 101):
            assert backend.update([Update("a", append={KEYS[0]: b"x", KEYS[1]: b"x"})])
            first, second = backend.read("a", KEYS[:2]).values
            assert first == second
            assert count <= len(first) <= len(backend.read("a", KEYS[:1]).values[0]) <= 400

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(append, backends[:2] * 2))
    assert backends[2].read("a", KEYS[:1]).values == [b"x" * 400]


def test_an_update_that_is_refused_changes_no_version(backends):
    assert not backends[0].update([Update("a", {KEYS[0]: b"new"}), Update("absent", {KEYS[0]: b"new"})])
    assert backends[0].read("a", KEYS[:1]).values == [b""]


def test_an_erased_update_leaves_no_bytes(backends, tmp_path):
    backends[0].update([Update("a", append={KEYS[1]: b"a secret"})])
    backends[1].erase("a", lambda key, value: key == KEYS[1])
    backends[1].scrub()
    assert backends[0].read("a", KEYS[1:2]).values == [None]
    assert not any(b"a secret" in path.read_bytes() for path in tmp_path.glob("online.sqlite*"))


def test_a_file_of_format_1_takes_updates(backends, tmp_path):
    backends[0].close()
    with sqlite3.connect(tmp_path / "online.sqlite") as old:
        old.executescript("DROP TABLE changes; PRAGMA user_version = 1")
    assert backends[1].update([Update("a", append={KEYS[0]: b"more"})])
    assert backends[2].read("a", KEYS[:1]) == StoredValues("a", "first", [b"more"])
    assert old.execute("PRAGMA user_version").fetchone() == (2,)
