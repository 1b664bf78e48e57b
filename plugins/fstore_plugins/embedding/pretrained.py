"""Finding a pretrained model's files, on the hub or in a folder, and holding it to those of the fit."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from fstore.api import Call, Error, literal, require

T = TypeVar("T")

_LOADING = threading.Lock()
"""DuckDB's threads all meet their first batch at once, and one copy of a model is enough."""


@dataclass(frozen=True)
class Pinned:
    model: str
    source: Literal["hub", "folder"]
    revision: str
    """The commit on the hub, or the SHA-256 of a folder's files."""


@dataclass(frozen=True)
class Loader(Generic[T]):
    """Loads one kind of model. Only the files that it names are ever fetched or read."""

    files: tuple[str, ...]
    """The first is small, and at the top of the model's folder."""
    extra: str
    read: Callable[..., T]
    """Makes the model from the files' paths."""
    libraries: Callable[[], object]
    """Imports what `read` needs, so that a missing extra is reported before any download."""

    def pin(self, model: str, revision: str | None, root: Path) -> Pinned:
        self.libraries()
        if (folder := root / Path(model).expanduser()).is_dir() or model.startswith((".", "/", "~")):
            if revision is not None:
                raise Error(f"revision is for a model on the hub, and {model} is a folder. Remove it.")
            return Pinned(model, "folder", _checksum(self._in_folder(folder)))
        return Pinned(model, "hub", self._download(model, self.files[0], revision).parent.name)

    def load(self, pinned: Pinned, root: Path) -> T:
        folder = root / Path(pinned.model).expanduser() if pinned.source == "folder" else None
        with _LOADING:
            model: T = _loaded(self, pinned.model, pinned.revision, folder)
        return model

    def paths(self, model: str, revision: str, folder: Path | None) -> list[Path]:
        if folder is None:
            return [self._download(model, file, revision) for file in self.files]
        if _checksum(paths := self._in_folder(folder)) != revision:
            raise Error(
                f"the files in {folder} have changed since the fit, and would give other vectors. Restore them, or "
                "give the new model a folder of its own and fit with that."
            )
        return paths

    def _in_folder(self, folder: Path) -> list[Path]:
        if not folder.is_dir():
            raise Error(f"there is no folder {folder}. Put the model there, or correct model.")
        if lacking := [file for file in self.files if not (folder / file).is_file()]:
            raise Error(f"the folder {folder} has no {lacking[0]}. A model needs {' and '.join(self.files)}.")
        return [folder / file for file in self.files]

    def _download(self, model: str, file: str, revision: str | None) -> Path:
        """A file of a commit comes from the local cache, once it is there, with no request."""
        # hf_xet, which fetches large files, reads the environment. The hub's own library reads it only at import.
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_XET_TELEMETRY_ENABLED="0")
        hub = require("huggingface_hub", self.extra)
        vars(require("huggingface_hub.constants", self.extra)).update(HF_HUB_DISABLE_TELEMETRY=True)
        try:
            return Path(hub.hf_hub_download(model, file, revision=revision))
        except Exception as error:  # the hub's errors, and those of its HTTP library, share no base
            raise Error(
                f"{literal(model)} is no folder, and its {file} did not download from the hub "
                f"({str(error).strip().partition(os.linesep)[0]}). Check the name and the connection, or give a "
                f"folder that holds {' and '.join(self.files)}."
            ) from error


@lru_cache(maxsize=4)
def _loaded(loader: Loader[Any], model: str, revision: str, folder: Path | None) -> Any:
    loader.libraries()
    paths = loader.paths(model, revision, folder)
    try:
        return loader.read(*paths)
    except Error:
        raise
    except Exception as error:
        raise Error(f"cannot load the model {model} ({error}). Check its {' and '.join(loader.files)}.") from error


def _checksum(paths: Sequence[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


@contextmanager
def placed(call: Call) -> Iterator[None]:
    """Name the call in an error that is met while the query runs."""
    try:
        yield
    except Error as error:
        raise error.at(call.place) from error.__cause__
