"""One SELECT: which rows reach each of its calls, and in what order the calls are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise

from fstore.api.call import POSITION
from fstore.api.copies import Copies
from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.engine.binding import Binder
from fstore.engine.context import Context
from fstore.engine.database import errors_at
from fstore.engine.from_clause import FromClause
from fstore.engine.naming import unique_names
from fstore.engine.scope import InputRows
from fstore.engine.stacked import Stacker
from fstore.engine.stars import skipped_columns
from fstore.frontend.calls import STAGES, CallFinder, ColumnCall, Stage, calls_in, has_window, only_call
from fstore.frontend.expressions import Item, column_name, conjuncts, item, items_start, mentions, reference, spreads
from fstore.frontend.outline import PREFIX
from fstore.frontend.tokens import Node, Nodes, Token, first, parse, split, text, tokens_of, word_at, written


@dataclass(frozen=True)
class Key:
    """A grouping key: an expression, or the select item with this index."""

    nodes: list[Node]
    item: int | None = None


class Block:
    """A SELECT whose subqueries and tables are already rewritten."""

    def __init__(self, context: Context, clauses: dict[str, list[Node]], source: FromClause, start: Token) -> None:
        self.context, self.source, self.place = context, source, start.place
        self.finder = CallFinder(context.is_macro, context.database.is_aggregate)
        listed = clauses.get("SELECT") or parse("*")
        cut = items_start(listed)
        if not all(entries := split(listed[cut:])):
            raise Error("syntax error: the select list has an empty entry.").at(self.place)
        self.items = [item(nodes) for nodes in entries]
        self.clauses = {keyword: nodes for keyword, nodes in clauses.items() if keyword not in ("SELECT", "FROM")}
        self.distinct = listed[:cut]
        self.keys: list[Key] = []
        self.has_calls = self.finder.has_calls([*listed, *(node for nodes in self.clauses.values() for node in nodes)])
        if self.has_calls:
            self._find_calls()
        skipped = cache(partial(skipped_columns, context, source, self.items, context.key(start)))
        self.copies = self._copies(entries)
        self.binder = Binder(context, source, skipped, self.has_calls and self.is_aggregated, self.copies)

    def _copies(self, entries: Sequence[list[Node]]) -> Copies | None:
        """The repeated rows of FROM, with the new names of whatever may differ between a row and its copies."""
        copies = self.source.copies
        for nodes in entries:
            if copies and copies.may_differ(written(nodes)):
                in_star = (name.value for word, name in pairwise(tokens_of(nodes)) if word.word == "AS")
                copies = copies.differing_in([alias] if (alias := item(nodes).alias) else in_star)
        return copies

    def _find_calls(self) -> None:
        find, clauses = self.finder.find, self.clauses
        for keyword in ("LIMIT", "USING SAMPLE"):
            refuse_calls(self.finder, clauses.get(keyword, []), keyword)
        if "WHERE" in clauses:
            clauses["WHERE"] = find(clauses["WHERE"], "where")
        self.keys = self._keys(clauses.get("GROUP BY", []))
        grouped = {key.item for key in self.keys}
        items = {i: self.finder.find_keys(entry.nodes) for i, entry in enumerate(self.items) if i in grouped}
        if "HAVING" in clauses:
            clauses["HAVING"] = find(clauses["HAVING"], "having")
        self.items = [
            replace(entry, nodes=items.get(i) or find(entry.nodes, "group")) for i, entry in enumerate(self.items)
        ]
        self.distinct = find(self.distinct, "group")
        for keyword in ("WINDOW", "QUALIFY", "ORDER BY"):
            if keyword in clauses:
                clauses[keyword] = find(clauses[keyword], "group")

    def _keys(self, nodes: list[Node]) -> list[Key]:
        """Tie GROUP BY to the select items that it means, since fitting changes the select list."""
        listed = split(nodes)
        everything = [word_at(key, 0) for key in listed] in (["ALL"], ["*"])
        if (everything or any(written(key).isdigit() for key in listed)) and any(spreads(e.nodes) for e in self.items):
            raise Error("with an operator and a star in the select list, GROUP BY needs its columns by name.").at(
                self.place
            )
        return self._all_keys() if everything else [self._key(key) for key in listed]

    def _key(self, nodes: list[Node]) -> Key:
        if (spelt := written(nodes)).isdigit():
            if not 0 < int(spelt) <= len(self.items):
                raise Error(f"GROUP BY {spelt} is out of range: the select list has {len(self.items)} entries.").at(
                    self.place
                )
            return Key([], int(spelt) - 1)
        aliases = self.aliases_in(nodes) if len(nodes) == 1 and reference(nodes) else set()
        for index, entry in enumerate(self.items):
            if (entry.alias or "").lower() in aliases and self.finder.has_calls(entry.nodes):
                return Key([], index)
        return Key(self.finder.find_keys(nodes))

    def _all_keys(self) -> list[Key]:
        keys, derived = [], set[str]()  # `derived` has the aliases of aggregates and windows
        for index, entry in enumerate(self.items):
            nodes = replace(self.finder, found={}).find(entry.nodes, "row")
            if self.finder.has_aggregate(nodes) or has_window(nodes) or self.aliases_in(nodes) & derived:
                derived.add((entry.alias or "").lower())
            else:
                keys.append(Key([], index))
        return keys

    def aliases_in(self, nodes: Nodes) -> set[str]:
        """The words that are not columns of FROM, which DuckDB would try first."""
        return {word for word in mentions(nodes) if word not in self.source.names}

    @cached_property
    def mentioned(self) -> set[str]:
        """Every word by which anything may refer to a select item."""
        parts = (*(entry.nodes for entry in self.items), *self.clauses.values(), self.distinct, self.context.fit_where)
        entity = {name.lower() for name in self.context.tags.entity} - self.source.names.keys()
        # In HAVING an alias wins over a column that is not grouped by.
        plain = {(entry.alias or "").lower() for entry in self.items if not any(calls_in(entry.nodes))}
        label = {(self.context.tags.label or "").lower()} - self.source.names.keys()  # a call's default target
        hidden = (mentions(self.clauses.get("HAVING", [])) | label) & plain - {""}
        return entity.union(*map(self.aliases_in, parts), hidden)

    @cached_property
    def is_aggregated(self) -> bool:
        listed = [node for entry in self.items for node in entry.nodes]
        return bool(self.clauses.keys() & {"GROUP BY", "HAVING"}) or self.finder.has_aggregate(listed)

    def fit(self) -> None:
        """Settle every call, after those whose results it needs."""
        with errors_at(self.place):
            self.source.schema  # noqa: B018  an error in FROM is no fault of a call
        self._refuse_circles()
        calls = list(dict.fromkeys(self.finder.found.values()))
        needs = {call: self._needs(call) for call in calls}
        source = self.source
        stackers: dict[object, Stacker] | None = None
        if source.input and not source.tables[0].relation.view and not self.is_aggregated:
            stackers = {}
        frame = source.tables[0].relation.frame if stackers is not None and not self.clauses else None
        for stage in STAGES:
            while waiting := [call for call in calls if call.stage == stage and call not in self.binder.results]:
                ready = [call for call in waiting if all(other in self.binder.results for other in needs[call])]
                input_rows = InputRows(source.scope, partial(self._rows, stage), stackers, frame)
                self.binder.settle(ready or waiting[:1], input_rows)
                vars(self).pop("names", None)
            if stackers:
                stackers.clear()  # the fits outlive this, and must not hold rows

    def _refuse_circles(self) -> None:
        grouped = {key.item for key in self.keys}
        for keyword in ("WHERE", "HAVING"):
            used = self.aliases_in(self.clauses.get(keyword, []))
            for index, entry in enumerate(self.items):
                call = next(calls_in(entry.nodes), None)
                late = call and (keyword == "WHERE" or (index not in grouped and call.stage == "group"))
                if call and late and (entry.alias or "").lower() in used:
                    raise Error(
                        f"learns from the rows that {keyword} leaves, so {keyword} cannot use its alias {entry.alias}. "
                        f"Filter in an outer query, or write the call itself in {keyword}."
                    ).at(call.place)

    def _needs(self, call: ColumnCall) -> set[ColumnCall]:
        """The calls nested in this one, and those of earlier items whose names it may use."""
        found = set(calls_in(call.parts()))
        words = self.aliases_in([*call.parts(), *self.context.fit_where])
        for entry in reversed(self.items) if words else ():
            own = list(calls_in(entry.nodes))
            if entry.alias is not None:
                prefixes = {entry.alias.lower()}
            else:
                prefixes = {*self.source.names, *(other.name.removeprefix(PREFIX) for other in own)} if own else set()
            is_earlier = first(entry.nodes).start < call.token.start and not _holds(own, call)
            if is_earlier and any(
                word == prefix or word.startswith(f"{prefix}_") for word in words for prefix in prefixes
            ):
                found.update(own)
                words = words | self.aliases_in(entry.nodes)
        return found

    @cached_property
    def _plain_names(self) -> list[str]:
        names = []
        for entry in self.items:
            if only_call(entry.nodes):
                continue
            if spreads(entry.nodes):
                query = f"SELECT NULL, {self._plain_item(entry)}{self.source.sql}"  # a star may leave no column
                names += [name for name, _ in self.source.scope.describe(query)[1:]]
            else:
                names.append(entry.alias or reference(entry.nodes) or "")
        return names

    @cached_property
    def names(self) -> dict[int, list[str]]:
        """By item, the output names of each fitted call that is a whole item."""
        proposals = {}
        for index, entry in enumerate(self.items):
            if (call := only_call(entry.nodes)) and (result := self.binder.results.get(call)):
                alias = entry.alias
                if alias is None and not all(value.named for value in result.values):
                    if self.context.view:
                        raise Error("needs an alias, since its input has no name. Add AS and a name.").at(call.place)
                    alias = column_name(entry.nodes) if result.fields() is None else None
                proposals[index] = result.proposals(alias)
        return (
            dict(zip(proposals, unique_names(list(proposals.values()), self._plain_names), strict=True))
            if proposals
            else {}
        )

    def columns_of(self, index: int, numbered: bool = False) -> list[str]:
        """An item as DuckDB gets it: one select item, or one for each output of its call."""
        entry = self.items[index]
        if call := only_call(entry.nodes):
            values = self.binder.results[call].values
            return [
                f"{self.context.inline(v.expression)} AS {identifier(n)}"
                for v, n in zip(values, self.names[index], strict=True)
            ]
        return [self._plain_item(entry, numbered)]

    def _plain_item(self, entry: Item, numbered: bool = False) -> str:
        nodes = self.binder.spliced_in(entry.nodes)
        changed = any(token.sql != token.written for token in tokens_of(nodes))
        alias = column_name(entry.nodes) if entry.alias is None and changed and not spreads(nodes) else entry.alias
        sql = text(self.source.without_position(nodes) if numbered else nodes)
        return sql if alias is None else f"{sql} AS {identifier(alias)}"

    def is_settled(self, nodes: Nodes) -> bool:
        return all(call in self.binder.results for call in calls_in(nodes))

    def clause(self, keyword: str) -> str:
        nodes = self.clauses.get(keyword)
        return f" {'' if keyword == 'LIMIT' else keyword} {text(self.binder.spliced_in(nodes))}" if nodes else ""

    def group_by(self, columns: Sequence[Sequence[str]]) -> str:
        """GROUP BY for a select list in which item `i` has become `columns[i]`."""
        if not self.has_calls:
            return self.clause("GROUP BY")
        keys: list[str] = []
        for key in self.keys:
            start = sum(map(len, columns[: key.item or 0])) + 1
            keys += (
                [text(self.binder.spliced_in(key.nodes))]
                if key.item is None
                else map(str, range(start, start + len(columns[key.item])))
            )
        return f" GROUP BY {', '.join(keys)}" if keys else ""

    def _rows(self, stage: Stage, extra: Sequence[str]) -> str:
        """A query of the rows that reach a call at this stage. It keeps the items that others may refer to."""
        grouping = stage in ("having", "group")
        columns = self._usable_items(grouping)
        items = ", ".join((*(column for own in columns for column in own), *extra))
        frozen = self.context.view is None
        query = f"SELECT {items}{self.source.numbered(frozen) if POSITION in items else self.source.sql}"
        query += self._without_calls("WHERE") if stage == "where" else self.clause("WHERE")
        if grouping:
            query += self.group_by(columns)
            query += self._without_calls("HAVING") if stage == "having" else self.clause("HAVING")
        return query + (self.clause("WINDOW") if " OVER" in items.upper() else "") + self.clause("USING SAMPLE")

    def _usable_items(self, grouping: bool) -> list[list[str]]:
        """The columns of each item that something refers to and that can be computed by now."""
        keyed = {key.item for key in self.keys} if grouping else set()
        if not keyed and not self.mentioned:
            return [[] for _ in self.items]
        columns: list[list[str]] = []
        pending: set[str] = set()
        for index, entry in enumerate(self.items):
            names = {name.lower() for name in self.names.get(index, [entry.alias or ""])}
            wanted = index in keyed or bool(names & self.mentioned)
            usable = wanted and self.is_settled(entry.nodes) and not self.aliases_in(entry.nodes) & pending
            usable = usable and (
                grouping or not (self.finder.has_aggregate(entry.nodes) or _is_after_grouping(entry, self.keys))
            )
            columns.append(self.columns_of(index) if usable else [])
            pending |= set() if usable else names
        return columns

    def _without_calls(self, keyword: str) -> str:
        stage = keyword.lower()
        parts = [
            part for part in conjuncts(self.clauses[keyword]) if all(call.stage != stage for call in calls_in(part))
        ]
        return (
            f" {keyword} " + " AND ".join(f"({text(self.binder.spliced_in(part))})" for part in parts) if parts else ""
        )


def refuse_calls(finder: CallFinder, nodes: Nodes, where: str) -> None:
    for call in calls_in(finder.find(nodes, "row")) if finder.has_calls(nodes) else ():
        raise Error(f"cannot be used in {where}. Call it in the select list of a subquery.").at(call.place)


def _holds(calls: Sequence[ColumnCall], wanted: ColumnCall) -> bool:
    return any(call is wanted or _holds(list(calls_in(call.parts())), wanted) for call in calls)


def _is_after_grouping(entry: Item, keys: Sequence[Key]) -> bool:
    return bool(keys) and any(call.stage == "group" for call in calls_in(entry.nodes))
