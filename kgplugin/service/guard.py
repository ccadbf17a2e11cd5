"""Decides who may ask, and how much they may send, before anything else sees a request."""

import asyncio
import re
from hmac import compare_digest
from urllib.parse import parse_qs

from pydantic import SecretStr
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgplugin.service.replies import Refusal, failure
from kgplugin.service.settings import READ_TOKEN, WRITE_TOKEN, Settings, is_loopback

_PUBLIC = re.compile(r"/(health|openapi\.json|console/.*)?")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]+)?")
_BODY_SECONDS = 30
_MAY_WRITE = "kgplugin.may_write"


def may_write(request: Request) -> bool:
    return bool(request.scope[_MAY_WRITE])


def require_write(request: Request) -> None:
    if not may_write(request):
        raise Refusal(403, f"This changes something, so it needs the service's {WRITE_TOKEN}.")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._hosts = {host.lower() for host in settings.allow_host}
        # Elsewhere a token is needed, which a page that borrows our address does not have.
        self._checks_host = bool(self._hosts) or is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        try:
            self._check_host(headers.get(b"host", "").lower())
            if not _PUBLIC.fullmatch(scope["path"]):
                self._check_origin(headers)
                scope[_MAY_WRITE] = self._may_write(scope, headers.get(b"authorization", ""))
            waiting = [await self._body(int(headers.get(b"content-length", 0)), receive)]
        except ClientDisconnect:
            return
        except Refusal as refusal:
            await failure(scope["path"], refusal)(scope, receive, send)
            return

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, replay, send)

    def _check_host(self, host: str) -> None:
        found = _HOST.fullmatch(host)
        name = (found[1] or found[2]) if found else ""
        if not name or (self._checks_host and name not in self._hosts and not is_loopback(name)):
            raise Refusal(
                403, "The service does not go by this host name. To allow it, use --allow-host."
            )

    def _check_origin(self, headers: dict[bytes, str]) -> None:
        """A browser names no origin for an image or a link, but says which site it is from."""
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", "none")
        own = origin is None or origin.partition("://")[2].lower() == headers[b"host"].lower()
        if site not in ("none", "same-origin") or not own:
            raise Refusal(
                403, "Web pages from elsewhere may not use the service. Use its own console."
            )

    def _may_write(self, scope: Scope, authorization: str) -> bool:
        read, write = self._settings.read_token, self._settings.write_token
        if not (read or write):
            return True
        scheme, _, token = authorization.partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if _is(token, write):
            return True
        if not token and scope["path"] == "/sparql":  # SERVICE cannot set a header
            token = parse_qs(scope["query_string"].decode("latin-1")).get("token", [""])[0]
        if not _is(token, read):
            raise Refusal(
                401,
                f"The token is missing or wrong. Send {READ_TOKEN} or {WRITE_TOKEN} as "
                "`Authorization: Bearer TOKEN`. /sparql takes the read token alone as ?token=.",
            )
        return False

    async def _body(self, announced: int, receive: Receive) -> Message:
        body, more, most = bytearray(), True, self._settings.max_body
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while more and max(announced, len(body)) <= most:
                    if (message := await receive())["type"] == "http.disconnect":
                        raise ClientDisconnect
                    body += message["body"]
                    more = message.get("more_body", False)
        except TimeoutError:
            raise Refusal(408, f"The request took over {_BODY_SECONDS} s to arrive.") from None
        if max(announced, len(body)) > most:
            raise Refusal(
                413, f"The request is over {most:,} bytes. Split it, or raise --max-body."
            )
        return {"type": "http.request", "body": bytes(body)}


def _is(given: str, token: SecretStr | None) -> bool:
    return token is not None and compare_digest(given.encode(), token.get_secret_value().encode())
