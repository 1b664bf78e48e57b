"""The leaks that show only in a view's rows."""

import math
from collections.abc import Iterator

from fstore.api import types
from fstore.api.errors import listed
from fstore.api.expression import column
from fstore.api.quoting import identifier, literal
from fstore.api.statistics import Collector, Target, readable
from fstore.api.tags import SPLIT
from fstore.engine.database import Database
from fstore.engine.render import inline
from fstore.lineage.columns import Lineage
from fstore.lineage.findings import Finding
from fstore.plan.lineage import value_steps
from fstore.views.bound import BoundView

_DRAWING = ("hash", "md5", "random", "uuid")
_SIGMAS = 5
"""How many standard errors count as far more than chance."""
_LEAST_CHANGE = 0.2
"""Of a class's share, or of the label's standard deviation. With many rows, less than this is beyond chance too."""
_MOST_CLASSES = 20
_FEWEST_VALUES = 20
"""Rows that have no finer column than this cannot be told from their copies."""
_SAMPLED_ROWS = 20_000


class TracedRows:
    """A version's rows on its sources, computed once."""

    def __init__(self, lineage: Lineage, view: BoundView, database: Database) -> None:
        self._lineage, self._view, self._database = lineage, view, database
        self._version, self._place = view.version, view.version.definition.statement.place
        self._table = database.keep(view.sql)
        self._split = view.version.column(SPLIT)

    def split_overlap(self) -> Iterator[Finding]:
        if self._split is None or not self._is_random(self._split):
            return
        if (entity := list(self._version.tags.entity)) and (count := self._on_both_sides(entity)):
            key = entity[0] if len(entity) == 1 else f"[{listed(entity)}]"
            yield Finding(
                "split_overlap",
                None,
                f"{self._place}: {count:,} values of {listed(entity)} have rows on both sides of a random split, so a "
                f"model is measured on entities that it has seen. Split with key := {key}, or by time with order_by.",
            )
        elif count := self._copies():
            yield Finding(
                "split_overlap",
                None,
                f"{self._place}: {count:,} rows have copies on the other side of a random split, so a model is "
                "measured on rows that it has seen. Call fe_dedup before the split, and resample after it.",
            )

    def horizon_overlap(self) -> Iterator[Finding]:
        """A split by time that was made before the labels, or by hand, knows nothing of their horizon."""
        timestamp, wait = self._version.tags.timestamp, self._view.query.context.call(self._place).horizon
        if not (self._split and timestamp and wait and self._version.label) or self._is_random(self._split):
            return
        time = identifier(timestamp)
        start = f"(SELECT min({time}) FROM {self._table} WHERE {SPLIT} <> 'train')"
        reaching = f"{SPLIT} = 'train' AND {time} + INTERVAL {literal(wait)} > {start}"
        if count := self._database.count(f"SELECT 1 FROM {self._table} WHERE {reaching}"):
            yield Finding(
                "split_overlap",
                None,
                f"{self._place}: the labels of {count:,} training rows are made of events from the time of a later "
                f"side. Call fe_split with order_by := {timestamp} in the view that has fe_future, or above it.",
            )

    def _is_random(self, split: str) -> bool:
        """A column of the source counts as random, since nothing tells how it was drawn, unless it follows a time."""
        plan = self._view.plan
        steps = value_steps(plan.root, plan.places([split]))
        names = [t.name for step, outputs in steps.items() for at in outputs for t in step.outputs[at].walk()]
        if plan.copy_of(split) is None:
            return any(word in name for name in names for word in _DRAWING)
        times = (identifier(name) for name, type in self._view.columns.items() if types.is_moment(type))
        in_order = [f"max({x}) FILTER ({SPLIT} = 'train') <= min({x}) FILTER ({SPLIT} <> 'train')" for x in times]
        return not in_order or not any(self._database.rows(f"SELECT {', '.join(in_order)} FROM {self._table}")[0])

    def _on_both_sides(self, columns: list[str]) -> int:
        keys = ", ".join(map(identifier, columns))
        return self._database.count(f"SELECT 1 FROM {self._table} GROUP BY {keys} HAVING count(DISTINCT {SPLIT}) > 1")

    def _copies(self) -> int:
        """Rows of few and coarse columns are equal by chance. Then many more are equal in all but the finest."""
        columns = [name for name in self._view.columns if name != self._split]
        if not columns or not (count := self._on_both_sides(columns)):
            return 0
        distinct = f"(SELECT DISTINCT {', '.join(map(identifier, columns))} FROM {self._table})"
        counts = ", ".join(f"count(DISTINCT {identifier(name)})" for name in columns)
        [(rows, *sizes)] = self._database.rows(f"SELECT count(*), {counts} FROM {distinct}")
        finest = columns[sizes.index(max(sizes))]
        if max(sizes) == rows and not self._version.tags.is_feature(finest) and finest != self._version.label:
            return count  # it is an id
        rest = [name for name in columns if not self._made_from(name) & self._made_from(finest)]
        if not rest or max(sizes) < _FEWEST_VALUES:
            return 0
        return count if 2 * self._equal_pairs(columns) > self._equal_pairs(rest) else 0

    def _equal_pairs(self, columns: list[str]) -> int:
        groups = f"SELECT count(*) AS n FROM {self._table} GROUP BY {', '.join(map(identifier, columns))}"
        return int(self._database.rows(f"SELECT sum(n * (n - 1) // 2) FROM ({groups})")[0][0])

    def _made_from(self, name: str) -> set[object]:
        return {name, *((source.table, source.column) for source in self._lineage.sources(name, "value"))}

    def label_shift(self) -> Iterator[Finding]:
        if self._split is None or (label := self._version.label) is None:
            return
        y = identifier(label)
        [(classes,)] = self._database.rows(f"SELECT count(DISTINCT {y}) FROM {self._table}")
        if classes <= _MOST_CLASSES:
            values = f"(SELECT DISTINCT {y} AS class FROM {self._table})"
            what, x = "'the share of ' || coalesce(class::VARCHAR, 'NULL')", f"({y} IS NOT DISTINCT FROM class)::INT"
        elif types.is_numeric(self._view.columns[label]):
            values, what, x = "(SELECT 1)", "'the mean'", f"CASE WHEN isfinite({y}::DOUBLE) THEN {y}::DOUBLE END"
        else:
            return
        is_counted = f"{SPLIT} IS NOT NULL" + (f" AND {y} IS NOT NULL" if self._view.waits() else "")  # as in xy
        query = f"""
            WITH sides AS (
                SELECT {what} AS what, {SPLIT}::VARCHAR AS side, count({x}) AS n, avg({x}) AS mean, var_pop({x}) AS var
                FROM {self._table}, {values} WHERE {is_counted} GROUP BY 1, 2
            )
            SELECT what, b.side, a.n, a.mean, a.var, b.n, b.mean, b.var
            FROM sides a JOIN sides b USING (what) WHERE a.side = 'train' AND b.side <> 'train' AND a.n > 0 AND b.n > 0
            ORDER BY a.mean, what, b.side"""
        for what, side, n, mean, variance, other_n, other_mean, other_variance in self._database.rows(query):
            gap, total = abs(mean - other_mean), n + other_n
            pooled = (n * variance + other_n * other_variance + n * other_n / total * gap**2) / total
            usual = max(mean, other_mean) if classes <= _MOST_CLASSES else math.sqrt(pooled)
            if gap > _SIGMAS * math.sqrt(pooled * (1 / n + 1 / other_n)) and gap > _LEAST_CHANGE * usual:
                yield Finding(
                    "label_shift",
                    label,
                    f"{self._place}: {what} in {label} is {mean:.3g} in train and {other_mean:.3g} in {side}"
                    f"{self._path(label)}. If labels arrive late, leave out the rows that are too new to have theirs.",
                )
                return

    def too_good(self) -> Iterator[Finding]:
        if (label := self._version.label) is None:
            return
        columns = [(name, self._view.columns[name]) for name in (label, *self._version.features)]
        items = ", ".join(inline(readable(column(name), type), self._database) for name, type in columns)
        together = self._made_together()
        items += "".join(f", row({', '.join(map(identifier, names))})::VARCHAR" for names in together)
        collector = Collector([*columns, *((names[0], "VARCHAR") for names in together)], _SAMPLED_ROWS)
        for batch in self._database.batches(f"SELECT {items} FROM {self._table}"):
            collector.add(batch)
        labels, *features = collector.samples()
        target = Target(labels)
        found = set[str]()
        for names, feature in zip([*([name] for name in self._version.features), *together], features, strict=True):
            if found.isdisjoint(names) and target.score(feature).leakage:
                found.update(names)
                what = f"{listed(names, 3)} together all but give" if names[1:] else f"{names[0]} alone all but gives"
                yield Finding(
                    "too_good",
                    names[0],
                    f"{self._place}: {what} the label {label}{self._path(names[0])}. "
                    "Check that it is known before the label is, and leave it out if not.",
                )

    def _made_together(self) -> list[list[str]]:
        """The features into which one call has spread one column, as fe_onehot does a category."""
        groups: dict[int, list[str]] = {}
        for name in self._version.features:
            if (origin := self._view.origins.get(name.lower())) and len(origin.fit.inputs) == 1:
                groups.setdefault(id(origin.fit), []).append(name)
        return [names for names in groups.values() if len(names) > 1]

    def _path(self, name: str) -> str:
        sources = self._lineage.sources(name, "value")
        return f" ({listed(map(self._lineage.path, sources), 2)})" if sources else ""
