"""The commands that keep features fresh, and check what was served."""

import json
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from fstore.api.errors import Error
from fstore.cli.opening import open_store
from fstore.cli.terminal import emit, harmless, log_format_option, output_option, progress, rows_format_option, say

if TYPE_CHECKING:
    from fstore import Pushed

    Send = Callable[[Any], Pushed]

_MOST_LINES = 1000


@click.command()
@click.argument("source")
@click.argument("file", metavar="FILE|-")
def push(source: str, file: str) -> None:
    """Add rows to a source with push = true, and update the online store.

    A FILE is pushed whole or not at all. With -, JSON Lines are read from standard input and pushed as they come, and
    the number of the last line that is stored is printed after each push.
    """
    _send(partial(open_store().push, source), file, "Pushed {:,} rows to {}.")


@click.command()
@click.argument("source")
@click.argument("file", metavar="FILE|-")
def delete(source: str, file: str) -> None:
    """Remove rows from a source with push = true, offline and online.

    FILE, or JSON Lines on standard input, has their keys. It is read as by push.
    """
    _send(partial(open_store().delete, source), file, "Deleted {:,} keys from {}.")


@click.command()
@click.argument("source")
@click.option(
    "--until-idle", type=click.FloatRange(0), metavar="SECONDS", help="End once no message has come for so long."
)
@click.option("--skip-gap", is_flag=True, help="Go on though retention has taken messages that were never stored.")
@log_format_option
def consume(source: str, until_idle: float | None, skip_gap: bool) -> None:
    """Push the messages of a source's Kafka topic, each once. Several consumers share its partitions.

    A bad message goes to fe_rejected(SOURCE).
    """
    stop = threading.Event()
    before = signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        done = open_store().consume(source, until_idle=until_idle, skip_gap=skip_gap, stop=stop)
    finally:
        signal.signal(signal.SIGTERM, before)
    say(f"Consumed {done.messages:,} messages into {done.source}.")
    if done.rejected:
        say(f"{done.rejected:,} were rejected. See: FROM fe_rejected({done.source})")


def _send(send: "Send", file: str, outcome: str) -> None:
    last = send([] if file == "-" else Path(file))
    rows, superseded, forgotten = last.rows, last.superseded, last.forgotten
    for later in _streamed(send) if file == "-" else ():
        if later.behind and not last.behind:
            _warn_of_behind(later)
        rows, superseded, forgotten = rows + later.rows, superseded + later.superseded, forgotten + later.forgotten
        last = later
    say(outcome.format(rows, last.source))
    if superseded:
        say(f"{superseded:,} do not count, since another row of their key wins.")
    if forgotten:
        say(f"{forgotten:,} have a forgotten value, and are left out.")
    if last.updated:
        say(f"Up to date online: {', '.join(last.updated)}.")
    if last.deferred:
        say(f"Waiting for the next load: {', '.join(last.deferred)}.")
    _warn_of_behind(last)


def _warn_of_behind(pushed: "Pushed") -> None:
    for ref, why in pushed.behind.items():
        say(f"Warning: the rows are stored, and {ref} is behind online until it can catch up: {why}")


def _streamed(send: "Send") -> Iterator["Pushed"]:
    done = 0
    for lines in _as_they_come(_standard_input()):
        try:
            pushed = send([_row(line) for line in lines if line.strip()])
        except Error:
            # One by one, so that the place to start again does not depend on how the lines happened to be grouped.
            for number, line in enumerate(lines, done + 1):
                try:
                    pushed = send([_row(line)] if line.strip() else [])
                except Error as error:
                    problem = str(error).replace("rows[0]", "the row", 1)
                    raise Error(f"line {number:,}: {problem} All before it are stored.") from None
                yield pushed
        else:
            yield pushed
        done += len(lines)
        click.echo(done)


def _standard_input() -> IO[bytes]:
    """A reader of its own, since Python cannot exit while a thread waits in `sys.stdin`."""
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    except OSError:  # it is no file, as in a test
        return sys.stdin.buffer


def _row(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError as error:
        raise Error(f"it is not JSON: {getattr(error, 'msg', error)}.") from None


def _as_they_come(stream: IO[bytes]) -> Iterator[list[bytes]]:
    """The lines that are waiting each time, so that a quiet stream waits for no batch to fill."""
    waiting: queue.Queue[bytes | None] = queue.Queue(_MOST_LINES)

    def read() -> None:
        try:
            for line in stream:
                waiting.put(line)
        finally:
            waiting.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        taken = [waiting.get(), *(waiting.get() for _ in range(waiting.qsize()))]
        if lines := [line for line in taken if line is not None]:
            yield lines
        if taken[-1] is None:
            return


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@rows_format_option
@output_option
def skew(ref: str, format: str | None, output: Path | str | None) -> None:
    """Compute the recorded served rows again offline, and say which features differ and why.

    The exit status is 3 if any does.
    """
    store = open_store()
    with progress(store, f"Comparing {ref}"):
        relation = store.skew(ref)
    features = relation.fetchall()
    differing = [(feature, rows, count, *why) for feature, rows, count, *why in features if count]
    if output is not None or format not in (None, "table"):
        emit(store, relation, format, output)
    elif not differing:
        most = max((rows for _, rows, *_ in features), default=0)
        say(f"No difference in the {len(features):,} features of {most:,} served rows.")
    else:
        for feature, rows, count, example, cause in differing:
            click.echo(
                harmless(f"{feature}: {count:,} of {rows:,} rows differ\n  cause: {cause}\n  example: {example}")
            )
    if differing:
        click.get_current_context().exit(3)
