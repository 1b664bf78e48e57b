"""Applying a version to files on a cluster, into a new folder or URL."""

import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fstore.api.errors import Error
from fstore.cluster.connection import Scheduler
from fstore.cluster.driver import Cluster
from fstore.cluster.exchange import Bucket, SharedDisk
from fstore.engine.database import errors_at
from fstore.files.paths import format_of, refuse_taken_folder
from fstore.files.remote import file_system, is_url
from fstore.files.variables import expanded, library_errors, shown
from fstore.state.blobs import delete_work
from fstore.state.catalog import Version
from fstore.views.applying import main_input, on_new_rows
from fstore.views.cautions import refuse_batch_statistics
from fstore.views.past import OWN_PAST, look_back
from fstore.views.session import Session


def cluster_apply(
    session: Session,
    version: Version,
    rows: Path | None,
    named: Mapping[str, Path],
    output: Path | str,
    address: str | None,
    past: bool = True,
) -> int:
    """Write a new folder of Parquet files, and return how many rows."""
    place = expanded(output, {}).rstrip("/")
    if format_of(place.rpartition("/")[2]) not in (None, "parquet"):
        raise Error(f"cannot write {shown(output)}: workers write a folder of Parquet files. Name a folder.")
    with ExitStack() as stack:
        exchange = stack.enter_context(_within(place, session) if is_url(place) else _beside(Path(place), session))
        cluster = Cluster(session, Scheduler(address, stack), lambda: exchange)
        stack.enter_context(errors_at(version.ref))
        bound = on_new_rows(version, session, rows, named)
        refuse_batch_statistics(bound, session.names)
        if past and rows and look_back(bound, main_input(version, session, frozenset(map(str.lower, named)))):
            raise Error(
                "looks back at the source's rows, which workers do not do. Use --engine local, or give rows that "
                f"bring their own past, and say so: {OWN_PAST}."
            )
        names, count = cluster.computed(bound)
        if isinstance(exchange, Bucket):
            exchange.publish_beside(names)
        else:
            exchange.publish(names, Path(place).resolve())
        return count


@contextmanager
def _beside(output: Path, session: Session) -> Iterator[SharedDisk]:
    refuse_taken_folder(output)
    if not output.absolute().parent.is_dir():
        raise Error(f"cannot write {output}: the folder {output.parent} does not exist. Create it first.")
    (folder := output.resolve().with_name(f".{output.name[:50]}.fstore-{uuid.uuid4().hex[:8]}")).mkdir()
    try:
        yield SharedDisk(folder, session.reader.remote_files)
    finally:
        delete_work(folder)


@contextmanager
def _within(url: str, session: Session) -> Iterator[Bucket]:
    name = f"_fstore-{uuid.uuid4().hex[:8]}"
    with library_errors(f"write {shown(url)}", url):
        system, path = file_system(url, {})
        if system.find(path):
            raise Error("it exists already. Name a new or empty folder.")
    try:
        with tempfile.TemporaryDirectory(prefix="fstore-") as folder:
            yield Bucket(Path(folder), session.reader.remote_files, f"{url}/{name}", session.state.blobs)
    finally:
        with suppress(OSError):
            system.rm(f"{path}/{name}", recursive=True)
