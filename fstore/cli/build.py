"""The commands that fit, write and apply."""

from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import click

from fstore.catalog import Run
from fstore.cli.opening import open_session, open_store
from fstore.cli.terminal import emit, output_option, path_or_url, progress, rows_format_option, say
from fstore.files import shown, write
from fstore.lifecycle import fit as fitting
from fstore.lifecycle import materialize as materializing
from fstore.lifecycle.publish import Writer, file_stem, write_here
from fstore.lifecycle.writing import collect_garbage
from fstore.views.queries import stored_rows
from fstore.views.session import Session

engine_option = click.option("--engine", type=click.Choice(["local", "dask"]), default="local", show_default=True)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Dask's scheduler; by default a cluster on this machine."
)


@click.command()
@click.argument("views", metavar="[VIEW]...", nargs=-1)
@click.option("--all-rows", is_flag=True, help="Ignore @fit_where, for the final model.")
def fit(views: tuple[str, ...], all_rows: bool) -> None:
    """Fit views on the current data, and store a version of each that changed."""
    session = open_session()
    before = {name: session.catalog.current(name) for name in session.names.view_names()}
    with progress(session):
        versions = fitting.fit(session, views, all_rows)
    for version in versions:
        same = (old := before.get(version.view.lower())) is not None and old.identity == version.identity
        say(f"{version.ref}: {'unchanged' if same else f'{len(version.features):,} features'}")


@click.command()
@click.argument("views", metavar="[VIEW]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=path_or_url,
    metavar="PATH",
    help="Also write to this file, or to VIEW.parquet in this folder.",
)
@click.option("--refit", is_flag=True, help="Fit again on the current data, even if the view is unedited.")
@click.option("--online", is_flag=True, help="Also load the online store.")
@engine_option
@scheduler_option
def materialize(
    views: tuple[str, ...], output: Path | str | None, refit: bool, online: bool, engine: str, scheduler: str | None
) -> None:
    """Fit what is new or edited, write Parquet, and record the run and a snapshot."""
    store = open_store()
    session = store._session
    names = [name.lower() for name in fitting.chosen_views(session, views)]
    if output and not _is_folder(output) and len(names) > 1:
        raise click.UsageError(
            f"{shown(output)} is one file, and there are {len(names)} views. Name one, or give a folder."
        )
    with ExitStack() as stack:
        writer: Writer = write_here
        if _uses_dask(engine, scheduler):
            from fstore.cluster import cluster_writer

            writer = stack.enter_context(cluster_writer(scheduler))
        with progress(session):
            runs = materializing.materialize(session, views, refit, writer, store._loader(online))
    for run in runs:
        outcome = f"{run.rows:,} rows" if run.status == "ok" else run.status
        say(f"{run.ref if run.version else run.view}: {outcome}" + (f": {run.message}" if run.message else ""))
        if output and run.status != "failed" and run.view.lower() in names:
            _copy(session, run, output)
    if any(run.status in ("failed", "degraded") for run in runs):
        click.get_current_context().exit(3)


def _is_folder(output: Path | str) -> bool:
    if isinstance(output, str):
        return output.endswith("/") or not PurePosixPath(output.partition("://")[2].partition("/")[2]).suffix
    return output.is_dir() or not output.suffix


def _copy(session: Session, run: Run, output: Path | str) -> None:
    name = f"{file_stem(run.view)}.parquet"
    if _is_folder(output) and isinstance(output, Path):
        output.mkdir(parents=True, exist_ok=True)
        output /= name
    elif _is_folder(output):
        output = f"{str(output).rstrip('/')}/{name}"
    write(session.database.connection, stored_rows(run, session), output)
    say(f"Wrote {shown(output)}.")


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.argument("files", metavar="FILE | NAME=FILE...", nargs=-1, required=True)
@rows_format_option
@output_option
@engine_option
@scheduler_option
def apply(
    ref: str, files: tuple[str, ...], format: str | None, output: Path | str | None, engine: str, scheduler: str | None
) -> None:
    """Apply a stored version to new rows.

    FILE replaces the view's base table. If it reads several, NAME=FILE says which source or view a file replaces.
    """
    store = open_store()
    rows, named = replacements(files)
    if _uses_dask(engine, scheduler):
        from fstore.cluster import cluster_apply

        if not isinstance(output, Path):
            raise click.UsageError("--engine dask needs -o, a folder on a shared disk for the workers' Parquet files.")
        count = cluster_apply(store._session, store.version(ref), rows, named, output, scheduler)
        say(f"Wrote {count:,} rows to {output}.")
    else:
        emit(store._session, store.apply(ref, rows, tables=named), format, output)


def replacements(files: tuple[str, ...]) -> tuple[Path | None, dict[str, Path]]:
    """Tell FILE from NAME=FILE."""
    named = {}
    plain = []
    for file in files:
        name, marked, path = file.partition("=")
        if marked and name.isidentifier() and not Path(file).exists():
            named[name] = Path(path).absolute()
        else:
            plain.append(Path(file).absolute())
    if len(plain) > 1:
        raise click.UsageError("Give one FILE. For several, quote a glob or name their folder.")
    return next(iter(plain), None), named


def _uses_dask(engine: str, scheduler: str | None) -> bool:
    if scheduler and engine != "dask":
        raise click.UsageError("--scheduler needs --engine dask.")
    return engine == "dask"


@click.command()
@click.option(
    "--keep",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    help="Earlier materialisations to keep for each view.",
)
def gc(keep: int) -> None:
    """Remove old materialisations, and unused versions' online rows. Versions and the published data always stay."""
    from fstore.serving.load import prune

    store = open_store()
    removed = collect_garbage(store._session, keep)
    say(f"Removed {len(removed):,} old materialisations, {sum(size for _, size in removed) / 1e6:,.1f} MB.")
    if pruned := prune(store._session, store._applier.online.backend):
        say(f"Removed the online rows of {pruned:,} versions that are neither current nor behind an alias.")
