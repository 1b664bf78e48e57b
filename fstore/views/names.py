"""What each name means in an open store: a feature view, a macro, a function, a source or a frame."""

from collections.abc import Sequence

from cachetools import LRUCache

from fstore.api.copies import Copies
from fstore.api.errors import Error, suggest
from fstore.frontend.outline import TableRef
from fstore.frontend.statements import Definition, Statement, macro_name
from fstore.functions.finding import FileTexts
from fstore.project import Project
from fstore.state.catalog import Catalog
from fstore.state.catalog.records import parse_definition

VIEW_FUNCTIONS = ("fe_apply", "fe_inverse", "fe_stored", "fe_state")
INSPECTIONS = ("fe_column_lineage", "fe_explain", "fe_audit", "fe_served", "fe_skew")
CATALOGUE_TABLES = ("fe_operators", "fe_versions", "fe_runs", "fe_promotions", "fe_snapshots", "fe_lineage")
TABLE_FUNCTIONS = (*VIEW_FUNCTIONS, *INSPECTIONS, *CATALOGUE_TABLES, "fe_dataset", "fe_changes", "fe_rejected")
"""Those that are built in. They read what is stored, so none can be part of a feature view."""


class Names:
    """Every name here is in lower case."""

    def __init__(self, project: Project, catalog: Catalog) -> None:
        self._project, self._catalog = project, catalog
        self.macros = _macros_of(project)
        """The CREATE MACRO text of each macro."""
        self.created: set[str] = set()
        """Which of the project's helpers, and which pinned macros, DuckDB has been given."""
        self.attached: set[tuple[str, ...]] = set()
        """The identity and names of each version that DuckDB has as functions."""
        self.copies: dict[str, Copies] = {}
        """The tables and temporary views that were created from repeated rows."""
        self.temporary_views: dict[str, Statement] = {}
        """DuckDB's own views, as statements have created them."""
        self.signatures: LRUCache[tuple[str, ...], str] = LRUCache(1024)
        """The signature of a definition, by its text and the macros. A new function clears it."""
        self.added_functions: dict[str, FileTexts] = {}
        """The Python functions of `store.function`, which override those of functions/ while the store is open."""
        self.function_macros: dict[object, str] = {}
        """For each Python function that DuckDB has been given, the macro that calls it."""
        self.current_functions: dict[str, str] = {}
        """Those of the macros that DuckDB has under the functions' own names."""
        self.frames: set[str] = set()
        self.defined: dict[str, Definition | None] = {}
        """The views created or dropped through SQL, which override those of sql/ while the store is open."""

    def follow(self, project: Project) -> None:
        """Take up an edited project. What was edited in its files wins over what a statement defined earlier."""
        old, self._project = self._project, project
        for name in {*old.views, *project.views}:
            if name not in old.views or name not in project.views or old.views[name].text != project.views[name].text:
                self.defined.pop(name, None)
        before, after = _macros_of(old), _macros_of(project)
        for name in before.keys() - after.keys():
            self.macros.pop(name, None)
        self.macros |= {name: text for name, text in after.items() if before.get(name) != text}
        self.signatures.clear()

    def is_view(self, name: str) -> bool:
        project, view = self._project, name.lower().partition("@")[0]
        if "@" in name:
            return view in project.views or self._catalog.has_versions(view)
        if view in self.defined:
            return self.defined[view] is not None
        return view in project.views or (view not in project.sources and view in self._catalog.views())

    def means_view(self, ref: TableRef) -> bool:
        return ref.kind in ("name", "string") and not ref.qualified and self.is_view(ref.name)

    def definition(self, name: str) -> Definition | None:
        """The view as it is written now: through SQL in this store, in sql/, or else when it was last stored."""
        name = name.lower()
        if name in self.defined:
            return self.defined[name]
        if name in self._project.views:
            return self._project.views[name]
        text, current = self._catalog.definition(name), self._catalog.current(name)
        return parse_definition(text, current.file, current.line) if text and current else None

    def to_fit(self, ref: str, path: Sequence[str]) -> Definition:
        """The definition of a view that is read by the last of `path`, each of which is read by the one before."""
        if (definition := self.definition(name := ref.lower())) is None:
            raise Error(f"there is no view named {ref}.{suggest(ref, self.view_names())}")
        if name in path:
            cycle = " -> ".join([*path[path.index(name) :], name])
            message = f"the views form a cycle: {cycle}. Make one of them read a source."
            raise Error(message).at(definition.statement.place)
        return definition

    def macros_for(self, view: str) -> dict[str, str]:
        """The macros that a view may call. One that is not in sql/ also keeps those that it was stored with."""
        current = None if view.lower() in self._project.views else self._catalog.current(view)
        return (current.macros if current else {}) | self.macros

    def function(self, name: str, view: str | None = None) -> FileTexts | None:
        """The files of a Python function. A view that is not in sql/ also keeps those that it was stored with."""
        if name in self.added_functions:
            return self.added_functions[name]
        if name in self._project.functions:
            return self._project.functions.files(name)
        current = self._catalog.current(view) if view and view.lower() not in self._project.views else None
        return current.functions.get(name) if current else None

    def view_names(self) -> list[str]:
        names = dict.fromkeys((*self._project.views, *self._catalog.views()))
        return [name for name in names if self.is_view(name)]


def _macros_of(project: Project) -> dict[str, str]:
    return {name: statement.text for name, statement in project.helpers.items() if macro_name(statement)}
