"""Reading a view's `@check` and `@fallback` tags."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier
from fstore.api.tags import Tags
from fstore.engine.database import Database, errors_at, nulls
from fstore.frontend.expressions import mentions
from fstore.frontend.statements import Definition
from fstore.frontend.tags import tag_lines
from fstore.frontend.tokens import Node, name_at, parens_at, parse, split, text, word_at, written
from fstore.state.catalog import Version
from fstore.state.catalog.snapshots import COLUMNS, Reading

METRICS = {name: type for name, type in COLUMNS.items() if name != "message"}
_STAGES = ("input", "output")
_TAG = re.compile(r'((?:"[^"]*"|[^:"])+):(.+)')
_SHAPES = {"check": "age: missing_rate < 0.05", "fallback": "age: 0.0"}


@dataclass(frozen=True)
class RuleTarget:
    stage: str | None
    """None for both."""
    name: str | None
    """In lower case; None for a star."""
    excluded: frozenset[str] = frozenset()

    def covers(self, reading: Reading, tags: Tags) -> bool:
        names = {reading["feature"].lower(), reading["feature"].rpartition(".")[2].lower()}
        if self.stage not in (None, reading["stage"]):
            return False
        return self.name in names if self.name else not names & self.excluded and all(map(tags.is_feature, names))


@dataclass(frozen=True)
class Rule:
    targets: tuple[RuleTarget, ...]
    nodes: list[Node]
    """A check's condition, or a fallback's value."""
    place: str

    @property
    def sql(self) -> str:
        return text(self.nodes)

    @property
    def spelling(self) -> str:
        return written(self.nodes)

    @property
    def metrics(self) -> list[str]:
        used = mentions(self.nodes)
        return [name for name in METRICS if name in used]


@dataclass(frozen=True)
class Rules:
    checks: list[Rule]
    fallbacks: dict[str, Rule]
    """By feature, in lower case."""

    @property
    def named(self) -> set[str]:
        targets = (target for check in self.checks for target in check.targets if target.stage != "output")
        return {target.name.rpartition(".")[2] for target in targets if target.name}

    def reads(self, *metrics: str) -> bool:
        return any(name in metrics for check in self.checks for name in check.metrics)


def rules_of(definition: Definition, version: Version, database: Database) -> Rules:
    """The tags of a definition, which may be newer than the version. A mistake in one is an error."""
    checks, fallbacks = [], {}
    for tag, rule in _read(definition):
        with errors_at(rule.place):
            for target in rule.targets:
                _find(tag, target, version)
            if tag == "check":
                _test_condition(rule, database)
                checks.append(rule)
                continue
            for target in rule.targets:
                if target.name is None or target.stage == "input":
                    raise Error(f"@fallback needs a feature's name, as in: @fallback {_SHAPES[tag]}")
                if target.name in fallbacks:
                    raise Error(f"@fallback is given twice for {target.name}. Keep one.")
                fallbacks[target.name] = rule
                output = version.column(target.name)
                fallback_value(rule, output, version, database)
    return Rules(checks, fallbacks)


def check_syntax(definition: Definition, database: Database) -> None:
    """As much of `rules_of` as can be done without knowing the view's columns."""
    for tag, rule in _read(definition):
        if tag == "check":
            with errors_at(rule.place):
                _test_condition(rule, database)


def fallback_value(rule: Rule, output: str | None, version: Version, database: Database) -> str:
    """The value as SQL of the output's own type. It may use the other outputs."""
    type = version.columns[output] if output else None
    value = f"CAST(({rule.sql}) AS {type})" if type else f"({rule.sql})"
    used = {name: own for name, own in version.columns.items() if name.lower() in mentions(rule.nodes)}
    exact = f"TRY_CAST({value} AS DOUBLE) = TRY_CAST(({rule.sql}) AS DOUBLE)"
    with errors_at(rule.place):
        [(is_exact,)] = database.rows(f"SELECT {exact} FROM ({nulls(used or {'none': 'INTEGER'})})")
        if is_exact is False and type != "FLOAT":
            raise Error(
                f"@fallback {rule.spelling} does not fit {identifier(output or '')}, which is {type}. Change it."
            )
    return value


def _read(definition: Definition) -> Iterator[tuple[str, Rule]]:
    statement = definition.statement
    for line, tag, content in tag_lines(statement.comments, statement.line):
        if tag in _SHAPES:
            place = f"{statement.file}:{line}" if statement.file else f"line {line}"
            with errors_at(place):
                found = _TAG.fullmatch(content)
                head, body = (parse(found[at], statement.file, line) if found else [] for at in (1, 2))
                targets = [_target(nodes) for nodes in split(head)]
                if not body or not targets or None in targets:
                    raise Error(f"@{tag} needs a feature, a colon and then SQL, as in: @{tag} {_SHAPES[tag]}")
            yield tag, Rule(tuple(filter(None, targets)), body, place)


def _target(nodes: list[Node]) -> RuleTarget | None:
    stage = (name_at(nodes, 0) or "").lower() if word_at(nodes, 1) == "." else None
    nodes, stage = (nodes[2:], stage) if stage in _STAGES else (nodes, None)
    if word_at(nodes, 0) != "*":
        name = _name(nodes)
        return RuleTarget(stage, name) if name else None
    if len(nodes) == 1:
        return RuleTarget(stage, None)
    group = parens_at(nodes, 2)
    names = [_name(own) for own in split(group.nodes if group else nodes[2:])]
    is_sound = len(nodes) == 3 and written(nodes[1:2]).upper() == "EXCLUDE" and all(names)
    return RuleTarget(stage, None, frozenset(filter(None, names))) if is_sound else None


def _name(nodes: list[Node]) -> str | None:
    names = [name_at(own, 0) if len(own) == 1 else None for own in split(nodes, ".")]
    return ".".join(filter(None, names)).lower() if names and all(names) else None


def _find(tag: str, target: RuleTarget, version: Version) -> None:
    inputs = [(record.base_name, name) for record in version.inputs if not record.secondary for name in record.columns]
    given = [name for call in version.calls for name in call.inputs]
    known = [] if target.stage == "input" else list(version.columns)
    known += [] if target.stage == "output" else [*(name for _, name in inputs), *given]
    lowered = set(map(str.lower, (*known, *(".".join(pair) for pair in inputs))))
    for name in sorted({target.name or "", *target.excluded} - {""} - lowered):
        what = f"an {target.stage}" if target.stage else "an input or an output"
        raise Error(f"@{tag} names {name}, which is not {what} of the view.{suggest(name, known)}")


def _test_condition(rule: Rule, database: Database) -> None:
    try:
        with errors_at(None):
            [(_, type)] = database.describe(f"SELECT ({rule.sql}) FROM ({nulls(METRICS)})")
    except Error as error:
        if unknown := re.search(r'column "(.*?)" (was )?not found', str(error)):
            raise Error(f"@check uses {unknown[1]}, which a snapshot lacks.{suggest(unknown[1], METRICS)}") from None
        raise
    if type != "BOOLEAN":
        raise Error(f"@check needs a condition, but {rule.spelling} is {type}. Compare it with a limit.")
