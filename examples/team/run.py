"""Start PostgreSQL, Redis, S3 and Kafka; run the fraud example's job, consumer and replicas on them; stop them all."""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import s3fs

from loopback import DUMMY_AWS, PostgresServer, kafka_broker, redis_server, replica, s3_server, wait_until

HERE = Path(__file__).parent
FRAUD = HERE.parent / "fraud"
PAYMENT = {"id": 10**6, "card": 7, "shop": 3, "paid_at": "2025-03-02T09:00", "amount": 950.0, "country": "ES"}
NEXT_PAYMENT = PAYMENT | {"id": 10**6 + 1, "paid_at": "2025-03-02T09:05"}


def machine(folder: Path) -> Path:
    folder.mkdir()
    shutil.copy(HERE / "fstore.toml", folder)
    return folder


def fstore(folder: Path, *words: str) -> None:
    print(f"{folder.name}$ fstore {' '.join(words)}", flush=True)
    subprocess.run([sys.executable, "-m", "fstore", *words], cwd=folder, check=True)


def scored(client: httpx.Client) -> dict:
    return client.post("/apply/score@prod", json={"rows": [NEXT_PAYMENT]}).raise_for_status().json()


def payments_in_the_hour(client: httpx.Client) -> int:
    asked = {"keys": [{"card": PAYMENT["card"]}], "as_of": NEXT_PAYMENT["paid_at"]}
    return client.post("/features/card_velocity", json=asked).raise_for_status().json()["rows"][0]["payments_1h"]


def main(cards: int, stack: ExitStack) -> None:
    top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fstore-team-")))
    postgres = stack.enter_context(PostgresServer())
    producer, servers = stack.enter_context(kafka_broker())
    os.environ |= DUMMY_AWS | {
        "KAFKA": servers,
        "CATALOG_URL": postgres.url(),
        "REDIS_URL": stack.enter_context(redis_server(top)),
        "AWS_ENDPOINT_URL": stack.enter_context(s3_server()),
    }
    s3fs.S3FileSystem().mkdir("features")

    job = machine(top / "job")
    shutil.copytree(FRAUD / "sql", job / "sql")
    runpy.run_path(str(FRAUD / "generate.py"))["generate"](job / "data", cards)
    fstore(job, "materialize", "--online", "--as-of", "2025-03-01")  # where the made-up payments end
    fstore(job, "promote", "score@1", "prod")

    first, second = (stack.enter_context(replica(machine(top / name))) for name in ("first", "second"))
    before = payments_in_the_hour(second)
    first.post("/push/payments", json={"rows": [PAYMENT]}).raise_for_status()
    print(f"A payment is pushed to one replica. The other counted {before}, and now {payments_in_the_hour(second)}.")
    for message in (*(json.dumps(PAYMENT | {"id": 10**6 + n}) for n in (2, 3)), "not a payment"):
        producer.produce("payments", message)
    producer.flush()
    fstore(machine(top / "consumer"), "consume", "payments", "--until-idle", "0")
    print(f"Two more come through the topic, which makes {payments_in_the_hour(second)}.")
    print(f"{scored(second)['version']} gives the next payment a risk of {scored(second)['rows'][0]['risk']:.3f}.")

    fstore(job, "fit", "score", "--set", "trees=20")
    fstore(job, "promote", "score@2", "prod")
    wait_until(lambda: {scored(client)["version"] for client in (first, second)} == {"score@2"})
    print("Both replicas serve score@2.")

    postgres.stop()
    refusal = first.post("/push/payments", json={"rows": [NEXT_PAYMENT]}).status_code
    print(f"With PostgreSQL down, {scored(second)['version']} is still served, and a push gets {refusal}.")
    postgres.start()
    print(f"With it back, the push gets {first.post('/push/payments', json={'rows': [NEXT_PAYMENT]}).status_code}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, default=2000)
    with ExitStack() as stack:
        main(parser.parse_args().cards, stack)
