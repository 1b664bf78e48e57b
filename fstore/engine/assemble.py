"""A SELECT's final text, once its calls are fitted."""

import duckdb

from fstore.api.call import POSITION
from fstore.api.errors import Error
from fstore.api.operators import MOST_COLUMNS
from fstore.api.quoting import identifier
from fstore.engine.block import Block
from fstore.engine.fits import Origin
from fstore.engine.render import Layers
from fstore.engine.spans import windows
from fstore.frontend.calls import calls_in, only_call
from fstore.frontend.expressions import has_word, item, mentions, patterns, reference, spreads, star_at
from fstore.frontend.tokens import Nodes, function_at, name_at, parens_at, split, text, word_at, written

_ITEM = "__fe_item_"


def assemble(block: Block) -> str:
    """Calls that are whole items, and that nothing else refers to, run in outer queries. The rest run in place."""
    width = sum(map(len, block.names.values()))
    if width > MOST_COLUMNS:
        raise Error(f"the operators give {width:,} columns, and the limit is {MOST_COLUMNS:,}. Ask for fewer.").at(
            block.place
        )
    if not width and len(block.names) == len(block.items):
        raise Error("the select list gives no columns: its operators have no outputs for these rows.").at(block.place)
    lifted = _liftable(block)
    if not lifted:
        return _query(block, {}, []) + block.clause("LIMIT")
    values = {
        index: block.binder.results[call].values for index in lifted if (call := only_call(block.items[index].nodes))
    }
    layers = Layers((value.expression for own in values.values() for value in own), block.context.database)
    inner = _query(block, {index: f"NULL AS {_ITEM}{index}" for index in lifted}, layers.leaves())
    schema = block.source.scope.describe(inner)
    items = []
    for number, (name, _) in enumerate(schema[: len(schema) - len(layers.levels[0])], 1):
        if name.startswith(_ITEM):
            index = int(name.removeprefix(_ITEM))
            pairs = zip(values[index], block.names[index], strict=True)
            items += [f"{layers.text(value.expression)} AS {identifier(name)}" for value, name in pairs]
        else:
            items.append(f"#{number} AS {identifier(name)}")
    return f"({layers.over(inner, items)}{block.clause('LIMIT')})"


def _liftable(block: Block) -> list[int]:
    order = split(block.clauses.get("ORDER BY", []))
    positions = [int(head) for key in order if (head := written(key[:1])).isdigit()]
    if any(len(names) != 1 and index < max(positions, default=0) for index, names in block.names.items()):
        raise Error("ORDER BY a position is ambiguous after an operator with several outputs. Order by name.").at(
            block.place
        )
    if not block.names or positions or block.distinct or any(word_at(key, 0) == "ALL" or spreads(key) for key in order):
        return []
    listed = [node for entry in block.items for node in entry.nodes]
    if _spans_rows(block, listed) and ("QUALIFY" in block.clauses or has_word(listed, "UNNEST")):
        return []
    used = block.mentioned | mentions(block.clauses.get("ORDER BY", []))
    keyed = {index for index in block.names if any(call.stage == "row" for call in calls_in(block.items[index].nodes))}
    return [i for i, names in block.names.items() if i not in keyed and not any(name.lower() in used for name in names)]


def _spans_rows(block: Block, nodes: Nodes) -> bool:
    return any(
        any(fit.operator.spans_rows for fit in block.binder.results[call].fits) or _spans_rows(block, call.parts())
        for call in calls_in(nodes)
    )


def _query(block: Block, lifted: dict[int, str], leaves: list[str]) -> str:
    """The query up to ORDER BY, with a position to sort by if something in it would lose the rows' order."""

    def spelt(numbered: bool) -> str:
        columns = [[lifted[i]] if i in lifted else block.columns_of(i, numbered) for i in range(len(block.items))]
        items = ", ".join((*(column for own in columns for column in own), *leaves))
        source = block.source.numbered() if numbered else block.source.sql
        rest = "".join(map(block.clause, ("HAVING", "WINDOW", "QUALIFY", "USING SAMPLE", "ORDER BY")))
        distinct = text(block.binder.spliced_in(block.distinct))
        return f"SELECT {distinct} {items}{source}{block.clause('WHERE')}{block.group_by(columns)}{rest}"

    plain = spelt(False)
    needed = plain.count(POSITION) > block.source.sql.count(POSITION) and block.has_calls
    restore = _loses_order(block, lifted)
    if not (needed or restore):
        return plain
    query = spelt(True) + (f" ORDER BY {POSITION}" if restore else "")
    if _hides_position(block, query):
        return query
    if needed:
        raise Error(
            "an operator here needs the rows' positions, which GROUP BY and column patterns do not keep. "
            "Move the rest into a subquery, or give it order_by or key if it takes one."
        ).at(block.place)
    block.context.call(block.place).warn(
        "the rows' order may change here. Name the columns instead of a pattern to keep it."
    )
    return plain


def _loses_order(block: Block, lifted: dict[int, str]) -> bool:
    source = block.source
    kept = [node for index, entry in enumerate(block.items) if index not in lifted for node in entry.nodes]
    evaluated = [
        *(node for entry in block.items for node in entry.nodes),
        *(n for nodes in block.clauses.values() for n in nodes),
    ]
    at_risk = block.has_calls and _spans_rows(block, kept)
    if not block.context.training and source.driver and source.driver.relation.fed:
        at_risk = at_risk or len(source.tables) > 1 or any(windows(evaluated)) or block.has_subqueries
    return at_risk and not block.distinct and "ORDER BY" not in block.clauses and not block.is_aggregated


def _hides_position(block: Block, query: str) -> bool:
    """Whether the position column stays out of the result, and out of every `*COLUMNS(...)`."""
    for nodes, at in (found for entry in block.items for found in patterns(entry.nodes)):
        group = parens_at(nodes, at + 1)
        if group and star_at(group.nodes) is None:
            matched = f"SELECT {text(nodes[at : at + 2])}{block.source.numbered()}"
            if any(name == POSITION for name, _ in block.source.scope.describe(matched)):
                return False
    try:
        return all(POSITION not in name + type for name, type in block.source.scope.describe(query))
    except duckdb.BinderException:
        return not block.is_aggregated  # any other fault is reported when the query is bound


def origins(block: Block) -> dict[str, Origin]:
    """The output columns that are a call's output and nothing more."""
    found: dict[str, Origin | None] = {}
    for index, entry in reversed(list(enumerate(block.items))):
        nodes = entry.nodes
        if (
            function_at(nodes, 0) == "columns"
            and len(nodes) == 2
            and entry.alias is None
            and (group := parens_at(nodes, 1))
        ):
            nodes = group.nodes
            if star_at(nodes) is None:
                found = dict(block.source.origins()) | found
                continue
        if call := only_call(nodes):
            values = block.binder.results[call].values
            found |= {name.lower(): value.origin for name, value in zip(block.names[index], values, strict=True)}
        elif (at := star_at(nodes)) is not None:
            changed = mentions(nodes[at:], qualified=True) if any(node.word == "RENAME" for node in nodes) else set()
            passed = block.source.origins(name_at(nodes, at - 2))
            own: dict[str, Origin | None] = {name: passed[name] for name in passed.keys() - changed}
            for start in range(at, len(nodes) - 1):
                listed = group.nodes if (group := parens_at(nodes, start + 1)) else nodes[start + 1 :]
                if nodes[start].word in ("EXCLUDE", "EXCEPT"):
                    own = {
                        name: own[name]
                        for name in own.keys() - mentions(listed if group else listed[:1], qualified=True)
                    }
                for replaced in map(item, split(listed)) if nodes[start].word == "REPLACE" else ():
                    values = block.binder.results[call].values if (call := only_call(replaced.nodes)) else []
                    own[(replaced.alias or "").lower()] = values[0].origin if len(values) == 1 else None
            found |= own
        elif name := entry.alias or reference(nodes):
            found[name.lower()] = block.source.origin(nodes)
    return {name: origin for name, origin in found.items() if origin}
