"""Fitting a recipe to rows, and applying it, in a database that lasts for one call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from fstore.api.errors import Error, listed
from fstore.api.quoting import identifier
from fstore.api.tags import SPLIT
from fstore.catalog import InputRecord, Version
from fstore.engine.database import errors_at
from fstore.engine.fits import Ledger
from fstore.engine.registry import Registry
from fstore.frontend.expressions import conjuncts, item, mentions
from fstore.frontend.outline import Outliner
from fstore.frontend.statements import Definition
from fstore.frontend.tokens import parse, split, tokens_of, written
from fstore.interop.alignment import check_rows, selects
from fstore.interop.containers import for_model
from fstore.interop.recipe import Recipe
from fstore.project import Project
from fstore.views.frames import scannable
from fstore.views.needs import checked, needed
from fstore.views.plans import Bound, BoundInput, Planner
from fstore.views.session import Session


@contextmanager
def workbench(recipe: Recipe, rows: Any, fitted: Mapping[str, Version] | None = None) -> Iterator[Workbench]:
    project = Project(settings={"duckdb": recipe.settings})
    with closing(Session(project)) as session, errors_at(recipe.ref):
        session.registry = Registry(recipe.operators, (), installed=False)
        session.drafts.update(fitted or {})
        yield Workbench(recipe, session, session.database.arrow(f"FROM {session.database.stage(scannable(rows))}"))


@dataclass(frozen=True)
class _Planner(Planner):
    table: str = ""

    def input(self, record: InputRecord, training: bool, side: bool = False) -> BoundInput:
        """Joined tables are supplied too, but the rows' order follows X alone."""
        bound = super().input(record, training, side)
        return bound if record.upstream or record.base_name == self.table else replace(bound, fed=False)


class Workbench:
    def __init__(self, recipe: Recipe, session: Session, rows: pa.Table) -> None:
        self.recipe, self.session, self.rows = recipe, session, rows
        self._others = {name: f"FROM {session.database.stage(table)}" for name, table in recipe.others.items()}
        self._supplied = f"FROM {session.database.stage(rows)}"

    def fit(self, labels: pa.Array | None) -> dict[str, Version]:
        """Fit every view of the recipe, and return them by identity."""
        if not len(self.rows):
            raise Error("X has no rows to learn from.")
        has_split = SPLIT in map(str.lower, self.rows.column_names)
        absent = self._complete(labels)
        for identity, unfitted in self.recipe.views.items():
            definition = unfitted.definition
            if identity in self.recipe.fed and not has_split:
                definition = _without_split(definition)
            try:
                bound = self._fit(unfitted, definition)
            except Error as error:
                if not absent:
                    raise
                raise Error(f"{error} X lacks {listed(absent.values())}, which may be the cause.").at(
                    self.recipe.ref
                ) from error
            if absent:
                self._refuse_absent(bound, absent)
        return dict(self.session.drafts)

    def features(self, own_rows: bool = False) -> pa.Table:
        """The features of the rows. With `own_rows` they are those just learned from, and get out-of-fold values."""
        version = self.session.drafts[self.recipe.view.identity]
        bound = checked(self._planner(own_rows).bind(version, training=False), self.session)
        wanted = [name for name in version.columns if version.tags.is_feature(name) or name in version.tags.entity]
        result = self.session.database.arrow(f"SELECT {', '.join(map(identifier, wanted))} FROM ({bound.sql})")
        check_rows(self.rows, result, version)
        return for_model(result, version.features)

    def feature_names(self) -> list[str]:
        version = self.session.drafts[self.recipe.view.identity]
        items = (f"CAST(NULL AS {version.columns[name]}) AS {identifier(name)}" for name in version.features)
        shape = self.session.database.arrow(f"SELECT {', '.join(items)} LIMIT 0")
        return list(for_model(shape, version.features).column_names)

    def _planner(self, own_rows: bool = False) -> Planner:
        def supply(record: InputRecord, side: bool) -> str | None:
            if record.upstream:
                return None
            return self._supplied if self.recipe.is_replaced(record, side) else self._others[record.base_name]

        return _Planner(self.session, supply, own_rows=own_rows, table=self.recipe.table)

    def _complete(self, labels: pa.Array | None) -> dict[str, str]:
        """Add the label, and NULLs for the table's other columns that the SQL names. Returns those, by lower case."""
        rows, label = self.rows, self.recipe.view.tags.label
        definitions = [version.definition for version in self.recipe.views.values()]
        named = {token.value.lower() for definition in definitions for token in tokens_of(definition.nodes)}
        named |= {name.lower() for definition in definitions for name in definition.tags.columns}
        lacking = named - {name.lower() for name in rows.column_names}
        absent = {name.lower(): name for name in self.recipe.columns if name.lower() in lacking}
        if label and labels is not None and label.lower() in lacking and not self._computes(label.lower(), absent):
            if len(labels) != len(rows):
                raise Error(f"y has {len(labels):,} values for the {len(rows):,} rows of X. Give one for each.")
            rows = rows.append_column(label, labels)
            absent.pop(label.lower(), None)
        nulls = (f", CAST(NULL AS {self.recipe.columns[name]}) AS {identifier(name)}" for name in absent.values())
        self._supplied = f"SELECT *{''.join(nulls)} FROM {self.session.database.stage(rows)}"
        return absent

    def _computes(self, label: str, absent: Mapping[str, str]) -> bool:
        """Whether the SQL makes the label from X. Given `y` as well, a star would pass one of the two as a feature."""
        views = (self.recipe.views[identity].definition for identity in self.recipe.fed)
        found = (select for view in views for select in selects([Outliner().query(view.body)]))
        items = (item(nodes) for select in found for nodes in split(select.clauses.get("SELECT", [])))
        made = [mentions(entry.nodes, qualified=True) for entry in items if (entry.alias or "").lower() == label]
        return label not in absent and any(not words & {label, *absent} for words in made)

    def _fit(self, unfitted: Version, definition: Definition) -> Bound:
        planner, ledger = self._planner(), Ledger(lambda: self.session.registry)
        inputs = [planner.input(replace(record, columns={}), training=True) for record in unfitted.inputs]
        plan = planner.compile(definition, unfitted.macros, inputs, ledger, True, unfitted.all_rows)
        version = self.session.drafts[unfitted.identity] = replace(
            unfitted,
            inputs=[replace(input.record, columns=input.columns) for input in inputs],
            columns=plan.columns,
            calls=list(ledger.records.values()),
            number=None,
        )
        version.definition = definition
        if unfitted is self.recipe.view and not version.features:
            raise Error("has no features: each of its columns is tagged. Select some more.")
        planner.remember(version, inputs, plan)
        return Bound(version, plan, inputs)

    def _refuse_absent(self, fitted: Bound, absent: Mapping[str, str]) -> None:
        """A stand-in of NULLs must not choose the rows to learn from, nor reach a feature, even as a target or key."""
        version, origins = fitted.version, fitted.plan.origins
        filters = [node for fit in fitted.plan.fits for node in parse(repr(fit.call.learned))]
        used = mentions([*filters, *version.definition.condition("drop_training")], qualified=True)
        outputs = version.features if version.identity == self.recipe.view.identity else []
        if version.identity not in self.recipe.fed:  # history: it learns from X, and is then read whole
            outputs = [name for name in version.columns if (o := origins.get(name.lower())) and o.fit.state]
        if outputs:
            bound = self._planner(own_rows=True).bind(version, training=False)
            read = zip(bound.leaves(), needed(bound, self.session, outputs), strict=True)
            used |= {name.lower() for leaf, names in read if leaf.fed for name in names}
        if lacking := [name for key, name in absent.items() if key in used]:
            is_label = (self.recipe.view.tags.label or "").lower() in map(str.lower, lacking)
            raise Error(f"X lacks {listed(lacking)}, which {version.view} needs.{' Pass y.' * is_label}")


def _without_split(definition: Definition) -> Definition:
    """The caller's folds are the split, so conditions on `split` go from `@fit_where` and the others stay."""
    parts = conjuncts(definition.condition("fit_where"))
    kept = [f"({written(part)})" for part in parts if SPLIT not in mentions(part, qualified=True)]
    if len(kept) == len(parts):
        return definition
    return replace(definition, tags=replace(definition.tags, fit_where=" AND ".join(kept) or "true"))
