"""After every step, the source, the published rows, fe_history and the online store equal a plain model.

FSTORE_SEEDS=25 runs that many seeds for each kind of source and online store, and FSTORE_STEPS sets their length.
"""

import copy
import datetime as dt
import itertools
import os
import sqlite3
import uuid
import warnings
from contextlib import closing

import pytest
import redis
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import fstore
from rows import places
from rows.model import History, Row, Rows, features

VIEWS = """
-- @entity card
-- @timestamp paid_at
-- @window all
-- @check input.amount: min >= 0
CREATE VIEW spend AS SELECT card, count(*) AS n, sum(amount) AS total FROM payments GROUP BY card;

-- @entity card
-- @timestamp paid_at
-- @check input.amount: min >= 0
CREATE VIEW latest AS SELECT card, paid_at, amount FROM payments;

-- @check input.amount: min >= 0
CREATE VIEW copied AS FROM payments;
"""
START, FUTURE, CARDS, BAD = dt.datetime(2024, 5, 1), dt.datetime(2100, 1, 1), range(3), 99
TIMES = [*(START + dt.timedelta(days=day, hours=12) for day in range(5)), FUTURE]


def made(id, card=0, hour=0, amount=1, day=0):
    """No two keys have one time."""
    paid_at = START + dt.timedelta(hours=hour, minutes=id)
    return Row(id, f"person{id}@example.org", card, paid_at, amount, START + dt.timedelta(days=day))


IDS = st.sampled_from(range(1, 5))
ROWS = st.builds(made, IDS, *(st.sampled_from(range(count)) for count in (len(CARDS), 3, 3, 5)))


class Machine(RuleBasedStateMachine):
    is_checked = True

    def __init__(self, folder, place, has_cursor, more_settings, online_store):
        super().__init__()
        self.place, self.online_store = place, online_store
        cursor = ', cursor = "updated"' if has_cursor else ""
        source = f'[sources]\npayments = {{ {place.setting}, key = "id", push = true{cursor} }}\n'
        (folder / "fstore.toml").write_text(source + more_settings)
        (folder / "sql").mkdir()
        (folder / "sql/views.sql").write_text(VIEWS)
        place.add([made(0), made(1), made(2, card=1)])
        self.offline, self.history, self.forgotten, self.sent = Rows(has_cursor), History(), set(), []
        self.snapshot = None
        self.store = fstore.connect(folder)
        self.read_source()
        self.load()

    def teardown(self):
        self.store.close()

    def read_source(self):
        self.offline.own = {id: row for id, row in self.place.rows().items() if id not in self.forgotten}

    @property
    def followers(self):
        return [self.offline, self.online, *(self.snapshot[1:] if self.snapshot else ())]

    @rule(rows=st.lists(ROWS, min_size=1, max_size=3, unique_by=lambda row: row.id))
    def add(self, rows):
        self.place.add(rows)
        self.read_source()

    @rule(row=ROWS)
    def correct(self, row):
        self.place.update(row)
        self.read_source()

    @rule(id=IDS)
    def remove(self, id):
        self.place.remove(id)
        self.read_source()

    @rule()
    def compact(self):
        self.place.compact()

    @precondition(lambda self: self.sent)
    @rule()
    def catch_the_source_up(self):
        self.add(self.sent[-1:])

    @rule(rows=st.lists(ROWS, min_size=1, max_size=3, unique_by=lambda row: row.id))
    def push(self, rows):
        reply = self.store.push("payments", [row._asdict() for row in rows])
        self.sent += rows
        new = [row for row in rows if row.id not in self.forgotten and self.offline.pushed.get(row.id) != row]
        counting = [row for row in new if not self.offline.loses(row, self.seen)]
        assert reply.superseded == len(new) - len(counting)
        for row in counting:
            self.history.entries.append((row.id, row))
            for model in self.followers:
                model.push(row)
        self.load_if_asked(reply)

    def load_if_asked(self, reply):
        """Only an online store that went back in time may fail to follow, and it must say so."""
        if reply.behind:
            assert self.is_restored, reply
            self.load()

    @precondition(lambda self: self.sent)
    @rule(back=st.sampled_from(range(3)))
    def retry(self, back):
        self.push([self.sent[max(len(self.sent) - 1 - back, 0)]])

    @rule(id=IDS)
    def delete(self, id):
        reply = self.store.delete("payments", [{"id": id}])
        met = [self.offline.own.get(id), self.seen.get(id), self.online.own.get(id)]
        self.history.entries.append((id, None))
        for model in self.followers:
            model.delete(id, met)
        self.load_if_asked(reply)

    @rule(then_mend=st.booleans())
    def fail_a_check(self, then_mend):
        with pytest.raises(fstore.Error, match="would fail the check min >= 0"):
            self.store.push("payments", [made(BAD + 1, amount=-1)._asdict()])
        self.add([made(BAD, hour=5, amount=-1)])
        with pytest.raises(fstore.CheckFailedError):
            self.store.materialize(online=True)
        if then_mend:
            self.remove(BAD)

    @rule()
    def run(self, online=False):
        if BAD in self.offline.own:
            self.remove(BAD)
        self.store.materialize(online=online)
        self.history = self.history.with_current(self.offline)
        self.offline.spend()
        self.published, self.seen = self.offline.current(), dict(self.offline.own)

    @rule()
    def load(self):
        self.run(online=True)
        self.online, self.is_restored = copy.deepcopy(self.offline), False

    @rule()
    def collect(self):
        self.store.gc()

    @precondition(lambda self: not self.forgotten)
    @rule(id=IDS)
    def forget(self, id):
        self.load()
        self.store.forget("email", made(id).email)
        self.forgotten.add(id)
        self.offline.forget(id)
        self.history.versions.pop(id, None)
        self.online, self.seen, self.snapshot = copy.deepcopy(self.offline), dict(self.offline.own), None
        self.published = self.offline.current()

    @rule()
    def save_or_restore_the_online_store(self):
        if self.snapshot is None:
            self.snapshot = self.online_store.save(), copy.deepcopy(self.online)
            return
        (saved, self.online), self.snapshot = self.snapshot, None
        self.online_store.restore(saved)
        self.is_restored = True
        self.load_if_asked(self.store.push("payments", []))

    @precondition(lambda self: self.is_checked)
    @invariant()
    def the_source_and_the_published_rows_are_right(self):
        assert sorted(self.store.sql("FROM payments").fetchall()) == self.offline.current()
        assert sorted(self.store.sql("FROM fe_stored(copied)").fetchall()) == self.published
        assert sorted(self.store.sql("FROM copied").fetchall()) == self.offline.current()

    @precondition(lambda self: self.is_checked)
    @invariant()
    def history_is_right(self):
        history = self.history.with_current(self.offline)
        asked = [(card, time) for card in CARDS for time in TIMES]
        values = ", ".join(f"({card}::BIGINT, TIMESTAMP '{time}')" for card, time in asked)
        joined = f"fe_history((FROM (VALUES {values}) asked(card, t)), spend, latest, as_of := t)"
        stood = history.at if self.offline.has_cursor else lambda time: self.offline.current()
        expected = [features(stood(time), card, time) for card, time in asked]
        assert self.store.sql(f"SELECT n_all, total_all, amount FROM {joined}").fetchall() == expected

    @precondition(lambda self: self.is_checked)
    @invariant()
    def the_online_store_is_right(self):
        keys = [{"card": card} for card in CARDS]
        pairs = zip(self.store.online("spend", keys), self.store.online("latest", keys), strict=True)
        found = [(spend["n_all"], spend["total_all"], latest["amount"]) for spend, latest in pairs]
        assert found == [features(self.online.current(), card, FUTURE) for card in CARDS]


class InRedis:
    def __init__(self, url):
        self.client, self.prefix = redis.Redis.from_url(url), uuid.uuid4().hex
        self.settings = f'[online]\nurl = "{url}"\nprefix = "{self.prefix}"\n'

    def save(self):
        return {key: self.client.dump(key) for key in self.client.keys(f"{self.prefix}:*")}

    def restore(self, saved):
        for key, value in saved.items():
            self.client.restore(key, 0, value, replace=True)


class InSqlite:
    settings = ""

    def __init__(self, folder):
        self.path = folder / ".fstore/online.sqlite"

    def save(self):
        with closing(sqlite3.connect(self.path)) as database:
            database.backup(saved := sqlite3.connect(":memory:"))
        return saved

    def restore(self, saved):
        with closing(saved), closing(sqlite3.connect(self.path)) as database:
            saved.backup(database)


SEEDS = int(os.environ.get("FSTORE_SEEDS", "0"))
KINDS = ["files", "files with no cursor", "postgres", "delta"]
CASES = [(kind, online, number) for number in range(SEEDS) for kind in KINDS for online in ("sqlite", "redis")]
QUICK = [(kind, online, 0) for kind, online in zip(KINDS, ["sqlite", "redis", "redis", "sqlite"], strict=True)]


@pytest.mark.parametrize(("kind", "online", "number"), CASES or QUICK)
def test_all_agree_with_the_model(kind, online, number, request, tmp_path_factory):
    fixture, examples = request.getfixturevalue, itertools.count()

    def machine():
        folder, has_cursor = tmp_path_factory.mktemp("model"), kind != "files with no cursor"
        if kind == "postgres":
            place = places.Postgres(fixture("own_postgres"), fixture("postgres_server"), f"t{uuid.uuid4().hex}")
        else:
            place = places.Delta(folder) if kind == "delta" else places.Files(folder, has_cursor)
        store = InRedis(fixture("redis_url")) if online == "redis" else InSqlite(folder)
        made = Machine(folder, place, has_cursor, store.settings, store)
        made.is_checked = next(examples) > 0  # the first is the simplest, one step over and over, whatever the seed
        return made

    chosen = settings(
        max_examples=2,
        stateful_step_count=int(os.environ.get("FSTORE_STEPS", "25")),
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fstore.Warning)
        run_state_machine_as_test(seed(f"{kind} {online} {number}")(machine), settings=chosen)
