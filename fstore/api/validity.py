"""When a view's row stood as it does, if the rows of a source beneath it are updated in place or deleted."""

from fstore.api.quoting import literal

VALID_FROM, VALID_TO = "__fe_valid_from", "__fe_valid_to"
"""In microseconds. A version of a row counts from the first, and no longer at the second. NULL is no limit."""
VALIDITY = {VALID_FROM: "BIGINT", VALID_TO: "BIGINT"}
IS_LIMITED = f"({VALID_FROM} IS NOT NULL OR {VALID_TO} IS NOT NULL)"


def present_rows(versions: str) -> str:
    """Text that can follow FROM: of a table with these columns, the rows that stand now, without them."""
    return f"(SELECT * EXCLUDE ({VALID_FROM}, {VALID_TO}) FROM {versions} WHERE {VALID_TO} IS NULL)"


def stood_at(microseconds: str, delay: str | None = None, strict: bool = False) -> str:
    """SQL for whether a row stood at a time. A change is known after the view's `@delay`, as a new row is.

    If `strict`, a change at that very time has not happened yet.
    """

    def has_happened(change: str) -> str:
        known = f"epoch_us(make_timestamp({change}) + INTERVAL {literal(delay)})" if delay else change
        return f"{known} {'<' if strict and not delay else '<='} {microseconds}"

    return f"coalesce({has_happened(VALID_FROM)}, true) AND NOT coalesce({has_happened(VALID_TO)}, false)"
