"""A project that holds one version and those that it is built on, and none of their data."""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fstore.engine.database import errors_at
from fstore.engine.fits import stored_operator
from fstore.files import Source
from fstore.files.paths import refuse_taken_folder
from fstore.project import HOME, SETTINGS
from fstore.state.catalog import Catalog, Version, promotions
from fstore.state.state import State
from fstore.views.session import Session


def write_bundle(session: Session, version: Version, folder: Path) -> list[Version]:
    """Write the project, whole or not at all, and return its versions: each after those that it reads."""
    refuse_taken_folder(folder)
    versions = session.versions.with_upstreams(version)
    notes = notes_on(versions, session)
    target = folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fstore-bundle-", dir=target.parent) as parent:
        draft = Path(parent, "project")
        with closing(State(draft / HOME)) as state:
            for inner in versions:
                _copy(inner, session.catalog, state.catalog)
        (draft / SETTINGS).write_text(_settings(version, session), encoding="utf-8")
        (draft / "README.md").write_text(_readme(versions, notes), encoding="utf-8")
        if target.exists():  # it stays, since a shell may be in it; the catalogue comes last, and makes it a bundle
            for path in sorted(draft.iterdir(), key=lambda path: path.name == HOME):
                path.rename(target / path.name)
        else:
            os.replace(draft, target)
    return versions


def notes_on(versions: list[Version], session: Session) -> list[str]:
    """What whoever ships the versions must know: which states hold training rows, and what must be supplied."""
    notes = []
    for version in versions:
        with errors_at(version.ref):
            holders = [call for call in version.calls if stored_operator(call, session.registry).holds_rows]
        notes += [f"{version.ref}: {call.operator}({', '.join(call.inputs)}) holds training rows." for call in holders]
    notes = list(dict.fromkeys(notes)) or ["No operator's state holds training rows."]
    inputs = session.versions.inputs(versions[-1])
    if beside := list(dict.fromkeys(record.name for record, secondary in inputs if secondary and not record.upstream)):
        notes.append(
            f"It looks up history in {', '.join(beside)}, whose rows are not included. Supply them under [sources] in "
            f"{SETTINGS} or as NAME=FILE, or serve from a shared online store."
        )
    return notes


def _copy(version: Version, source: Catalog, target: Catalog) -> None:
    copy = replace(version)
    target.add(copy, version.number)
    # The current definition may have newer checks than the version that it made.
    latest = source.definition(version.view) if source.current(version.view) is version else None
    target.make_current(copy, latest or version.sql)
    for alias in source.aliases_of(version):
        promotions.move(target, copy.view, alias, version.number, "promote")


def _settings(version: Version, session: Session) -> str:
    """The sources as they were pinned. Other settings belong to a machine, and may hold passwords."""
    sources = {}
    for record, _ in session.versions.inputs(version):
        if record.kind == "table" and record.source and record.base_name in session.project.sources:
            sources[record.base_name] = Source(record.source["path"], record.source["options"]).setting()
    lines = (f"{_toml(name)} = {_toml(setting)}\n" for name, setting in sources.items())
    return f"# Applying to new rows needs none of these files, other than for history.\n[sources]\n{''.join(lines)}"


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(item)}' for key, item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _readme(versions: list[Version], notes: list[str]) -> str:
    ref = versions[-1].ref
    plugins = sorted({call.plugin for version in versions for call in version.calls})
    facts = [
        f"Versions: {', '.join(version.ref for version in versions)}.",
        f"Plugins that must be installed: {', '.join(plugins) or 'none'}.",
        *notes,
        "States and profiles do hold single values, such as categories, minima and maxima.",
    ]
    return (
        f"# {ref}\n\nAn fstore project, written by `fstore bundle`. In this folder:\n\n"
        f"```console\nfstore show {ref}\nfstore apply {ref} new.csv\nfstore serve\n```\n\n"
        + "".join(f"- {fact}\n" for fact in facts)
    )
