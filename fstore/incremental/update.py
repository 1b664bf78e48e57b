"""Deciding how much of a view must be computed. It reads no rows and stores nothing, so `plan` can ask too."""

from dataclasses import dataclass, field, replace

from fstore.api.errors import listed
from fstore.incremental.scheme import IndivisibleError, Scheme, scheme_of
from fstore.incremental.tables import BaseTable, Change
from fstore.state.catalog import Run, manifests
from fstore.state.catalog.manifests import Manifest
from fstore.views.bound import BoundView
from fstore.views.session import Session

_UNNOTED = "no earlier run has noted the parts that its rows came from"
_COMPUTED = {
    "parts": "the rows that {} reach",
    "keys": "the keys in {}",
    "windows": "the keys in {}, and those whose windows have moved",
}


@dataclass(frozen=True)
class EarlierRun:
    run: Run
    manifest: Manifest


@dataclass(frozen=True)
class IncrementalUpdate:
    bound: BoundView
    tables: list[BaseTable] = field(default_factory=list)
    """One for each leaf, or none if the view reads no source."""
    scheme: Scheme | None = None
    changes: dict[int, Change] = field(default_factory=dict)
    """By leaf, since the last run with a manifest."""
    base: EarlierRun | None = None
    """That run, if rows are taken over from it."""
    why_all: str | None = None
    """If none are, though a source has several parts: a clause that says why."""

    @property
    def description(self) -> str | None:
        if self.base and self.scheme and self.changes:
            names = listed(dict.fromkeys(self.tables[leaf].name for leaf in self.changes))
            parts = f"the changed parts of {names}"
            return f"only {_COMPUTED[self.scheme.kind].format(parts)}"
        return "no rows, as no part has changed" if self.base else self.why_all and f"all rows, as {self.why_all}"


def update_of(
    bound: BoundView, session: Session, full: bool = False, is_local: bool = True, since: Run | None = None
) -> IncrementalUpdate:
    """Workers, unlike one machine, lose the order of rows that they divide by key. `since` defaults to the last run."""
    tables = [BaseTable(leaf, session, full) for leaf in bound.leaves()]
    if not any(table.source for table in tables):
        return IncrementalUpdate(bound)
    run = since or manifests.latest_run(session.catalog, bound.version)
    old = manifests.of(session.catalog, run) if run else None
    found = IncrementalUpdate(bound, tables)
    if old and len(old.tables) == len(tables):
        changes = (table.since(state) for table, state in zip(tables, old.tables, strict=True))
        found = replace(found, changes={leaf: change for leaf, change in enumerate(changes) if change})
    states = [*(table.state for table in tables if table.source), *(old.tables if old else ())]
    if all(len(state.parts) < 2 for state in states):
        return found
    try:
        found = replace(found, scheme=scheme_of(bound))
        if full:
            return found
        if not run or not old or not session.state.blobs.has(run.path):
            raise IndivisibleError(_UNNOTED)
        _refuse_wide_changes(found, old, is_local)
    except IndivisibleError as error:
        is_first = session.catalog.last_written(bound.version) is None
        return found if full or is_first else replace(found, why_all=str(error))
    return replace(found, base=EarlierRun(run, old))


def _refuse_wide_changes(update: IncrementalUpdate, old: Manifest, is_local: bool) -> None:
    scheme = update.scheme
    assert scheme is not None
    if len(old.tables) != len(update.tables):
        raise IndivisibleError(_UNNOTED)
    for leaf, (table, state) in enumerate(zip(update.tables, old.tables, strict=True)):
        if table.state.reading != state.reading:
            raise IndivisibleError(f"{table.name} is read otherwise than before, as when a column's type changes")
        if [name for name in table.parts if name in state.parts] != [n for n in state.parts if n in table.parts]:
            raise IndivisibleError(f"the parts of {table.name} are in another order")
        if leaf in update.changes and leaf != scheme.main and leaf not in scheme.links:
            raise IndivisibleError(f"{table.name} has changed, and any row may depend on any of its rows")
    if scheme.in_order and is_local and not old.in_order:
        raise IndivisibleError("the workers that wrote its rows did not keep their order")
    if scheme.kind == "keys" and not is_local and len(scheme.outputs) < len(scheme.links[scheme.main].keys):
        raise IndivisibleError("it does not give its key, and workers do not keep the order of its rows")
    if scheme.kind == "windows" and old.newest is None:
        raise IndivisibleError("the time of its stored rows was not noted")
    if scheme.kind == "windows" and not scheme.links[scheme.main].time:
        raise IndivisibleError("its @timestamp is no column of the source, or its events mix rows")
