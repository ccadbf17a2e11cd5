"""The JSON API's verbs that answer at once."""

import asyncio
from collections.abc import Callable
from threading import Event
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response
from pydantic_core import from_json

from kgplugin import Report, Rows, UsageError, Workspace
from kgplugin.options import check
from kgplugin.service import schemas
from kgplugin.service.guard import may_write, require_write
from kgplugin.service.replies import plain, reply
from kgplugin.service.shortcut import Shortcut
from kgplugin.service.state import Service

NOT_JSON = "The body is not JSON. Send an object, with Content-Type: application/json."
_Kind = Literal["entities", "relations", "types", "properties"]
_TABLE: dict[str, Any] = {"response_model": schemas.Table, "tags": ["asking"]}
_REPORT: dict[str, Any] = {"response_model": dict[str, Any], "tags": ["asking"]}


def add_routes(app: FastAPI, shortcut: Shortcut, service: Service) -> None:
    async def answer(
        request: Request, ask: Callable[[Workspace, Event], Report | Rows]
    ) -> Response:
        version = service.versions.current

        def work(stop: Event) -> Response:
            return reply(plain(ask(version.workspace, stop)) | {"version": version.id})

        return await service.queries.run(request, work)

    @app.post("/v1/predict", **_TABLE)
    async def predict(request: Request, body: schemas.Predict) -> Response:
        """New links that fit the parts given. With a list of heads or tails, the `top` of each."""
        options, version = dict(body), service.versions.current
        head, tail = options.pop("head"), options.pop("tail")
        if body.relation is None or (head is None) == (tail is None):
            if isinstance(head, list) or isinstance(tail, list):
                raise UsageError("A list needs a relation, and the other end left out.")
            service.check_rows(body.top)
            return await answer(request, lambda ws, _: ws.predict(head=head, tail=tail, **options))
        end, given = ("heads", head) if tail is None else ("tails", tail)
        if not given and isinstance(given, list):
            raise UsageError("The list is empty. Name at least one entity.")
        entities = given if isinstance(given, list) else [given]
        first, *others = await service.predict_each(request, version, end, entities, **options)
        rows = [row for part in (first, *others) for row in part]
        notes = dict.fromkeys(note for part in (first, *others) for note in part.notes)
        return reply(
            plain(Rows(rows, first.columns, first.model, [*notes])) | {"version": version.id}
        )

    async def read_and_predict(request: Request) -> Response:
        try:
            if (
                not request.headers.get("content-type", "")
                .partition(";")[0]
                .strip()
                .lower()
                .endswith("json")
            ):
                raise ValueError
            given = from_json(await request.body())
        except ValueError:
            raise UsageError(NOT_JSON) from None
        return await predict(request, check(schemas.Predict, given))

    shortcut.add("POST", "/v1/predict", read_and_predict)

    @app.post("/v1/query", **_TABLE)
    async def query(request: Request, body: schemas.Query) -> Response:
        """SPARQL or Cypher: every stored answer, then predicted ones. With `plan`, its cost."""
        options = dict(body) | service.query_limits(body.timeout)
        return await answer(request, lambda ws, stop: ws.query(**options, stop=stop))

    @app.post("/v1/ask", response_model=schemas.Answered, tags=["asking"])
    async def ask(request: Request, body: schemas.Ask) -> Response:
        """A question in words: the query that it becomes, and that query's rows."""
        options = dict(body) | service.query_limits(body.timeout)
        return await answer(request, lambda ws, stop: ws.ask(**options, stop=stop))

    @app.post("/v1/similar", **_TABLE)
    async def similar(request: Request, body: schemas.Similar) -> Response:
        """The entities most like one."""
        service.check_rows(body.top)
        return await answer(request, lambda ws, _: ws.similar(**dict(body)))

    @app.post("/v1/rules", **_TABLE)
    async def rules(request: Request, body: schemas.Rules) -> Response:
        """The model's surest rules."""
        service.check_rows(body.top)
        return await answer(request, lambda ws, _: ws.rules(**dict(body)))

    @app.post("/v1/names", **_REPORT)
    async def names(request: Request, body: schemas.Names) -> Response:
        """The most readable name of each id that the graph has."""
        return await answer(request, lambda ws, _: Report(names=ws.names(body.ids, of_all=True)))

    @app.get("/v1/complete", **_TABLE)
    async def complete(
        request: Request,
        text: Annotated[str, Query(max_length=200)],
        kind: Annotated[tuple[_Kind, ...], Query()] = (),
    ) -> Response:
        """What has the text in its name, and how each language writes it."""
        return await answer(request, lambda ws, _: ws.complete(text, kind=kind))

    @app.get("/v1/examples", **_TABLE)
    async def examples(request: Request) -> Response:
        """Queries to start from, made from this graph."""
        return await answer(request, lambda ws, _: ws.examples())

    @app.get("/v1/info", **_REPORT)
    async def info() -> Response:
        """Describes the snapshot."""
        version = service.versions.current
        return reply((version.info or version.workspace.info()) | {"version": version.id})

    @app.get("/v1/status", **_REPORT)
    async def status(request: Request) -> Response:
        """What is being served, and the jobs without their results."""
        version, jobs = service.versions.current, reversed(service.jobs.all.values())
        figures = ("entities", "relations", "triples", "hash", "synced")
        return reply(
            {
                "version": version.id,
                **{name: version.info[name] if version.info else None for name in figures},
                "model": version.default_model["model"] if version.default_model else None,
                "fault": service.versions.fault,
                "may_write": may_write(request),
                "jobs": [job.summary for job in jobs],
            }
        )

    @app.get("/v1/models", **_TABLE)
    async def models() -> Response:
        """The trained models."""
        version = service.versions.current
        return reply(plain(version.models) | {"version": version.id})

    @app.post("/v1/models", response_model=schemas.Table, tags=["changing"])
    async def use_model(request: Request, body: schemas.Use) -> Response:
        """Makes a model the default, or takes one back to its previous training."""
        require_write(request)
        await asyncio.to_thread(service.live.models, **dict(body))
        await service.versions.refresh()
        return await models()

    @app.get("/v1/runs", **_TABLE)
    async def runs(request: Request) -> Response:
        """What has been written, the latest first."""
        return await answer(request, lambda ws, _: ws.runs())
