"""Count and time requests for Prometheus. The labels are routes' patterns, so they hold no name and no id."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_METHODS = ("GET", "POST", "PATCH", "DELETE")


class Metrics:
    """Middleware that fills a registry."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        labels = ["method", "route", "status"]
        self._requests = Counter("faceproof_requests", "Requests that were answered.", labels, registry=registry)
        self._seconds = Histogram("faceproof_request_seconds", "The time to answer.", ["route"], registry=registry)
        self._running = Gauge("faceproof_requests_in_progress", "Requests that run or wait.", registry=registry)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            with self._running.track_inprogress():
                await self._app(scope, receive, send_and_note)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._requests.labels(scope["method"] if scope["method"] in _METHODS else "other", route, status).inc()
            self._seconds.labels(route).observe(time.perf_counter() - started)
