"""Whether a view can give other rows when it is run again on the same sources."""

from collections.abc import Iterable, Set

from fstore.frontend.expressions import mentions
from fstore.frontend.tokens import Branch, Nodes, function_at, functions, parens_at, parse, split
from fstore.state.catalog import Version
from fstore.views.bound import BoundView

VOLATILE_FUNCTIONS = frozenset(
    """age ago current_catalog current_connection_id current_database current_date current_localtime
    current_localtimestamp current_query current_query_id current_schema current_schemas current_setting
    current_transaction_id currval gen_random_uuid get_current_time get_current_timestamp getvariable in_search_path
    nextval now pg_conf_load_time pg_postmaster_start_time random setseed setval sleep_ms stats today
    transaction_timestamp txid_current uuid uuidv4 uuidv7 vector_type write_log""".split()  # noqa: SIM905
)
"""Listed here, since asking DuckDB takes a tenth of a second. A test compares the two."""
_CLOCK_WORDS = frozenset(("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"))
_CLOCK_FUNCTIONS = frozenset(
    """ago current_date current_localtime current_localtimestamp get_current_time get_current_timestamp now today
    transaction_timestamp""".split()  # noqa: SIM905
)


def clock_call(version: Version) -> str | None:
    """Such as `now()`, if a version's own SQL or macros read the clock."""
    for nodes in (version.definition.body, *map(parse, version.macros.values())):
        if found := _called(_CLOCK_FUNCTIONS | ({"age"} if _has_age_of_one(nodes) else set()), nodes):
            return found
    return None


def _called(wanted: Set[str], nodes: Nodes) -> str | None:
    """One of these functions that the nodes call, or else a keyword of theirs that reads the clock."""
    if names := wanted & set(functions(nodes)):
        return f"{min(names)}()"
    return min(_CLOCK_WORDS & mentions(nodes), default=None)


def _has_age_of_one(nodes: Nodes) -> bool:
    """`age(x)` counts up to today, and `age(x, y)` does not."""
    groups = (parens_at(nodes, at + 1) for at in range(len(nodes)) if function_at(nodes, at) == "age")
    if any(group and len(split(group.nodes)) == 1 for group in groups):
        return True
    return any(_has_age_of_one(node.nodes) for node in nodes if isinstance(node, Branch))


def volatile_call(bound: BoundView) -> str | None:
    """Such as `now()`, if the view or one beneath it has one."""
    if written := volatile_in_text(view.version for view in bound.tree()):
        return written
    for view in bound.tree():
        if view.query.projected:  # it is plain arithmetic
            continue
        for step in view.query.plan.root.ordered():  # for what operators wrote
            for term in (inner for root in (*step.outputs, *step.terms()) for inner in root.walk()):
                if term.name in VOLATILE_FUNCTIONS:
                    return f"{term.name}()"
    return None


def volatile_in_text(versions: Iterable[Version]) -> str | None:
    """DuckDB folds the clock into a constant as it binds, so no plan shows it."""
    for version in versions:
        definition = version.definition
        texts: list[Nodes] = [definition.body, definition.condition("fit_where"), definition.condition("drop_training")]
        for nodes in (*texts, *map(parse, version.macros.values())):
            if found := _called(VOLATILE_FUNCTIONS, nodes):
                return found
    return None
