"""`/apply` for one row of Tabular from 32 clients, beside a FastAPI route that returns the same bytes."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import Result, at_most, medians

CLIENTS, EACH, FOR_MEMORY = 32, 100, 100_000


async def _client(port: int, body: bytes, requests: int) -> bytes:
    head = f"POST /apply/features HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n"
    request = f"{head}content-type: application/json\r\n\r\n".encode() + body
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for _ in range(requests):
        writer.write(request)
        headers = await reader.readuntil(b"\r\n\r\n")
        assert headers.startswith(b"HTTP/1.1 200"), headers
        reply = await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
    writer.close()
    return reply


def load(port: int, body: bytes, each: int = EACH) -> bytes:
    async def together() -> list[bytes]:
        return await asyncio.gather(*(_client(port, body, each) for _ in range(CLIENTS)))

    [reply] = set(asyncio.run(together()))
    return reply


def run(repeats: int) -> list[Result]:
    from benchmarks.compiled_row import tabular

    folder, _, row = tabular()
    body = json.dumps({"rows": [row]}).encode()
    with ExitStack() as stack:

        def start(*arguments: object) -> tuple[int, int]:
            server = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stderr=subprocess.PIPE, text=True)
            stack.enter_context(server)
            stack.callback(server.terminate)
            return server.pid, int(server.stderr.readline().rpartition(":")[2])

        pid, ours = start("fstore", "-p", folder, "serve", "--port", 0)
        reply = load(ours, body)
        _, theirs = start("benchmarks.http_load", reply.decode())
        assert load(theirs, body) == reply
        seconds = medians({"ours": lambda: load(ours, body), "theirs": lambda: load(theirs, body)}, repeats)
        before = _megabytes(pid)
        load(ours, body, FOR_MEMORY // CLIENTS)
        after = _megabytes(pid)
    mine, peer = (one / CLIENTS / EACH for one in seconds.values())
    return [
        at_most("HTTP, a request", "a constant route", mine, peer, 1.4),
        at_most("HTTP, memory after 100,000 more", "before", after, before, 1, "MB"),
    ]


def _megabytes(pid: int) -> float:
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _serve_constant(reply: bytes) -> None:
    import uvicorn
    from fastapi import FastAPI, Response

    app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})

    @app.post("/apply/features")
    async def constant() -> Response:
        return Response(reply, media_type="application/json")

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"port:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False, access_log=False)).run([listener])


if __name__ == "__main__":
    _serve_constant(sys.argv[1].encode())
