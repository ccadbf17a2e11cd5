"""Answers the commonest requests ahead of FastAPI, whose layers cost a fifth of a prediction."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from kgplugin import Error

Handler: TypeAlias = Callable[[Request], Awaitable[Response]]


class Shortcut:
    """`explained` makes the reply to an error."""

    def __init__(
        self, app: ASGIApp, explained: Callable[[Request, Exception], Awaitable[Response]]
    ) -> None:
        self._app, self._explained, self._routes = app, explained, dict[tuple[str, str], Route]()

    def add(self, method: str, path: str, handler: Handler) -> None:
        self._routes[method, path] = Route(path, handler)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (route := self._routes.get((scope["method"], scope["path"]))):
            await self._app(scope, receive, send)
            return
        scope["route"], request = route, Request(scope, receive)
        try:
            response = await route.endpoint(request)
        except Exception as error:
            await (await self._explained(request, error))(scope, receive, send)
            if not isinstance(error, Error):  # for the server to log
                raise
        else:
            await response(scope, receive, send)
