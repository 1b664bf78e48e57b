"""`fstore suggest`."""

from typing import Any

import click

from fstore.api.errors import Error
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
    store = open_store()
    session, file = store._session, f"sql/{name}.sql"
    if not name.isidentifier():
        raise click.BadParameter("give letters, digits and _.", param_hint="--name")
    if (path := session.root / file).exists():
        raise Error(f"{file} exists already. Give another --name, or remove the file.")

    def refuse_taken(views: list[str]) -> None:
        for view in views:
            if view.lower() in session.project.views or view.lower() in session.project.sources:
                raise Error(f"{view} is already a view or a source. Give another --name.")

    refuse_taken([name])
    with progress(store):
        found = store.suggest(labels, name=name, **options)
    refuse_taken(found.views)
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8", newline="\n") as written:
        written.write(found.sql)
    facts = {key: value for key, value in vars(found).items() if key != "sql"} | {"file": file}
    ending = f"Wrote {file}. Next: read it, and run fstore materialize {name}"
    answer(format, facts, *found.schema, *found.notes, found.verdict, ending)
