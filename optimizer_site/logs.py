"""Logs as JSON or as text, made only of parts that cannot hold a secret or a trace's text.

An exception's message can quote anything, such as the row that a database refused, so an
exception is given by its class, its codes and the place that raised it.
"""

import json
import logging
import os
import traceback
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured

OURS = ("apps.", "optimizer_site.")
HIDDEN = "…"
# What Celery says of a task, but for its arguments and its outcome.
TASK_KEYS = ("name", "id", "description", "runtime")
EXTRAS = ("method", "route", "status", "ms")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record), ensure_ascii=False, default=str)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        lines = ["{time} {level} {logger}: {message}".format_map(fields)]
        if "route" in fields and fields["route"] not in lines[0]:
            lines[0] += f" {fields['route']}"
        for error in reversed(fields.get("exceptions", [])):
            lines += ["Traceback:", *(f"  {frame}" for frame in error["frames"]), error["type"]]
        return "\n".join(lines)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    line: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "pid": record.process,
        "message": _message(record),
    }
    line |= {key: getattr(record, key) for key in EXTRAS if hasattr(record, key)}
    if match := getattr(getattr(record, "request", None), "resolver_match", None):
        line["route"] = f"/{match.route}"  # a path can hold a sign-in or invitation token
    if record.exc_info and record.exc_info[1]:
        line["exceptions"] = _chain(record.exc_info[1])
    return line


def _message(record: logging.LogRecord) -> str:
    is_ours = record.name.startswith(OURS)

    def safe(value: Any) -> Any:
        if isinstance(value, BaseException):
            return _describe(value)
        return value if is_ours or isinstance(value, int | float) else HIDDEN

    if isinstance(record.msg, BaseException):
        return _describe(record.msg)
    if record.name.startswith(("django.request", "django.security.")):
        return "A request failed."  # Django gives its path, or the exception's message
    if isinstance(record.args, Mapping):
        values: Any = {
            key: value if key in TASK_KEYS else safe(value) for key, value in record.args.items()
        }
    else:
        values = tuple(map(safe, record.args or ()))
    text = str(record.msg)
    with suppress(TypeError, ValueError):  # logging would print the record, with all its values
        text = text % values if values else text
    return text if is_ours else text.strip().partition("\n")[0]  # some put a traceback below


def _describe(error: BaseException) -> str:
    kind = type(error)
    codes = [os.strerror(error.errno)] if isinstance(error, OSError) and error.errno else []
    for name in ("sqlstate", "sqlite_errorname", "http_status", "smtp_code"):
        if code := getattr(error, name, None):
            codes.append(f"{name} {code}")
    return ", ".join([f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."), *codes])


def _chain(error: BaseException | None) -> list[dict[str, Any]]:
    chain: list[dict[str, Any]] = []
    while error and len(chain) < 5:
        frames = [
            f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}"
            for frame, number in traceback.walk_tb(error.__traceback__)
        ]
        chain.append({"type": _describe(error), "frames": frames})
        error = error.__cause__ or error.__context__
    return chain


def logging_config(form: str, level: str) -> dict[str, Any]:
    formatters = {
        "json": {"()": JsonFormatter},
        "text": {"()": TextFormatter},
        "unfiltered": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
    }
    if form not in formatters:
        raise ImproperlyConfigured(f"OPTIMIZER_LOG_FORMAT takes one of {', '.join(formatters)}.")
    if level not in logging.getLevelNamesMapping():
        raise ImproperlyConfigured("OPTIMIZER_LOG_LEVEL takes INFO, WARNING or ERROR.")
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": formatters,
        "handlers": {"console": {"class": "logging.StreamHandler", "formatter": form}},
        # Below WARNING, the providers' SDKs log addresses and whole requests.
        "root": {"handlers": ["console"], "level": "WARNING"},
        "loggers": {"apps": {"level": level}, "django": {"handlers": [], "level": "ERROR"}},
    }
