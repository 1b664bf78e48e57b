"""Running the rules on an operator."""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from fstore.api.errors import Warning
from fstore.engine.registry import OperatorClass, Registry
from fstore.store import connect
from fstore.testing import rules
from fstore.testing.example import taken_apart
from fstore.testing.trial import VIEW, FaultError, Trial, case, same, values_of


def check_operator(operator: OperatorClass, example: str | None = None, *, plugins: Sequence[object] = ()) -> None:
    """Raise an `AssertionError` that lists each rule of the contract that an operator class breaks.

    The rules are tried on the call and the rows in the operator's `example`. Pass another to try other parameters or
    more rows, and in `plugins` any other operators that it uses and that are not installed.
    """
    __tracebackhide__ = True
    with warnings.catch_warnings(), tempfile.TemporaryDirectory(prefix="fstore-kit-") as folder:
        warnings.simplefilter("ignore", Warning)
        with connect(plugins=[*plugins, operator]) as store:
            registry = store._session.registry
        faults = list(_declaration(operator, example, registry)) or list(
            _behaviour(operator, example or operator.example, Path(folder), registry)
        )
    if faults:
        name = getattr(operator, "name", operator)
        raise AssertionError("\n".join((f"{name} breaks the operator contract:", *(f"- {f}" for f in faults))))


def _declaration(operator: OperatorClass, example: str | None, registry: Registry) -> Iterator[str]:
    if not any(operator is known for known in registry.operators.values()):
        yield f"declaration: {registry.problems[-1] if registry.problems else 'pass the class of an operator.'}"
        return
    if not operator.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        yield "declaration: it is not frozen. Put @dataclass(frozen=True) above it."
    if (operator.__doc__ or f"{operator.__name__}(").startswith(f"{operator.__name__}("):  # a dataclass's default
        yield "declaration: it has no docstring, which `fstore operators` prints."
    if not (example or operator.example):
        yield "declaration: it has no example. Give it a query that runs as it is."


def _behaviour(operator: OperatorClass, script: str, folder: Path, registry: Registry) -> Iterator[str]:
    try:
        with case("as written"):
            example = taken_apart(operator, script)
        with closing(Trial(example, folder, registry)) as trial:
            if not _prepare(trial):
                return
            for rule in (*rules.FOR_ALL, *(() if example.is_report else rules.FOR_VIEWS)):
                try:
                    rule(trial)
                except FaultError as fault:
                    yield f"{rule.__name__.replace('_', ' ')}: {fault}"
    except FaultError as fault:
        yield f"example: {fault}"


def _prepare(trial: Trial) -> bool:
    """Run the example and store its call as a view. Returns whether there are rows to vary."""
    example = trial.example
    with case("as written"):
        trial.sql(example.setup)
        result = trial.sql(example.statement)
    if example.is_table and (trial.session.names.is_view(example.source.strip("'\"")) or example.is_for_training):
        with case("run twice"):  # no other rows can take the place of those that it reads
            same(values_of(result), values_of(trial.sql(example.statement)), "Give the same rows each time.")
        return False
    with case(f"run as{example.query()}"):
        trial.load_rows()
        if not len(trial.rows):
            raise FaultError("it has no rows. Give it some.")
        if not example.is_report:
            trial.fit(VIEW, trial.rows)
        trial.apply(trial.rows)
    return True
