"""The connectors that fstore and its plugins offer."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import entry_points
from typing import Any

import pluggy

from fstore.api import hooks
from fstore.api.errors import Error, Warning, listed, suggest
from fstore.api.sources import BaseConnector, Connector
from fstore.files import listing
from fstore.files.options import COMMON

ConnectorClass = type[BaseConnector]


class Connectors:
    """Files come first, so that reading one loads no plugin. Then `plugins=`, installed plugins, and the built-ins."""

    def __init__(self, extra: Iterable[object]) -> None:
        self._extra = list(extra)
        self._problems: list[str] = []

    def find(self, settings: Mapping[str, Any]) -> ConnectorClass:
        """Return the connector that a source's expanded settings are for, and check their names."""
        connector = next((connector for connector in self._all() if connector.claims(settings)), None)
        if connector is None:
            names = dict.fromkeys(["database", *(connector.name for connector in self._all())])
            if "url" in settings:
                raise Error("no connector takes this url. Start it with postgresql://, or give files as a path.")
            hint = next((hint for name in settings if "mean" in (hint := suggest(name, names))), "")
            advice = hint or f" Give one of: {listed(names)}."
            raise Error(" ".join([f"its settings name no kind of source.{advice}", *self._problems]))
        known = (connector.name, *connector.options, *COMMON, "cursor")
        for name in settings:
            if name not in known:
                raise Error(f"there is no option {name} for {connector.name} sources.{suggest(name, known)}")
        return connector

    def _all(self) -> Iterator[ConnectorClass]:
        yield from listing.fstore_sources()
        yield from self._from_plugins

    @cached_property
    def _from_plugins(self) -> list[ConnectorClass]:
        points = sorted(entry_points(group="fstore"), key=lambda p: (p.value.startswith("fstore_plugins."), p.value))
        loaders = [(getattr(plugin, "__name__", str(plugin)), lambda plugin=plugin: plugin) for plugin in self._extra]
        found: list[ConnectorClass] = []
        for name, load in [*loaders, *((point.value, point.load) for point in points)]:
            try:
                found += _offered(load())
            except (Exception, SystemExit) as error:
                self._problems.append(f"The sources of the plugin {name} did not load: {str(error).rstrip('.')}.")
                warnings.warn(self._problems[-1], Warning, stacklevel=2)
        return found


def _offered(plugin: Any) -> list[ConnectorClass]:
    if isinstance(plugin, type) and issubclass(plugin, BaseConnector):
        offered = [plugin]
    elif hasattr(plugin, "fstore_sources"):
        manager = pluggy.PluginManager("fstore")
        manager.add_hookspecs(hooks)
        manager.register(plugin() if isinstance(plugin, type) else plugin)
        if not (results := manager.hook.fstore_sources()):
            raise Error("fstore_sources() must be marked with @fstore.api.hookimpl, and return a list of classes")
        offered = [connector for result in results for connector in result]
    else:
        return []
    for connector in offered:
        if not (isinstance(connector, type) and issubclass(connector, Connector)):
            raise Error(f"{connector!r} is not a subclass of Connector")
        if inspect.isabstract(connector) or not isinstance(getattr(connector, "name", None), str):
            raise Error(f"{connector.__name__} needs a name, and the methods parts, schema and read")
    return offered
