"""The commands that watch features."""

from pathlib import Path

import click

from fstore.cli.build import replacements
from fstore.cli.opening import open_session
from fstore.cli.terminal import emit, output_option, progress, rows_format_option, say

_SHOWN = "period, stage, feature, rows, missing_rate, mean, unseen_rate, psi, p_value, status"
_MOST_SAID = 20


@click.command()
@click.argument("ref", metavar="VIEW[@VERSION]")
@click.argument("files", metavar="[FILE | NAME=FILE...]", nargs=-1)
@click.option("--by", metavar="EXPR", help="Take a snapshot for each value of this SQL expression, such as a month.")
@click.option(
    "--reference", type=click.Path(path_type=Path), help="Compare with this file, not with the rows of the fit."
)
@rows_format_option
@output_option
def monitor(
    ref: str, files: tuple[str, ...], by: str | None, reference: Path | None, format: str | None, output: Path | None
) -> None:
    """Record a snapshot of a view's inputs and outputs, and run its checks.

    The rows are those of FILE, or else the sources' current ones. The table shows the main columns, worst first;
    the other formats have them all.
    """
    from fstore.monitoring.findings import RANK, problems
    from fstore.monitoring.monitor import as_relation, record_snapshots

    session = open_session()
    rows, named = replacements(files)
    with progress(session, f"Monitoring {ref}"):
        taken = record_snapshots(session, ref, rows, by=by, reference=reference, tables=named)
    relation = as_relation(session, taken)
    if output is None and format in (None, "table"):
        relation = (
            relation.project("*, row_number() OVER () AS place")
            .order(f"list_position({list(RANK)}, status), place")
            .project(_SHOWN if by else _SHOWN.removeprefix("period, "))
            .project("* REPLACE (" + ", ".join(f"round({c}, 4) AS {c}" for c in _SHOWN.split(", ")[4:9]) + ")")
        )
    emit(session, relation, format, output)
    found = problems(taken)
    for problem in found[:_MOST_SAID]:
        say(problem)
    if len(found) > _MOST_SAID:
        say(f"And {len(found) - _MOST_SAID:,} more. See them all with: fstore report {taken[0].view} -o report.html")
    if any(problem.status == "failed" for problem in found):
        click.get_current_context().exit(3)


@click.command()
@click.argument("views", metavar="[VIEW]...", nargs=-1)
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="The HTML file to write.")
def report(views: tuple[str, ...], output: Path) -> None:
    """Write the recorded snapshots as one HTML page, which needs no network."""
    from fstore.monitoring.report import page

    output.write_text(page(open_session(), views), encoding="utf-8")
    say(f"Wrote {output}.")
