"""The commands that say where a feature comes from."""

from pathlib import Path

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import emit, format_option, out, print_columns, print_json, progress, rows_format_option, say


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@rows_format_option
def lineage(ref: str, format: str | None) -> None:
    """Trace each feature to its source columns."""
    store = open_store()
    emit(store, store.lineage(ref), format)


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--feature", required=True, help="The feature to explain.")
@rows_format_option
def explain(ref: str, file: Path, feature: str, format: str | None) -> None:
    """Show how a feature gets its value for each row of a small file."""
    store = open_store()
    emit(store, store.explain(ref, file, feature=feature), format)


@click.command()
@click.argument("refs", metavar="[VIEW[@VERSION]]...", nargs=-1)
@click.option("--no-scan", is_flag=True, help="Look at the definitions only, and read no data.")
@format_option
def audit(refs: tuple[str, ...], no_scan: bool, format: str) -> None:
    """Look for leaks, and exit with 3 if there are any. `-- @allow finding [feature]` accepts one."""
    store = open_store()
    with progress(store, "Auditing"):
        audited = store.audit(*refs, scan=not no_scan)
    found = [{"view": ref, **vars(finding)} for ref, findings in audited.items() for finding in findings]
    if format == "json":
        print_json(found)
    elif not found:
        say(f"No findings in {', '.join(audited) or 'any view'}.")
    for finding in found if format != "json" else ():
        out(
            f"{finding['view']}: {finding['finding']} {finding['feature'] or ''}".rstrip() + f"\n  {finding['message']}"
        )
    if found:
        click.get_current_context().exit(3)


@click.command()
@click.argument("words", nargs=-1, required=True)
@format_option
def search(words: tuple[str, ...], format: str) -> None:
    """Find views and features by their names, descriptions and owners."""
    found = open_store().search(" ".join(words))
    if format == "json":
        print_json(found)
    elif found:
        print_columns([list(found[0]), *(list(entry.values()) for entry in found)])
    else:
        say("Nothing has all those words.")
