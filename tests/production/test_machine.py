"""Edits, new data, runs, promotions, gc and kills in any order, held to a model in plain Python."""

import json
import os
import random
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import fstore
from fstore.online.sqlite import SqliteBackend
from fstore.state.catalog import Catalog, promotions

CARDS = (1, 2, 3)
SPEND = """-- @entity card
-- @check spent: max < {limit}
CREATE VIEW spend AS SELECT card, sum(amount) * {factor} AS spent FROM payments GROUP BY card"""
RISK = "CREATE VIEW risk AS SELECT card, spent + {offset} AS score FROM fe_history(orders, spend)"
KILL_POINTS = [
    (os, "fsync"),
    (Catalog, "record"),
    (SqliteBackend, "_remove"),
    (SqliteBackend, "write"),
    (promotions, "move"),
]


def killed(folder, call, point):
    """Make a call in this process, which kills itself after a step of the writing."""
    owner, name = KILL_POINTS[point]
    original = getattr(owner, name)

    def last(*arguments, **named):
        original(*arguments, **named)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, last)
    store = fstore.connect(folder)
    with suppress(fstore.CheckFailedError):
        store.materialize(online=True) if call is None else store.promote(*call)


class Machine:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.payments = [(card, card) for card in CARDS]
        self.factor, self.offset = 1, 0
        self.folder = project(
            {"fstore.toml": '[sources]\npayments = "p.csv"\norders = "o.csv"', "o.csv": "card\n1\n2\n3\n"}
        )
        self.write()
        self.store = fstore.connect(self.folder)
        self.recipes = {}  # by the number of risk's version: its factor and offset
        self.loaded = {}  # by the identity of spend's version: the totals that it was last loaded with
        self.aliases = {}  # each alias's versions, the present one last
        self.datasets = {}
        self.seen = set()
        self.materialize()
        self.promote()

    def write(self):
        self.project(
            {
                "p.csv": "card,amount\n" + "".join(f"{card},{amount}\n" for card, amount in self.payments),
                "sql/spend.sql": SPEND.format(factor=self.factor, limit=1000 * self.factor),
                "sql/risk.sql": RISK.format(offset=self.offset),
            }
        )

    @property
    def totals(self):
        return [sum(amount for own, amount in self.payments if own == card) for card in CARDS]

    @property
    def is_bad(self):
        return max(self.totals) >= 1000

    def upstream(self, ref):
        return next(record.upstream for record in self.store.version(ref).inputs if record.upstream)

    def learn_recipes(self):
        for (number,) in self.store.sql("SELECT version FROM fe_versions() WHERE view = 'risk'").fetchall():
            self.recipes.setdefault(number, (self.factor, self.offset))

    def edit(self):
        if self.random.random() < 0.6:
            self.factor = self.factor % 3 + 1
        else:
            self.offset = 1 - self.offset
        self.write()

    def new_data(self):
        good = [row for row in self.payments if row[1] < 1000]
        self.payments = [*good, (self.random.choice(CARDS), self.random.randint(1, 9))]
        self.write()

    def bad_data(self):
        self.payments.append((self.random.choice(CARDS), 5000))
        self.write()

    def materialize(self):
        refit, runs = self.random.random() < 0.2, []
        planned = self.store.plan(refit=refit)
        before = {ref for (ref,) in self.store.sql("SELECT ref FROM fe_versions()").fetchall()}
        try:
            self.store.materialize(refit=refit, online=True, each=runs.append)
        except fstore.CheckFailedError:
            self.seen.add("failed check")
        assert any(run.status == "failed" for run in runs) == self.is_bad
        for expected, run in zip(planned, runs, strict=True):
            if "not run" not in (run.message or ""):  # a plan takes it that the checks pass
                done = "skip" if run.status == "up to date" else "compute" if run.ref in before else "fit"
                assert (expected.view, expected.version or run.version, expected.action) == (
                    run.view,
                    run.version,
                    done,
                )
                self.seen.add(done)
        self.learn_recipes()
        if not self.is_bad:
            self.loaded |= {self.upstream(f"risk@{alias}"): self.totals for alias in self.aliases}

    def move(self, alias, versions, call):
        try:
            call()
        except fstore.CheckFailedError:
            assert self.is_bad
            self.seen.add("refusal")
        else:
            assert not self.is_bad
            self.aliases[alias] = versions
            self.loaded[self.upstream(f"risk@{alias}")] = self.totals

    def promote(self):
        number, alias = self.random.choice(list(self.recipes)), self.random.choice(["prod", "prod", "canary"])
        versions = self.aliases.get(alias, [])
        moved = versions if versions[-1:] == [number] else [*versions, number]
        self.move(alias, moved, lambda: self.store.promote(f"risk@{number}", alias))

    def rollback(self):
        alias = max(self.aliases, key=lambda alias: len(self.aliases[alias]))
        if len(self.aliases[alias]) == 1:
            with pytest.raises(fstore.Error, match="had no version before"):
                self.store.rollback("risk", alias)
        else:
            self.move(alias, self.aliases[alias][:-1], lambda: self.store.rollback("risk", alias))
            self.seen.add("rollback")

    def gc(self):
        self.store.gc()

    def save(self):
        number, name = self.random.choice(list(self.recipes)), f"d{len(self.datasets)}"
        self.store.save_dataset(name, f"risk@{number}")
        self.datasets[name] = self.scores(number, self.totals)

    def kill(self):
        self.new_data()
        call = None if self.random.random() < 0.6 else (f"risk@{self.random.choice(list(self.recipes))}", "prod")
        point = self.random.randrange(len(KILL_POINTS) - (call is None))
        status = subprocess.call([sys.executable, __file__, json.dumps([str(self.folder), call, point])])
        assert status == -signal.SIGKILL or (status == 0 and self.is_bad)
        self.seen.add("kill" if status == -signal.SIGKILL else "refusal")
        self.learn_recipes()
        if KILL_POINTS[point][1] in ("write", "move") or (call and point == 1):  # the load was whole by then
            refs = [call[0]] if call else [f"risk@{alias}" for alias in self.aliases]
            self.loaded |= {self.upstream(ref): self.totals for ref in refs if not self.is_bad}

    def scores(self, number, totals):
        factor, offset = self.recipes[number]
        return [(card, total * factor + offset) for card, total in zip(CARDS, totals, strict=True)]

    def check(self):
        rows = [{"card": card} for card in CARDS]
        for alias, versions in self.aliases.items():
            ref = f"risk@{alias}"
            assert self.store.version(ref).number == versions[-1]
            totals, online = self.loaded[self.upstream(ref)], self.store.apply(ref, rows, online=True).fetchall()
            assert online == self.scores(versions[-1], totals)
            if totals == self.totals:
                assert online == self.store.apply(ref, rows).fetchall()
        for name, saved in self.datasets.items():
            assert self.store.sql(f"FROM fe_dataset({name}) ORDER BY card").fetchall() == saved


def test_every_alias_is_served_and_every_dataset_stays_whatever_happens(project):
    machine = Machine(project, int(os.environ.get("FSTORE_TEST_SEED", "2")))
    counts = {
        "edit": 6,
        "new_data": 7,
        "bad_data": 1,
        "materialize": 10,
        "promote": 8,
        "rollback": 4,
        "gc": 4,
        "save": 2,
        "kill": 4,
    }
    steps = [name for name, count in counts.items() for _ in range(count)]
    machine.random.shuffle(steps)
    steps += ["bad_data", "materialize", "promote", "new_data", "edit", "materialize"]  # whatever the seed
    with machine.store:
        for step in steps:
            getattr(machine, step)()
            machine.check()
    assert machine.seen >= {"fit", "compute", "failed check", "refusal"}
    if "FSTORE_TEST_SEED" not in os.environ:
        assert machine.seen >= {"skip", "rollback", "kill"}


if __name__ == "__main__":
    killed(*json.loads(sys.argv[1]))
