"""The search, step by step: the schema, first candidates, more of the best, and the choice."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import get_args

from fstore.api.errors import Error, listed, require
from fstore.engine.database import errors_at
from fstore.frontend.statements import definition, statements
from fstore.suggest import words
from fstore.suggest.choosing import FeatureChoice, choose
from fstore.suggest.judging import FeatureJudge
from fstore.suggest.labels import Labels, LearningTask
from fstore.suggest.pool import CandidatePool, SearchLog
from fstore.suggest.routes import Anchor, Route, routes_from
from fstore.suggest.schema import SourceTable, link
from fstore.suggest.tables import other_tables, table_named
from fstore.suggest.trying import Sandbox
from fstore.suggest.words import NameMaker
from fstore.suggest.writing import suggested_sql
from fstore.views.session import Session

_MOST_EVENTS = 300_000
"""The labels are sampled so that their entities have about this many events."""


@dataclass(frozen=True)
class Suggestion:
    sql: str
    """The window views, and then the training view."""
    views: list[str]
    features: list[str]
    """The most useful first."""
    metric: str
    score: float
    """On the latest quarter of the labels, from the same search and a model on the earlier ones."""
    baseline: float
    """The same, with the entity's counts and recency alone."""
    beats_baseline: bool
    """If not, the features are those of the baseline."""
    verdict: str
    """The scores, in a sentence."""
    schema: list[str]
    """A line for each table that was used."""
    notes: list[str]
    """What was left out, and why."""


@dataclass(frozen=True)
class SearchOptions:
    name: str
    max_features: int
    task: LearningTask | None
    max_seconds: float | None
    seed: int

    def __post_init__(self) -> None:
        if self.max_features < 1 or (self.max_seconds is not None and self.max_seconds <= 0):
            raise Error("max_features and max_seconds must be above 0.")
        if self.task not in (None, *get_args(LearningTask)):
            raise Error(f"task must be one of {listed(get_args(LearningTask))}.")


def suggest(session: Session, table: str, label: str, entity: str, as_of: str, options: SearchOptions) -> Suggestion:
    log, seed = SearchLog(session.report, options.max_seconds), options.seed
    require("lightgbm", "suggest")
    with session.database.resources.holding(), errors_at(None):
        log.report("Finding keys, links and times")
        labels = Labels(table_named(table, session), label, entity, as_of)
        task, tables = labels.task(options.task), list(other_tables(table, session, log.notes))
        link(tables, labels.table, labels.entity, (labels.label, labels.as_of, labels.split or ""))
        names = NameMaker()
        routes = _first_routes(labels, tables, names, log.notes)
        events = max((route.table.count for route in routes if route.anchor.column == labels.entity), default=0)
        sample = labels.sample(task, events, _MOST_EVENTS, seed)
        earlier, whole = FeatureJudge(sample, seed, sample.cut), FeatureJudge(sample, seed, len(sample.y))
        with closing(Sandbox(session, sample.rows, labels.time, seed)) as sandbox:
            pool = CandidatePool(sandbox, earlier, NameMaker(*labels.table.columns, labels.time), log)
            pool.try_routes(routes, tables, names)
            choice = choose(pool, earlier, whole, options.max_features)
        notes = list(dict.fromkeys(log.notes))
        if not choice.worths:
            raise Error(
                f"nothing predicts {labels.label} on held-out rows, and {labels.entity} has no events to count. "
                f"Check entity and as_of.{''.join(f' {note}' for note in notes)}"
            )
        verdict = _verdict(earlier.metric, choice)
        heading = [f"Written by fstore suggest, to predict {labels.label} in {labels.table.name}.", verdict]
        sql = suggested_sql(options.name, labels, choice.worths, heading)
        return Suggestion(
            sql,
            [view.name for view in map(definition, statements(sql)) if view],
            [candidate.name for candidate in choice.worths],
            earlier.metric,
            choice.score,
            choice.baseline,
            choice.beats_baseline,
            verdict,
            [used.described() for used in dict.fromkeys(route.table for route in pool.surveys)],
            notes,
        )


def _verdict(metric: str, choice: FeatureChoice) -> str:
    if not choice.beats_baseline:
        return (
            f"Nothing beats count and recency on held-out rows ({metric} {choice.baseline:.3f}), so only they are kept."
        )
    return (
        f"Held-out {metric}: {choice.score:.3f} with {len(choice.worths)} features, and {choice.baseline:.3f} with "
        "count and recency alone."
    )


def _first_routes(labels: Labels, tables: Sequence[SourceTable], names: NameMaker, notes: list[str]) -> list[Route]:
    """From the entity, and then from the labels' other keys."""
    routes: list[Route] = []
    for column in sorted(labels.table.links, key=lambda column: column != labels.entity):
        stem = "" if column == labels.entity else words.stem(column)
        anchor = Anchor(column, labels.table.links[column], stem, stem and f"the {stem}")
        routes += routes_from(anchor, tables, names, notes)
    if not routes:
        raise Error(
            f"no table is linked to {labels.table.name} by {labels.entity}. There are: "
            f"{listed(table.name for table in tables) or 'no others'}. Give the key one name and type everywhere, or "
            f'set links = {{ column = "table" }} for a source in fstore.toml.{"".join(f" {note}" for note in notes)}'
        )
    return routes
