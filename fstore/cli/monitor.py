"""The commands that watch features."""

from pathlib import Path

import click
import duckdb

from fstore.cli.build import replacements
from fstore.cli.opening import open_store
from fstore.cli.terminal import emit, output_option, path_or_url, progress, rows_format_option, say
from fstore.files import shown
from fstore.monitoring.findings import RANK

_FIGURES = ("missing_rate", "mean", "unseen_rate", "psi", "p_value")
_MOST_SAID = 20
_MOST_FEATURES = 12


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.argument("files", metavar="[FILE | NAME=FILE...]", nargs=-1)
@click.option("--by", metavar="EXPR", help="Take a snapshot for each value of this SQL expression, such as a month.")
@click.option(
    "--reference", type=click.Path(path_type=Path), help="Compare with this file, not with the rows of the fit."
)
@click.option("--served", is_flag=True, help="Take the requests that the server recorded as the rows.")
@rows_format_option
@output_option
def monitor(
    ref: str,
    files: tuple[str, ...],
    by: str | None,
    reference: Path | None,
    served: bool,
    format: str | None,
    output: Path | str | None,
) -> None:
    """Record a snapshot of a view's inputs and outputs, and run its checks.

    The rows are those of FILE, or else the sources' current ones. It says each problem once, worst first. A short
    table follows, of the worst features or with --by of the periods. The other formats have every row and column.
    """
    store = open_store()
    rows, named = replacements(files)
    found: list[tuple[str, str]] = []
    with progress(store, f"Monitoring {ref}"):
        relation = store.monitor(
            ref, rows, by=by, reference=reference, tables=named, served=served, each=lambda *one: found.append(one)
        )
    for _, problem in found[:_MOST_SAID]:
        say(problem)
    if len(found) > _MOST_SAID:
        view = ref.partition("@")[0]
        say(f"And {len(found) - _MOST_SAID:,} more. See them all with: fstore report {view} -o report.html")
    if output is None and format in (None, "table"):
        emit(store, _by_period(relation) if by else _worst_features(relation), format)
        if by or len(relation) > _MOST_FEATURES:
            say("For every feature's figures, add --format csv, or query fe_snapshots().")
    else:
        emit(store, relation, format, output)
    if any(status == "failed" for status, _ in found):
        click.get_current_context().exit(3)


def _ranked(readings: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """With `place`, the order that they came in, and `severity`, which is least for the worst."""
    severity = f"{{rank: list_position({list(RANK)}, status), psi: if(status = 'ok', 0, -coalesce(psi, 0))}}"
    return readings.project(f"*, row_number() OVER () AS place, {severity} AS severity")


def _worst_features(readings: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    figures = ", ".join(f"round({name}, 4) AS {name}" for name in _FIGURES)
    worst = _ranked(readings).order("severity, place").limit(_MOST_FEATURES)
    return worst.project(f"stage, feature, rows, {figures}, status")


def _by_period(readings: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    columns = """
        period, min(place) AS place, max(rows) FILTER (stage = 'output') AS rows,
        count(DISTINCT feature) FILTER (status <> 'ok') AS features_with_problems,
        first(stage || '.' || feature ORDER BY severity.rank, stage, severity) FILTER (status <> 'ok') AS worst,
        first(status ORDER BY severity) AS status"""
    return _ranked(readings).aggregate(columns, "period").order("place").project("* EXCLUDE (place)")


@click.command()
@click.argument("views", metavar="[VIEW]...", nargs=-1)
@click.option("-o", "--output", type=path_or_url, metavar="PATH", required=True, help="The HTML file to write.")
def report(views: tuple[str, ...], output: Path | str) -> None:
    """Write the recorded snapshots as one HTML page, which needs no network."""
    open_store().report(*views, output=output)
    say(f"Wrote {shown(output)}.")
