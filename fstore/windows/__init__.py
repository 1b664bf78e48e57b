"""Window views: aggregates over each key's recent events, exact at any time."""

from fstore.windows.joins import WindowJoin
from fstore.windows.select import WindowSelect, split_select
from fstore.windows.view import WindowView

__all__ = ["WindowJoin", "WindowSelect", "WindowView", "split_select"]
