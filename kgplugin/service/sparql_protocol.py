"""The SPARQL 1.1 Protocol's query operation, and the service description."""

from threading import Event
from typing import Any
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request, Response

from kgplugin import Solutions, UsageError
from kgplugin.service.replies import Refusal
from kgplugin.service.result_formats import written
from kgplugin.service.state import Service
from kgplugin_connectors.values import RDF_TYPE

_FORM, _DIRECT = "application/x-www-form-urlencoded", "application/sparql-query"
_OPTIONS = {"top": "top", "min_score": "min_score", "minScore": "min_score", "model": "model"}
_MOST_FIELDS = 100
_READS_ONLY = "The endpoint only reads. Send updates to the store."
_SD, _FORMATS = "http://www.w3.org/ns/sparql-service-description#", "http://www.w3.org/ns/formats/"
_RESULTS = [f"SPARQL_Results_{name}" for name in ("JSON", "XML", "CSV", "TSV")]


def add_routes(app: FastAPI, service: Service) -> None:
    @app.get("/sparql", tags=["sparql"], response_class=Response, operation_id="sparql_get")
    @app.post("/sparql", tags=["sparql"], response_class=Response, operation_id="sparql_post")
    async def sparql(request: Request) -> Response:
        """The SPARQL 1.1 Protocol. Without a query, the service description."""
        fields, accept = await _fields(request), ",".join(request.headers.getlist("accept"))
        texts = [value for name, value in fields if name == "query"]
        if not texts and request.method != "POST":
            body, kind = written(_description(str(request.url.replace(query=""))), accept)
            return Response(body, media_type=kind, headers={"Vary": "Accept"})
        if len(texts) != 1:
            raise UsageError(f"The request has {len(texts)} queries. Send one, as `query`.")
        options: dict[str, Any] = {_OPTIONS[name]: v for name, v in fields if name in _OPTIONS}
        version = service.versions.current

        def work(stop: Event) -> Response:
            found = version.workspace.sparql(
                texts[0], **options, **service.query_limits(), stop=stop
            )
            body, kind = written(found, accept)
            return Response(body, 200, {"Vary": "Accept", "Kgplugin-Version": version.id}, kind)

        return await service.queries.run(request, work)


async def _fields(request: Request) -> list[tuple[str, str]]:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method == "POST" and kind not in (_FORM, _DIRECT):
        cause = (
            _READS_ONLY if kind == "application/sparql-update" else f"Post {_DIRECT} or {_FORM}."
        )
        raise Refusal(415, f"That content type is not supported. {cause}")
    try:
        body = (await request.body()).decode("utf-8-sig") if request.method == "POST" else ""
        encoded = request.scope["query_string"].decode() + ("&" + body if kind == _FORM else "")
        fields = parse_qsl(encoded, errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError as error:
        raise UsageError(
            f"The request is not UTF-8, or has over {_MOST_FIELDS} parameters. Correct it."
        ) from error
    for name, _ in fields:
        if name == "update":
            raise UsageError(_READS_ONLY)
        if name in ("default-graph-uri", "named-graph-uri"):
            raise UsageError(f"The snapshot is one graph without a name. Leave out {name}.")
    return [*fields, ("query", body)] if kind == _DIRECT and body else fields


def _description(endpoint: str) -> Solutions:
    facts = [
        (RDF_TYPE, _SD + "Service"),
        (_SD + "endpoint", endpoint),
        (_SD + "supportedLanguage", _SD + "SPARQL11Query"),
        *(
            (_SD + "resultFormat", _FORMATS + name)
            for name in (*_RESULTS, "Turtle", "N-Triples", "RDF_XML", "JSON-LD")
        ),
    ]
    rows = [tuple({"type": "uri", "value": iri} for iri in (endpoint, *fact)) for fact in facts]
    return Solutions("construct", ["subject", "predicate", "object"], [*rows], None)
