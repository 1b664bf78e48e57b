"""What a version learned, and how two versions differ, in plain words."""

import datetime as dt
import difflib
import math
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping
from dataclasses import MISSING
from typing import Any

import numpy as np

from fstore.api.errors import Error, listed
from fstore.engine.fits import revived, stored_operator
from fstore.engine.parameters import parameters_of
from fstore.engine.registry import Registry
from fstore.frontend.tokens import canonical
from fstore.state.catalog import CallRecord, Version, plain
from fstore.views.session import Session
from fstore.views.versions import Versions


def summaries(version: Version, registry: Registry) -> Iterator[tuple[CallRecord, dict[str, Any]]]:
    """Each call with its operator's own summary of the state; with the raw state if its plugin cannot read that."""
    for call in version.calls:
        try:
            operator = stored_operator(call, registry)
            summary = dict(operator.summary(revived(call, operator, call.state)))
            for key, state in call.groups:
                summary |= {
                    f"{name} for {spoken(key)}": value
                    for name, value in operator.summary(revived(call, operator, state)).items()
                }
        except Error as error:
            summary = {"problem": str(error), **(call.state or {})}
        yield call, summary


def spoken(value: Any, most: int = 12) -> str:
    if isinstance(value, np.ndarray):
        return spoken(value.tolist(), most) if value.ndim == 1 else f"an array of {' x '.join(map(str, value.shape))}"
    if isinstance(value, Mapping):
        return listed((f"{key}: {spoken(item)}" for key, item in value.items()), most)
    if isinstance(value, list):
        return listed(map(spoken, value), most)
    if isinstance(value, dt.datetime):
        return value.isoformat(" ", "seconds")
    return "NULL" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def changes(old: Version, new: Version, session: Session, by_call: bool = False) -> list[tuple[str, str]]:
    """Pairs of a subject and what happened to it, such as `color` and `added teal`, or `by_call` `fe_onehot(color)`."""
    found: dict[str, list[str]] = {}

    def note(subject: str, *texts: str) -> None:
        if texts:
            found.setdefault(subject, []).extend(texts)

    before, after = _calls(old, session.registry), _calls(new, session.registry)
    for key in dict.fromkeys((*after, *before)):
        inputs, operator, _ = key
        subject = f"{operator}({inputs})" if by_call else inputs
        if key not in before or key not in after:
            note(subject, ("" if by_call else f"{operator} ") + ("added" if key in after else "removed"))
        else:
            note(subject, *_compared(before[key], after[key]))
    note("columns", *_members(list(old.columns), list(new.columns)))
    note(
        "columns",
        *(
            f"{name} {old.columns[name]} to {type}"
            for name, type in new.columns.items()
            if old.columns.get(name, type) != type
        ),
    )
    note(
        "tags",
        *_compared(
            *(
                {f"@{name}": list(value) if isinstance(value, tuple) else value for name, value in vars(v.tags).items()}
                for v in (old, new)
            )
        ),
    )
    note("inputs", *_compared(*(_pins(version, session.versions) for version in (old, new))))
    note("sources", *(f"{name} has other rows" for name in _other_rows(old, new)))
    note("macros", *(f"{name} changed" for name, text in new.macros.items() if old.macros.get(name, text) != text))
    for path in _edited_files(old, new):
        note(path, "edited")
    if canonical(old.definition.body) != canonical(new.definition.body):
        note("SQL", "edited")
    if old.all_rows != new.all_rows:
        note("fit", "now on all rows" if new.all_rows else "now only on the rows of @fit_where")
    return [(subject, "; ".join(texts)) for subject, texts in found.items()]


def sql_diff(old: Version, new: Version) -> str:
    return text_diff(old.sql, new.sql, old.ref, new.ref)


def diffs(old: Version, new: Version) -> dict[str, str]:
    """By subject, how each text differs: the SQL, and the functions' files."""
    files = {
        path: text_diff(before, after, f"{old.ref} {path}", f"{new.ref} {path}")
        for path, (before, after) in _edited_files(old, new).items()
    }
    return {"SQL": sql_diff(old, new)} | files


def text_diff(old: str, new: str, old_name: str, new_name: str) -> str:
    return "\n".join(
        difflib.unified_diff(old.strip().splitlines(), new.strip().splitlines(), old_name, new_name, lineterm="")
    )


def _edited_files(old: Version, new: Version) -> dict[str, tuple[str, str]]:
    """By path, the two texts of each file that differs. One that a version lacks is empty there."""
    before, after = (ChainMap(*version.functions.values()) for version in (old, new))
    pairs = {path: (before.get(path, ""), after.get(path, "")) for path in sorted({*before, *after})}
    return {path: (one, other) for path, (one, other) in pairs.items() if one != other}


def _other_rows(old: Version, new: Version) -> list[str]:
    """The inputs whose rows differed between the two fits. Another upstream version is said by itself."""
    pins = {record.upstream for record in old.inputs}
    names = dict.fromkeys(record.base_name for record in new.inputs if record.upstream in (None, *pins))
    return [n for n in names if n in old.digests and n in new.digests and old.digests[n] != new.digests[n]]


def _calls(version: Version, registry: Registry) -> dict[tuple[str, str, int], dict[str, Any]]:
    seen: Counter[tuple[str, str]] = Counter()
    calls = {}
    for call, summary in summaries(version, registry):
        key = (listed(call.inputs, 4), call.operator)
        seen[key] += 1
        parameters = {f"{call.operator}'s {name}": value for name, value in _parameters(call, registry).items()}
        code = {f"{call.operator}'s code": call.code[:8]} if call.code else {}
        calls[(*key, seen[key])] = parameters | code | summary
    return calls


def _parameters(call: CallRecord, registry: Registry) -> dict[str, Any]:
    """What a call runs with. A parameter that its operator gained after the fit has its default."""
    operator = registry.as_fitted(call.operator, call.plugin)
    known = parameters_of(operator).values() if operator else ()
    defaults = {one.name: one.default for one in known if not one.names_columns and one.default is not MISSING}
    return {**plain.normalised(defaults), **call.parameters}


def _pins(version: Version, versions: Versions) -> dict[str, Any]:
    return {r.base_name: versions.pinned(r.upstream).ref if r.upstream else r.source for r in version.inputs}


def _compared(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in dict.fromkeys((*new, *old)):
        before, after = old.get(name), new.get(name)
        if _same(before, after):
            continue
        if (
            isinstance(before, list)
            and isinstance(after, list)
            and not any(isinstance(item, float | list) for item in (*before, *after))
        ):
            prefix = "" if name == "categories" else f"{name}: "
            yield prefix + (", ".join(_members(before, after)) or "reordered")
        elif isinstance(before, np.ndarray) and before.ndim > 1:
            yield f"{name} changed"
        elif name not in old or name not in new:
            yield f"{name} {'now ' + spoken(after) if name in new else 'gone'}"
        else:
            around = "[{}]" if isinstance(after, list | np.ndarray) else "{}"
            yield f"{name} {around.format(spoken(before))} to {around.format(spoken(after))}"


def _members(old: list[Any], new: list[Any]) -> list[str]:
    before, after = ({plain.to_json(item): item for item in items} for items in (old, new))
    added, removed = (
        [after[key] for key in after if key not in before],
        [before[key] for key in before if key not in after],
    )
    return [f"{verb} {spoken(items)}" for verb, items in (("added", added), ("removed", removed)) if items]


def _same(old: Any, new: Any) -> bool:
    """Floats may differ in their last bits between two fits of the same rows."""
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-12) or (math.isnan(old) and math.isnan(new))
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return old.shape == new.shape and np.allclose(old, new, rtol=1e-12, atol=0, equal_nan=True)
    return plain.to_json(old) == plain.to_json(new)
