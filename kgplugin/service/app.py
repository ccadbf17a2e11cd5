"""Puts the routes together behind the guard."""

from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from kgplugin import Error, UsageError
from kgplugin.options import described
from kgplugin.service import api, job_api, procedures, sparql_protocol
from kgplugin.service.guard import Guard
from kgplugin.service.replies import Refusal, failure, reply
from kgplugin.service.schemas import Failure
from kgplugin.service.shortcut import Shortcut
from kgplugin.service.state import Service
from kgplugin.service.telemetry import Observer

_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_PAGE_HEADERS = {
    # The evaluation report is a page of its own, with its styles inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


def application(service: Service) -> ASGIApp:
    app = FastAPI(
        title="kgplugin",
        version=version("kgplugin"),
        docs_url=None,  # those pages load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Failure, "description": "Refused, or wrongly asked."}},
        generate_unique_id_function=lambda route: route.name,
    )
    shortcut = Shortcut(app, _explained)
    for routes in (procedures, api):
        routes.add_routes(app, shortcut, service)
    for others in (sparql_protocol, job_api):
        others.add_routes(app, service)
    _add_monitoring(app, shortcut, service)
    _add_console(app)
    for kind in (Error, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explained)
    _declare_tokens(app.openapi())
    return Observer(Guard(shortcut, service.settings), service.metrics)


def _add_monitoring(app: FastAPI, shortcut: Shortcut, service: Service) -> None:
    @app.get("/health", tags=["monitoring"], response_model=dict[str, Any])
    async def health(request: Request) -> Response:
        """Needs no token. `ready` says whether there is a model to predict with."""
        return reply({"status": "ok", "ready": bool(service.versions.current.models)})

    shortcut.add("GET", "/health", health)

    @app.get("/metrics", tags=["monitoring"], response_class=Response)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _add_console(app: FastAPI) -> None:
    pages = {file.name: file.read_bytes() for file in (files(__package__) / "console").iterdir()}

    @app.get("/console/{name}", include_in_schema=False)
    async def console_file(name: str) -> Response:
        if name not in pages:
            raise HTTPException(404)
        return Response(pages[name], 200, _PAGE_HEADERS, _MEDIA[name.rpartition(".")[2]])

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return await console_file("index.html")


def _declare_tokens(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}, {}]


async def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        is_json = fault["type"] != "json_invalid" and not isinstance(fault.get("input"), bytes)
        error = UsageError(
            described(fault | {"loc": fault["loc"][1:]}) if is_json else api.NOT_JSON
        )
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, f"{error.detail}. /openapi.json describes the requests.")
    elif not isinstance(error, Error):  # the server logs it, with its trace
        error = Refusal(500, "The service met a fault of its own. Its log has the details.")
    return failure(request.scope["path"], error)
