"""How old each loaded version's newest data is."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import quote

from fstore.online.backend import Backend, OnlineError
from fstore.online.progress import read_progress
from fstore.state.catalog import Version

_REREAD_SECONDS = 0.1
_quoted = lru_cache(1024)(partial(quote, safe="@"))


class Ages:
    """Safe in threads. It reads the online store a few times a second at most for each version."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._newest: dict[str, tuple[float, int | None]] = {}

    def of(self, version: Version) -> float | None:
        """Seconds since the latest `@timestamp` of its rows online, or None if it has none."""
        read_at, newest = self._newest.get(version.identity, (0.0, None))
        if abs((now := time.time()) - read_at) > _REREAD_SECONDS:
            with suppress(OnlineError):  # the lookup itself has been answered
                progress = read_progress(self._backend, version.identity)
                newest = progress.newest if progress else None
            self._newest[version.identity] = now, newest
        return None if newest is None else round(max(now - newest / 1e6, 0.0), 3)

    def header(self, versions: Iterable[Version]) -> str:
        """Such as `spend@1=0.25, visits@2=3600.0`."""
        ages = ((version.ref, self.of(version)) for version in versions if version.tags.timestamp)
        return ", ".join(f"{_quoted(ref)}={age}" for ref, age in ages if age is not None)

    def clear(self) -> None:
        self._newest.clear()
