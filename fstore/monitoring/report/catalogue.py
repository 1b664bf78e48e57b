"""What the pages say of a view's definition, versions and features, as JSON."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from fstore.api.errors import Error
from fstore.frontend.comments import description, feature_descriptions
from fstore.lineage.audit import audit
from fstore.lineage.columns import Lineage
from fstore.monitoring.report.content import Json, moment
from fstore.state.catalog import Version
from fstore.views.changes import changes, diffs, spoken, text_diff
from fstore.views.names import Names
from fstore.views.session import Session
from fstore.views.versions import Versions

_MOST_RUNS = 10
_MOST_SOURCES = 60
"""Of one feature. A component of a wide PCA has thousands."""


def outline(session: Session, version: Version) -> Json:
    """What search and the graph need."""
    written = session.names.definition(version.view) or version.definition
    described = feature_descriptions(written, version.features)
    tags, features = version.tags, set(version.features)
    roles = {name.lower(): "kept" for name in tags.columns} | dict.fromkeys(map(str.lower, tags.entity), "key")
    roles |= {name.lower(): role for role, name in (("time", tags.timestamp), ("label", version.label)) if name}
    return neighbours(session.versions, version) | {
        "ref": version.ref,
        "description": description(written),
        "owner": written.tags.owner,
        "features": [[name, version.columns[name], described.get(name, "")] for name in version.features],
        "roles": [[name, roles.get(name.lower(), "kept")] for name in version.columns if name not in features],
    }


def neighbours(versions: Versions, version: Version) -> Json:
    """A view's name and what it reads, which is all that a report says of a view that it leaves out."""
    inputs = {
        versions.pinned(record.upstream).view if record.upstream else record.name: record for record in version.inputs
    }
    return {
        "name": version.view,
        "inputs": [
            {"name": name, "is_view": bool(record.upstream), "path": record.source and record.source["path"]}
            for name, record in inputs.items()
        ],
    }


def history(session: Session, version: Version) -> Json:
    """A view's versions and runs, newest first."""
    catalog, view = session.catalog, version.view.lower()
    versions = catalog.versions(view)
    differences = {
        new.number: {"diffs": diffs(old, new), "changes": changes(old, new, session, by_call=True)}
        for old, new in pairwise(versions)
    }
    runs = [run for run in reversed(catalog.runs()) if run.view == view][:_MOST_RUNS]
    return {
        "sql": (stored := catalog.own_definition(version).text).strip(),
        "edits": _edits(session.names, version, stored, versions),
        "versions": [
            {
                "ref": own.ref,
                "created_at": own.created_at and moment(own.created_at),
                "is_current": catalog.is_current(own),
                "aliases": catalog.aliases_of(own),
                "sql": own.sql.strip(),
                **differences.get(own.number, {}),
            }
            for own in reversed(versions)
        ],
        "runs": [
            {name: getattr(run, name) for name in ("status", "kind", "version", "rows", "message")}
            | {"finished_at": moment(run.finished_at)}
            for run in runs
        ],
    }


def _edits(names: Names, version: Version, stored: str, versions: Sequence[Version]) -> Json | None:
    """How the view as it is written differs from its version, and the other version that has that text, if one does."""
    written = names.definition(version.view)
    if written is None or not (diff := text_diff(stored, written.text, version.ref, written.statement.place)):
        return None
    same = [other.ref for other in versions if other.sql.strip() == written.text.strip()]
    return {"diff": diff, "version": same[-1] if same else None}


def origins(session: Session, version: Version) -> Json:
    """The audit's findings that need no data, and each feature's sources and state. A fault is shown, not raised."""
    lineage = Lineage(version, session)
    try:
        with warnings.catch_warnings(action="ignore"), session.database.resources.holding():
            findings = audit(version, session, scan=False, lineage=lineage)
            return {"audit": list(map(vars, findings)), **_of_features(lineage)}
    except Error as error:
        return {"audit": [], "sources": {}, "calls": [], "calls_of": {}, "made_from": {}, "fault": str(error)}


def _of_features(lineage: Lineage) -> Json:
    sources: dict[str, list[Any]] = {}
    for row in lineage.rows():
        sources.setdefault(row["feature"], []).append([row[name] for name in list(row)[1:]])
    fits = {
        feature: [fit for hop in lineage.hops(feature) if (fit := lineage.fit_of(hop)) and fit.state is not None]
        for feature in lineage.version.features
    }
    numbers = {fit: at for at, fit in enumerate(dict.fromkeys(fit for own in fits.values() for fit in own))}
    calls = [
        {
            "call": f"{fit.operator.name}({spoken([value.label for value in fit.values])})",
            "view": fit.call.view,
            "state": spoken(dict(fit.operator.summary(fit.state)), 40),
            "groups": len(fit.groups),
        }
        for fit in numbers
    ]
    return {
        "sources": {name: {"rows": own[:_MOST_SOURCES], "count": len(own)} for name, own in sources.items()},
        "calls": calls,
        "calls_of": {feature: [numbers[fit] for fit in own[-_MOST_SOURCES:]] for feature, own in fits.items()},
        "made_from": {feature: _made_from(lineage, feature)[:_MOST_SOURCES] for feature in fits},
    }


def _made_from(lineage: Lineage, feature: str) -> list[str]:
    """The names that a feature's value passes through. Those that snapshots have as inputs are shown with it."""
    names = []
    for source in lineage.sources(feature, "value"):
        names += [source.column, f"{source.table}.{source.column}"]
        for hop in source.hops:
            if (fit := lineage.fit_of(hop)) is None:
                view = lineage.view_of(hop)
                name = list(view.columns)[hop.output]
                names += [name, f"{view.version.view}.{name}"] if view.version.view != lineage.version.view else []
            elif hop.kind == "table":
                names.append(hop.subject.columns[hop.output])
            elif len(fit.values) == 1:
                names.append(fit.values[0].label)
    return list(dict.fromkeys(reversed(names)))
