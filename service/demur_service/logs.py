"""The log, as text or as JSON lines. Neither holds a key or anything from a request's body."""

import json
import logging
import time
import traceback
from datetime import UTC, datetime
from typing import Any

from demur_model.quoting import legible
from demur_service.settings import Settings

logger = logging.getLogger("demur")

_REFUSALS_A_SECOND = 10


def _on_one_line(record: logging.LogRecord) -> bool:
    """A file's name may hold a line break, and must not start a line of its own, whoever's handler it is."""
    record.msg, record.args = legible(record.getMessage()), ()
    return True


logger.addFilter(_on_one_line)


def configure_logs(settings: Settings) -> None:
    """Only for a process that is ours: `create_app` leaves logging to its caller."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if settings.log_format == "json" else _Text())
    logging.captureWarnings(True)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(logging.INFO)


def fields(**values: Any) -> dict[str, Any]:
    """For a log call's `extra`."""
    return {"fields": values}


def log_defect(error: BaseException, request_id: str) -> None:
    """Log where an error arose. Its message is left out, since it could quote the request."""
    where = "".join(traceback.format_tb(error.__traceback__))
    details = fields(request_id=request_id, traceback=where)
    logger.error("A request failed with %s.", type(error).__name__, extra=details)


class RequestLog:
    """Every request, or without `access_log` only refusals, and so few that an overload can't fill a disk."""

    def __init__(self, settings: Settings) -> None:
        self.is_complete = (
            settings.log_format == "json" if settings.access_log is None else settings.access_log
        )
        self._second, self._refusals = 0, 0

    def write(self, request_id: str, route: str, status: int, seconds: float, model: str = "") -> None:
        if self.is_complete or (status >= 400 and self._has_room()):
            details = fields(request_id=request_id, route=route, status=status, seconds=round(seconds, 6))
            details["fields"] |= {"model": model} if model else {}
            logger.log(logging.WARNING if status >= 500 else logging.INFO, "Request", extra=details)

    def _has_room(self) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._refusals = second, 0
        self._refusals += 1
        return self._refusals <= _REFUSALS_A_SECOND


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        details = "".join(f" {name}={value}" for name, value in getattr(record, "fields", {}).items())
        moment = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{moment} {record.levelname} {super().format(record)}{legible(details)}"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "pid": record.process,
                "message": super().format(record),
                **getattr(record, "fields", {}),
            }
        )
