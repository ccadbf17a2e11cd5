"""What the person who starts the service decides."""

import os
import re
from functools import lru_cache
from ipaddress import ip_address
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, model_validator

from kgplugin.options import Count, ReadOptions, Seconds, Texts, check
from kgplugin_connectors.locations import locate

READ_TOKEN, WRITE_TOKEN = "KGPLUGIN_READ_TOKEN", "KGPLUGIN_WRITE_TOKEN"
_SHORTEST_EXPOSED_TOKEN = 16
_MAKE_ONE = "`python -c 'import secrets; print(secrets.token_urlsafe())'` makes one."


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Settings(ReadOptions):
    sources: Texts = []
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 7433
    allow_host: Texts = []
    timeout: Seconds = 60
    max_body: Count = 4_000_000
    max_cost: Count = 200_000_000
    max_rows: Count = 100_000
    max_requests: Count = 64
    read_token: SecretStr | None = None
    write_token: SecretStr | None = None

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Tokens come from the environment, which `ps` does not show."""
        tokens = {"read_token": READ_TOKEN, "write_token": WRITE_TOKEN}
        given |= {name: os.environ.get(key, "").strip() or None for name, key in tokens.items()}
        return check(cls, {name: value for name, value in given.items() if value is not None})

    def sync_arguments(self, last_sync: dict[str, Any] | None) -> dict[str, Any]:
        """Naming the last sync's sources again keeps its options, so that no filter is lost."""
        given = self.model_dump(
            include=ReadOptions.model_fields.keys() - {"timeout"}, exclude_defaults=True
        )
        sources = [locate(source).location for source in self.sources]
        return (
            given if last_sync and sources == last_sync["sources"] else given | {"sources": sources}
        )

    @model_validator(mode="after")
    def _safe(self) -> Self:
        tokens = [t.get_secret_value() for t in (self.read_token, self.write_token) if t]
        if len(set(tokens)) < len(tokens):
            raise ValueError(f"{READ_TOKEN} and {WRITE_TOKEN} are equal. Give each its own value.")
        if not all(re.fullmatch("[!-~]+", token) for token in tokens):
            raise ValueError(f"A token may hold visible ASCII characters only. {_MAKE_ONE}")
        if (
            not is_loopback(self.host)
            and min(map(len, tokens), default=0) < _SHORTEST_EXPOSED_TOKEN
        ):
            raise ValueError(
                f"Other machines could reach {self.host or 'that address'}, so it needs a token. "
                f"Set {READ_TOKEN}, {WRITE_TOKEN} or both, each of at least "
                f"{_SHORTEST_EXPOSED_TOKEN} characters. {_MAKE_ONE}"
            )
        return self
