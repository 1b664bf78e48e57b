"""The log: an event for each request, load, promotion and error. No event holds a row's values."""

import datetime as dt
import json
import logging
import sys
import time
import traceback
from typing import Any

logger = logging.getLogger("fstore")


def event(name: str, **fields: Any) -> None:
    logger.info(name, extra={"fields": fields})


def seconds_since(started: float) -> float:
    return round(time.perf_counter() - started, 6)


def is_json() -> bool:
    return any(isinstance(handler.formatter, JsonLines) for handler in logger.handlers)


def use_json(is_wanted: bool = True) -> None:
    """Write every event to standard error, a line each. Otherwise Python's logging decides, which shows errors."""
    for handler in [handler for handler in logger.handlers if isinstance(handler.formatter, JsonLines)]:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
    if is_wanted:
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(JsonLines())
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        is_error = record.levelno >= logging.WARNING
        line = {
            "time": dt.datetime.fromtimestamp(record.created, dt.UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": "error" if is_error else record.msg,
            "pid": record.process,
            **({"message": record.getMessage()} if is_error else {}),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):  # its message may quote a value, and its frames do not
            frames = traceback.extract_tb(error.__traceback__)
            line |= {"error": type(error).__name__, "frames": [f"{one.filename}:{one.lineno}" for one in frames]}
        return json.dumps(line, default=str)
