"""The commands that fit, write and apply."""

import time
import tomllib
from contextlib import suppress
from pathlib import Path, PurePosixPath

import click

from fstore import CheckFailedError, Run, Store
from fstore.api.quoting import literal
from fstore.cli.opening import open_store
from fstore.cli.terminal import (
    answer,
    emit,
    format_option,
    output_option,
    path_or_url,
    print_json,
    progress,
    rows_format_option,
    say,
)
from fstore.files import shown
from fstore.state.blobs import file_stem

_RUN_FIELDS = ("view", "version", "status", "rows", "rows_computed", "message")

engine_option = click.option("--engine", type=click.Choice(["local", "dask"]), default="local", show_default=True)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Dask's scheduler; by default a cluster on this machine."
)


@click.command()
@click.argument("views", metavar="[VIEW]...", nargs=-1)
@click.option("--all-rows", is_flag=True, help="Ignore @fit_where, for the final model.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Give a @param another value.")
@engine_option
@scheduler_option
@format_option
def fit(
    views: tuple[str, ...], all_rows: bool, settings: tuple[str, ...], engine: str, scheduler: str | None, format: str
) -> None:
    """Fit views on the current data, and store a version of each that changed."""
    store = open_store()
    before = {(view["view"].lower(), view["version"]) for view in store.views(online=False)}
    with progress(store):
        versions = store.fit_views(
            *views, all_rows=all_rows, params=dict(map(_param, settings)), engine=engine, scheduler=scheduler
        )
    records, lines = [], []
    for version in versions:
        changed = (version.view.lower(), version.number) not in before
        records.append({"view": version.view, "version": version.number, "changed": changed})
        lines.append(f"{version.ref}: {f'{len(version.features):,} features' if changed else 'unchanged'}")
    answer(format, records, *lines)


def _param(setting: str) -> tuple[str, object]:
    """A value is read as TOML's are, such as 8, true, [1, 2] or '8'. Anything else is text."""
    name, equals, value = setting.partition("=")
    if not equals:
        raise click.BadParameter(f"{setting} must be NAME=VALUE.", param_hint="--set")
    try:
        return name.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name.strip(), value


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
@click.option("--full", is_flag=True, help="Compute every row, and not only those that a change can reach.")
@click.option("--online", is_flag=True, help="Also load the online store.")
@click.option("--as-of", metavar="TIME", help="With --online, load as of this past time, to replay a day.")
@click.option("--take-over", is_flag=True, help="With --online, load it even if it belongs to another catalogue.")
@engine_option
@scheduler_option
@format_option
def materialize(
    views: tuple[str, ...],
    output: Path | str | None,
    refit: bool,
    full: bool,
    online: bool,
    as_of: str | None,
    take_over: bool,
    engine: str,
    scheduler: str | None,
    format: str,
) -> None:
    """Fit what is new or edited, write Parquet, and record the run and a snapshot.

    The older versions that aliases rely on are refreshed too, each under its own checks.
    """
    store = open_store()
    _uses_dask(engine, scheduler)
    copied = _views_to_copy(store, views, output) if output else []
    ended: list[tuple[Run, float]] = []
    times = [time.monotonic()]

    def each(run: Run) -> None:
        times.append(time.monotonic())
        ended.append((run, times[-1] - times[-2]))
        if format != "json":
            say(_outcome(*ended[-1]))

    with progress(store), suppress(CheckFailedError):  # each failure has been said
        store.materialize(
            *views,
            refit=refit,
            full=full,
            online=online,
            as_of=as_of,
            take_over=take_over,
            engine=engine,
            scheduler=scheduler,
            each=each,
        )
    if format == "json":
        print_json(
            [{name: getattr(run, name) for name in _RUN_FIELDS} | {"seconds": seconds} for run, seconds in ended]
        )
    if output:
        failed = {run.view.lower() for run, _ in ended if run.status == "failed"}
        for view in copied:
            if view not in failed:
                _copy(store, view, output)
    if any(run.status in ("failed", "degraded") for run, _ in ended):
        click.get_current_context().exit(3)


def _outcome(run: Run, seconds: float) -> str:
    outcome = f"{run.rows:,} rows in {seconds:.1f} s" if run.status == "ok" else run.status
    if run.status == "ok" and run.rows_computed != run.rows:
        outcome += f" ({run.rows_computed:,} computed)"
    return f"{run.ref if run.version else run.view}: {outcome}" + (f": {run.message}" if run.message else "")


def _views_to_copy(store: Store, views: tuple[str, ...], output: Path | str) -> list[str]:
    names = views or [view["view"] for view in store.views(online=False) if view["status"] != "removed"]
    if not _is_folder(output) and len(names) > 1:
        raise click.UsageError(
            f"{shown(output)} is one file, and there are {len(names)} views. Name one, or give a folder."
        )
    return list(dict.fromkeys(map(str.lower, names)))


def _is_folder(output: Path | str) -> bool:
    if isinstance(output, str):
        return output.endswith("/") or not PurePosixPath(output.partition("://")[2].partition("/")[2]).suffix
    return output.is_dir() or not output.suffix


def _copy(store: Store, view: str, output: Path | str) -> None:
    name = f"{file_stem(view)}.parquet"
    if _is_folder(output) and isinstance(output, Path):
        output.mkdir(parents=True, exist_ok=True)
        output /= name
    elif _is_folder(output):
        output = f"{str(output).rstrip('/')}/{name}"
    store.write(store.sql(f"FROM fe_stored({literal(view)})"), output)
    say(f"Wrote {shown(output)}.")


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.argument("files", metavar="FILE | NAME=FILE...", nargs=-1, required=True)
@rows_format_option
@output_option
@engine_option
@scheduler_option
@click.option("--no-past", is_flag=True, help="The rows bring their own past: lag and its like read no others.")
def apply(
    ref: str,
    files: tuple[str, ...],
    format: str | None,
    output: Path | str | None,
    engine: str,
    scheduler: str | None,
    no_past: bool,
) -> None:
    """Apply a stored version to new rows.

    FILE replaces the view's base table. If it reads several, NAME=FILE says which source or view a file replaces.
    """
    store = open_store()
    rows, named = replacements(files)
    if _uses_dask(engine, scheduler):
        if output is None:
            raise click.UsageError("--engine dask needs -o, a folder or URL for the workers' Parquet files.")
        count = store.apply_on_cluster(ref, rows, output, tables=named, scheduler=scheduler, past=not no_past)
        say(f"Wrote {count:,} rows to {shown(output)}.")
    else:
        emit(store, store.apply(ref, rows, tables=named, past=not no_past), format, output)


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
