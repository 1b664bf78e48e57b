"""Which columns of its base tables a version needs, as DuckDB's optimiser finds them."""

import json
import re
from collections.abc import Iterable

from fstore.api.quoting import identifier
from fstore.views.conform import Conformed
from fstore.views.plans import Bound, BoundInput
from fstore.views.session import Session


def needed(bound: Bound, session: Session, outputs: Iterable[str] | None = None) -> list[list[str]]:
    """For each of `bound.leaves()`, the columns on which `outputs` depend: by default, the features."""
    leaves, database = bound.leaves(), session.database
    wanted = tuple(bound.version.features if outputs is None else outputs)
    key = (
        "needed",
        bound.version.identity,
        bound.plan.context.training,
        tuple(leaf.record.name for leaf in leaves),
        wanted,
    )
    if key in session.cache:
        return session.cache[key]  # type: ignore[no-any-return]

    def probe(input: BoundInput) -> str | None:
        index = next((index for index, leaf in enumerate(leaves) if leaf is input), None)
        items = (f"__fe_need_{index}_{at} AS {identifier(name)}" for at, name in enumerate(input.columns))
        return None if index is None else f"SELECT {', '.join(items)} FROM __fe_probe_{index}"

    query = f"SELECT {', '.join(map(identifier, wanted)) or '1'} FROM ({bound.over(bound.plan.body, probe)})"
    try:
        for index, leaf in enumerate(leaves):
            columns = (
                f"CAST(NULL AS {type}) AS __fe_need_{index}_{at}" for at, type in enumerate(leaf.columns.values())
            )
            database.rows(f"CREATE OR REPLACE TEMP TABLE __fe_probe_{index} AS SELECT {', '.join(columns)}")
        with database.only_optimizers("unused_columns", "cte_inlining"):  # others would fold the empty tables away
            explained = json.loads(database.rows(f"EXPLAIN (FORMAT JSON) {query}")[0][1])
    finally:
        database.rows(
            ";".join(f"DROP TABLE IF EXISTS __fe_probe_{index}" for index in range(len(leaves))) or "SELECT 1"
        )
    read = set(re.findall(r"__fe_need_\d+_\d+", json.dumps(list(_scans(explained)))))
    found = [
        [name for at, name in enumerate(leaf.columns) if f"__fe_need_{index}_{at}" in read]
        for index, leaf in enumerate(leaves)
    ]
    session.cache[key] = found
    return found


def checked(bound: Bound, session: Session) -> Bound:
    """Refuse rows that lack, or have spoilt, a column that is needed."""
    leaves = bound.leaves()
    if any(leaf.rows.faults for leaf in leaves if isinstance(leaf.rows, Conformed)):
        outputs = bound.plan.columns if bound.plan.context.training else None
        for leaf, names in zip(leaves, needed(bound, session, outputs), strict=True):
            leaf.refuse(bound.version, names)
    return bound


def _scans(nodes: list[dict[str, object]]) -> Iterable[object]:
    for node in nodes:
        children = node["children"]
        assert isinstance(children, list)
        yield from _scans(children) if children else [node["extra_info"]]
