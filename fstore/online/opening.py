"""Which online store a project uses, and whose it is."""

import os
import re
from dataclasses import dataclass

from fstore.api.errors import Error
from fstore.api.tags import WINDOW_UNITS
from fstore.online.backend import Backend
from fstore.project import ONLINE_PREFIX
from fstore.views.session import Session

URL_VARIABLE = "FSTORE_ONLINE_URL"
_DURATION = re.compile(rf"(\d{{1,6}}) *({'|'.join(WINDOW_UNITS)})s?", re.IGNORECASE)


@dataclass(frozen=True)
class OnlineSettings:
    """The section [online] of fstore.toml."""

    url: str | None = None
    prefix: str = ONLINE_PREFIX
    path: str | None = None
    lateness: str = "1 hour"

    def __post_init__(self) -> None:
        if not _DURATION.fullmatch(self.lateness):
            raise Error(f'lateness must be a whole number and a unit, such as "15 minutes", not {self.lateness!r:.80}.')

    @classmethod
    def of(cls, session: Session) -> "OnlineSettings":
        return session.project.section("online", cls)

    @property
    def redis_url(self) -> str | None:
        return os.environ.get(URL_VARIABLE) or self.url

    @property
    def lateness_microseconds(self) -> int:
        [(number, unit)] = _DURATION.findall(self.lateness)
        return int(number) * WINDOW_UNITS[unit.lower()] * 10**6


def open_backend(session: Session) -> Backend:
    settings = OnlineSettings.of(session)
    if url := settings.redis_url:
        from fstore.online.redis import RedisBackend

        return RedisBackend(url, settings.prefix)
    from fstore.online.sqlite import SqliteBackend

    return SqliteBackend(session.root / settings.path if settings.path else session.state.online_file)


def owner_name(session: Session) -> str:
    """This catalogue's name in the online store. It is empty for the file in `.fstore`, which goes with its folder."""
    settings = OnlineSettings.of(session)
    is_inside = not settings.path or (session.root / settings.path).resolve().is_relative_to(
        session.state.online_file.parent.resolve()
    )
    return "" if is_inside and not settings.redis_url else session.catalog.owner_name()
