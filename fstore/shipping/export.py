"""A version as one standalone SELECT over its sources' names."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from fstore.api.errors import Error, Notice, suggest
from fstore.api.quoting import identifier
from fstore.api.tables import TableOperator
from fstore.engine.database import Database, errors_at
from fstore.frontend.tokens import Token, parse
from fstore.plan import Step, UnsupportedError, binds_alike
from fstore.shipping.macros import inlined, pinned_macros
from fstore.shipping.postgres import values
from fstore.shipping.postgres.query import FromItem, translated
from fstore.state.catalog import InputRecord, Version
from fstore.views.applying import label_tables, without_rows
from fstore.views.bound import BoundInput, BoundView
from fstore.views.session import Session


def exported(session: Session, version: Version, dialect: str = "duckdb", features_only: bool = False) -> str:
    """The SELECT that gives what `fe_apply` would, with each source read from the table of its name.

    `features_only` leaves out the label, and with it the columns and tables that only the label needs.
    """
    dialect = {"postgresql": "postgres"}.get(dialect.lower(), dialect.lower())
    if dialect not in ("duckdb", "postgres"):
        _check_dialect(dialect)
    with errors_at(version.ref):
        for pinned in session.versions.with_upstreams(version):
            for name, files in pinned.functions.items():
                raise Error(
                    f"{name}, in {next(iter(files))}, runs in Python and has no SQL form. Write it as a macro, or use "
                    "fstore apply or fstore bundle for this view."
                )
        unread = label_tables(version, session) if features_only else frozenset()
        bound = without_rows(version, session, portable=True, unread=unread)
        outputs = [name for name in bound.columns if not (features_only and name == version.label)]
        for inner in bound.tree():
            if inner.training and inner.query.reads_rows:
                raise Error(
                    f"reads the history of {inner.version.ref}, whose SQL holds only for its present rows."
                    f"{_table_calls(inner)} Use fstore apply or fstore bundle for this view."
                )
        query = (_for_duckdb if dialect == "duckdb" else _for_postgres)(bound, outputs, session)
        heading = f"-- {' '.join(version.ref.split())} for {dialect}, written by fstore export"
        if dialect in ("duckdb", "postgres"):
            return f"{heading}\n{query}"
        query = _for_other(query, dialect)
    warnings.warn(f"The dialect {dialect} is untested. Compare its rows with fstore apply's.", Notice, stacklevel=2)
    return f"{heading}. UNTESTED: compare its rows with fstore apply's.\n{query}"


def _table_names(leaves: Sequence[BoundInput]) -> list[list[str]]:
    """Each base table's name, in parts. A file goes by its stem, unless another input has that name."""

    def short(record: InputRecord) -> str:
        return PurePosixPath(record.name).name.partition(".")[0] if record.kind == "file" else record.name

    taken = Counter(name for name, _ in {(short(leaf.record).lower(), leaf.record.name.lower()) for leaf in leaves})

    def parts(record: InputRecord) -> list[str]:
        if record.kind == "table":
            return [node.value for node in parse(record.written) if isinstance(node, Token) and node.word != "."]
        name = short(record)
        return [name if name.isidentifier() and taken[name.lower()] == 1 else record.name]

    return [parts(leaf.record) for leaf in leaves]


def _for_duckdb(bound: BoundView, outputs: list[str], session: Session) -> str:
    leaves = bound.leaves()
    swaps = {}
    for leaf, name, used in zip(leaves, _table_names(leaves), bound.needed(outputs), strict=True):
        items = (
            identifier(column) if column in used else f"CAST(NULL AS {type}) AS {identifier(column)}"
            for column, type in leaf.columns.items()
        )
        table = leaf.record.written if leaf.record.kind == "function" else ".".join(map(identifier, name))
        swaps[leaf] = None if leaf.is_unread else f"SELECT {', '.join(items)} FROM {table}"
    macros = pinned_macros(bound, session)
    if macros and not _binds_alike(bound.sql, inlined(bound.sql, macros), session.database):
        raise Error(
            "has a macro that cannot be written out in its call's place. Call it as f(x), and give its parameters "
            "names that nothing else in it has."
        )
    is_whole = len(outputs) == len(bound.columns)
    body = bound.body if is_whole else f"SELECT {', '.join(map(identifier, outputs))} FROM ({bound.body})"
    return inlined(bound.over(body, swaps.get), macros)


def _binds_alike(original: str, standalone: str, database: Database) -> bool:
    """Whether a fresh DuckDB makes of the standalone text just what the store's makes of the original."""
    with Database({}).connection as fresh:
        return binds_alike(original, database.connection, standalone, fresh)


def _for_postgres(bound: BoundView, outputs: list[str], session: Session) -> str:
    leaves, database = bound.leaves(), session.database
    names = {at: name for at, name in enumerate(bound.columns) if name in outputs}
    plan: Step | None = None
    try:
        for leaf in leaves:
            if leaf.record.kind == "function":
                raise UnsupportedError(f"{leaf.record.name} in the place of a source")
        tables = (".".join(map(values.name, parts)) for parts in _table_names(leaves))
        sources = [FromItem(table, leaf.columns) for table, leaf in zip(tables, leaves, strict=True)]
        plan = bound.plan.known_root
        return translated(plan, names, sources, database)
    except UnsupportedError as error:
        fault = error

    def fails(places: Sequence[int]) -> bool:
        try:
            return plan is None or not translated(plan, {at: names[at] for at in places}, sources, database)
        except UnsupportedError as error:
            return str(error) == str(fault)

    column = None if fails([]) else next((names[at] for at in names if fails([at])), None)
    origin = bound.origins.get((column or "").lower())
    where = f" Look at {origin.fit.call.place}." if origin else "" if column else _table_calls(bound)
    raise Error(
        f"{f'its column {column}' if column else 'it'} needs {fault}, and PostgreSQL has nothing that is sure to give "
        f"the same.{where} Change the view, or use --dialect duckdb or fstore apply."
    )


def _table_calls(bound: BoundView) -> str:
    fits = (fit for inner in bound.tree() for fit in inner.fits if isinstance(fit.operator, TableOperator))
    places = ", ".join(dict.fromkeys(fit.call.place for fit in fits))
    return f" Look at {places}." if places else ""


def _check_dialect(dialect: str) -> None:
    from sqlglot.dialects.dialect import Dialects

    known = [member.value for member in Dialects if member.value]
    if dialect not in known:
        raise Error(f"{dialect} is not a dialect.{suggest(dialect, known)}")


def _for_other(query: str, dialect: str) -> str:
    """From PostgreSQL's form, which has no stars, macros or implicit casts left to misread."""
    import sqlglot
    from sqlglot import exp

    try:
        tree = sqlglot.parse_one(query, read="postgres")
        for node in reversed(list(tree.find_all(exp.Collate))):
            node.replace(node.this)
        return tree.sql(dialect, pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except sqlglot.errors.SqlglotError as error:
        raise Error(f"sqlglot cannot write it for {dialect}: {str(error).splitlines()[0]}") from None
