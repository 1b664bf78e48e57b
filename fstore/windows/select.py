"""A window view's SELECT in three parts: its events, the aggregates over them, and the features made of those."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier
from fstore.api.tags import Tags
from fstore.frontend.calls import CallFinder, call_end, has_window
from fstore.frontend.expressions import Item, has_word, item, mentions, reference
from fstore.frontend.outline import PREFIX, Query, Select, arguments
from fstore.frontend.tokens import (
    Group,
    Node,
    Nodes,
    canonical,
    first,
    function_at,
    functions,
    parens_at,
    parse,
    spliced,
    split,
    text,
    word_at,
    written,
)
from fstore.windows.functions import AS_OF, EWM, LAG, SECOND_PARAMETER, USAGE
from fstore.windows.patterns import written_out

TIMESTAMP, CREATED = "__fe_timestamp", "__fe_created"
"""The events' columns for the view's `@timestamp` and `@created`."""
MOMENT = "__fe_as_of"
"""The column that stands for `fe_as_of()`."""
_IN_THE_JOINING_VIEW = "Do that in the view that joins it."
_UNLISTED = ("percentile_cont", "percentile_disc")
"""Aggregates that DuckDB's parser knows and its catalogue does not."""
_SORT_WORDS = ("ASC", "DESC", "NULLS")


@dataclass(frozen=True)
class AggregateCall:
    """An aggregate, as SQL over the events' columns."""

    name: str
    function: str
    arguments: tuple[str, ...]
    """Columns of the events, and constants."""
    is_distinct: bool = False
    order: tuple[str, ...] = ()
    within_group: tuple[str, ...] = ()
    filter: str | None = None

    def sql(self, then_by: Sequence[str] = ()) -> str:
        """`then_by` orders the events that the author's own ORDER BY leaves tied."""
        order = [*self.order, *then_by]
        inside = f"{'DISTINCT ' if self.is_distinct else ''}{', '.join(self.arguments)}"
        call = f"{self.function}({inside} ORDER BY {', '.join(order)})" if order else f"{self.function}({inside})"
        if self.within_group:
            call += f" WITHIN GROUP (ORDER BY {', '.join(self.within_group)})"
        return f"{call} FILTER (WHERE {self.filter})" if self.filter else call


@dataclass(frozen=True)
class SelectItem:
    name: str
    sql: str | None
    """Over the key, earlier items, and the aggregates by `value_name`. None for a column of the key."""


@dataclass(frozen=True)
class WindowSelect:
    events: Query
    """Gives the key, the times and the aggregates' arguments. It treats each row by itself, if its FROM does."""
    arguments: list[str]
    """The events' columns that the aggregates read."""
    calls: list[AggregateCall]
    items: list[SelectItem]
    spellings: dict[str, str]
    """What the author wrote, for each name that was made up."""

    @property
    def reads_the_time(self) -> bool:
        """Whether a feature calls `fe_as_of()`, and so changes while its window's events stay the same."""
        return MOMENT in self.spellings

    def in_authors_words(self, message: str) -> str:
        return re.sub(r"__fe_\w+", lambda name: self.spellings.get(name[0], name[0]), message)


def value_name(call: int) -> str:
    return f"__fe_value_{call}"


def split_select(
    query: Query,
    tags: Tags,
    renamed: Sequence[str],
    finder: CallFinder,
    names_of: Callable[[Query], list[str]],
    find_operator: Callable[[str], object],
) -> WindowSelect:
    """`renamed` has the names of `CREATE VIEW v(a, b)`, and `names_of` gives those of a query's columns."""
    _check_tags(tags)
    finder = _with_own_functions(finder)
    query, select = _outermost(query, tags)
    listed = select.clauses.get("SELECT") or parse("*")
    entries = [item(nodes) for nodes in split(listed[word_at(listed, 0) in ("DISTINCT", "ALL") :]) if nodes]
    _refuse_clauses(select, listed)

    def names_in_from(nodes: list[Node]) -> list[str]:
        clauses = (
            {"SELECT": nodes} | {"FROM": select.clauses["FROM"]} if "FROM" in select.clauses else {"SELECT": nodes}
        )
        return names_of(replace(query, body=[replace(select, clauses=clauses)]))

    entries = [one for entry in entries for one in written_out(entry, names_in_from)]
    names = [*renamed, *map(_name, entries[len(renamed) :])][: len(entries)]
    keys = _key_items(names, entries, tags, finder)
    _check_groups(select.clauses.get("GROUP BY", []), entries, keys, finder)

    splitter = _Splitter(finder, find_operator)
    items = [
        SelectItem(name, None if entry in keys else splitter.feature(entry))
        for name, entry in zip(names, entries, strict=True)
    ]
    if not splitter.calls:
        raise Error("a window view needs an aggregate, such as count(*) AS n.")
    columns = {name: entry.nodes for name, entry in zip(names, entries, strict=True) if entry in keys}
    for column, tagged in ((TIMESTAMP, tags.timestamp), (CREATED, tags.created)):
        if tagged:
            columns[column] = parse(identifier(tagged))
    columns |= splitter.columns
    clauses = {keyword: nodes for keyword, nodes in select.clauses.items() if keyword in ("FROM", "WHERE")}
    clauses["SELECT"] = [node for name, nodes in columns.items() for node in (*nodes, *_alias(name))]
    events = replace(query, body=[replace(select, clauses=clauses)])
    spellings = splitter.spellings | {
        name: written(nodes) for name, nodes in columns.items() if name.startswith("__fe_")
    }
    return WindowSelect(events, list(splitter.columns), splitter.calls, items, spellings)


def _with_own_functions(finder: CallFinder) -> CallFinder:
    """A finder to which fe_lag and fe_ewm are aggregates, unless the project has macros of those names."""
    own = {name for name in (LAG, EWM, AS_OF) if not finder.is_macro(name)}
    return replace(
        finder,
        is_macro=lambda name: name in own or finder.is_macro(name),
        is_aggregate=lambda name: name in own or name in _UNLISTED or finder.is_aggregate(name),
    )


def _check_tags(tags: Tags) -> None:
    if tags.window and tags.horizon:
        raise Error("a view cannot have both @window, for features, and @horizon, for labels. Write two views.")
    if not tags.timestamp:
        raise Error(f"@{'window' if tags.window else 'horizon'} needs a @timestamp that says when each event happened.")
    if tags.horizon and tags.created:
        raise Error("a view with @horizon cannot have @created. Say how late its events can be with @delay.")
    if tags.ttl:
        raise Error("a window view cannot have @ttl, since its events leave the window by themselves.")
    if tags.fallback or tags.label:
        tag = "@label" if tags.label else "@fallback"
        raise Error(f"a window view cannot have {tag}. Put it on the view that joins this one.")
    if len(tags.windows) < len(tags.window or tags.horizon):
        raise Error(f"@{'window' if tags.window else 'horizon'} has the same window twice. Keep one.")


def _alias(name: str) -> list[Node]:
    return parse(f" AS {identifier(name)},")


def _outermost(query: Query, tags: Tags) -> tuple[Query, Select]:
    head = query.body[0] if len(query.body) == 1 else None
    if isinstance(head, Group) and not query.ctes and head.nodes and isinstance(head.nodes[0], Query):
        return _outermost(head.nodes[0], tags)
    if not isinstance(head, Select) or (tags.entity and "GROUP BY" not in head.clauses):
        raise Error("a window view must be one SELECT that ends in GROUP BY and the columns of its @entity.")
    return query, head


def _refuse_clauses(select: Select, listed: Nodes) -> None:
    for keyword in ("HAVING", "QUALIFY", "LIMIT", "WINDOW", "USING SAMPLE"):
        if keyword in select.clauses:
            raise Error(f"a window view cannot have {keyword}. {_IN_THE_JOINING_VIEW}")
    if word_at(listed, 1) == "ON":
        raise Error(f"a window view cannot have DISTINCT ON. {_IN_THE_JOINING_VIEW}")


def _name(entry: Item) -> str:
    if name := entry.alias or reference(entry.nodes):
        return name
    raise Error(f"{written(entry.nodes)} needs a name, to which each window's is added. Write AS and a name.")


def _key_items(names: Sequence[str], entries: Sequence[Item], tags: Tags, finder: CallFinder) -> list[Item]:
    by_name: dict[str, Item] = {}
    for name, entry in zip(names, entries, strict=True):
        if by_name.setdefault(name.lower(), entry) is not entry:
            raise Error(f"two columns are named {name}. Rename one.")
    for name in tags.entity:
        if name.lower() not in by_name:
            raise Error(f"@entity names {name}, which the view does not select.{suggest(name, names)}")
        if finder.has_aggregate(by_name[name.lower()].nodes):
            raise Error(f"@entity names {name}, which is an aggregate. Name the columns of GROUP BY.")
    return [by_name[name.lower()] for name in tags.entity]


def _check_groups(group_by: Nodes, entries: Sequence[Item], keys: Sequence[Item], finder: CallFinder) -> None:
    """Raise unless the SELECT groups by exactly the key."""
    if [node.word for node in group_by] in (["ALL"], ["*"]):
        groups = _groups_of_all(entries, finder)
    else:
        inner = parens_at(group_by, 0) if len(group_by) == 1 else None
        groups = [_group(nodes, entries, keys) for nodes in split(inner.nodes if inner else group_by)]
    for group in groups:
        if group not in keys:
            raise Error(
                f"groups by {written(group.nodes)}, which is not in its @entity. A window view groups by exactly "
                "its key: add it to @entity, or use an aggregate with FILTER (WHERE ...)."
            )
    for key in keys:
        if key not in groups:
            raise Error(f"{written(key.nodes)} is in the @entity, so it must be in GROUP BY.")


def _groups_of_all(entries: Sequence[Item], finder: CallFinder) -> list[Item]:
    groups, aggregated = [], set[str]()
    for entry in entries:
        if finder.has_aggregate(entry.nodes) or mentions(entry.nodes) & aggregated:
            aggregated.add((entry.alias or "").lower())
        elif not _is_constant(entry.nodes):
            groups.append(entry)
    return groups


def _group(nodes: list[Node], entries: Sequence[Item], keys: Sequence[Item]) -> Item:
    """The select item that an entry of GROUP BY means, or else the entry by itself."""
    if (spelt := written(nodes)).isdigit() and 0 < int(spelt) <= len(entries):
        return entries[int(spelt) - 1]
    name = (reference(nodes) or "").lower()
    for key in keys:
        if spelt.lower() == written(key.nodes).lower() or (name and name == (reference(key.nodes) or "").lower()):
            return key
        # With lower(card) AS card, GROUP BY card means the column, and not the alias.
        if name and name == (key.alias or "").lower() and name not in mentions(key.nodes, qualified=True):
            return key
    return Item(nodes, None)


def _is_constant(nodes: Nodes) -> bool:
    return mentions(nodes, qualified=True) <= {"null", "true", "false"}


class _Splitter:
    """Takes the aggregates out of the select list, and their arguments out of the aggregates."""

    def __init__(self, finder: CallFinder, find_operator: Callable[[str], object]) -> None:
        self._finder, self._find_operator = finder, find_operator
        self.spellings: dict[str, str] = {}
        self._names: dict[tuple[str, ...], str] = {}
        self.columns: dict[str, list[Node]] = {}
        self.calls: list[AggregateCall] = []

    def feature(self, entry: Item) -> str:
        # An operator's OVER (PARTITION BY ...) is no SQL window.
        if has_window(replace(self._finder, found={}).find(entry.nodes, "row")):
            raise Error(
                f"a window view cannot have an SQL window, as in {written(entry.nodes)}. Over the events, put it "
                "in a subquery. Over the aggregates, put it in the view that joins this one."
            )
        nodes = self._without_aggregates(entry.nodes)
        if self._finder.has_calls(nodes):
            for name in functions(nodes):
                if name.startswith(PREFIX) and not self._finder.is_macro(name):
                    self._find_operator(name)  # which raises if there is none
            raise Error(
                f"{written(entry.nodes)} has an operator over the aggregates, which differ at each time. "
                f"{_IN_THE_JOINING_VIEW}"
            ).at(first(entry.nodes).place)
        if has_word(nodes, "SELECT") or any(function_at(nodes, at) == "unnest" for at in range(len(nodes))):
            raise Error(
                f"{written(entry.nodes)} has a subquery or UNNEST beside the aggregates. {_IN_THE_JOINING_VIEW}"
            )
        return text(nodes)

    def _without_aggregates(self, nodes: Nodes) -> list[Node]:
        result: list[Node] = []
        at = 0
        while at < len(nodes):
            node, name = nodes[at], function_at(nodes, at)
            if name and self._finder.is_aggregate(name):
                if word_at(nodes, at - 1) == ".":
                    raise Error(f"a window view needs {name} written as {name}(x), with no dot before it.")
                end = call_end(nodes, at)
                result.append(spliced(nodes[at:end], self._value(name, nodes[at:end])))
                at = end
            else:
                result.append(node.holding(self._without_aggregates(node.nodes)) if isinstance(node, Group) else node)
                at += 1
        return result

    def _value(self, name: str, nodes: Nodes) -> str:
        assert isinstance(nodes[1], Group)
        inside = nodes[1].nodes
        if name == AS_OF:
            if inside or len(nodes) > 2:
                raise Error(f"{written(nodes)} takes no arguments. Write {USAGE[AS_OF]}.")
            self.spellings[MOMENT] = written(nodes)
            return MOMENT
        self._refuse_nesting(nodes)
        start = int(word_at(inside, 0) in ("DISTINCT", "ALL"))
        end = next((at for at in range(len(inside)) if word_at(inside, at) == "ORDER"), len(inside))
        if name in (LAG, EWM):
            given = self._own_arguments(name, nodes[1], is_plain=start == 0 and end == len(inside))
        else:
            given = self._arguments(nodes[1].holding(inside[start:end]))
        call = AggregateCall(name, text(nodes[:1]), given, word_at(inside, 0) == "DISTINCT")
        call = replace(call, order=self._sorts(inside[end + 2 :]))
        for at, group in enumerate(nodes[2:], 2):
            if isinstance(group, Group) and word_at(nodes, at - 1) == "FILTER":
                call = replace(call, filter=self._column(group.nodes[word_at(group.nodes, 0) == "WHERE" :]))
            elif isinstance(group, Group):
                call = replace(call, within_group=self._sorts(group.nodes[2:]))
        if has_word(nodes[2:], "WITHIN"):  # its arguments are constants
            call = replace(call, arguments=tuple(map(text, split(inside))))
        if call not in self.calls:
            self.calls.append(call)
        self.spellings[value_name(self.calls.index(call))] = written(nodes)
        return value_name(self.calls.index(call))

    def _refuse_nesting(self, call: Nodes) -> None:
        if AS_OF in functions(call[1:]):
            raise Error(f"{written(call)} has fe_as_of() inside an aggregate. Write {USAGE[AS_OF]}.")
        if self._finder.has_aggregate(call[1:]) and not has_word(call, "SELECT"):
            raise Error(f"{written(call)} has an aggregate inside an aggregate. Compute the inner one in a subquery.")

    def _own_arguments(self, name: str, group: Group, is_plain: bool) -> tuple[str, ...]:
        """Those of fe_lag or fe_ewm: a column of the events, and then a constant."""
        given = arguments(group)
        names = [(argument.name or "").lower() for argument in given]
        allowed = [["", ""], ["", SECOND_PARAMETER[name]], *([[""]] if name == LAG else [])]
        if not is_plain or names not in allowed:
            raise Error(f"{name}{written([group])} has other arguments than it takes. Write {USAGE[name]}.")
        return self._column(given[0].nodes), *(f"({text(argument.nodes)})" for argument in given[1:])

    def _arguments(self, group: Group) -> tuple[str, ...]:
        if [node.word for node in group.nodes] == ["*"]:
            return ()
        result = []
        for at, argument in enumerate(arguments(group)):
            # DuckDB wants some later arguments to be constants, such as a quantile or a separator.
            sql = text(argument.nodes) if at and _is_constant(argument.nodes) else self._column(argument.nodes)
            result.append(f"{identifier(argument.name)} := {sql}" if argument.name else sql)
        return tuple(result)

    def _sorts(self, nodes: Nodes) -> tuple[str, ...]:
        sorts = []
        for sort in split(nodes):
            end = next((at for at in range(1, len(sort)) if word_at(sort, at) in _SORT_WORDS), len(sort))
            sorts.append(f"{self._column(sort[:end])} {text(sort[end:])}".strip())
        return tuple(sorts)

    def _column(self, nodes: list[Node]) -> str:
        if not nodes:
            raise Error("syntax error: an aggregate has an empty FILTER or ORDER BY.")
        name = self._names.setdefault(canonical(nodes), f"__fe_argument_{len(self._names)}")
        self.columns.setdefault(name, nodes)
        return name
