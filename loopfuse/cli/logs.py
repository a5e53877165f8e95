"""The log of `loopfuse run`, kept free of tokens and message text."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime

from loopfuse.core import faults
from loopfuse.core.verdict import Trip


class JsonFormatter(logging.Formatter):
    """One line of ASCII. Other `extra` fields are left out, since nobody has checked them for secrets."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if isinstance(trip := getattr(record, "trip", None), Trip):
            entry |= {"event": "trip", **asdict(trip)}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class PrivateHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes to stderr. Of a library's record it keeps the origin, since the text may quote events or URLs."""

    def __init__(self, *, library_logs: bool) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._library_logs = library_logs
        self._trusted = {"loopfuse"}
        self._reported: set[tuple[str, int]] = set()

    def trust(self, modules: Iterable[str]) -> None:
        """Show what the packages of these modules log: plugins and responders choose their own words."""
        self._trusted.update(module.partition(".")[0] for module in modules)

    def emit(self, record: logging.LogRecord) -> None:
        if self._library_logs:
            if (cause := getattr(record, "cause", None)) is not None:
                record.exc_info = (type(cause), cause, cause.__traceback__)
            super().emit(record)
        elif record.name.partition(".")[0] in self._trusted:
            try:
                super().emit(_reworded(record, record.getMessage()))
            except Exception:
                self.handleError(record)
        elif record.levelno >= logging.WARNING and (record.pathname, record.lineno) not in self._reported:
            self._reported.add((record.pathname, record.lineno))
            origin = f"{record.name} logged at {record.filename}:{record.lineno}"
            super().emit(_reworded(record, f"{origin}; --library-logs shows the text and its repeats"))


def start_logging(*, library_logs: bool, json_logs: bool = False) -> PrivateHandler:
    handler = PrivateHandler(library_logs=library_logs)
    if json_logs:
        handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Logging's report of a record that it cannot format prints the record's arguments.
    logging.raiseExceptions = library_logs
    return handler


def _reworded(record: logging.LogRecord, text: str) -> logging.LogRecord:
    if record.exc_info and (error := record.exc_info[1]):
        text = f"{text} ({faults.describe(error)})"
    changes = {"msg": text, "args": None, "exc_info": None, "exc_text": None, "stack_info": None}
    return logging.makeLogRecord(vars(record) | changes)
