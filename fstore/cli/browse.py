"""The commands that look at the catalogue and manage it."""

import inspect
import json
from typing import Any

import click

from fstore.catalog import Version, plain
from fstore.cli.opening import open_session, open_store
from fstore.cli.terminal import format_option, out, print_columns, say
from fstore.engine.parameters import meanings, parameters_of
from fstore.views import listings
from fstore.views.changes import changes, spoken, summaries
from fstore.views.fitting import is_edited, stored
from fstore.views.session import Session


def _print_json(value: Any) -> None:
    click.echo(json.dumps(json.loads(plain.to_json(value)), indent=2))


@click.command("list")
@format_option
def list_views(format: str) -> None:
    """List the views, with their versions and what is materialised."""
    session = open_session()
    views = [_listed(name, session) for name in sorted(session.names.view_names())]
    if format == "json":
        return _print_json(views)
    for view in views:
        view["aliases"] = ", ".join(f"{alias}={number}" for alias, number in view["aliases"].items())
    print_columns([list(views[0]), *(list(view.values()) for view in views)] if views else [["No views yet."]])
    return None


def _listed(name: str, session: Session) -> dict[str, Any]:
    current, run, written = (
        session.catalog.current(name),
        session.catalog.published(name),
        session.names.definition(name),
    )
    return {
        "view": written.name if written else name,
        "version": current and current.number,
        "status": "new" if not current else "edited" if written and is_edited(written, current, session) else "fitted",
        "features": current and len(current.features),
        "aliases": session.catalog.aliases(name),
        "materialized": run and run.version,
        "rows": run and run.rows,
        "path": run and run.path and f"{session.home.name}/{run.path}",
    }


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@format_option
def show(ref: str, format: str) -> None:
    """Show a version: its SQL, inputs, columns, and what its operators learned."""
    session = open_session()
    version = stored(ref, session)
    learned = [
        {"operator": call.operator, "inputs": call.inputs, "parameters": call.parameters, "state": summary}
        for call, summary in summaries(version, session)
    ]
    facts = {
        "ref": version.ref,
        "created_at": version.created_at,
        "aliases": [
            alias for alias, number in session.catalog.aliases(version.view).items() if number == version.number
        ],
        "inputs": _inputs(version, session),
        "all_rows": version.all_rows,
        "label": version.label,
    }
    if format == "json":
        _print_json(
            facts
            | {"sql": version.sql.strip(), "features": version.features, "columns": version.columns, "calls": learned}
        )
        return
    print_columns([[name.replace("_", " "), spoken(value)] for name, value in facts.items() if value])
    out(f"\n{version.sql.strip()}\n\nColumns")
    features = set(version.features)
    print_columns(
        [[name, type, "" if name in features else "not a feature"] for name, type in version.columns.items()], "  "
    )
    for call, summary in summaries(version, session):
        if summary:
            out(f"\n{call.operator}({', '.join(call.inputs)})")
            print_columns([[name, spoken(value, 40)] for name, value in summary.items() if value is not None], "  ")


def _inputs(version: Version, session: Session) -> list[str]:
    return list(
        dict.fromkeys(session.versions.pinned(r.upstream).ref if r.upstream else r.name for r in version.inputs)
    )


@click.command()
@click.argument("old", metavar="VIEW@A")
@click.argument("new", metavar="VIEW@B")
@format_option
def diff(old: str, new: str, format: str) -> None:
    """Say what differs between two versions."""
    session = open_session()
    found = changes(stored(old, session), stored(new, session), session)
    if format == "json":
        _print_json([{"subject": subject, "change": change} for subject, change in found])
    else:
        out("\n".join(f"{subject}: {change}" for subject, change in found) or "No difference in definition or state.")


@click.command()
@click.argument("ref", metavar="VIEW@VERSION")
@click.argument("alias")
def promote(ref: str, alias: str) -> None:
    """Point an alias, such as prod, at a version."""
    store = open_store()
    version = store.version(ref)
    store.promote(version.ref, alias)
    say(f"{version.view}@{alias} is {version.ref}.")


@click.command()
@click.argument("name", required=False)
@format_option
def operators(name: str | None, format: str) -> None:
    """List the operators, or describe one."""
    session = open_session(project_needed=False)
    rows = listings.operators(session).to_pylist()
    if name is not None:
        operator = session.registry.find("fe_" + name.lower().removeprefix("fe_"))
        rows = [row for row in rows if row["name"] == operator.name]
    if format == "json":
        _print_json(rows)
    elif name is None:
        print_columns([[row["name"], row["kind"], row["summary"]] for row in rows])
    else:
        out(f"{operator.name}: a {rows[0]['kind']} operator, from {rows[0]['plugin']}\n\n{inspect.getdoc(operator)}\n")
        meant = meanings(operator)
        for parameter in parameters_of(operator).values():
            out(f"  {parameter}\n      " + f"{meant.get(parameter.name, '')} Takes {parameter.allowed}.".lstrip())
        out(f"\n{inspect.cleandoc(operator.example)}")
