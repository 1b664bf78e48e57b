"""The rules that every operator keeps. Each raises `FaultError` if the operator breaks it."""

import inspect
import json
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa

from fstore.api import types
from fstore.api.errors import Error
from fstore.api.quoting import literal
from fstore.engine.database import errors_at
from fstore.engine.fits import operator_errors
from fstore.testing.example import ROWS
from fstore.testing.trial import VIEW, FaultError, Trial, case, close, is_finite, same, values_of
from fstore.views.applying import on_sources, without_rows

_AWKWARD = """ "it's" {0} %s ?; -- \\é"""


def row_alone(trial: Trial) -> None:
    rows = trial.rows.take([*range(1, len(trial.rows)), 0][::-1])  # in no order that the example had
    bound = without_rows(trial.store.version(VIEW), trial.session)
    operators = [fit.operator for fit in bound.fits]
    effects = {getattr(operator, "row_effect", None) for operator in operators}
    may_drop = effects & {"filtered", "multiplied"} or any(getattr(o, "drops_rows", False) for o in operators)
    with case("given the rows in another order"):
        whole = trial.apply(rows)
        if len(whole) < len(rows) and not may_drop:
            raise FaultError(f"it keeps {len(whole)} of {len(rows)}. Set drops_rows = True, so that users are told.")
    if not _says_it_mixes(trial):
        cuts = sorted({*range(min(len(rows), 4)), len(rows) - 1, len(rows)})
        with case("given the rows one at a time"):
            pieces = (trial.apply(rows[start:end]) for start, end in zip(cuts, cuts[1:], strict=False))  # noqa: RUF007
            remedy = "Keep the rows' order and use the state alone, or set spans_rows = True."
            same(values_of(whole), [row for piece in pieces for row in values_of(piece)], remedy)


def _says_it_mixes(trial: Trial) -> bool:
    operators = (fit.operator for fit in without_rows(trial.store.version(VIEW), trial.session).fits)
    return any(operator.spans_rows or getattr(operator, "row_effect", None) == "mixed" for operator in operators)


def zero_rows(trial: Trial) -> None:
    if not trial.example.is_report:
        with case("applied to no rows"):
            result = trial.apply(trial.rows[:0])
            if len(result) or result.column_names != list(trial.store.version(VIEW).columns):
                raise FaultError(
                    f"it gives {len(result)} rows of {result.column_names}. Give none, of the same columns."
                )
    with case("fitted to no rows", may_refuse=True):
        trial.query(trial.rows[:0])


def constant_values(trial: Trial) -> None:
    for given, count in (("fitted to one row", 1), ("fitted to rows that are all the same", len(trial.rows))):
        with case(given, may_refuse=True):
            _finite(trial, trial.query(trial.rows.take([0] * count)))


def missing_values(trial: Trial) -> None:
    example, rows = trial.example, trial.rows
    nulls = trial.changed(lambda x, type: f"CAST(NULL AS {type})", "LIMIT 1")
    partly = pa.concat_tables(
        rows[:1].set_column(at, rows.schema.field(at), nulls.column(at)) for at in range(min(rows.num_columns, 8))
    )
    with case("applied to missing values", may_refuse=True):
        result = _beside_others(trial, trial.stacked(nulls, partly))
        explained = re.search("missing|null|fill", inspect.getdoc(example.operator) or "", re.IGNORECASE)
        if example.has_plain_inputs and not explained and not all(value is None for value in result[0]):
            raise FaultError(f"it gives {result[0]}. Give NULL, or say in the docstring what a missing value gives.")
    if any(pa.types.is_floating(type) or pa.types.is_integer(type) for type in rows.schema.types):
        odd = [
            trial.changed(lambda x, type, odd=odd: odd if types.is_numeric(type) else None, "LIMIT 1")  # type: ignore[misc]
            for odd in ("'nan'::DOUBLE", "'inf'::DOUBLE")
        ]
        with case("applied to NaN and infinity", may_refuse=True):
            _finite(trial, trial.apply(trial.stacked(*odd)))
        with case("fitted to rows with NaN and infinity", may_refuse=True):
            _finite(trial, trial.query(trial.stacked(rows, *odd)))
    with case("fitted to rows with missing values", may_refuse=True):
        result = values_of(_finite(trial, trial.query(trial.stacked(rows, nulls, partly))))
        if not example.is_table and _all_null(result) and not _all_null(values_of(trial.apply(rows))):
            raise FaultError("it gives only NULL. Leave missing values out of the fit.")
    with case("fitted to nothing but missing values", may_refuse=True):
        _finite(trial, trial.query(nulls.take([0] * len(rows))))


def unseen_values(trial: Trial) -> None:
    for number, words in (("1e6", "never seen" + _AWKWARD), ("-1e6", ""), ("0", "0")):

        def unseen(x: str, type: str, number: str = number, words: str = words) -> str | None:
            if types.is_list(type):
                return {"VARCHAR[]": f"[{literal(words)}]" if words else "[]::VARCHAR[]"}.get(type)
            return f"{number}::DOUBLE" if types.is_numeric(type) else literal(words) if types.is_text(type) else None

        new = trial.changed(unseen, "LIMIT 1")
        with case(f"applied to {values_of(new)[0]}", may_refuse=True):
            _beside_others(trial, new)


def awkward_names(trial: Trial) -> None:
    example, rows = trial.example, trial.rows
    if example.has_other_tables:  # those know the columns by name, so one is added instead
        renamed: Mapping[str, str] = {}
        awkward = rows.append_column(_AWKWARD.strip(), pa.array(range(len(rows))))
    else:
        renamed = {name.lower(): name + _AWKWARD for name in rows.column_names}
        awkward = rows.rename_columns(list(renamed.values()))
    with case(f"given a column named {awkward.column_names[-1]}"):
        if example.is_report:
            trial.query(awkward, renamed)
        else:
            trial.fit("kit_awkward", awkward, renamed)
            trial.sql("FROM kit_awkward")
            result = values_of(trial.apply(awkward, "kit_awkward"))
            if renamed:
                same(values_of(trial.apply(rows)), result, "Quote names with identifier().")
    if any(pa.types.is_string(type) for type in rows.schema.types):
        quoted = trial.changed(lambda x, type: f"{x} || {literal(_AWKWARD)}" if type == "VARCHAR" else None)
        with case("fitted to text with quotes and braces", may_refuse=True):
            trial.query(quoted)


def signals_and_summary(trial: Trial) -> None:
    trial.store.register(ROWS, trial.rows)
    with case("when monitored and shown"):
        for fit in on_sources(trial.store.version(VIEW), trial.session).fits:
            with operator_errors(fit.call.place):
                signals = fit.signals()
                if fit.state is not None:
                    dict(fit.operator.summary(fit.state))
            with errors_at(fit.call.place):
                query = fit.input_rows.scope.whole(fit.input_rows.select(signals))
                found = trial.session.database.arrow(query).schema if signals else ()
            for field in found:
                if not pa.types.is_boolean(field.type):
                    raise FaultError(f"its signal {field.name} is {field.type}. Give a condition.")


def inverse(trial: Trial) -> None:
    """What `invert` recovers must lead to the same outputs again, though it need not be the input."""
    if trial.example.is_table:
        return
    with case("when inverted", may_refuse=True):
        result = trial.apply(trial.rows)
        back = trial.sql(f"FROM fe_inverse({VIEW}, {trial.session.database.stage(result)})")
        if back.column_names != result.column_names and trial.example.has_plain_inputs:
            pairs = zip(values_of(result), values_of(trial.apply(back)), values_of(back), strict=True)
            kept = [(before, after) for before, after, between in pairs if None not in between]
            same([before for before, _ in kept], [after for _, after in kept], "Make invert undo apply.")


def seed_repeats(trial: Trial) -> None:
    remedy = "Draw all that is random from a parameter `seed: Seed = 0`."
    with case("fitted twice to the same rows"):
        same(values_of(trial.query(trial.rows)), values_of(trial.query(trial.rows)), remedy)
        if not trial.example.is_report:
            trial.fit("kit_again", trial.rows)
            for (name, one), (_, other) in zip(_state(trial, VIEW), _state(trial, "kit_again"), strict=True):
                if not close(one, other):
                    raise FaultError(f"it learns another {name}. {remedy}")


def state_survives(trial: Trial) -> None:
    remedy = "Return all that fit learns as its state, and change nothing in apply."
    with case("read back from storage, after a fit to other rows"):
        trial.fit("kit_stored", trial.rows)
        before = values_of(trial.apply(trial.rows, "kit_stored"))
        other = trial.changed(
            lambda x, type: f"{x} / 2 + 1" if types.is_numeric(type) else f"{x} || 's'" if type == "VARCHAR" else None
        )
        with suppress(Error):
            trial.query(other)
        with closing(Trial(trial.example, trial.folder, trial.session.registry)) as later:
            later.sql(trial.example.setup)
            same(before, values_of(later.apply(trial.rows, "kit_stored")), remedy)


def _beside_others(trial: Trial, new: pa.Table) -> list[tuple[Any, ...]]:
    """Apply to new rows ahead of the example's, whose results they must not change. Returns all the results."""
    result = values_of(_finite(trial, trial.apply(trial.stacked(new, trial.rows))))
    if not trial.example.is_report and not _says_it_mixes(trial):
        usual = values_of(trial.apply(trial.rows))
        same(usual, result[max(len(result) - len(usual), 0) :], "That is for another row of the same batch.")
    return result


def _finite(trial: Trial, result: pa.Table) -> pa.Table:
    """A table operator may pass on the NaN that it is given."""
    if not trial.example.is_table and not is_finite(values_of(result)):
        raise FaultError("it gives NaN or infinity. Give NULL where there is no answer.")
    return result


def _all_null(rows: list[tuple[Any, ...]]) -> bool:
    return all(value is None for row in rows for value in row)


def _state(trial: Trial, view: str) -> list[tuple[str, Any]]:
    return [
        (name, json.loads(value)) for name, value in values_of(trial.sql(f"SELECT name, value FROM fe_state({view})"))
    ]


FOR_ALL = (seed_repeats, zero_rows, constant_values, missing_values, unseen_values, awkward_names)
FOR_VIEWS = (row_alone, signals_and_summary, inverse, state_survives)
"""These need a stored version, which a report cannot have."""
