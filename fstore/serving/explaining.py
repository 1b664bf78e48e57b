"""Explaining the value that is served, beside the one that the sources give."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from fstore.api.errors import Error
from fstore.engine.database import errors_at
from fstore.lineage.explain import explain
from fstore.serving.answers import Answers
from fstore.serving.json_values import with_bytes
from fstore.values import Row
from fstore.views.records import checked_records

Steps = list[dict[str, Any]]


def explained(ref: str, feature: str, rows: Sequence[Row], answers: Answers) -> dict[str, Any]:
    """The body of `/explain`'s reply. The version is the one that `/apply` takes `ref` for."""
    session, applier, version = answers.session, answers.applier, answers.version(ref)
    records = checked_records(rows)

    def offline() -> Steps:
        return explain(version, session, records, feature, remote=True)

    try:
        version = applier.servable(ref)
        if lacking := applier.lacking(version):
            raise lacking
    except Error as error:
        return {"version": version.ref, "steps": offline(), "not_served": str(error)}
    prepared = applier.prepared(version, online=True)
    with errors_at(version.ref):
        records = list(with_bytes(rows, prepared.columns))
        prepared.fields.typed(records)  # for the refusals of `/apply`
    if not prepared.looked_up:
        return {"version": version.ref, "steps": offline()}
    from_online = partial(explain, version, session, records, feature, remote=True, online=applier.online.lookup)
    served = applier.from_one_load(prepared.bound, from_online)
    try:
        return {"version": version.ref, "steps": _compared(served, offline())}
    except Error as error:  # as on a replica, which need not reach the sources
        return {"version": version.ref, "steps": served, "offline_fault": str(error)}


def _compared(served: Steps, offline: Steps) -> Steps:
    """Each step that has another value offline gets that, and its note."""
    others: dict[tuple[int, str], Steps] = defaultdict(list)  # several views may have a column of one name
    for step in offline:
        others[step["row"], step["expression"]].append(step)
    results = {step["row"]: step for step in offline}
    last = {step["row"]: step for step in served}
    steps = []
    for step in served:
        namesakes = others[step["row"], step["expression"]]
        other = results[step["row"]] if step is last[step["row"]] else namesakes.pop(0) if namesakes else None
        if other and not _is_same(step["value"], other["value"]):
            step = step | {"differs": True, "offline": other["value"], "offline_note": other["note"]}
        steps.append(step)
    return steps


def _is_same(one: str | None, other: str | None) -> bool:
    """A sum of floats may differ in its last digits by the order of adding."""
    if one == other or one is None or other is None:
        return one == other
    try:
        return "." in one and math.isclose(float(one), float(other), rel_tol=1e-12)
    except ValueError:
        return False
