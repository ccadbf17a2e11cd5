"""Logs as JSON lines, and Prometheus metrics. Neither holds a query string or a body."""

import json
import logging
import re
from datetime import UTC, datetime
from time import perf_counter
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOG = logging.getLogger("kgplugin.service")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
_UPGRADE_WARNING = re.compile("Unsupported upgrade|No supported WebSocket")
_GONE = 499  # the client left before its answer


def log(event: str, level: int = logging.INFO, trace: bool = False, **fields: Any) -> None:
    _LOG.log(level, event, exc_info=trace, extra={"fields": fields})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["trace"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_to_stderr(quiet: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # Java's client offers an upgrade with each request, and does well without.
    handler.addFilter(lambda record: not _UPGRADE_WARNING.match(str(record.msg)))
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
        started, status, path = perf_counter(), _GONE, scope["path"]

        async def watched(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._app(scope, receive, watched)
        finally:
            seconds, route = perf_counter() - started, getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(seconds)
            log(
                "request",
                method=scope["method"],
                path=path[:200],
                status=status,
                ms=round(1000 * seconds, 2),
                client=(scope["client"] or [None])[0],
            )
