"""JSON replies, and the status that each error gets."""

from typing import Any

from pydantic_core import to_json
from starlette.responses import PlainTextResponse, Response

from kgplugin import Error, Report, Rows, SourceError, WorkspaceError

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Refusal(Error):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def reply(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value, inf_nan_mode="strings"), status, headers, "application/json")


def plain(result: Report | Rows) -> dict[str, Any]:
    if isinstance(result, Report):
        return result
    table = {
        "columns": result.columns,
        "rows": result,
        "model": result.model,
        "notes": result.notes,
    }
    return table | {"query": result.query} if result.query else table


def failure(path: str, error: Error) -> Response:
    """A store may show the body of a failed SERVICE call, so /sparql fails in plain text."""
    status = (
        409 if isinstance(error, WorkspaceError) else 502 if isinstance(error, SourceError) else 400
    )
    status = error.status if isinstance(error, Refusal) else status
    message = str(error).encode(errors="replace").decode()
    if path == "/sparql":
        return PlainTextResponse(f"{message}\n", status, _HEADERS.get(status))
    return reply({"error": message}, status, _HEADERS.get(status))
