"""The commands that look after a project in production."""

import click

from fstore import Forgotten, Promotion
from fstore.api.errors import listed
from fstore.cli.opening import open_store
from fstore.cli.terminal import answer, format_option, out, print_columns, print_json, progress, say

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.command()
@click.argument("views", metavar="[VIEW]...", nargs=-1)
@click.option("--refit", is_flag=True, help="Plan for materialize --refit.")
@click.option("--full", is_flag=True, help="Plan for materialize --full.")
@format_option
def plan(views: tuple[str, ...], refit: bool, full: bool, format: str) -> None:
    """Say what materialize would fit, compute or skip, and why."""
    store = open_store()
    with progress(store):
        planned = store.plan(*views, refit=refit, full=full)
    if format == "json":
        print_json(planned)
        return
    for run in planned:
        out(f"{run.view}{f'@{run.version}' if run.version else ''}: {run.action}, as {run.reason}")
        if run.computes:
            out(f"  computes: {run.computes}")
        for label, names in (("features", run.features), ("aliases", run.aliases), ("pinned to", run.pinned)):
            if names:
                out(f"  {label}: {listed(names)}")


@click.command()
@format_option
def validate(format: str) -> None:
    """Check the SQL, tags, parameters and settings, with no data.

    Names and types are checked wherever a source can be read, or a stored version has its columns.
    """
    found = open_store().validate()
    if format == "json":
        print_json(found)
    for one in found if format != "json" else ():
        if one.status == "error":
            say(f"Error: {one.message}")
        else:
            out(f"{one.subject}: {one.status}{f': {one.message}' if one.message else ''}")
    if any(one.status == "error" for one in found):
        click.get_current_context().exit(1)


@click.command()
@click.argument("ref", metavar="VIEW@VERSION")
@click.argument("alias")
@format_option
def promote(ref: str, alias: str, format: str) -> None:
    """Point an alias, such as prod, at a version.

    If the project has an online store, what the version needs there is brought up to date first.
    """
    store = open_store()
    with progress(store):
        moved = store.promote(ref, alias)
    answer(format, moved, _moved(moved))


@click.command()
@click.argument("view")
@click.argument("alias")
@format_option
def rollback(view: str, alias: str, format: str) -> None:
    """Undo an alias's last promotion."""
    store = open_store()
    with progress(store):
        moved = store.rollback(view, alias)
    answer(format, moved, _moved(moved))


@click.command()
@click.argument("view")
@click.argument("alias")
@format_option
def retire(view: str, alias: str, format: str) -> None:
    """Remove an alias."""
    moved = open_store().retire(view, alias)
    answer(format, moved, f"{moved.view}@{moved.alias} is retired. It was {moved.view}@{moved.previous}.")


def _moved(moved: Promotion) -> str:
    was = "" if moved.previous in (None, moved.version) else f" It was {moved.view}@{moved.previous}."
    return f"{moved.view}@{moved.alias} is {moved.view}@{moved.version}.{was}"


@click.group()
def dataset() -> None:
    """Save, list and drop training sets that never change."""


@dataset.command()
@click.argument("name")
@click.argument("ref", metavar="VIEW[@VERSION]")
@format_option
def save(name: str, ref: str, format: str) -> None:
    """Save a version's rows, on the sources as they are now."""
    store = open_store()
    with progress(store):
        saved = store.save_dataset(name, ref)
    answer(format, saved, f"Saved {saved.rows:,} rows of {saved.ref} as {saved.name}.")


@dataset.command("list")
@format_option
def list_datasets(format: str) -> None:
    """List the datasets."""
    saved = open_store().datasets()
    if format == "json":
        print_json(saved)
        return
    rows = [[one.name, one.ref, f"{one.saved_at:%Y-%m-%d %H:%M}", one.rows, listed(one.sources)] for one in saved]
    print_columns([["name", "version", "saved", "rows", "sources"], *rows] if rows else [["No datasets yet."]])


@dataset.command("drop")
@click.argument("name")
@format_option
def drop_dataset(name: str, format: str) -> None:
    """Delete a dataset."""
    dropped = open_store().drop_dataset(name)
    answer(format, dropped, f"Dropped the dataset {dropped.name}.")


@click.command()
@click.option(
    "--keep",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="Earlier materialisations to keep for each view.",
)
@format_option
def gc(keep: int, format: str) -> None:
    """Remove old materialisations, and unused versions' online rows.

    Versions, datasets, the published data and what an alias relies on always stay.
    """
    removed = open_store().gc(keep)
    lines = [f"Removed {removed.materializations:,} old materialisations, {removed.bytes / 1e6:,.1f} MB."]
    if count := removed.online_versions:
        lines.append(f"Removed the online rows of {count:,} versions that are neither current nor behind an alias.")
    if count := removed.pushed_rows:
        lines.append(f"Removed {count:,} pushed rows that the source or a later push has replaced.")
    answer(format, removed, *lines)


@click.command()
@click.argument("condition", metavar="COLUMN=VALUE")
@click.option("--lift", is_flag=True, help="Let rows with a value that was forgotten count again.")
@yes_option
@format_option
def forget(condition: str, lift: bool, yes: bool, format: str) -> None:
    """Remove the rows with a value from all that fstore stores, and keep them out.

    COLUMN may follow a source's or a view's name, as in customers.id.
    """
    column, marked, value = condition.partition("=")
    if not (column and marked):
        raise click.UsageError("Give a column and a value, such as customer=17.")
    store = open_store()
    if lift:
        was_forgotten = store.lift(column, value)
        said = "Its rows count again from the next run." if was_forgotten else "That value was not forgotten."
        answer(format, {"lifted": was_forgotten}, said)
        return
    if not yes:
        click.confirm(f"Remove {_counted(store.forget(column, value, dry_run=True))} for good?", abort=True, err=True)
    with progress(store):
        found = store.forget(column, value)
    remarks = (
        (found.datasets, "Datasets that lost rows: {}."),
        (found.sources, "Still in the sources: {}. fstore leaves them out from now on. Remove them there too."),
        (found.untraced, f"Made from {column} and without it, so no row could be picked out: {{}}."),
        (found.versions, "The state or profile of these may still hold the values: {}. Refit, and then drop them."),
    )
    lines = [", ".join(names).join(remark.rsplit("{}", 1)) for names, remark in remarks if names]
    answer(format, found, f"Removed {_counted(found)}.", *lines)


def _counted(found: Forgotten) -> str:
    others = {
        "pushed rows": found.pushed_rows,
        "served rows": found.served_rows,
        "kept versions": found.kept_versions,
        "rejected messages": found.rejected_messages,
    }
    more = "".join(f", {count:,} {kind}" for kind, count in others.items() if count)
    return f"{found.rows:,} stored rows{more} and {found.online_keys:,} online keys"


@click.command()
@click.argument("ref", metavar="VIEW@VERSION")
@yes_option
@format_option
def drop(ref: str, yes: bool, format: str) -> None:
    """Delete a version that nothing relies on."""
    store = open_store()
    if not yes:
        store.drop(ref, dry_run=True)
        click.confirm(f"Delete {ref}, with its rows, runs and snapshots, for good?", abort=True, err=True)
    version = store.drop(ref)
    answer(format, {"view": version.view, "version": version.number}, f"Dropped {version.ref}.")
