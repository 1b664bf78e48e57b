"""What fstore raises and warns with."""

import builtins
import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class Error(Exception):
    """Bad input or an impossible request. The message gives the place, the cause and the remedy."""

    place: str | None = None

    def at(self, place: str | None) -> "Error":
        """Record where it happened, unless a more exact place is known."""
        self.place = self.place or place
        return self

    def __str__(self) -> str:
        return f"{self.place}: {super().__str__()}" if self.place else super().__str__()


class NoValuesError(Error):
    """A statistic was asked of a column whose every value is missing."""


class CheckFailedError(Error):
    """A `@check` failed, so the data was not published."""


class Warning(builtins.UserWarning):
    """Something that is probably a mistake, though the work goes on."""


class Notice(Warning):
    """Something worth knowing that is no mistake, such as how many rows a filter dropped."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest of `known` or else lists them."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if near := difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.7):
        return f" Did you mean {by_lower[near[0]]}?"
    return f" Choose from: {listed(by_lower.values())}." if by_lower else ""


def listed(names: Iterable[str], most: int = 12) -> str:
    """Join names with commas, cutting a long list short."""
    items = list(names)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def printable(text: str) -> str:
    """Text with an escape for each half of a surrogate pair, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(
            f"needs {module}, which did not import ({error}). In fstore's folder, run: pip install '.[{extra}]'"
        ) from error
