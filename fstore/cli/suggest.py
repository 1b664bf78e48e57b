"""`fstore suggest`."""

from typing import Any

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import answer, format_option, progress


@click.command()
@click.argument("labels")
@click.option("--label", required=True, metavar="COLUMN", help="What to predict.")
@click.option("--entity", required=True, metavar="COLUMN", help="Whom or what each label is about.")
@click.option("--as-of", required=True, metavar="COLUMN", help="When each prediction is made: a time, or a year.")
@click.option("--name", default="suggested", show_default=True, help="Of the training view, and of its file in sql/.")
@click.option("--max-features", type=click.IntRange(1), default=60, show_default=True)
@click.option("--task", type=click.Choice(["binary", "multiclass", "regression"]), help="By default from the label.")
@click.option("--max-seconds", type=click.FloatRange(0, min_open=True), help="Try less, to end in about this time.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@format_option
def suggest(labels: str, name: str, format: str, **options: Any) -> None:
    """Search the project's sources for features that predict a table of labels, and write them as SQL."""
    if not name.isidentifier():
        raise click.BadParameter("give letters, digits and _.", param_hint="--name")
    store, file = open_store(), f"sql/{name}.sql"
    with progress(store):
        found = store.suggest(labels, name=name, write=True, **options)
    facts = {key: value for key, value in vars(found).items() if key != "sql"} | {"file": file}
    ending = f"Wrote {file}. Next: read it, and run fstore materialize {name}"
    answer(format, facts, *found.schema, *found.notes, found.verdict, ending)
