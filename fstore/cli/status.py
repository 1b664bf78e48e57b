"""The command for whoever is on call."""

import datetime as dt
import json
from dataclasses import asdict

import click

from fstore.cli.opening import open_store
from fstore.cli.terminal import format_option, out, print_columns
from fstore.monitoring.readings import duration
from fstore.serving.status import OnlineStatus, TopicStatus
from fstore.state.catalog.records import now


@click.command()
@format_option
def status(format: str) -> None:
    """Say whether each alias can be served, how fresh it is, what lags and what failed last.

    The exit status is 3 if someone should act.
    """
    found = open_store().status()
    if format == "json":
        click.echo(json.dumps(asdict(found), indent=2, default=dt.datetime.isoformat))
    else:
        run = found.last_failure
        parts: dict[str, list[tuple[str, ...]]] = {
            "Aliases": [(one.alias, one.version, "cannot be served" if one.fault else "ok") for one in found.aliases],
            "Online": list(map(_online, found.online)),
            "Topics": list(map(_topic, found.topics)),
            "Last failure": [(run.ref, _ago(run.finished_at), str(run.message).partition("\n")[0])] if run else [],
        }
        for title, rows in parts.items():
            if rows:
                out(title)
                print_columns(rows, "  ")
        out("\n  ".join(["To act on", *found.problems]) if found.problems else "Nothing to act on.")
    if found.problems:
        click.get_current_context().exit(3)


def _online(one: OnlineStatus) -> tuple[str, ...]:
    lags = [f"lacks {one.rows_behind:,} pushed rows"] * bool(one.rows_behind)
    lags += [f"{one.rows_deferred:,} pushed rows wait for the next load"] * bool(one.rows_deferred)
    newest = "" if one.data_age_seconds is None else f"newest row {duration(one.data_age_seconds)} old"
    return one.version, f"loaded {_ago(one.loaded_at)}" if one.loaded_at else "loaded", newest, ", ".join(lags)


def _topic(one: TopicStatus) -> tuple[str, ...]:
    waiting = "unreachable" if one.waiting is None else f"{one.waiting:,} messages wait"
    last = f", the last {_ago(one.last_rejected_at)}" if one.last_rejected_at else ""
    return one.source, waiting, f"{one.rejected:,} rejected{last}"


def _ago(moment: dt.datetime) -> str:
    return f"{duration(max((now() - moment).total_seconds(), 0))} ago"
