"""The commands that look at the catalogue."""

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import format_option, out, print_columns, print_json
from fstore.views.changes import spoken

_FACTS = ("ref", "created_at", "aliases", "inputs", "all_rows", "label")


@click.command("list")
@format_option
def list_views(format: str) -> None:
    """List the views: what is edited, what is materialised, and what is behind."""
    views = open_store().views()
    if format == "json":
        print_json(views)
        return
    for view in views:
        view["aliases"] = ", ".join(f"{alias}={number}" for alias, number in view["aliases"].items())
    print_columns([list(views[0]), *(list(view.values()) for view in views)] if views else [["No views yet."]])


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@format_option
def show(ref: str, format: str) -> None:
    """Show a version: its SQL, inputs, columns, and what its operators learned."""
    facts = open_store().show(ref)
    if format == "json":
        print_json(facts)
        return
    print_columns([[name.replace("_", " "), spoken(facts[name])] for name in _FACTS if facts[name]])
    out(f"\n{facts['sql']}\n\nColumns")
    features = set(facts["features"])
    print_columns(
        [[name, type, "" if name in features else "not a feature"] for name, type in facts["columns"].items()], "  "
    )
    for call in facts["calls"]:
        if state := call["state"]:
            out(f"\n{call['operator']}({', '.join(call['inputs'])})")
            print_columns([[name, spoken(value, 40)] for name, value in state.items() if value is not None], "  ")


@click.command()
@click.argument("old", metavar="VIEW@A")
@click.argument("new", metavar="VIEW@B")
@format_option
def diff(old: str, new: str, format: str) -> None:
    """Say what differs between two versions."""
    found = open_store().diff(old, new)
    if format == "json":
        print_json(found)
        return
    lines = [f"{one['subject']}: {one['change']}" for one in found] + [one["diff"] for one in found if "diff" in one]
    out("\n".join(lines) or "No difference in definition or state.")


@click.command()
@click.argument("name", required=False)
@format_option
def operators(name: str | None, format: str) -> None:
    """List the operators, or describe one."""
    rows = open_store(project_needed=False).operators(name)
    if format == "json":
        print_json(rows)
    elif name is None:
        print_columns([[row["name"], row["kind"], row["summary"]] for row in rows])
    else:
        out("{name}: a {kind} operator, from {plugin}\n\n{help}".format(**rows[0]))
