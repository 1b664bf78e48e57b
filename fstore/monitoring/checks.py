"""Running a view's checks on a snapshot, and choosing the fallbacks."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from fstore.api.errors import Error
from fstore.api.quoting import identifier, literal
from fstore.api.tags import Tags
from fstore.engine.database import Database, errors_at
from fstore.monitoring.findings import note, spoken, subject
from fstore.monitoring.parts import made_from
from fstore.monitoring.readings import column_of, duration
from fstore.monitoring.rules import METRICS, Rule, Rules, fallback_value
from fstore.state.catalog.snapshots import Reading
from fstore.views.bound import BoundView

Failure = tuple[Reading, str]
_COMPARED = ("psi", "js", "ks", "wasserstein", "p_value", "unseen_rate")
_MOST_SAID = 5


@dataclass(frozen=True)
class Verdict:
    status: str
    """`ok`, `degraded` or `failed`."""
    message: str | None = None
    fallbacks: dict[str, str] = field(default_factory=dict)
    """The SQL to publish in the place of each of these outputs."""


def failures(
    rules: Rules, readings: Sequence[Reading], tags: Tags, reference: str, database: Database, is_whole: bool
) -> list[Failure]:
    """Unless the snapshot `is_whole`, a check is passed over if its feature is absent, as the label may be."""
    found = []
    for check in rules.checks:
        with errors_at(check.place):
            for target in check.targets:
                if is_whole and target.name and not any(target.covers(reading, tags) for reading in readings):
                    raise Error(
                        f"@check names {target.name}, which exists only between two calls. Name an input or an output."
                    )
            own = [reading for reading in readings if any(target.covers(reading, tags) for target in check.targets)]
            results = passed(check, own, database)
        found += [(r, _why(check, r, reference)) for r, ok in zip(own, results, strict=True) if not ok]
    return found


def passed(check: Rule, readings: Sequence[Reading], database: Database) -> list[bool | None]:
    # As JSON, since a table made by pyarrow would import pandas.
    shape = {name: "BIGINT" if name == "staleness" else METRICS[name] for name in ("feature", *check.metrics)}
    values = json.dumps([{name: reading.get(name) for name in shape} for reading in readings])
    items = (f"to_seconds(r.{name})" if name == "staleness" else f"r.{identifier(name)}" for name in shape)
    named = ", ".join(f"{item} AS {identifier(name)}" for item, name in zip(items, shape, strict=True))
    rows = f"SELECT unnest(from_json({literal(values)}, {literal(json.dumps([shape]))})) AS r"
    return [ok for (ok,) in database.rows(f"SELECT ({check.sql}) FROM (SELECT {named} FROM ({rows}))")]


def _why(check: Rule, reading: Reading, reference: str) -> str:
    def told(name: str) -> str:
        value, was = reading.get(name), reading.get("was", {})
        if name == "signals":
            return f"signals are {', '.join(f'{k} {spoken(v)}' for k, v in (value or {}).items()) or 'none'}"
        shown = duration(value) if name == "staleness" and value is not None else spoken(value)
        if name in was:
            return f"{name} is {shown} ({spoken(was[name])} in {reference})"
        if name in _COMPARED:
            return f"{name} is {shown} ({f'against {reference}' if was else f'{reference} has no profile of it'})"
        return f"{name} is {shown}"

    values = ", ".join(map(told, check.metrics))
    return f"{check.place}: {check.spelling} does not hold{': ' * bool(values)}{values}."


def verdict(
    failed: Sequence[Failure], rules: Rules, readings: Sequence[Reading], bound: BoundView, database: Database
) -> Verdict:
    """Mark the readings. A run is degraded if each feature that failed has a fallback, and otherwise fails."""
    if not failed:
        return Verdict("ok")
    outputs = {name.lower(): name for name in bound.columns}
    replaced = {name: [outputs[name]] if name in outputs else made_from(bound, name) for name in rules.fallbacks}

    def fallback_of(reading: Reading) -> str | None:
        own = (reading["feature"].lower(), column_of(reading["feature"]))
        made = (
            name for name, columns in replaced.items() if reading["stage"] == "output" and reading["feature"] in columns
        )
        return next((name for name in (*own, *made) if replaced.get(name)), None)

    chosen = [fallback_of(reading) for reading, _ in failed]
    status = "degraded" if all(chosen) else "failed"
    for reading, why in failed:
        note(reading, status, why)
    unmet = [failure for failure, name in zip(failed, chosen, strict=True) if not name] or failed
    said = [f"{subject(reading)}: {why}" for reading, why in unmet[:_MOST_SAID]]
    said += [f"And {len(unmet) - _MOST_SAID:,} more, which fe_snapshots() has."] * (len(unmet) > _MOST_SAID)
    if status == "failed":
        return Verdict(
            status, "\n  ".join([*said, "Nothing was published. Mend the data, or the check, or add a @fallback."])
        )
    values, by_name = {}, {r["feature"]: r for r in readings if r["stage"] == "output"}
    for name in dict.fromkeys(filter(None, chosen)):
        rule = rules.fallbacks[name]
        for output in replaced[name]:
            values[output] = fallback_value(rule, output, bound.version, database)
            note(by_name[output], status, f"It was published as {rule.spelling}.")
        said.append(f"Published with {rule.spelling} in the place of {', '.join(replaced[name])}.")
    return Verdict(status, "\n  ".join([*said, *_not_replaced(failed, values, bound)]), values)


def _not_replaced(failed: Sequence[Failure], replaced: Collection[str], bound: BoundView) -> Iterator[str]:
    """A sentence for each failed input that still has features published as computed."""
    inputs = {column_of(reading["feature"]) for reading, _ in failed if reading["stage"] == "input"}
    for input in sorted(inputs):
        if others := [output for output in made_from(bound, input) if output not in replaced]:
            yield f"Also made from {input}, and published as computed: {', '.join(others)}."
