"""The operators that the installed plugins offer."""

import dataclasses
import inspect
import re
import warnings
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any

import pluggy

from fstore.api import hooks
from fstore.api.errors import Error, Warning, suggest
from fstore.api.operators import ColumnOperator, MultiColumnOperator, Operator, TableOperator

OperatorClass = type[Operator[Any]]
KINDS = {ColumnOperator: "column", MultiColumnOperator: "many columns", TableOperator: "table"}
_BUILT_IN = "fstore_plugins."


class Registry:
    """Loads plugins one by one, so that a broken one is reported by name and the rest keep working."""

    def __init__(self, extra: Iterable[object], reserved: Iterable[str]) -> None:
        self.operators: dict[str, OperatorClass] = {}
        self.plugins: dict[str, str] = {}
        """The plugin of each operator."""
        self.problems: list[str] = []
        self._reserved = set(reserved)
        self._manager = pluggy.PluginManager("fstore")
        self._manager.add_hookspecs(hooks)
        installed = entry_points(group="fstore")
        for point in sorted(installed, key=lambda point: (not point.value.startswith(_BUILT_IN), point.value)):
            self._load(point.value, point.load)
        for plugin in extra:
            self._load(getattr(plugin, "__name__", type(plugin).__name__), lambda plugin=plugin: plugin)

    def find(self, name: str) -> OperatorClass:
        if name not in self.operators:
            broken = f" {' '.join(self.problems)}" if self.problems else ""
            near = suggest(name, (*self.operators, *self._reserved))
            remedy = near if "Did you mean" in near else " `fstore operators` lists them."
            raise Error(f"{name} is not an operator.{remedy}{broken}")
        return self.operators[name]

    def _load(self, name: str, load: Any) -> None:
        try:
            plugin = load()
            offered = [plugin] if isinstance(plugin, type) and issubclass(plugin, Operator) else self._ask(name, plugin)
        except Exception as error:
            self._report(f"The plugin {name} did not load: {type(error).__name__}: {error}.")
            return
        for operator in offered:
            if problem := self._fault(operator):
                self._report(f"The plugin {name} offers {getattr(operator, '__name__', operator)}, but {problem}.")
            else:
                self.operators[operator.name], self.plugins[operator.name] = operator, name

    def _ask(self, name: str, plugin: object) -> list[Any]:
        plugin = plugin() if isinstance(plugin, type) else plugin
        if self._manager.is_registered(plugin):
            return []
        self._manager.register(plugin, f"{name}#{id(plugin)}")
        try:
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            self._manager.unregister(plugin)
            raise Error(f"{error}. The hook is named fstore_operators") from None
        others = [other for other in self._manager.get_plugins() if other is not plugin]
        return [
            operator for found in self._manager.subset_hook_caller("fstore_operators", others)() for operator in found
        ]

    def _fault(self, operator: Any) -> str | None:
        if not (isinstance(operator, type) and issubclass(operator, tuple(KINDS))):
            return "that is not a subclass of ColumnOperator, MultiColumnOperator or TableOperator"
        name = getattr(operator, "name", "")
        if not re.fullmatch(r"fe_[a-z0-9_]+", name):
            return "its name must be in lower case and start with fe_"
        if name in self.operators or name in self._reserved:
            return f"the name {name} is taken by {self.plugins.get(name, 'fstore')}, which keeps it"
        if inspect.isabstract(operator):
            return "it has no apply method"
        if not dataclasses.is_dataclass(operator):
            return "it is not a dataclass"
        return None

    def _report(self, problem: str) -> None:
        self.problems.append(problem)
        warnings.warn(problem, Warning, stacklevel=2)


def kind_of(operator: OperatorClass) -> str:
    return next(kind for base, kind in KINDS.items() if issubclass(operator, base))
