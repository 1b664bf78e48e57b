"""A fitted estimator as bytes, in skops' format: JSON and arrays, with no pickle."""

import io
import json
import zipfile
from functools import lru_cache
from importlib import import_module
from typing import Any

from fstore.api import require

_SCHEMA = "schema.json"


def releases(estimator: str) -> dict[str, str]:
    """Of the libraries that decide what an estimator's saved state means."""
    names = dict.fromkeys((estimator.partition(".")[0], "sklearn", "numpy", "scipy"))
    return {name: str(getattr(import_module(name), "__version__", "unknown")) for name in names}


def saved(estimator: Any) -> bytes:
    """skops names each part by its address in memory. Here they are numbered, so that equal fits give equal bytes."""
    source = zipfile.ZipFile(io.BytesIO(require("skops.io", "models").dumps(estimator)))
    numbers: dict[int, int] = {}
    names: dict[str, str] = {}
    files = set(source.namelist())

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("__id__"), int):
            node["__id__"] = numbers.setdefault(node["__id__"], len(numbers) + 1)
        if isinstance(node.get("file"), str) and node["file"] in files:
            node["file"] = names.setdefault(node["file"], f"{len(names)}.{node['file'].rpartition('.')[2]}")
        return node

    schema = json.loads(source.read(_SCHEMA), object_hook=renumbered)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        parts = {_SCHEMA: json.dumps(schema).encode()} | {new: source.read(old) for old, new in names.items()}
        for name, content in parts.items():
            target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
    return result.getvalue()


@lru_cache(64)
def restored(data: bytes) -> Any:
    """The classes that the state names are trusted, as the catalogue's SQL and functions are."""
    skops = require("skops.io", "models")
    return skops.loads(data, trusted=skops.get_untrusted_types(data=data))
