"""A team's store on loopback, beside the embedded one and the bare servers: a request, a push and a run."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack

import redis
import s3fs

import fstore
from benchmarks import incremental, push, whole_request
from benchmarks.harness import WORK, Result, at_most, medians
from examples.team.loopback import DUMMY_AWS, PostgresServer, redis_server, s3_server


def run(repeats: int) -> Iterator[Result]:
    with ExitStack() as stack:
        postgres = stack.enter_context(PostgresServer())
        WORK.mkdir(exist_ok=True)
        url = stack.enter_context(redis_server(WORK))
        os.environ |= DUMMY_AWS | {"AWS_ENDPOINT_URL": stack.enter_context(s3_server())}
        s3fs.S3FileSystem().mkdir("benchmark")

        def settings(name: str, is_team: bool = True) -> str:
            online = f'\n[online]\nurl = "{url}"\nprefix = "{name}"\n'
            if not is_team:
                return online
            with postgres.connect() as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f'{online}[store]\ncatalog = "{postgres.url(name)}"\ndata = "s3://benchmark/{name}/"\n'

        yield _request(settings("request"), settings("alone", is_team=False), repeats)
        yield from _pushes(settings("push"), postgres, redis.Redis.from_url(url), repeats)
        yield _run(settings("run"), repeats)


def _request(team: str, embedded: str, repeats: int) -> Result:
    with whole_request.loaded("fraud-team", team) as one, whole_request.loaded("fraud", embedded) as other:
        rows, ours, theirs = whole_request.requests(other), one.compile("fraud"), other.compile("fraud")
        assert ours.many(rows) == theirs.many(rows)
        seconds = medians({"team": lambda: list(map(ours, rows)), "embedded": lambda: list(map(theirs, rows))}, repeats)
    return at_most("Team, request", "the embedded catalogue", *(one / len(rows) for one in seconds.values()), 1.1)


def _pushes(team: str, postgres: PostgresServer, client: redis.Redis, repeats: int) -> Iterator[Result]:
    with postgres.connect() as plain:
        plain.execute(
            "CREATE TABLE payments (id BIGINT PRIMARY KEY, card INT, shop INT, paid_at TIMESTAMP, amount REAL)"
        )

        def commit(rows: list[dict[str, object]]) -> None:
            insert = "INSERT INTO payments VALUES (%(id)s, %(card)s, %(shop)s, %(paid_at)s, %(amount)s)"
            with plain.transaction():
                plain.cursor().executemany(insert, rows)
            client.ping()

        for (label, ours, theirs), most in zip(push.timed(commit, team, repeats), (4, 10), strict=True):
            yield at_most(f"Team, push of {label}", "their INSERT and a Redis round trip", ours, theirs, most)


def _run(team: str, repeats: int) -> Result:
    folder, days = incremental.project(), iter(range(incremental.DAYS, 2 * incremental.DAYS))
    (folder / "fstore.toml").write_text((folder / "fstore.toml").read_text() + team.replace("\n[", "\n[env.team."))
    with fstore.connect(folder, env="team") as ours, fstore.connect(folder) as theirs:
        stores = {"team": ours.materialize, "embedded": theirs.materialize}
        for materialize in stores.values():
            materialize()
        seconds = medians(stores, repeats, lambda name: name == "team" and incremental.add_day(folder, next(days)))
        # Two fits can differ in the last bits of a scale.
        query = "SELECT count(*), sum(hash(id, n_7d, total_7d, channel_web)), max(amount)::FLOAT FROM fe_stored(joined)"
        assert ours.sql(query).fetchall() == theirs.sql(query).fetchall()
    shutil.rmtree(folder)
    return at_most("Team, run", "the embedded store", *seconds.values(), 2)
