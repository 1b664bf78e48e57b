"""DuckDB's settings that change values. A version pins them, and does not run where they would change its results."""

import warnings
from collections.abc import Callable, Mapping

from fstore.api import types
from fstore.api.errors import Error, Warning
from fstore.api.quoting import literal
from fstore.engine.database import PINNED_SETTINGS, Database
from fstore.plan import Step, Term
from fstore.views.bound import BoundView

_ZONED = (types.ZONED, "TIMESTAMPTZ_NS", "TIME WITH TIME ZONE")
_IN_ANY_ZONE = ("column", "field", "constant", "case", "coalesce", "isfinite", "is_null", "is_not_null", "timezone")
"""With the comparisons and `epoch`, what can be done to a zoned timestamp whatever the time zone."""


def refuse_other_settings(view: BoundView, database: Database) -> None:
    """The settings of a user's own connection are not fstore's to refuse, so there it warns."""
    try:
        _compare(view, database)
    except Error as error:
        if not database.is_borrowed:
            raise
        warnings.warn(str(error), Warning, stacklevel=2)


def _compare(view: BoundView, database: Database) -> None:
    now = database.changed_settings
    for inner in view.tree():
        if (pinned := inner.version.settings) is None or pinned == now:
            continue
        for name, default in PINNED_SETTINGS.items():
            was, value = pinned.get(name, default), now.get(name, default)
            if was != value and _can_matter(name, inner.query.plan.root):
                raise Error(
                    f"was fitted with DuckDB's setting {name} = {literal(was)}, and it is now {literal(value)}, which "
                    "could change its values. Set it back, or refit the view."
                ).at(inner.version.ref)


def _can_matter(setting: str, plan: Step) -> bool:
    matters = _MATTERS.get(setting, lambda term: True)
    for step in plan.ordered():
        roots = (*step.outputs, *step.terms())
        if step.kind == "unknown" or any(_any(term, matters) for term in roots):
            return True
        if setting in ("default_null_order", "default_collation") and (step.order or step.keys):
            return True
    return False


def _any(root: Term, matters: Callable[[Term], bool]) -> bool:
    return any(matters(term) or (term.name == "lambda" and _any(term.value, matters)) for term in root.walk())


def _reads_zone(term: Term) -> bool:
    if term.name in _IN_ANY_ZONE or term.name.startswith(("epoch", "<", ">", "=", "IS ")) or term.reads_other_rows:
        return False
    if term.name == "cast" and (term.is_null or all(types.is_zoned(part.type) for part in (term, *term.arguments))):
        return False
    return any(types.parse(part.type).holds(*_ZONED) for part in (term, *term.arguments))


def _divides_integers(term: Term) -> bool:
    uncast = (part.arguments[0] if part.name == "cast" else part for part in term.arguments)
    return term.name in ("/", "//") and all(types.is_integer(part.type) for part in uncast)


_MATTERS: Mapping[str, Callable[[Term], bool]] = {
    "TimeZone": _reads_zone,
    "Calendar": _reads_zone,
    "integer_division": _divides_integers,
    "default_null_order": lambda term: bool(term.order) or "sort" in term.name,
    "default_collation": lambda term: any("VARCHAR" in part.type for part in term.arguments),
}
