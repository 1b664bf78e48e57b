"""The catalogue's records, as values."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from fstore.api.quoting import spelled_in
from fstore.api.tags import Tags
from fstore.frontend.statements import Definition, definition, statements
from fstore.state.catalog.display import html_table
from fstore.state.catalog.groups import Groups


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)


@dataclass(frozen=True)
class InputRecord:
    """Something that a view reads."""

    written: str
    """The view's own text for it."""
    name: str
    """Without quotes; for a file, its path from the project folder."""
    kind: Literal["view", "table", "file", "function", "operator"]
    secondary: bool
    """Whether it is a table operator's second or later table, as the views of `fe_history` are."""
    columns: dict[str, str]
    upstream: str | None = None
    """For a view, the identity of the version that is pinned."""
    source: dict[str, Any] | None = None
    """For a source or a file, its `path` and `options`."""
    collations: dict[str, str] = field(default_factory=dict)
    """For a table, the collation of each column that has one. New rows get it too."""
    nan_as_null: list[str] = field(default_factory=list)
    """The columns in which the view reads NaN as NULL, since a request sends NULL for it."""
    makes_rows: bool = False
    """Whether only an operator such as `fe_cutoffs` reads it, for whose result new rows stand."""

    @property
    def base_name(self) -> str:
        """The name by which it is replaced at apply."""
        return self.name.partition("@")[0].lower() if self.kind == "view" else self.name.lower()


@dataclass(frozen=True)
class CallRecord:
    """One fit of an operator. A one-column operator that is given several columns has one for each."""

    key: str
    """Where it stands in the view's text."""
    operator: str
    plugin: str
    state_version: int
    inputs: list[str]
    parameters: dict[str, Any]
    state: dict[str, Any] | None
    groups: Groups = field(default_factory=Groups)
    """For a fit per group, each group's key and state."""
    code: str | None = None
    """A digest of the plugin's code. None for a built-in operator, or if it was stored without one."""
    sql: str | None = None
    """A digest of the SQL that a plugin's operator wrote, if that was all it did."""
    outside: str | None = None
    """A digest of what else the fit read, such as a model's file."""


@dataclass(eq=False)
class Version:
    """A view's definition with all that it learned. Its number, time and profile are set as it is stored."""

    view: str
    identity: str
    """A digest of the definition, of what it pins and of the data."""
    signature: str
    """A digest of the definition alone, which tells whether it has been edited."""
    sql: str
    file: str | None
    line: int
    macros: dict[str, str]
    inputs: list[InputRecord]
    columns: dict[str, str]
    """Each output column's name and DuckDB type."""
    all_rows: bool
    calls: list[CallRecord] = field(repr=False)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """By the place of a SELECT in the text: the columns that operators' stars left out for the label's sake."""
    settings: dict[str, str] | None = None
    """DuckDB's settings that change values and were not at their defaults. None if it was stored without them."""
    functions: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    """For each Python function that it calls, the text of its file and then of those that it imports, by path."""
    number: int | None = None
    created_at: dt.datetime | None = None
    profile: bytes | None = field(default=None, repr=False)
    """Of the rows that it learned from, for monitoring."""
    digests: dict[str, str] = field(default_factory=dict, repr=False)
    """By input, a digest of the rows that it was fitted on."""

    def __repr__(self) -> str:
        return f"<Version {self.ref}>"

    def facts(self) -> dict[str, Any]:
        fitted = self.created_at and f"{self.created_at:%Y-%m-%d %H:%M:%S} UTC"
        facts = {"version": self.ref, "fitted": fitted, "features": len(self.features), "label": self.label}
        return facts | {"parameters": ", ".join(self.tags.param)}

    def _repr_html_(self) -> str:
        roles = dict.fromkeys(self.features, "feature") | ({self.label: "label"} if self.label else {})
        columns = [{"column": name, "type": type, "role": roles.get(name)} for name, type in self.columns.items()]
        return html_table([self.facts()]) + html_table(columns)

    @property
    def ref(self) -> str:
        """Such as `v@3`."""
        return self.view if self.number is None else f"{self.view}@{self.number}"

    @cached_property
    def definition(self) -> Definition:
        return parse_definition(self.sql, self.file, self.line)

    @property
    def tags(self) -> Tags:
        return self.definition.tags

    @property
    def made_rows(self) -> InputRecord | None:
        """The result of an operator such as `fe_cutoffs`, as the input that new rows replace."""
        for call in self.calls:
            if call.state and call.state.keys() == {"made_columns"}:
                return InputRecord(call.operator, call.operator, "operator", False, dict(call.state["made_columns"]))
        return None

    @property
    def applied_inputs(self) -> list[InputRecord]:
        """What it reads when it is given new rows."""
        made = self.made_rows
        return [made, *(record for record in self.inputs if not record.makes_rows)] if made else self.inputs

    @property
    def features(self) -> list[str]:
        return self.tags.features_among(self.columns)

    @property
    def label(self) -> str | None:
        return self.column(self.tags.label)

    def column(self, name: str | None) -> str | None:
        """A column as the version spells it, if it has one of that name in any case."""
        return spelled_in(self.columns, name or "")


@dataclass(frozen=True)
class Run:
    """One fit, materialisation or other piece of work on a version."""

    view: str
    version: int
    kind: str
    status: str
    """`ok`, `degraded` or `failed`. `up to date` and `skipped` are reported and not recorded."""
    started_at: dt.datetime
    finished_at: dt.datetime = field(default_factory=now)
    rows: int | None = None
    path: str | None = None
    """Its Parquet file or folder, from `.fstore`."""
    fingerprint: str | None = None
    """A digest of all that its rows depend on."""
    message: str | None = None
    id: int | None = None
    rows_computed: int | None = None
    """How many of its rows were computed, and not taken over from an earlier run."""

    @property
    def ref(self) -> str:
        return f"{self.view}@{self.version}"

    def facts(self) -> dict[str, Any]:
        return {
            "version": self.ref,
            "status": self.status,
            "rows": self.rows,
            "seconds": f"{self.seconds:.1f}",
            "message": self.message,
        }

    def _repr_html_(self) -> str:
        return html_table([self.facts()])

    @property
    def seconds(self) -> float:
        return (self.finished_at - self.started_at).total_seconds()


def parse_definition(sql: str, file: str | None = None, line: int = 1) -> Definition:
    found = definition(statements(sql, file, line)[0])
    assert found is not None
    return found
