"""Which online store a project uses."""

import os
from dataclasses import dataclass

from fstore.online.backend import Backend
from fstore.project import ONLINE_PREFIX
from fstore.views.session import Session

URL_VARIABLE = "FSTORE_ONLINE_URL"


@dataclass(frozen=True)
class OnlineSettings:
    """The section [online] of fstore.toml."""

    url: str | None = None
    prefix: str = ONLINE_PREFIX
    path: str | None = None


def open_backend(session: Session) -> Backend:
    settings = session.project.section("online", OnlineSettings)
    if url := os.environ.get(URL_VARIABLE) or settings.url:
        from fstore.online.redis import RedisBackend

        return RedisBackend(url, settings.prefix)
    from fstore.online.sqlite import SqliteBackend

    return SqliteBackend(session.root / settings.path if settings.path else session.home / "online.sqlite")
