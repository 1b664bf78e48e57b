"""What a view reads, and where its current rows are."""

import dataclasses
import os
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier, literal
from fstore.api.tables import RowMaker
from fstore.engine.database import INTERNAL, errors_at
from fstore.files import Source, is_file_name
from fstore.files.scratch import Scratch
from fstore.frontend.outline import Outliner, TableRef, table_refs
from fstore.frontend.statements import Definition
from fstore.frontend.tokens import Group, Nodes, Token, first, parse, text, written
from fstore.rows.forgotten import is_forgotten
from fstore.rows.history import History
from fstore.state.catalog import InputRecord
from fstore.values.comparing import digest
from fstore.views.helpers import create_helpers
from fstore.views.names import TABLE_FUNCTIONS, Names
from fstore.views.session import Session


def file_of(ref: TableRef, names: Names) -> str | None:
    """The path, if this names a file in a table's place."""
    if ref.kind not in ("name", "string") or names.is_view(ref.name):
        return None
    if ref.qualified:
        return name if is_file_name(name := written(ref.nodes)) and Path(name).is_file() else None
    return ref.name if is_file_name(ref.name) else None


def located(path: str, root: Path) -> str:
    """A path given outside sql/ starts at the working directory or, if only that has it, the project's."""
    here, there = Path(path).expanduser().absolute(), root / path
    exists = any(Path(here.anchor).glob(str(here.relative_to(here.anchor)))) if "*" in path else here.exists()
    return path if "://" in path else str(here if exists or not ("*" in path or there.exists()) else there)


def input_refs(definition: Definition) -> list[TableRef]:
    """Each distinct table, view and file that a definition reads."""
    outliner = Outliner()
    conditions = (outliner.expression(definition.condition(tag)) for tag in ("fit_where", "drop_training"))
    found: dict[object, TableRef] = {}
    for ref in table_refs([outliner.query(definition.body), *(node for nodes in conditions for node in nodes)]):
        reads = ref.name.startswith(("read_", "query")) or ref.name.endswith("_scan")
        if ref.kind in ("name", "string") or (ref.kind == "function" and reads):
            found.setdefault(input_key(written(ref.nodes), ref.secondary), ref)
    return list(found.values())


def refuse_stored_tables(definition: Definition, macros: Collection[str]) -> None:
    for ref in table_refs([Outliner().query(definition.body)]):
        if ref.kind == "operator" and ref.name in TABLE_FUNCTIONS and ref.name not in macros:
            raise Error(
                f"{ref.name} cannot be part of a feature view, which pins all that it reads. Select "
                "from the view itself."
            ).at(first(ref.nodes).place)


def row_makers(definition: Definition, session: Session) -> list[TableRef]:
    """The calls of operators such as `fe_cutoffs`."""
    refs = table_refs([Outliner().query(definition.body)])
    calls = [ref for ref in refs if ref.kind == "operator" and ref.name not in session.names.macros]
    return [ref for ref in calls if issubclass(session.registry.operators.get(ref.name, object), RowMaker)]


def only_making_rows(definition: Definition, session: Session) -> set[tuple[str, bool]]:
    """The `input_key` of each input that is read by an operator such as `fe_cutoffs`, and nowhere else."""
    if not (makers := row_makers(definition, session)):
        return set()
    if len(makers) > 1:
        raise Error(f"has {makers[1].name} twice, and new rows can stand for only one. Keep one.")

    def counted(nodes: Nodes) -> Counter[tuple[str, bool]]:
        return Counter(input_key(written(ref.nodes), ref.secondary) for ref in table_refs(nodes))

    query = Outliner().query(definition.body)
    within, anywhere = counted(makers), counted([query])
    for cte in reversed(query.ctes):
        if within[cte.name, False] == anywhere[cte.name, False]:
            within += counted([cte.query])
    return {key for key, count in within.items() if count == anywhere[key]}


def input_key(spelling: str, secondary: bool) -> tuple[str, bool]:
    return spelling if "'" in spelling else spelling.lower().replace('"', ""), secondary


def qualified_names(records: Sequence[InputRecord]) -> set[tuple[str, ...]]:
    """In parts and lower case, the names with a schema by which a view may refer to its tables."""
    found = set()
    for record in records:
        if record.kind == "table":
            parts = tuple(
                node.value.lower() for node in parse(record.written) if isinstance(node, Token) and node.is_name
            )
            if len(parts) == 1:
                found |= {("main", *parts), ("memory", *parts), ("memory", "main", *parts)}
            else:
                found |= {parts, parts[-2:], ("memory", *parts[-2:]), (parts[0], "main", parts[-1])}
    return found


def describe_input(ref: TableRef, definition: Definition, session: Session) -> InputRecord:
    """The record of an input, so far without its columns or its pin."""
    spelling = written(ref.nodes)
    if ref.kind == "function":
        return InputRecord(spelling, spelling, "function", ref.secondary, {})
    if session.names.means_view(ref):
        return InputRecord(spelling, ref.name, "view", ref.secondary, {})
    if path := file_of(ref, session.names):
        if definition.statement.file is None and (found := Path(located(path, session.root))).is_absolute():
            inside = session.project.root is not None and found.is_relative_to(session.root)
            path = found.relative_to(session.root).as_posix() if inside else str(found)
        return InputRecord(spelling, path, "file", ref.secondary, {}, source={"path": path, "options": {}})
    name = spelling if ref.qualified else ref.name
    source = None if name.lower() in session.names.frames else session.project.sources.get(name.lower())
    return InputRecord(
        spelling,
        name,
        "table",
        ref.secondary,
        {},
        source={"path": source.path, "options": dict(source.options)} if source else None,
    )


def source_of(record: InputRecord, session: Session) -> Source | None:
    """The file behind an input. A source is read with its pinned options, unless it has moved since."""
    if record.upstream or record.base_name in session.names.frames:
        return None
    today = session.project.sources.get(record.base_name) if record.kind == "table" else None
    if record.source is None or (today and today.path != record.source["path"]):
        return today
    name = record.name if record.kind == "table" else None
    pinned = Source(record.source["path"], record.source["options"], name)
    return (
        dataclasses.replace(pinned, secrets=today.secrets, push=today.push, history=today.history) if today else pinned
    )


def file_in_place_of(record: InputRecord, path: Path, session: Session) -> Source:
    """A file of new rows, with those options of the input's source that suit it."""
    source = source_of(record, session)
    return source.replaced_by(str(path)) if source else Source(str(path))


def current_rows(record: InputRecord, session: Session) -> str:
    """A SELECT of a base table's rows as they are now."""
    if source := source_of(record, session):
        return session.reader.select(source, record.columns or None)
    rows, index = table_rows(record, session), session.catalog.index()
    if not (hashes := index.forgotten.get(record.base_name)):
        return rows
    scratch = Scratch(session.database.connection)
    condition = is_forgotten(scratch, rows, scratch.columns(rows), hashes, index.secret)
    return f"{rows} WHERE NOT {condition}" if condition else rows


def table_rows(record: InputRecord, session: Session) -> str:
    """A SELECT of all the rows of an input that is no source, such as a frame, also the forgotten ones."""
    if record.kind == "operator":
        raise Error(f"new rows stand for those of {record.name}, and none are given.")
    if record.kind == "function":
        return f"SELECT * FROM {_from_project(record.written, session.root)}"
    create_helpers(parse(f"FROM {record.written}"), session)
    # Through a view, so that a CTE of the same name in the query around it is not read instead.
    view = f"{INTERNAL}.{identifier('table ' + record.name)}"
    try:
        with errors_at(None):
            session.database.rows(f"CREATE OR REPLACE VIEW {view} AS FROM {record.written}")
    except Error as error:
        if "does not exist" not in str(error):
            raise
        known = [
            *session.project.sources,
            *session.names.view_names(),
            *(row[0] for row in session.database.rows("SHOW TABLES")),
        ]
        near = suggest(record.name, [name for name in known if not name.startswith("__fe")])
        remedy = near if "Did you mean" in near else " List it under [sources] in fstore.toml, or register it."
        raise Error(f"there is no source, view or table named {record.name}.{remedy}") from None
    return f"SELECT * FROM {view}"


def history_of(record: InputRecord, session: Session) -> History | None:
    """The kept versions of a source's rows. There is one history, so it goes by the source's options of today."""
    pinned = source_of(record, session)
    if pinned is None or record.kind != "table" or (today := session.project.sources.get(record.base_name)) is None:
        return None
    if pinned.written_options != today.options:
        return History.of(session.reader, today, None)
    return History.of(session.reader, pinned, record.columns or None)


def fingerprints(records: Sequence[InputRecord], session: Session) -> list[str]:
    """For each input, a digest of all the current rows beneath it, and of the past ones that it is joined with."""

    @cache
    def of_version(identity: str, is_joined: bool) -> str:
        return digest(identity, [of_input(record, is_joined) for record in session.versions.pinned(identity).inputs])

    def of_input(record: InputRecord, is_joined: bool) -> str:
        if record.upstream:
            return of_version(record.upstream, is_joined or record.secondary)
        history = history_of(record, session) if is_joined else None
        current = _of_table(record, session)
        return digest(current, replaced) if history and (replaced := history.replaced) else current

    return [of_input(record, False) for record in records]


def _of_table(record: InputRecord, session: Session) -> str:
    if source := source_of(record, session):
        content = session.reader.fingerprint(source, record.columns or None)
        pinned = record.source["options"] if record.source else {}
        return content if source.options == pinned else digest(content, source.options)  # as after a move
    rows = current_rows(record, session)
    columns = session.database.describe(rows)
    # DuckDB's hash of a list or a struct takes no note of which parts are NULL and which are empty.
    nested = [f"CAST({identifier(name)} AS VARCHAR)" for name, type in columns if types.is_nested(type)]
    whole = ", ".join(["__fe_whole", *nested])
    hashed = f"SELECT hash(hash({whole}), row_number() OVER ()) AS h FROM ({rows}) AS __fe_whole"
    return digest(columns, session.database.rows(f"SELECT count(*), sum(hash(h)) FROM ({hashed})"))


def _from_project(call: str, root: Path) -> str:
    """A call of one of DuckDB's own readers, with a relative path starting at the project folder."""
    nodes = parse(call)
    group = nodes[-1]
    if call.lower().startswith("query") or not isinstance(group, Group) or not group.nodes:
        return call
    holder = group.nodes[0] if isinstance(group.nodes[0], Group) else None
    paths = holder.nodes if holder else group.nodes
    for at, node in enumerate(paths if holder else paths[:1]):
        if isinstance(node, Token) and node.kind == "string" and "://" not in node.value:
            paths[at] = dataclasses.replace(node, sql=literal(os.path.join(root, node.value)))
    return text(nodes)
