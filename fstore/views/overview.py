"""What `list`, `show` and `operators` say, as plain values."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from fstore.engine.parameters import meanings, parameters_of
from fstore.state.catalog import Run, Version
from fstore.views import listings
from fstore.views.changes import summaries
from fstore.views.fitting import default_views, is_edited
from fstore.views.session import Session


def views(session: Session, online_status: Callable[[Version, Run], str | None]) -> list[dict[str, Any]]:
    catalog, defined = session.catalog, set(default_views(session))

    @cache
    def status(name: str) -> str:
        current, written = catalog.current(name), session.names.definition(name)
        if current is None:
            return "new"
        if written and is_edited(written, current, session):
            return "edited"
        for record in current.inputs:
            if record.upstream and session.names.is_view(record.name):
                # One that names its upstream's version or alias is behind only if that alias has moved.
                meant = catalog.aliases(record.base_name).get(record.name.partition("@")[2].lower())
                pinned = session.versions.pinned(record.upstream)
                if "@" in record.name:
                    if meant not in (None, pinned.number):
                        return "behind"
                elif not catalog.is_current(pinned) or status(record.base_name) != "fitted":
                    return "behind"
        return "fitted"

    def described(name: str) -> dict[str, Any]:
        current, run, written = catalog.current(name), catalog.published(name), session.names.definition(name)
        address = run and run.path and session.state.blobs.address(run.path)
        return {
            "view": written.name if written else name,
            "version": current and current.number,
            "status": status(name) if name in defined else "removed",
            "features": current and len(current.features),
            "aliases": catalog.aliases(name),
            "materialized": run and run.version,
            "rows": run and run.rows,
            "online": online_status(catalog.version(run.ref), run) if run else None,
            "path": address
            and (address.removeprefix(f"{session.root.as_posix()}/") if session.project.root else address),
        }

    return [described(name) for name in sorted(session.names.view_names())]


def version_facts(version: Version, session: Session) -> dict[str, Any]:
    inputs = (session.versions.pinned(r.upstream).ref if r.upstream else r.name for r in version.inputs)
    return {
        "ref": version.ref,
        "created_at": version.created_at,
        "aliases": session.catalog.aliases_of(version),
        "inputs": list(dict.fromkeys(inputs)),
        "all_rows": version.all_rows,
        "label": version.label,
        "sql": version.sql.strip(),
        "features": version.features,
        "columns": version.columns,
        "calls": [
            {"operator": call.operator, "inputs": call.inputs, "parameters": call.parameters, "state": summary}
            for call, summary in summaries(version, session.registry)
        ],
    }


def operators(session: Session, name: str | None) -> list[dict[str, Any]]:
    """All of them in brief, or one with its `help`."""
    rows: list[dict[str, Any]] = listings.operators(session).to_pylist()
    if name is None:
        return rows
    operator = session.registry.find("fe_" + name.lower().removeprefix("fe_"))
    meant, lines = meanings(operator), [f"{inspect.getdoc(operator)}\n"]
    for parameter in parameters_of(operator).values():
        lines += [f"  {parameter}", "      " + f"{meant.get(parameter.name, '')} Takes {parameter.allowed}.".lstrip()]
    lines.append(f"\n{inspect.cleandoc(operator.example)}")
    return [row | {"help": "\n".join(lines)} for row in rows if row["name"] == operator.name]


def completions(session: Session, prefix: str) -> list[str]:
    """Operators, their parameters, views, tables, columns and keywords that start with `prefix`."""
    known = session.registry.operators
    words = {f"{name}(" for name in (*known, *session.registry.reserved)}
    words |= {parameter.name for operator in known.values() for parameter in parameters_of(operator).values()}
    words |= {*session.names.view_names(), *session.project.sources}
    words |= {name for view in session.catalog.views() for name in session.catalog.version(view).columns}
    query = """
        SELECT unnest([table_name, column_name]) FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal
        UNION SELECT upper(keyword_name) FROM duckdb_keywords()"""
    words |= {word for (word,) in session.database.rows(query)}
    return sorted(word for word in words if word.lower().startswith(prefix.lower()) and word.strip("(").isidentifier())
