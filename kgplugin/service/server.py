"""Runs the service until SIGTERM or Ctrl-C."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn

from kgplugin import Error, Workspace
from kgplugin.service.app import application
from kgplugin.service.parsers import FastUnlessUpgrading
from kgplugin.service.settings import Settings
from kgplugin.service.state import Service
from kgplugin.service.telemetry import log, log_to_stderr
from kgplugin.signals import handled
from kgplugin_connectors.locations import locate

_DRAIN_SECONDS, _IDLE_SECONDS, _MOST_CONNECTIONS = 10, 75, 1_000


class _Server(uvicorn.Server):
    def __init__(self, service: Service, on_ready: Callable[[], object]) -> None:
        config = uvicorn.Config(
            application(service),
            lifespan="off",
            http=FastUnlessUpgrading,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=_MOST_CONNECTIONS + 2 * service.settings.max_requests,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._service, self._on_ready = service, on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._following = asyncio.create_task(self._service.versions.follow())
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log("stopping")
        self._following.cancel()
        await asyncio.gather(super().shutdown(sockets), self._service.jobs.close())
        log("stopped")


def serve(
    workspace: Workspace,
    settings: Settings,
    on_ready: Callable[[str], object] = lambda _: None,
    quiet: bool = False,
) -> None:
    for source in settings.sources:
        locate(source)  # refuses a malformed address now, rather than at the first sync
    # uvicorn takes these over while it serves, and raises the signal again once it has stopped.
    exiting = handled(lambda *_: sys.exit(0), signal.SIGINT, signal.SIGTERM)
    with exiting, _bound(settings.host, settings.port) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"

        def ready() -> None:
            log("listening", url=url, workspace=str(workspace.path))
            on_ready(url)

        log_to_stderr(quiet)
        _Server(Service(workspace, settings), ready).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Connections wait in its queue while the model is being loaded."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise Error(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Stop what is using it, or "
            "choose another --host or --port."
        ) from error
