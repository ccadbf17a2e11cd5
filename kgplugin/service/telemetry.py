"""Logs as JSON lines, and Prometheus metrics. Neither holds a query string or a body."""

import logging
import os
import re
import traceback
from asyncio import get_running_loop
from contextlib import suppress
from datetime import UTC, datetime
from time import perf_counter
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from pydantic_core import to_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOG = logging.getLogger("kgplugin.service")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
_UPGRADE_WARNING = re.compile("Unsupported upgrade|No supported WebSocket")
_GONE = 499  # the client left before its answer


def log(event: str, level: int = logging.INFO, trace: bool = False, **fields: Any) -> None:
    """Straight to stderr: the logging module would take longer than the rest of a request."""
    if _LOG.isEnabledFor(level):
        _write(event, level, fields | {"trace": traceback.format_exc()} if trace else fields)


def _write(event: str, level: int, fields: dict[str, Any]) -> None:
    line = {"time": datetime.now(UTC), "level": logging.getLevelName(level).lower(), "event": event}
    with suppress(OSError, ValueError):  # a log that nobody reads must not fail a request
        os.write(2, to_json(line | fields) + b"\n")


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        trace = (
            {"trace": "".join(traceback.format_exception(*record.exc_info))}
            if record.exc_info
            else {}
        )
        # Java's client offers an upgrade with each request, and does well without.
        if not _UPGRADE_WARNING.match(message := record.getMessage().strip()):
            _write(message, record.levelno, trace)


def log_to_stderr(quiet: bool = False) -> None:
    logging.basicConfig(handlers=[_Libraries()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _LOG.setLevel(logging.WARNING if quiet else logging.INFO)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "kgplugin", "registry": self.registry}
        self.requests = Counter("requests", "Requests answered.", ["route", "status"], **ours)
        self.seconds = Histogram(
            "request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, **ours
        )
        self.waiting = Gauge("requests_in_progress", "Running or queued.", ["lane"], **ours)
        self.jobs = Counter("jobs", "Jobs that ended.", ["verb", "state"], **ours)
        self.swaps = Counter("swaps", "New versions met.", ["outcome"], **ours)
        self.triples = Gauge("triples", "Links in the snapshot being served.", **ours)
        self.synced = Gauge("synced_timestamp_seconds", "When that was synced.", **ours)
        self.trained = Gauge("trained_timestamp_seconds", "When the default was trained.", **ours)


class Observer:
    """Records each request, once its answer is on the way."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), _GONE

        async def watched(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._app(scope, receive, watched)
        finally:
            # The loop may send the answer at the end of this turn, so the record waits.
            get_running_loop().call_soon(self._record, scope, status, perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(route, status).inc()
        self._metrics.seconds.labels(route).observe(seconds)
        log(
            "request",
            method=scope["method"],
            path=scope["path"][:200],
            status=status,
            ms=round(1000 * seconds, 2),
            client=(scope["client"] or [None])[0],
        )
