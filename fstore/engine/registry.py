"""The operators that the installed plugins offer."""

import dataclasses
import inspect
import re
import typing
import warnings
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any

import pluggy

from fstore.api import hooks
from fstore.api.errors import Error, Warning, listed, suggest
from fstore.api.memory import without_collecting
from fstore.api.operators import ColumnOperator, MultiColumnOperator, Operator
from fstore.api.sources import Connector
from fstore.api.tables import TableOperator
from fstore.api.tags import WINDOW_FUNCTIONS
from fstore.engine.plugin_code import code_digest

OperatorClass = type[Operator[Any]]
KINDS = {ColumnOperator: "column", MultiColumnOperator: "many columns", TableOperator: "table"}
_BUILT_IN = "fstore_plugins."


class Registry:
    """Loads plugins one by one, so that a broken one is reported by name and the rest keep working."""

    def __init__(self, extra: Iterable[object], reserved: Iterable[str], installed: bool = True) -> None:
        """Without `installed`, entry points are not looked for, which takes longer than a small fit."""
        self.operators: dict[str, OperatorClass] = {}
        self.plugins: dict[str, str] = {}
        """The plugin of each operator."""
        self.built_in: dict[str, OperatorClass] = {}
        """fstore's own operators, also those whose names a plugin has taken."""
        self.problems: list[str] = []
        self.reserved = set(reserved)
        points = list(entry_points(group="fstore")) if installed else []
        with without_collecting():  # importing makes many objects and no garbage
            for point in sorted(points, key=lambda point: (not is_built_in(point.value), point.value)):
                self._load(point.value, point.load)
        for plugin in extra:
            self._load(getattr(plugin, "__name__", type(plugin).__name__), lambda plugin=plugin: plugin)

    def find(self, name: str) -> OperatorClass:
        if name not in self.operators:
            if name in WINDOW_FUNCTIONS:
                raise Error(f"{name} belongs in the select list of a view with @window, outside any subquery.")
            broken = f" {' '.join(self.problems)}" if self.problems else ""
            near = suggest(name, (*self.operators, *self.reserved))
            remedy = near if "Did you mean" in near else " `fstore operators` lists them."
            raise Error(f"{name} is not an operator.{remedy}{broken}")
        return self.operators[name]

    def as_fitted(self, name: str, plugin: str) -> OperatorClass | None:
        """The operator that a plugin offered under a name. A built-in and a plugin never stand in for each other."""
        if is_built_in(plugin):
            return self.built_in.get(name)
        return None if is_built_in(self.plugins.get(name, "")) else self.operators.get(name)

    def _load(self, name: str, load: Any) -> None:
        try:
            offered = _offered(load())
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            self._report(f"The plugin {name} did not load: {str(cause).rstrip('.')}.")
            return
        for operator in offered:
            if any(operator is known for known in self.operators.values()):
                continue  # it is both installed and passed to connect()
            if problem := _fault(operator) or self._clash(operator.name):
                self._report(f"The plugin {name} offers {getattr(operator, '__name__', operator)}, but {problem}.")
            else:
                self.operators[operator.name], self.plugins[operator.name] = operator, name
                if is_built_in(name):
                    self.built_in[operator.name] = operator
                code_of(operator)  # now, while its files are what was loaded

    def _clash(self, name: str) -> str | None:
        """A plugin may take a built-in operator's name, so that a new built-in breaks no project."""
        if name in self.reserved or (name in self.operators and not is_built_in(self.plugins[name])):
            return (
                f"the name {name} is taken by {self.plugins.get(name, 'fstore')}, which keeps it. Rename the operator"
            )
        return None

    def _report(self, problem: str) -> None:
        self.problems.append(problem)
        warnings.warn(problem, Warning, stacklevel=2)


def is_built_in(plugin: str) -> bool:
    return plugin.startswith(_BUILT_IN)


def code_of(operator: OperatorClass) -> str | None:
    """A digest of a plugin's code. fstore's own operators give the same values in every release, and have none."""
    return None if is_built_in(operator.__module__) else code_digest(operator)


def kind_of(operator: OperatorClass) -> str:
    return next(kind for base, kind in KINDS.items() if issubclass(operator, base))


def _offered(plugin: Any) -> list[Any]:
    """Each plugin gets a manager of its own, so that what is wrong with one cannot be blamed on the next."""
    if isinstance(plugin, type) and issubclass(plugin, Operator):
        return [plugin]
    if isinstance(plugin, type) and issubclass(plugin, Connector):
        return []
    if isinstance(plugin, Operator | str):
        raise Error(f"{plugin!r} is no plugin. Pass an operator's class, or the module that has the hook")
    manager = pluggy.PluginManager("fstore")
    manager.add_hookspecs(hooks)
    manager.register(plugin() if isinstance(plugin, type) else plugin)
    try:
        manager.check_pending()
    except pluggy.PluginValidationError:
        unknown = (name for name, caller in vars(manager.hook).items() if not caller.has_spec())
        raise Error(f"there is no hook named {listed(unknown)}. Name it fstore_operators or fstore_sources") from None
    if not manager.hook.fstore_operators.get_hookimpls():
        if manager.hook.fstore_sources.get_hookimpls():
            return []
        raise Error("it has no hook. Give it a function fstore_operators(), marked with @fstore.api.hookimpl")
    results = manager.hook.fstore_operators()
    if not results or not all(isinstance(result, Iterable) for result in results):
        raise Error("fstore_operators() must return a list of operator classes")
    return [operator for result in results for operator in result]


def _fault(operator: Any) -> str | None:
    if not (isinstance(operator, type) and issubclass(operator, tuple(KINDS))):
        return "that is not a subclass of ColumnOperator, MultiColumnOperator or TableOperator"
    if not re.fullmatch(r"fe_[a-z0-9_]+", str(getattr(operator, "name", ""))):
        return "its name must be in lower case and start with fe_"
    if inspect.isabstract(operator):
        return "it has no apply method"
    if not dataclasses.is_dataclass(operator):
        return "it is not a dataclass. Put @dataclass(frozen=True) above it"
    fields = dataclasses.fields(operator)
    if settings := [field.name for field in fields if field.name in ("name", "example", "accepts", "state_version")]:
        return f"a type annotation makes {settings[0]} an SQL parameter. Remove the annotation"
    if any(isinstance(field.type, str) for field in fields):
        try:
            typing.get_type_hints(operator)
        except Exception as error:
            return f"its parameters' types cannot be read: {error}. Import them at the top of the module"
    return None
