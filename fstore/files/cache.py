"""What the reader keeps on disk for later processes. All of it can be worked out again."""

import json
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash


def json_digest(value: object) -> str:
    """Of a value as JSON, so the order of its keys does not count. Stored fingerprints are made with it."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=dict).encode())


class Cache:
    """A lasting folder if one is given and can be written, and a private one that goes when this object does."""

    def __init__(self, folder: Path | None) -> None:
        self.private = Path(tempfile.gettempdir()) / f"fstore-{uuid.uuid4().hex}"
        weakref.finalize(self, remove_if_own, self.private, os.getpid())
        self._lasting = folder

    @property
    def folder(self) -> Path:
        """The lasting folder is used once its parent is there, so that a small query leaves nothing in a project."""
        lasting = self._lasting
        is_writable = lasting and os.access(lasting if lasting.exists() else lasting.parent, os.W_OK)
        return lasting if lasting and is_writable else self.private

    def make_lasting(self) -> bool:
        """Make the lasting folder's parent, for something that is slow to work out. Returns whether it can be used."""
        if self._lasting:
            with suppress(OSError):
                self._lasting.parent.mkdir(parents=True, exist_ok=True)
        return self.folder != self.private

    def clear(self) -> int:
        """Delete everything, and return how many bytes that was."""
        size = 0
        for folder in {self.folder, self.private}:
            for path in folder.glob("*"):
                with suppress(FileNotFoundError):  # another process got there first
                    size += path.stat().st_size
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        return size


def recall(path: Path) -> dict[str, Any]:
    """Return what `remember` wrote, or nothing."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}


def remember(path: Path, record: dict[str, Any]) -> None:
    with suppress(OSError), replacing(path) as draft:
        draft.write_text(json.dumps(record))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then takes the place of `path`, so that no process sees half a file."""
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_if_own(folder: Path, process: int) -> None:
    if os.getpid() == process:  # a forked child leaves its parent's files alone
        shutil.rmtree(folder, ignore_errors=True)
