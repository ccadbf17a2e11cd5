"""HTTP to one endpoint: credentials, retries, and the signs of a partial answer."""

import os
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import TypeVar

import httpx

from kgplugin_connectors.errors import RefusedError, SourceError, UsageError
from kgplugin_connectors.sparql.results import IncompleteError, Row, excerpt, rows_in

Result = TypeVar("Result")

_TRANSIENT = {429, 502, 503, 504}
_ATTEMPTS, _BROKEN_ATTEMPTS = 8, 3
_FIRST_PAUSE, _RATE_PAUSE, _LONGEST_PAUSE = 0.25, 60, 600
_MOST_REDIRECTS, _LEAST_BYTES = 5, 1 << 16
_LOGIN = "Set SPARQL_USERNAME and SPARQL_PASSWORD, or SPARQL_TOKEN, for a user with the rights"


class Endpoint:
    def __init__(self, url: str, update_url: str | None, timeout: float) -> None:
        self.url, self._timeout = url, timeout
        self.update_url = update_url or _usual_update_url(url)
        token, password = (os.environ.get(f"SPARQL_{n}", "") for n in ("TOKEN", "PASSWORD"))
        headers = {"User-Agent": f"kgplugin/{version('kgplugin')} (link prediction for graphs)"}
        if token := token.strip():
            if not (token.isascii() and token.isprintable()):
                raise UsageError(
                    "SPARQL_TOKEN has a line break or another odd character. Correct it."
                )
            headers["Authorization"] = f"Bearer {token}"
        self._login = (
            (os.environ.get("SPARQL_USERNAME", ""), password) if password and not token else None
        )
        self._http = httpx.Client(
            headers=headers,
            auth=self._login,
            timeout=httpx.Timeout(timeout, connect=min(10, timeout)),
        )
        basic = [b64encode(":".join(self._login).encode())] if self._login else []
        self._secrets = [*basic, *(secret.encode() for secret in (token, password) if secret)]

    def __enter__(self) -> "Endpoint":
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def stream(self, query: str, take: Callable[[Iterator[list[Row]]], Result]) -> Result:
        """`take` starts afresh if the connection breaks."""

        def read(response: httpx.Response) -> Result:
            if response.status_code == 206 or response.headers.get("X-SQL-State") == "S1TAT":
                raise IncompleteError("it ran out of time, and gave a partial result")
            return take(rows_in(self._steadily(response.iter_bytes())))

        # Virtuoso hangs on a query as the body itself, so it goes as a form.
        return self._post(self.url, {"query": query}, "application/sparql-results+json", read)

    def select(self, query: str) -> list[dict[str, str]]:
        def values(parts: Iterator[list[Row]]) -> list[dict[str, str]]:
            return [{n: term["value"] for n, term in row.items()} for rows in parts for row in rows]

        return self.stream(query, values)

    def update(self, text: str) -> None:
        self._post(self.update_url, {"update": text}, "*/*", self._excerpt)

    def _post(
        self, url: str, form: dict[str, str], accept: str, read: Callable[[httpx.Response], Result]
    ) -> Result:
        try:
            return self._retrying(url, form, accept, read)
        except SourceError as error:
            message = f"The endpoint {url} failed: {error}.".encode()
            for secret in self._secrets:  # a server may repeat what it was sent
                message = message.replace(secret, b"***")
            error.args = (message.decode(),)
            raise error from None

    def _retrying(
        self, url: str, form: dict[str, str], accept: str, read: Callable[[httpx.Response], Result]
    ) -> Result:
        busy = broken = redirects = 0
        while True:
            try:
                with self._http.stream("POST", url, data=form, headers={"Accept": accept}) as reply:
                    if reply.is_success:
                        return read(reply)
                    if (
                        reply.has_redirect_location
                        and (redirects := redirects + 1) <= _MOST_REDIRECTS
                    ):
                        url = _followed(reply)
                    elif reply.status_code in _TRANSIENT and (busy := busy + 1) < _ATTEMPTS:
                        reply.close()
                        time.sleep(_pause(reply, busy))
                    elif not self._switches_to_digest(reply):
                        raise self._refusal(reply, "update" in form)
            except (httpx.ReadTimeout, httpx.WriteTimeout):
                raise self._too_slow() from None
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                if (broken := broken + 1) == _BROKEN_ATTEMPTS:
                    raise _unreachable(error) from None
                time.sleep(_FIRST_PAUSE * broken)

    def _switches_to_digest(self, reply: httpx.Response) -> bool:
        """Virtuoso's /sparql-auth takes nothing else."""
        if self._login and reply.headers.get("WWW-Authenticate", "").lower().startswith("digest"):
            self._http.auth, self._login = httpx.DigestAuth(*self._login), None
            return True
        return False

    def _refusal(self, reply: httpx.Response, is_update: bool) -> RefusedError:
        if reply.status_code in (401, 403):
            return RefusedError(f"it answered {reply.status_code}. {_LOGIN}", reply.status_code)
        remedy = "Check the address, and the store's log"
        if reply.status_code in _TRANSIENT:
            remedy = "Try again when it is less busy"
        elif reply.status_code == 400 and not is_update:
            remedy = "Check the address and any --query"
        elif is_update:
            remedy = "Check the user's rights; if updates have their own address, give --update-url"
        return RefusedError(
            f"it answered {reply.status_code}, {self._excerpt(reply)}. {remedy}", reply.status_code
        )

    def _excerpt(self, reply: httpx.Response) -> str:
        body = next(reply.iter_bytes(), b"")
        for secret in self._secrets:
            body = body.replace(secret, b"***")
        return excerpt(body)

    def _steadily(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """A trickle never meets a timeout for silence."""
        since, received = time.monotonic(), 0
        for chunk in chunks:
            if (received := received + len(chunk)) >= _LEAST_BYTES:
                since, received = time.monotonic(), 0
            elif time.monotonic() - since > self._timeout:
                raise self._too_slow()
            yield chunk

    def _too_slow(self) -> SourceError:
        return SourceError(
            f"it sent next to nothing for {self._timeout:g} s. Raise --timeout, or sync a dump"
        )


def _usual_update_url(url: str) -> str:
    return url.removesuffix("query") + "update" if url.endswith("/query") else url


def _unreachable(error: Exception) -> SourceError:
    if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError | httpx.DecodingError):
        return IncompleteError(f"the connection keeps breaking ({error})")
    return SourceError(f"it cannot be reached ({error}). Check the address, and that it is running")


def _followed(reply: httpx.Response) -> str:
    """Credentials go to the host that the user named, and nowhere else."""
    old, new = reply.url, reply.url.join(reply.headers["Location"])
    is_upgrade = (old.scheme, new.scheme, old.port, new.port) == ("http", "https", None, None)
    if new.host != old.host or not (is_upgrade or (new.scheme, new.port) == (old.scheme, old.port)):
        raise SourceError(
            f"it redirects to {new.copy_with(userinfo=b'', query=None)}, which is another server. "
            "If you trust that, use its address"
        )
    return str(new)


def _pause(reply: httpx.Response, attempt: int) -> float:
    asked = reply.headers.get("Retry-After", "").strip()
    try:
        seconds = float(asked) if asked.isdecimal() else _until(parsedate_to_datetime(asked))
    except ValueError:
        return _RATE_PAUSE if reply.status_code == 429 else _FIRST_PAUSE * 2.0**attempt
    if seconds > _LONGEST_PAUSE:
        raise SourceError(f"it asks for a pause of {seconds:,.0f} s. Try again after that")
    return max(0, seconds)


def _until(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
