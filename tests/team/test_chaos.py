"""Two writers and two replicas, while writers are killed and stalled, and PostgreSQL and Redis crash."""

import itertools
import random
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

import fstore
from loopback import replica as serving
from servers import PostgresServer, RedisServer, wait_until

VIEWS = """
-- @entity card
-- @timestamp paid_at
-- @window all
CREATE VIEW spend AS SELECT card, count(*) AS n FROM payments GROUP BY card;

-- @entity card
CREATE VIEW left_side AS SELECT card, generation AS a FROM '{0}';
-- @entity card
CREATE VIEW right_side AS SELECT card, generation AS b FROM '{0}';

-- @param factor = 1
CREATE VIEW risk AS
SELECT n_all, a, b, $factor AS factor FROM fe_history(payments, spend, left_side, right_side, as_of := paid_at);
"""
WRITER = """
import os, signal, sys, warnings, fstore
from fstore.online.redis import RedisBackend
from fstore.state.bucket import BucketBlobs
from fstore.state.catalog import Catalog

steps = {"upload": (BucketBlobs, "save"), "publish": (Catalog, "record"), "switch": (RedisBackend, "_switch")}
warnings.simplefilter("ignore")
store = fstore.connect(".")
for line in sys.stdin:
    step, how, command = line.split(" ", 2)
    owner, name = steps.get(step, steps["switch"])
    original = getattr(owner, name)

    def interrupted(*arguments, **named):
        setattr(owner, name, original)
        print("reached", flush=True)
        os.kill(os.getpid(), getattr(signal, how))
        return original(*arguments, **named)

    if step in steps:
        setattr(owner, name, interrupted)
    try:
        eval(command)
        print("done", flush=True)
    except fstore.Error as error:
        print("refused", str(error).replace("\\n", " "), flush=True)
    setattr(owner, name, original)
"""
LOAD = "store.materialize(online=True)"


class Writer:
    def __init__(self, folder):
        self.folder, self.process = folder, None

    def begin(self, command, step="-", how="-"):
        if self.process is None or self.process.poll() is not None:
            self.close()
            self.process = subprocess.Popen(
                [sys.executable, "-c", WRITER], cwd=self.folder, stdin=-1, stdout=-1, text=True
            )
        print(step, how, command, file=self.process.stdin, flush=True)

    def said(self):
        return self.process.stdout.readline().strip()

    def run(self, command):
        """On a loaded machine a writer may stall past its short lease by itself, and then runs again."""
        for _ in range(10):
            self.begin(command)
            if "another writer has taken its place" not in (said := self.said()) and "timeout" not in said:
                break
        assert said == "done"

    def close(self):
        if self.process:
            with self.process:
                self.process.kill()


class Replica(threading.Thread):
    """A server, and a client that keeps pushing to it and asking it."""

    def __init__(self, client, first_id, world):
        super().__init__()
        self.client, self.ids, self.world = client, itertools.count(first_id, 2), world
        self.acknowledged, self.faults, self.rounds = [], [], 0

    def run(self):
        id = next(self.ids)
        while not self.world.is_over.wait(0.03) or id:
            reply = self.client.post("/push/payments", json={"rows": [self.world.machines.payment(id)]})
            if reply.status_code == 200:  # else it is sent again
                self.acknowledged.append(id)
                id = None if self.world.is_over.is_set() else next(self.ids)
            elif reply.status_code != 503:
                self.faults.append(reply.text)
                return
            self.ask()
            self.rounds += 1

    def ask(self):
        restarts = self.world.redis_restarts
        reply = self.client.post("/apply/risk@prod", json={"rows": [self.world.machines.asked]})
        if reply.status_code == 200:
            [row] = reply.json()["rows"]
            self.faults += [f"two loads in {row}"] if row["a"] != row["b"] else []
            return row
        if restarts == self.world.redis_restarts and restarts % 2 == 0:
            self.faults.append(reply.text)
        return None


class World:
    def __init__(self, machines, stack, seed):
        self.machines, self.random, self.is_over = machines, random.Random(seed), threading.Event()
        self.generation, self.factor, self.files, self.redis_restarts = 0, 1, 1, 0
        """The last is odd while Redis is down."""
        self.postgres = stack.enter_context(PostgresServer("-F"))
        self.redis = RedisServer(machines.top, "--appendonly", "yes", "--appendfsync", "always")
        self.redis.start()
        stack.callback(self.redis.stop)
        store = f'[store]\ncatalog = "{self.postgres.url()}"\ndata = "{machines.top}/bucket"\nlease_seconds = 3\n'
        self.settings = f'{store}[online]\nurl = "{self.redis.url}"\n'
        sql = VIEWS.format(machines.top / "cards.csv")
        self.writers = [Writer(machines.new(name, self.settings, sql)) for name in ("one", "other")]
        for writer in self.writers:
            stack.callback(writer.close)
        self.load(*self.writers)
        self.writers[0].run("store.promote('risk@1', 'prod')")
        clients = [stack.enter_context(serving(machines.new(name, self.settings, ""))) for name in ("first", "second")]
        self.replicas = [Replica(client, first, self) for client, first in zip(clients, (1000, 1001), strict=True)]
        stack.callback(self.is_over.set)
        for replica in self.replicas:
            replica.daemon = True
            replica.start()

    def change_sources(self):
        self.generation, self.files = self.generation + 1, self.files + 1
        (self.machines.top / "cards.csv").write_text(f"card,generation\n7,{self.generation}\n")
        self.machines.add_file(self.files)

    def let_replicas_work(self):
        wanted = [replica.rounds + 3 for replica in self.replicas]
        wait_until(lambda: all(one.rounds >= n or one.faults for one, n in zip(self.replicas, wanted, strict=True)))

    def load(self, writer, other):
        self.change_sources()
        writer.run(LOAD)

    def load_twice(self, writer, other):
        self.change_sources()
        other.begin(LOAD)
        writer.run(LOAD)
        assert other.said()

    def promote(self, writer, other):
        self.factor += 1
        writer.run(f"store.promote(store.fit('risk', params=dict(factor={self.factor})).ref, 'prod')")
        for replica in self.replicas:
            wait_until(lambda replica=replica: replica.ask()["factor"] == self.factor)

    def collect(self, writer, other):
        writer.run("store.gc()")

    def kill(self, writer, other):
        self.change_sources()
        writer.begin(LOAD, self.random.choice(["upload", "publish", "switch"]), "SIGKILL")
        if writer.said() == "reached":
            writer.process.wait()
        other.run(LOAD)

    def stall(self, writer, other, step="switch"):
        self.change_sources()
        writer.begin(LOAD, step, "SIGSTOP")
        assert writer.said() == "reached"
        self.load(other, writer)
        writer.process.send_signal(signal.SIGCONT)
        assert writer.said().startswith("refused")
        assert [replica.ask()["a"] for replica in self.replicas] == [self.generation] * 2

    def stall_in_a_transaction(self, writer, other):
        self.stall(writer, other, "publish")

    def crash_postgres(self, writer, other):
        self.postgres.stop()
        self.let_replicas_work()
        assert self.replicas[0].client.post("/push/payments", json={"rows": []}).status_code == 503
        self.postgres.start()

    def crash_redis(self, writer, other):
        self.redis_restarts += 1
        self.redis.stop()
        self.let_replicas_work()
        self.redis.start()
        self.redis_restarts += 1


STEPS = "load load_twice promote collect kill kill stall stall_in_a_transaction crash_postgres crash_redis collect"


@pytest.mark.parametrize("seed", [0])
def test_no_push_is_lost_or_doubled_no_reply_mixes_loads_and_prod_is_answered(machines, seed):
    with ExitStack() as stack:
        world = World(machines, stack, seed)
        for step in world.random.sample(steps := STEPS.split(), len(steps)):
            getattr(world, step)(*world.random.sample(world.writers, 2))
            world.let_replicas_work()
            assert [replica.faults for replica in world.replicas] == [[], []], step
        world.is_over.set()
        for replica in world.replicas:
            replica.join()
        ids = sorted([*range(1, world.files + 1), *(id for replica in world.replicas for id in replica.acknowledged)])
        with fstore.connect(machines.new("reader", world.settings, "")) as reader:
            assert reader.sql("SELECT id FROM payments ORDER BY id").fetchall() == [(id,) for id in ids]
        for replica in world.replicas:
            wait_until(lambda replica=replica: replica.ask()["n_all"] == len(ids))
            assert replica.faults == []
