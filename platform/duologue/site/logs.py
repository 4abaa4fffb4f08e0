"""Logging settings: warnings as plain text or, with DUOLOGUE_LOG=json, every request and job as JSON Lines."""

import asyncio
import logging
import re
from typing import Any

_SIGN_IN_LINK_PATTERN = re.compile(r"/(link|join|resume/\d+)/[\w-]+")


def _redact_sign_in_links(record: logging.LogRecord) -> bool:
    """Django's log records include the request path, and a sign-in link's path contains its secret."""
    record.msg = _SIGN_IN_LINK_PATTERN.sub(r"/\1/…", record.getMessage())
    record.args = None
    vars(record).pop("request", None)
    return True


def _ignore_cancellation(record: logging.LogRecord) -> bool:
    """Django cancels a request whose client has disconnected, and asyncio reports that as an error."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def build_logging_settings(*, as_json: bool) -> dict[str, Any]:
    json_formatter = {
        "()": "pythonjsonlogger.json.JsonFormatter",
        "fmt": ["levelname", "name", "message", "process"],
        "rename_fields": {"levelname": "level", "name": "logger", "timestamp": "time"},
        "timestamp": True,
        "json_ensure_ascii": False,
    }
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "line": json_formatter if as_json else {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}
        },
        # bm25s sets its own logger to DEBUG, and would log a line for each article.
        "handlers": {
            "console": {
                "class": "logging.StreamHandler",
                "level": "INFO",
                "formatter": "line",
                "filters": [_redact_sign_in_links],
            }
        },
        "root": {"handlers": ["console"], "level": "WARNING"},
        "loggers": {
            "duologue": {"level": "INFO" if as_json else "WARNING"},
            "asyncio": {"filters": [_ignore_cancellation]},
            "django": {"level": "WARNING"},
            "django.request": {"level": "ERROR"},
            "trafilatura": {"level": "CRITICAL"},
        },
    }
