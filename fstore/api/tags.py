"""The tags above a view."""

from collections.abc import Iterable
from dataclasses import dataclass

SPLIT = "split"
"""The column that says which side of a split a row is on. It is never a feature."""
WINDOW_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
"""In seconds."""
WINDOW_FUNCTIONS = ("fe_lag", "fe_ewm", "fe_as_of")
"""The functions that only a window view has. They are no operators."""


@dataclass(frozen=True)
class Tags:
    """A view's tags. Conditions are SQL text, and durations the text of an INTERVAL."""

    entity: tuple[str, ...] = ()
    timestamp: str | None = None
    created: str | None = None
    delay: str | None = None
    ttl: str | None = None
    label: str | None = None
    keep: tuple[str, ...] = ()
    fit_where: str | None = None
    drop_training: str | None = None
    check: tuple[str, ...] = ()
    fallback: tuple[str, ...] = ()
    param: tuple[str, ...] = ()
    """Each as `name = value`. A version's has the values that it was fitted with."""
    owner: str | None = None
    allow: tuple[str, ...] = ()
    """The audit's findings that are accepted, each as `finding` or `finding feature`."""
    window: tuple[str, ...] = ()
    """Each is `all`, or a whole number and `row` or one of `WINDOW_UNITS`, such as `7 day`."""
    horizon: tuple[str, ...] = ()
    """Windows that look ahead. Each is a whole number and one of `WINDOW_UNITS`."""

    @property
    def windows(self) -> dict[str, int | None]:
        """By the suffix that it gives to a feature's name, each window's or horizon's length in seconds.

        That of `all`, and of a number of rows, is None.
        """
        lengths: dict[str, int | None] = {}
        for window in self.window or self.horizon:
            number, _, unit = window.partition(" ")
            suffix = f"{'next_' if self.horizon else ''}{number}{unit[:1]}"
            lengths[suffix] = int(number) * WINDOW_UNITS[unit] if unit in WINDOW_UNITS else None
        return lengths

    @property
    def row_windows(self) -> dict[str, int]:
        """By its suffix, the size of each window that is a number of rows."""
        return {f"{number}r": int(number) for number, *unit in map(str.split, self.window) if unit == ["row"]}

    @property
    def is_served(self) -> bool:
        """Whether the view goes into the online store. A window view with no `@entity` is one series there."""
        return bool(self.entity or self.window) and not self.horizon

    def waits(self) -> dict[str, str]:
        """By each horizon's suffix, the interval after which its outcome is known: its length, and any `@delay`."""
        lengths = self.windows if self.horizon else {}
        return {suffix: f"{seconds} seconds {self.delay or ''}".strip() for suffix, seconds in lengths.items()}

    @property
    def longest_wait(self) -> str | None:
        waits = self.waits()
        return waits[max(waits, key=lambda suffix: self.windows[suffix] or 0)] if waits else None

    @property
    def params(self) -> dict[str, str]:
        """The SQL of each parameter's value, by its name in lower case."""
        return {name: value for name, _, value in (entry.partition(" = ") for entry in self.param)}

    @property
    def allowed(self) -> list[tuple[str, str]]:
        """The finding and the feature of each `@allow`. The feature is empty if it is for all."""
        entries = (entry.partition("--")[0].strip().partition(" ") for entry in self.allow)
        return [(finding, feature.strip().strip('"')) for finding, _, feature in entries]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the tags name."""
        single = (self.timestamp, self.created, self.label)
        return (*self.entity, *(name for name in single if name), *self.keep)

    def is_feature(self, name: str) -> bool:
        return bool(self.features_among([name]))

    def features_among(self, names: Iterable[str]) -> list[str]:
        tagged = {SPLIT, *map(str.lower, self.columns)}
        return [name for name in names if name.lower() not in tagged]
