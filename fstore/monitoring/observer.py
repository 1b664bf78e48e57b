"""Reading a view's parts, once each: whole, for the rows that it learned from, or by period."""

import os
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from fstore.api.arrays import taken
from fstore.api.errors import Error, Notice, listed
from fstore.api.expression import Expression
from fstore.api.statistics import Collector, Sample, readable
from fstore.engine.collation import collated_columns
from fstore.engine.database import errors_at
from fstore.engine.render import functions_in, inline
from fstore.files.cache import json_digest
from fstore.frontend.expressions import mentions
from fstore.frontend.tokens import Nodes, text, written
from fstore.monitoring.collecting import collected, collected_on_workers, is_sampled, sampled_on_workers
from fstore.monitoring.parquet import ParquetData, files_of
from fstore.monitoring.parts import ObservedPart, Signal, keeps_order, parts_of, row_by_row
from fstore.monitoring.samples import LARGE_ROWS, cached_extents, cached_sample
from fstore.monitoring.settings import settings_of
from fstore.plan.markers import input_name
from fstore.views.bound import BoundInput, BoundView, Swap
from fstore.views.over_arrow import computed_over_arrow, suits_arrow
from fstore.views.session import Session
from fstore.views.workers import ClusterError, bound_query

_KEY = "__fe_key"
_MOST_PERIODS = 1000
NO_PERIOD = "NULL"


@dataclass
class Observation:
    inputs: list[Sample] = field(default_factory=list)
    outputs: list[Sample] = field(default_factory=list)
    signals: list[tuple[Signal, float | None]] = field(default_factory=list)

    def add(self, part: ObservedPart, samples: list[Sample]) -> None:
        (self.outputs if part.stage == "output" else self.inputs).extend(samples[: len(part.columns)])
        self.signals += zip(part.signals, (sample.mean for sample in samples[len(part.columns) :]), strict=True)

    def staged(self) -> Iterator[tuple[str, Sample]]:
        return ((stage, x) for stage, own in (("input", self.inputs), ("output", self.outputs)) for x in own)


def _as_it_is(input: BoundInput) -> None:
    return None


@contextmanager
def observing(
    session: Session, bound: BoundView, written: str | None = None, also: Collection[str] = ()
) -> "Iterator[Observer]":
    with session.database.resources.holding(), errors_at(bound.version.definition.statement.place):
        yield Observer(session, bound, written, also)


class Observer:
    def __init__(self, session: Session, bound: BoundView, written: str | None, also: Collection[str]) -> None:
        self._session, self._database, self._bound = session, session.database, bound
        self._written, self._also, self._settings = written, also, settings_of(session.project)
        self._samples: dict[str, str] = {}
        """The table of each query's sampled rows."""
        self._files_of = cache(partial(files_of, session=session))

    def whole(self, exact_signals: bool) -> Observation:
        found = Observation()
        for part in self._parts(signals=True):
            if part.columns or part.signals:
                swap = _as_it_is if part.columns or exact_signals else self._thinned()
                found.add(part, self._read(part, swap))
        return found

    def learned(self) -> Observation:
        """Where it can, the view is run on a sample, so that a fit does not pay for applying a model to every row."""
        found, parts, condition = Observation(), self._parts(signals=False), self._bound.query.context.fit_where
        for part in parts:
            if not part.columns:
                continue
            try:
                swap = _as_it_is if part.table else self._thinned()
                if condition and (keyed := self._keyed(part, parts, condition, swap)):
                    shared = self._on_workers(part, swap, condition)
                    found.add(part, shared or self._collect(part, f"SELECT * FROM ({keyed}) WHERE {_KEY}"))
                elif part.stage == "output" and not part.table and (rows := self._computed_over_arrow(swap)):
                    found.add(part, self._collect(part, self._select(part, rows)))
                else:
                    found.add(part, self._read(part, swap))
            except (Error, duckdb.Error) as error:
                # A view that cannot run on its rows says so when it is run, and may still be applied to others.
                if part.table or isinstance(error, ClusterError):
                    raise
        return found

    def by(self, key: Nodes) -> tuple[dict[str, Observation], str]:
        """An observation for each value of an expression, and the expression's type."""
        parts = self._parts(signals=True)
        keyed = {part: self._keyed(part, parts, key) for part in parts if part.columns or part.signals}
        if not (output := keyed[parts[-1]]):
            if not any(self._binds(part, key) for part in parts):
                self._database.describe(parts[0].select({_KEY: _leaf(key)}, _as_it_is))  # DuckDB says why
            raise Error(
                f"cannot tell {written(key)} for the view's own rows, since it filters, joins or groups its input. "
                "Select the columns that it uses, and name them in @keep."
            )
        if lost := [name for part, query in keyed.items() if not query for name in part.columns]:
            warnings.warn(f"{listed(lost)} cannot be divided by {written(key)}, so are left out.", Notice, stacklevel=2)
        found: dict[str, Observation] = {}
        groups = {part: self._collect_by(part, query, key) for part, query in keyed.items() if query}
        for period in {period for collectors in groups.values() for period in collectors}:
            for part, collectors in groups.items():
                found.setdefault(period, Observation()).add(
                    part, (collectors.get(period) or self._collector(part)).samples()
                )
        return found, self._database.describe(output)[-1][1]

    def _parts(self, signals: bool) -> list[ObservedPart]:
        return parts_of(self._bound, self._session.database, self._written, self._also, signals)

    def _values(self, part: ObservedPart) -> dict[str, Expression]:
        values = [readable(value, type) for value, type in part.columns.values()]
        values += [signal.condition.fill(False).cast("DOUBLE") for signal in part.signals]
        return {f"c{at}": value for at, value in enumerate(values)}

    def _collector(self, part: ObservedPart) -> Collector:
        columns = [(name, type) for name, (_, type) in part.columns.items()]
        columns += [(signal.name, "BOOLEAN") for signal in part.signals]
        return Collector(columns, self._settings.sample_size(len(columns)))

    def _read(self, part: ObservedPart, swap: Swap) -> list[Sample]:
        files = self._files_of(part.table) if part.table else None
        if not files or not (sample := self._sample_of(part, files)):
            return self._on_workers(part, swap) or self._collect(part, part.select(self._values(part), swap))
        samples = self._collect(part, self._select(part, sample))
        if kept := self._cache_file("extents", part.table or "", files, [repr(part.columns)]):
            extents = cached_extents(files, part.columns, kept, self._database)
        else:
            extents = files.extents(part.columns, self._database)
        return [
            replace(sample, rows=files.rows, missing=missing, min=low, max=high)
            for sample, (missing, low, high) in zip(samples, extents, strict=True)
        ]

    def _select(self, part: ObservedPart, rows: str) -> str:
        return (
            f"SELECT {', '.join(inline(value, self._database) for value in self._values(part).values())} FROM ({rows})"
        )

    def _computed_over_arrow(self, swap: Swap) -> str | None:
        if not suits_arrow(self._bound):
            return None
        thinned = self._bound.swapped(swap)
        return computed_over_arrow(thinned, self._count(thinned.inputs[0].rows.sql))

    def _sample_of(self, part: ObservedPart, files: ParquetData) -> str | None:
        """A SELECT of a sample of a large file's rows. Plain SQL on the input's sample beats decoding the output."""
        if files.rows <= self._settings.sample_size(len(part.columns)):
            return None
        body = self._bound.body
        calls_python = functions_in(output.value for fit in self._bound.fits for output in fit.outputs)
        if part.stage == "output" and not calls_python:
            swap = self._thinned()
            if any(map(swap, self._bound.inputs)) and not any(input.record.secondary for input in self._bound.inputs):
                return self._bound.over(body, swap)
        return f"FROM {self._sample(part.table or '', len(part.columns), files)}"

    def _collect(self, part: ObservedPart, query: str) -> list[Sample]:
        return collected(self._database.batches(query), self._collector(part)).samples()

    def _on_workers(self, part: ObservedPart, swap: Swap, condition: Nodes = ()) -> list[Sample] | None:
        """The samples of the part's rows that meet any condition, if there are workers that can share those."""
        if not (workers := self._session.workers) or (condition and not self._binds(part, condition)):
            return None
        query = part.query(self._values(part) | ({_KEY: _leaf(condition)} if condition else {}))
        query = f"SELECT * FROM ({query}) WHERE {_KEY}" if condition else query
        view = bound_query(query, self._bound.version, part.inputs, self._bound.query.context)
        shares = workers.rows_of(view.swapped(swap))
        return collected_on_workers(shares, partial(self._collector, part)) if shares else None

    def _collect_by(self, part: ObservedPart, query: str, key: Nodes) -> dict[str, Collector]:
        found: dict[str, Collector] = {}
        period = f"coalesce({_KEY}::VARCHAR, '{NO_PERIOD}') AS {_KEY}"
        for batch in self._database.batches(f"SELECT * REPLACE ({period}) FROM ({query})"):
            for period, rows in _grouped(batch):
                if period not in found:
                    if len(found) == _MOST_PERIODS:
                        raise Error(
                            f"{written(key)} has more than {_MOST_PERIODS:,} values. Use longer periods, as in "
                            "date_trunc('month', ts)."
                        )
                    found[period] = self._collector(part)
                found[period].add(rows)
        return found

    def _sample(self, query: str, columns: int, files: ParquetData | None) -> str | None:
        """A table of a seeded sample of the query's rows, unless they are few enough to read whole."""
        if query not in self._samples:
            rows = files.rows if files else self._count(query)
            if rows <= (size := self._settings.sample_size(columns)):
                return None
            chosen = is_sampled("{}", size, rows)
            numbered = f"SELECT *, row_number() OVER () AS {_KEY} FROM ({query})"
            streamed = f"SELECT * EXCLUDE ({_KEY}) FROM ({numbered}) WHERE {chosen.format(_KEY)}"
            kept = files and self._cache_file("sample.parquet", query, files)
            cached = cached_sample(files, size, kept, self._database) if files and kept else None
            self._samples[query] = self._database.keep(cached or (files.sample(chosen) if files else streamed))
        return self._samples[query]

    def _cache_file(self, name: str, query: str, files: ParquetData, more: object = None) -> Path | None:
        """Where to keep something of a table's files, if they are large."""
        folder = self._session.state.cache
        if files.rows <= LARGE_ROWS or not folder or not os.access(folder.parent, os.W_OK):
            return None
        key = json_digest([self._bound.version.view, query == self._written, list(files.columns.items()), more])
        return folder / f"{key}-{name}"

    def _thinned(self) -> Swap:
        """Puts a sample in the place of the view's input, if that gives a sample of the view."""
        if (main := row_by_row(self._bound)) is None:
            return _as_it_is
        rows = main.rows.sql
        if rows not in self._samples and not self._files_of(rows):
            self._sample_on_workers(main)
        sample = self._sample(rows, len(main.columns), self._files_of(rows))
        return lambda input: f"SELECT * FROM {sample}" if sample and input is main else None

    def _sample_on_workers(self, input: BoundInput) -> None:
        workers, texts = self._session.workers, [name for name, type in input.columns.items() if type == "VARCHAR"]
        if not workers or collated_columns(texts, input.rows.sql, self._database):  # a collation would not come back
            return
        view = bound_query(f"FROM {input_name(0)}", self._bound.version, [input], self._bound.query.context)
        if shares := workers.rows_of(view):
            sample = sampled_on_workers(shares, self._settings.sample_size(len(input.columns)))
            self._samples[input.rows.sql] = self._database.keep(sample)

    def _keyed(self, part: ObservedPart, parts: list[ObservedPart], key: Nodes, swap: Swap = _as_it_is) -> str | None:
        """The part's values and then the key. A part that lacks the key's columns borrows it, row for row."""
        values = self._values(part)
        if self._binds(part, key):
            return part.select({**values, _KEY: _leaf(key)}, swap)
        if not keeps_order(self._bound):
            return None
        own = part.select(values, _as_it_is)
        for other in sorted(parts, key=lambda other: other.table is None):
            keys = other.select({_KEY: _leaf(key)}, _as_it_is)
            if self._binds(other, key) and self._count(keys) == self._count(own):
                return f"SELECT * FROM ({own}) POSITIONAL JOIN ({keys})"
        return None

    def _binds(self, part: ObservedPart, key: Nodes) -> bool:
        if part.stage == "output" and mentions(key) & self._redefined():
            return False
        try:
            self._database.describe(part.select({_KEY: _leaf(key)}, _as_it_is))
        except duckdb.BinderException:
            return False
        return True

    def _redefined(self) -> set[str]:
        """The names that mean one thing in the view's input and another in its output."""
        plan, inputs = self._bound.query.plan, self._bound.inputs
        given = {name.lower() for input in inputs for name in input.columns}
        copied = {name.lower(): plan.copy_of(name) for name in plan.columns if name.lower() in given}
        return {name for name, source in copied.items() if source is None or source[1].lower() != name}

    @cached_property
    def _count(self) -> Callable[[str], int]:
        return cache(self._database.count)


def _leaf(nodes: Nodes) -> Expression:
    return Expression((text(nodes),), "leaf")


def _grouped(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
    """A batch's rows by their last column."""
    keys = batch.columns[-1].dictionary_encode()
    codes = np.from_dlpack(keys.indices)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return ((key, taken(batch, rows)) for key, rows in zip(keys.dictionary.to_pylist(), groups, strict=False))
