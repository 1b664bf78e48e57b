"""Stored versions as DuckDB functions, which work with no rewriting."""

import dataclasses
import warnings
from collections import Counter

import duckdb

from fstore.api import types
from fstore.api.call import Input
from fstore.api.errors import Error, Warning
from fstore.api.expression import Expression, present
from fstore.api.quoting import identifier, literal
from fstore.engine.binding import Result
from fstore.engine.database import Database, empty, errors_at
from fstore.engine.fits import Fit, Value
from fstore.engine.naming import proposed_name
from fstore.engine.render import inline
from fstore.frontend.outline import PREFIX
from fstore.state.catalog import Version
from fstore.views.applying import base_tables, without_rows
from fstore.views.bound import BoundInput, BoundView
from fstore.views.conform import blind_cast
from fstore.views.session import Session


def attach(session: Session, connection: duckdb.DuckDBPyConnection) -> None:
    """Create `"v@1"(rows)`, the same under each alias, and `"v@1:scale_x"(x)` for each fitted call."""
    target = session
    if connection is not session.database.connection:
        target = Session(session.project, session.plugins, Database({}, connection))
        target.catalog, target.versions, target.registry = session.catalog, session.versions, session.registry
    for version in session.catalog.versions():
        names = [version.ref, *(f"{version.view}@{alias}" for alias in session.catalog.aliases_of(version))]
        if (version.identity, *names) in target.names.attached:
            continue
        try:
            with target.database.resources.holding() as held, errors_at(version.ref):
                target.database.resources.hold_forever(held)
                _attach(version, names, target)
            target.names.attached.add((version.identity, *names))
        except Error as error:
            warnings.warn(f"{version.ref} is not attached: {error}", Warning, stacklevel=3)


def _attach(version: Version, names: list[str], session: Session) -> None:
    bound = without_rows(version, session)
    if any(inner.training and inner.query.reads_rows for inner in bound.tree()):
        raise Error("a view that it joins is computed in Python from its rows. Use store.apply.")
    create = f"CREATE OR REPLACE {session.database.macro_kind}"
    parameters, query = _table_macro(bound, base_tables(version, session.versions))
    for name in names:
        session.database.rows(f"{create} {identifier(name)}({', '.join(parameters)}) AS TABLE {query}")
    seen: Counter[str] = Counter()
    for fit in (fit for fit in bound.fits if fit.inputs and fit.outputs and not fit.operator.spans_rows):
        name = fit.operator.name.removeprefix(PREFIX) + (f"_{fit.values[0].label}" if len(fit.values) == 1 else "")
        seen[name.lower()] += 1
        name += f"_{seen[name.lower()]}" if seen[name.lower()] > 1 else ""
        session.database.rows(f"{create} {identifier(f'{version.ref}:{name}')}{_call_macro(fit, session.database)}")


def _table_macro(bound: BoundView, main: list[str]) -> tuple[list[str], str]:
    """One parameter for each base table, those that new rows replace first, and then those read beside them."""
    leaves = bound.leaves()
    tables = list(
        dict.fromkeys(
            [*((name, False) for name in main), *((leaf.record.base_name, leaf.secondary) for leaf in leaves)]
        )
    )
    needs = bound.needed()

    def rows(input: BoundInput) -> str | None:
        index = next((index for index, leaf in enumerate(leaves) if leaf is input), None)
        if index is None:
            return None
        table = f"SELECT * FROM query_table(__fe_table_{tables.index((input.record.base_name, input.secondary))})"
        if optional := {name: type for name, type in input.columns.items() if name not in needs[index]}:
            table = f"{table} UNION ALL BY NAME ({empty(optional)})"
        return f"SELECT {', '.join(blind_cast(name, type) for name, type in input.columns.items())} FROM ({table})"

    defaults = {
        (leaf.record.base_name, True): literal(leaf.record.name)
        for leaf in leaves
        if leaf.secondary and not leaf.record.source
    }
    required = max((at for at, table in enumerate(tables) if table not in defaults), default=-1)
    parameters = [
        f"__fe_table_{at}" + (f" := {defaults[table]}" if at > required else "") for at, table in enumerate(tables)
    ]
    return parameters, bound.over(bound.body, rows)


def _call_macro(fit: Fit, database: Database) -> str:
    """The parameters and body of one call: its inputs, then its groups' keys."""

    def parameter(index: int, type: str | None) -> Expression:
        leaf = Expression((f"__fe_x{index}",), "leaf")
        return present(leaf.cast("DOUBLE") if type == "DOUBLE" else leaf, type or types.NULL)

    count = len(fit.inputs)
    keys = tuple(parameter(count + at, key.type) for at, key in enumerate(fit.call.partition))
    call = dataclasses.replace(fit.call, partition=keys, numbered=False)
    own = dataclasses.replace(
        fit, call=call, inputs=[Input(parameter(at, x.type), x.name, call) for at, x in enumerate(fit.inputs)]
    )
    own.outputs = own.apply()
    fields = Result(
        [Value(output.value, proposed_name(own, output).name, True) for output in own.outputs], [own]
    ).fields()
    if fields is None:
        body = inline(own.outputs[0].value, database)
    else:
        pairs = (f"{identifier(name)} := {inline(value, database)}" for name, value in fields.items())
        body = f"struct_pack({', '.join(pairs)})"
    return f"({', '.join(f'__fe_x{at}' for at in range(count + len(keys)))}) AS {body}"
