"""One fit of an operator: learning or loading its state, and the expressions that follow from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from fstore.api.call import Call, ColumnRef, Input
from fstore.api.columns import Column, Columns, Rows
from fstore.api.errors import Error, NoValuesError, listed
from fstore.api.expression import Expression, column, expression
from fstore.api.memory import without_collecting
from fstore.api.operators import MOST_COLUMNS, ColumnOperator, Output, Outputs, state_fields
from fstore.api.tables import Table
from fstore.engine.batches import GroupNumbers, chosen, gathered, in_batches, members, value_of
from fstore.engine.database import errors_at
from fstore.engine.groups import by_group, group_number
from fstore.engine.learning_rows import LearningRows
from fstore.engine.registry import OperatorClass, Registry, code_of, is_built_in
from fstore.engine.render import plain_sql, rebuilt, spell
from fstore.engine.scans import Condition, Scan, Scans, Unanswered
from fstore.engine.scope import InputRows
from fstore.frontend.tokens import Node
from fstore.state.catalog import CallRecord, Version, plain
from fstore.state.catalog.groups import Groups
from fstore.values.comparing import digest

_MOST_WAITING = 1000
"""Once this many groups wait for a scan, the others would most likely only ask for the same."""
_MOST_COMPARED_GROUPS = 1000


class Origin(NamedTuple):
    """Which output of which fit a column is."""

    fit: Fit
    output: int


class Value(NamedTuple):
    """A column on its way into or out of a call."""

    expression: Expression
    label: str
    named: bool
    """Whether `label` is a column's name, and not just the author's text."""
    origin: Origin | None = None


@dataclass(eq=False)
class Fit:
    key: str
    operator: Any
    constants: dict[str, Any]
    call: Call
    input_rows: InputRows
    """Every row that reaches the call."""
    values: list[Value] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    partition_names: list[str] = field(default_factory=list)
    filters: list[Node] = field(default_factory=list)
    """The author's conditions on the rows that it learns from."""
    state: Any = None
    groups: Groups = field(default_factory=Groups)
    outdated: CallRecord | None = None
    """The stored call, if its states need the operator's `upgrade`."""
    outputs: list[Output] = field(default_factory=list)
    table: Table | None = None
    """For a table operator, its first table."""
    result: str = ""
    """For a table operator, the SELECT that it returned."""

    def column_parameters(self) -> list[ColumnRef]:
        """The columns that the call's named arguments give, such as its target."""
        found = []
        for value in vars(self.operator).values():
            items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]
            found += [item for item in items if isinstance(item, ColumnRef)]
        return found

    @property
    def argument(self) -> Input | list[Input]:
        return self.inputs[0] if isinstance(self.operator, ColumnOperator) else self.inputs

    def learn(self, scans: Scans, condition: Condition) -> tuple[Any, Groups | None]:
        """The overall state, and each group's."""
        with operator_errors(self.call.place):
            state = self.fitted_to(LearningRows(scans.scan(condition)))
            if not self.call.partition or self.operator.partition != "fit":
                return state, None
            groups = self._learn_groups(scans.scan(condition, self.call.partition))
            return self.operator.for_unseen_group(state), groups

    def fitted_to(self, rows: Rows) -> Any:
        argument = self.argument
        return self.operator.fit(Columns(argument, rows) if isinstance(argument, list) else Column(argument, rows))

    def _learn_groups(self, scan: Scan) -> Groups:
        """A group with no values is left to the overall state."""

        def attempt(batch: GroupNumbers) -> Any:
            try:
                return self.fitted_to(LearningRows(scan, batch))
            except (NoValuesError, Unanswered) as stop:
                return type(stop)

        if not scan.answers and not scan.scans.eager:
            attempt(0)  # it asks for its statistics, so the scan that finds the groups has those too
        groups, keys = scan.groups(self.inputs[0])
        states, waiting = [], 0
        with without_collecting():
            for batch, state in in_batches(attempt, groups, self.operator.groups_at_once):
                if state is Unanswered:
                    waiting += 1
                    if waiting == _MOST_WAITING:
                        break
                elif state is not NoValuesError:
                    states.append((batch, state_fields(state)))
        if waiting:
            raise Unanswered
        if not states:
            return Groups()
        fitted = np.sort(members([batch for batch, _ in states]), kind="stable")  # quick, as each batch is in order
        fields = {name: gathered([(batch, state[name]) for batch, state in states]) for name in states[0][1]}
        return Groups([chosen(key, fitted) for key in keys], fields)

    def group_state(self, fields: dict[str, Any]) -> Any:
        """The state of a group, from its stored fields."""
        return revived(self.outdated, type(self.operator), fields) if self.outdated else type(self.state)(**fields)

    def per_group(
        self, build: Callable[[Any], Sequence[Expression]], partition: Sequence[Expression]
    ) -> list[Expression]:
        """The expressions that `build` makes of each row's own group's state."""
        overall = list(build(self.state))
        if not self.groups:
            return overall

        def variant(batch: GroupNumbers) -> Sequence[Expression]:
            return build(self.group_state({name: value_of(own, batch) for name, own in self.groups.fields.items()}))

        at_once = self.operator.groups_at_once and not self.outdated
        number = group_number(partition, self.groups.keys)
        with without_collecting():
            variants = list(in_batches(variant, np.arange(len(self.groups)), at_once))
            if any(len(own) != len(overall) for _, own in variants):
                raise Error("gives other columns for some groups than for others, so it cannot be fitted per group.")
            return [
                by_group(number, [(batch, own[at]) for batch, own in variants], value)
                for at, value in enumerate(overall)
            ]

    def apply(self) -> list[Output]:
        with operator_errors(self.call.place):
            outputs = _listed(self.operator.apply(self.argument, self.state))
            if len(outputs) > MOST_COLUMNS:
                raise Error(f"would give {len(outputs):,} columns, and the limit is {MOST_COLUMNS:,}. Ask for fewer.")
            if not self.groups:
                return outputs
            values = self.per_group(
                lambda state: [output.value for output in _listed(self.operator.apply(self.argument, state))],
                self.call.partition,
            )
            return [dataclasses.replace(output, value=value) for output, value in zip(outputs, values, strict=True)]

    def applies_as_trained(self) -> bool:
        """Whether new rows get the very expressions that the training rows got. False where that is hard to tell."""
        if not self.inputs or self.column_parameters() or self.operator.spans_rows or self.operator.trains_otherwise:
            return False
        if is_built_in(type(self.operator).__module__):  # a test holds these to what they declare
            return True
        call = dataclasses.replace(self.call, training=False, learned=expression(True))
        applied = dataclasses.replace(self, call=call, inputs=[Input(x, x.name, call) for x in self.inputs])
        return applied.apply() == self.outputs

    def sql_digest(self) -> str | None:
        """Of the SQL that a column call writes, in training and at apply. None if it runs Python, or is too large."""
        if not self.inputs or len(self.groups) > _MOST_COMPARED_GROUPS:
            return None
        written = []
        for training in (True, False):
            call = dataclasses.replace(
                self.call, training=training, learned=column("learned", "BOOLEAN"), numbered=True
            )
            inputs = [Input(column(f"x{at}", x.type), x.name, call) for at, x in enumerate(self.inputs)]
            try:
                for output in dataclasses.replace(self, call=call, inputs=inputs).apply():
                    text = spell(rebuilt(output.value, plain_sql, {}), lambda node: None)
                    written.append((text, output.suffix, output.input, output.sparse_width))
            except Error:
                return None
        return digest(written, getattr(self.operator, "accepts", None))

    def signals(self) -> dict[str, Expression]:
        """The operator's monitored conditions, to be selected from `input_rows`."""
        if not self.inputs:
            return {}
        names = list(self.operator.signals(self.argument, self.state))
        values = self.per_group(
            lambda state: [self.operator.signals(self.argument, state).get(name, expression(False)) for name in names],
            self.call.partition,
        )
        return dict(zip(names, values, strict=True))


class FittedCalls:
    """The states of one query or view: taken from stored records, or recorded as they are learned."""

    def __init__(self, registry: Callable[[], Registry], version: Version | None = None) -> None:
        self._registry = registry
        self.is_stored = version is not None
        self.records = {record.key: record for record in version.calls} if version else {}
        self.skipped = dict(version.skipped) if version else {}
        self._by_operator = {record.operator: record for record in self.records.values()}

    def constants(self, key: str) -> dict[str, Any] | None:
        """A stored call's parameters. They, not today's defaults, are what it was fitted with."""
        record = self.records.get(f"{key}#0") if self.is_stored else None
        return record.parameters if record else None

    def operator(self, name: str) -> OperatorClass:
        record = self._by_operator.get(name)
        return stored_operator(record, self._registry()) if record else self._registry().find(name)

    def keep(self, fit: Fit, names: list[str], state: Any, groups: Groups | None = None) -> None:
        operator = fit.operator
        with errors_at(fit.call.place):
            if state is not None and type(state) is not operator.state_class():
                raise Error(
                    f"fit returned a {type(state).__name__}. Return a dataclass, and name it in "
                    "the base class's brackets."
                )
            self.records[fit.key] = CallRecord(
                fit.key,
                operator.name,
                self._registry().plugins[operator.name],
                operator.state_version,
                names,
                plain.normalised(fit.constants),
                plain.normalised(state and state_fields(state)),
                Groups.read(plain.normalised(groups.stored())) if groups else Groups(),
                outside=outside_of(type(operator), fit.constants, fit.call.root),
            )

    def restore(self, fit: Fit, names: list[str]) -> None:
        record = self.records.get(fit.key)
        with errors_at(fit.call.place):
            if record is None or record.inputs != names:
                was = f"was fitted to {listed(record.inputs)}" if record else "was not fitted to this input"
                raise Error(f"{was}, and is now given {listed(names)}. Give the columns the types they had, or refit.")
            fit.state = revived(record, type(fit.operator), record.state)
            fit.groups = record.groups
            fit.outdated = None if record.state_version == fit.operator.state_version else record
            if (code := code_of(type(fit.operator))) is None:
                return
            if record.code is None:  # it has just been fitted, or was stored before digests were
                self.records[fit.key] = dataclasses.replace(record, code=code, sql=fit.sql_digest())
            elif record.code != code and (record.sql is None or record.sql != fit.sql_digest()):
                raise Error(
                    f"the code of {record.operator}, in the plugin {record.plugin}, has changed since this version "
                    "was fitted, and may give other values. Install the release that fitted it, or run fstore fit."
                )


def outside_of(operator: OperatorClass, parameters: Mapping[str, Any], root: Path) -> str | None:
    """A digest of what a call reads at fit, beside its rows."""
    found = operator.outside(parameters, root)
    return None if found is None else digest(found)


def stored_operator(record: CallRecord, registry: Registry) -> OperatorClass:
    if (operator := registry.as_fitted(record.operator, record.plugin)) is None:
        problems = "".join(f" {problem}" for problem in registry.problems)
        raise Error(
            f"{record.operator} was fitted by the plugin {record.plugin}, which is not loaded. Install it.{problems}"
        )
    return operator


def revived(record: CallRecord, operator: OperatorClass, fields: dict[str, Any] | None) -> Any:
    """Stored fields as the operator's state."""
    if record.state_version != operator.state_version:
        older = record.state_version < operator.state_version
        fields = operator.upgrade(dict(fields or {}), record.state_version) if older else None
        if fields is None:
            raise Error(
                f"the stored state of {record.operator} has version {record.state_version}, but the plugin "
                f"{record.plugin} reads version {operator.state_version}. Install the release that fitted it, or refit."
            )
    state_class = operator.state_class()
    try:
        return None if fields is None or state_class is None else state_class(**fields)
    except TypeError as error:
        raise Error(
            f"the stored state of {record.operator} does not suit the plugin {record.plugin} as it is now ({error}). "
            "Install the release that fitted it, or refit after raising its state_version."
        ) from None


@contextmanager
def operator_errors(place: str) -> Iterator[None]:
    """Name the call in whatever its operator, or a library beneath it, raises."""
    with errors_at(place):
        try:
            yield
        except (Error, duckdb.Error, RecursionError):
            raise
        except Exception as error:
            raise Error(f"failed with {type(error).__name__}: {error}") from error


def _listed(outputs: Outputs) -> list[Output]:
    if isinstance(outputs, Expression):
        return [Output(outputs)]
    return (
        [Output(value, suffix) for suffix, value in outputs.items()] if isinstance(outputs, Mapping) else list(outputs)
    )
