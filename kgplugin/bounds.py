"""Limits on a setting, for `Annotated`. They import pydantic only when it checks a value."""

from collections.abc import Callable
from typing import Annotated, Any


class Within:
    """Takes pydantic's `ge`, `gt`, `le` and `lt`, or a function that reads the value first."""

    def __init__(self, read: Callable[[Any], Any] | None = None, **limits: Any) -> None:
        self._read, self._limits = read, limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import BeforeValidator, Field

        check = BeforeValidator(self._read) if self._read else Field(**self._limits)
        return handler.generate_schema(Annotated[source, check])
