"""A SELECT's final text, once its calls are fitted."""

from collections.abc import Callable, Collection, Sequence

import duckdb

from fstore.api.call import POSITION
from fstore.api.errors import Error
from fstore.api.expression import Expression, column
from fstore.api.operators import MOST_COLUMNS
from fstore.api.quoting import identifier
from fstore.engine.block import Block
from fstore.engine.from_clause import DRIVER
from fstore.engine.projection import LEAST_WIDTH, Projection
from fstore.engine.render import Layers
from fstore.frontend.calls import calls_in, only_call
from fstore.frontend.expressions import has_word, mentions, patterns, reference, spreads, star_at
from fstore.frontend.tokens import Nodes, parens_at, split, text, word_at, written
from fstore.plan import Plan, UnboundError, UnsupportedError

_ITEM = "__fe_item_"


def assemble(block: Block, keeps_order: bool) -> tuple[str, Projection | None]:
    """Calls that are whole items, and that nothing else refers to, run in outer queries. The rest run in place.

    With `keeps_order`, the rows follow their first table's in training too, as new rows always do.
    """
    width = sum(map(len, block.names.values()))
    if width > MOST_COLUMNS:
        raise Error(f"the operators give {width:,} columns, and the limit is {MOST_COLUMNS:,}. Ask for fewer.").at(
            block.place
        )
    if not width and len(block.names) == len(block.items):
        raise Error("the select list gives no columns: its operators have no outputs for these rows.").at(block.place)
    lifted = _liftable(block)
    if not lifted:
        return _query(block, {}, Layers([], block.context.database), keeps_order) + block.clause("LIMIT"), None
    values = {
        index: block.binder.results[call].values for index in lifted if (call := only_call(block.items[index].nodes))
    }
    layers = Layers((value.expression for own in values.values() for value in own), block.context.database)
    inner = _query(block, {index: f"NULL AS {_ITEM}{index}" for index in lifted}, layers, keeps_order)
    picked = _picked_columns(block, lifted, layers)
    if picked is None:
        schema = block.source.scope.describe(inner)
        names = [name for name, _ in schema[: len(schema) - len(layers.levels[0])]]
    else:
        names = [picked.get(index, f"{_ITEM}{index}") for index in range(len(block.items))]
    outputs: list[tuple[str, Expression]] = []
    items = []
    for number, name in enumerate(names, 1):
        if name.startswith(_ITEM):
            index = int(name.removeprefix(_ITEM))
            pairs = [(name, value.expression) for name, value in zip(block.names[index], values[index], strict=True)]
            items += [f"{layers.text(value)} AS {identifier(name)}" for name, value in pairs]
            outputs += pairs
        else:
            items.append(f"#{number} AS {identifier(name)}")
            outputs.append((name, column(name)))
    sql = f"({layers.over(inner, items)}{block.clause('LIMIT')})"
    is_distinct = len({name.lower() for name, _ in outputs}) == len(outputs)
    if picked is not None and block.source.input and is_distinct and width >= LEAST_WIDTH and not layers.has_windows:
        return sql, Projection(*block.source.input, dict(outputs), layers.levels[1:])
    return sql, None


def _picked_columns(block: Block, lifted: Collection[int], layers: Layers) -> dict[int, str] | None:
    """By item, the names of those that are not lifted, if the query only picks columns as its table spells them."""
    if not _only_picks_columns(block, lifted, layers.levels[0]):
        return None
    picked, columns = {}, {name for name, _ in block.source.unique.values()}
    for index, entry in enumerate(block.items):
        if index not in lifted:
            picked[index] = reference(entry.nodes) or ""
            if entry.alias is not None or len(entry.nodes) > 1 or picked[index] not in columns:
                return None
    return picked


def _liftable(block: Block) -> list[int]:
    """The items that can run in an outer query."""
    if not block.names or _orders_by_output(block) or block.distinct:
        return []
    listed = [node for entry in block.items for node in entry.nodes]
    if _spans_rows(block, listed) and ("QUALIFY" in block.clauses or has_word(listed, "UNNEST")):
        return []
    used = block.mentioned | mentions(block.clauses.get("ORDER BY", []))
    keyed = {index for index in block.names if any(call.stage == "row" for call in calls_in(block.items[index].nodes))}
    return [i for i, names in block.names.items() if i not in keyed and not any(name.lower() in used for name in names)]


def _orders_by_output(block: Block) -> bool:
    """Whether ORDER BY refers to the select list other than by name."""
    order = split(block.clauses.get("ORDER BY", []))
    positions = [int(head) for key in order if (head := written(key[:1])).isdigit()]
    if any(len(names) != 1 and index < max(positions, default=0) for index, names in block.names.items()):
        raise Error("ORDER BY a position is ambiguous after an operator with several outputs. Order by name.").at(
            block.place
        )
    return bool(positions) or any(word_at(key, 0) == "ALL" or spreads(key) for key in order)


def _spans_rows(block: Block, nodes: Nodes) -> bool:
    return any(
        any(fit.operator.spans_rows for fit in block.binder.results[call].fits) or _spans_rows(block, call.parts())
        for call in calls_in(nodes)
    )


def _query(block: Block, lifted: dict[int, str], layers: Layers, keeps_order: bool) -> str:
    """The query up to ORDER BY, with a position to sort by if something in it would lose the rows' order."""

    def spelt(numbered: bool, source: str) -> str:
        columns = [[lifted[i]] if i in lifted else block.columns_of(i, numbered) for i in range(len(block.items))]
        items = ", ".join((*(column for own in columns for column in own), *layers.leaves()))
        rest = "".join(map(block.clause, ("HAVING", "WINDOW", "QUALIFY", "USING SAMPLE", "ORDER BY")))
        distinct = text(block.binder.spliced_in(block.distinct))
        return f"SELECT {distinct} {items}{source}{block.clause('WHERE')}{block.group_by(columns)}{rest}"

    plain = spelt(False, block.source.sql)
    needed = plain.count(POSITION) > block.source.sql.count(POSITION) and block.has_calls

    def marked() -> str:
        return spelt(needed, block.source.numbered(is_marked=True) if needed else block.source.marked())

    restore = not _only_picks_columns(block, lifted, layers.levels[0]) and _loses_order(
        block, lifted, marked, keeps_order
    )
    if not (needed or restore):
        return plain
    query = spelt(True, block.source.numbered()) + (f" ORDER BY {POSITION}" if restore else "")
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


def _only_picks_columns(block: Block, lifted: Collection[int], leaves: Sequence[Expression]) -> bool:
    """Whether the query just names columns of one table. That keeps the order, and a wide plan is slow to read."""
    source = block.source
    if not lifted or block.clauses or not source.is_one_table:
        return False
    columns = {identifier(name) for name, _ in source.schema}
    others = (entry for index, entry in enumerate(block.items) if index not in lifted)
    return all(leaf.parts[0] in columns for leaf in leaves) and all(reference(entry.nodes) for entry in others)


def _loses_order(block: Block, lifted: dict[int, str], marked: Callable[[], str], keeps_order: bool) -> bool:
    """Whether the rows must be sorted back. `marked` gives the query with its driving table as a plan's input."""
    if block.distinct or "ORDER BY" in block.clauses:
        return False
    driver = block.source.driver
    is_applied = not block.context.options.training and driver and driver.relation.has_new_rows
    if not (is_applied or (keeps_order and driver)):
        kept = [node for index, entry in enumerate(block.items) if index not in lifted for node in entry.nodes]
        return block.has_calls and _spans_rows(block, kept) and not block.is_aggregated
    try:
        steps = block.context.plan(marked(), block.source.scope)
    except UnboundError:  # a correlated subquery, or the recursive part of a CTE: their order shows nowhere
        return False
    except UnsupportedError:
        return not block.is_aggregated
    flow = Plan(steps, map(str, range(len(steps.outputs)))).rows([DRIVER])
    return flow is not None and not flow.in_order and not flow.regrouped_by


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
