"""Dealing rows into folds by a key, so that a row is in the same fold each time it is read."""

from collections.abc import Sequence

import duckdb

from fstore.api import Call, ColumnRef, Error, Expression, Rows, column, identifier, joined, listed, sql
from fstore_plugins.encoding.text import digest, spelt


def key_of(key: Sequence[ColumnRef], call: Call) -> Sequence[Expression]:
    """The call's own key, or else the view's entity, if it has one."""
    return key or [column(name) for name in call.tags.entity]


def fold_of(key: Sequence[Expression], folds: int, seed: int) -> Expression:
    text = joined("concat_ws(',', ", (str(seed), *map(spelt, key)), ", ", ")")
    return sql("{} % {}", digest(text), folds)


def keep_copies_together(key: Sequence[ColumnRef], call: Call) -> None:
    """A copy in another fold would show a row its own label, so the key must be one that copies share."""
    if call.copies is None:
        return
    texts = {ref.name: ref.sql for ref in key} or {name: identifier(name) for name in call.tags.entity}
    danger = f"{call.copies.operator} repeats rows, and a copy in another fold would show a row its own label."
    if not texts:
        raise Error(f"{danger} Give key := a column that told the rows apart before that, such as an id.")
    if differing := [name for name, text in texts.items() if call.copies.may_differ(text)]:
        raise Error(
            f"{danger} The key {listed(differing)} may differ between a row and its copies. Give key := an id "
            "from before that, and for SMOTE list it in keep."
        )


def require_fold(rows: Rows, call: Call, fold: Expression) -> None:
    """The user did not write the default key, so DuckDB's complaint about it would make no sense to them."""
    try:
        rows.query({"fold": fold}, "FROM rows LIMIT 0")
    except duckdb.BinderException as error:
        entity = listed(call.tags.entity)
        cause = f"@entity {entity} is absent or ambiguous here" if call.view else "groups have no position"
        raise Error(f"cannot deal its rows into folds: {cause}. Give key := a column that tells them apart.") from error
