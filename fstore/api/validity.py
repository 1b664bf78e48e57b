"""When a view's row stood as it does, if the rows of a source beneath it are updated in place or deleted."""

VALID_FROM, VALID_TO = "__fe_valid_from", "__fe_valid_to"
"""In microseconds. A version of a row counts from the first, and no longer at the second. NULL is no limit."""
VALIDITY = {VALID_FROM: "BIGINT", VALID_TO: "BIGINT"}
IS_LIMITED = f"({VALID_FROM} IS NOT NULL OR {VALID_TO} IS NOT NULL)"


def present_rows(versions: str) -> str:
    """Text that can follow FROM: of a table with these columns, the rows that stand now, without them."""
    return f"(SELECT * EXCLUDE ({VALID_FROM}, {VALID_TO}) FROM {versions} WHERE {VALID_TO} IS NULL)"


def stood_at(ticks: str, ticks_per_microsecond: int, strict: bool) -> str:
    """SQL for whether a row stood at a time. If `strict`, a change at that very time has not happened yet."""
    moment = f"({ticks} - {int(strict)}) // {ticks_per_microsecond}"
    return f"coalesce({VALID_FROM} <= {moment}, true) AND coalesce({moment} < {VALID_TO}, true)"
