"""What the Neo4j procedures call. It speaks of nodes by label and key, so the jar knows no ids.

A request names the properties that it has of each node. If those lack a key, the reply is the
`keys` to send, and the jar asks again. A reply's nodes are positions in its list of `nodes`.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from threading import Event
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import from_json, to_json

from kgplugin import Node, Rows, UnknownNameError, UsageError, WorkspaceError
from kgplugin.options import check, described
from kgplugin.service import schemas
from kgplugin.service.replies import Refusal, reply
from kgplugin.service.shortcut import Shortcut
from kgplugin.service.state import Service
from kgplugin.service.versions import Version
from kgplugin_connectors.neo4j import identity
from kgplugin_connectors.records import Key

_NODE = "\0node"
_REMEMBERED = 20_000  # nodes
_NO_KEY = "The node has none of the last sync's keys. Give it one or name one with --key, and sync."


class _Described(BaseModel):
    labels: list[str]
    properties: dict[str, str | int]


class _Call(BaseModel):
    database: str
    keys: list[str]
    nodes: Annotated[list[_Described], Field(max_length=100_000)]
    arguments: dict[str, Any]
    config: dict[str, Any]


class _Lenient(schemas.Modelled):
    skip_unknown: bool = False


class _Predict(schemas.Ranked, _Lenient):
    direction: Annotated[
        Literal["OUTGOING", "INCOMING"], BeforeValidator(lambda text: str(text).upper())
    ] = "OUTGOING"
    label: str | None = None


class _Similar(_Lenient):
    top: Annotated[int, Field(ge=0)] = 10
    label: str | None = None


class _Keys:
    """What one version's snapshot says of nodes' ids."""

    def __init__(self, version: Version) -> None:
        info = version.info or version.workspace.info()
        self.by_label = {label: Key(**key) for label, key in info["keys"].items()}
        self.names = {name for key in self.by_label.values() for name in key.names()}
        addresses = [source for source in info["sources"] if source.startswith(("bolt", "neo4j"))]
        self.databases = {urlsplit(address).path.strip("/").lower() for address in addresses}
        self.version_id, self.lookup = version.id, lru_cache(_REMEMBERED)(self._lookup)

    def _lookup(self, id_: str) -> tuple[str, list[str], list[str]] | None:
        parts = identity.label_and_key(id_)
        if parts is None or parts[0] not in self.by_label:
            return None
        key = self.by_label[parts[0]]
        return parts[0], key.names(), identity.key_parts(parts[1], key)


class _Exchange:
    def __init__(self, version: Version, keys: _Keys, call: _Call) -> None:
        self.version, self.call, self._lookup = version, call, keys.lookup
        if keys.databases.isdisjoint({"", call.database}):
            raise WorkspaceError(
                "The service's graph was not synced from this database. Start it as "
                "`kgplugin serve bolt://HOST:7687`, then CALL kg.sync()."
            )
        nodes = [identity.Node("", node.labels, node.properties) for node in call.nodes]
        self._ids, self._places = identity.entity_ids(nodes, keys.by_label), dict[str, int]()

    def ids(self, skip_unknown: bool) -> list[str]:
        if not skip_unknown and not all(map(identity.label_and_key, self._ids)):
            raise UnknownNameError(_NO_KEY)
        return self._ids

    def revived(self, value: Any) -> Any:
        if isinstance(value, dict) and value.keys() == {_NODE}:
            if type(place := value[_NODE]) is not int or not 0 <= place < len(self._ids):
                raise UsageError("A parameter refers to a node that the request lacks.")
            return Node(self.ids(skip_unknown=False)[place])
        if isinstance(value, dict):
            return {key: self.revived(item) for key, item in value.items()}
        return list(map(self.revived, value)) if isinstance(value, list) else value

    def place(self, id_: str) -> int:
        return self._places.setdefault(id_, len(self._places))

    def spelt(self, value: Any) -> Any:
        """A node without a key stays an id, since its element id may mean another node by now."""
        if isinstance(value, Node):
            return {_NODE: self.place(value.id)} if self._lookup(value.id) else value.id
        if isinstance(value, dict):
            return {key: self.spelt(item) for key, item in value.items()}
        return list(map(self.spelt, value)) if isinstance(value, list) else value

    def reply(self, **fields: Any) -> Response:
        return reply({"nodes": list(map(self._lookup, self._places)), **fields})


@lru_cache(256)
def _predicting(config: bytes) -> _Predict:
    return check(_Predict, from_json(config))


def add_routes(app: FastAPI, shortcut: Shortcut, service: Service) -> None:
    async def predict(request: Request, exchange: _Exchange) -> Response:
        wanted = _predicting(to_json(exchange.call.config))
        relation = str(exchange.call.arguments.get("type"))
        options, ids = vars(wanted).copy(), exchange.ids(wanted.skip_unknown)
        incoming = options.pop("direction") == "INCOMING"
        options["type"] = options.pop("label")
        end, far = ("tails", "head") if incoming else ("heads", "tail")
        found = await service.predict_each(
            request, exchange.version, end, ids, relation=relation, **options
        )
        ends = [row[far] for rows in found for row in rows]
        if ends and not any(map(identity.label_and_key, ends)):
            raise UsageError(
                "The predicted nodes have no key, so they cannot be found safely. Give them one, "
                "or name one with --key, and sync again."
            )
        place = exchange.place
        answers = [
            [(place(r[far]), r["score"], r.get("explanation")) for r in rows] for rows in found
        ]
        relation = next((rows[0]["relation"] for rows in found if rows), relation)
        return exchange.reply(answers=answers, type=relation, incoming=incoming, top=wanted.top)

    async def unless_unknown(request: Request, skip: bool, ask: Callable[[], Rows]) -> list[Any]:
        try:
            return await service.queries.run(request, lambda _: ask())
        except UnknownNameError as error:
            if skip and error.kind == "entities":
                return []
            raise

    async def score(request: Request, exchange: _Exchange) -> Response:
        wanted, relation = (
            check(_Lenient, exchange.call.config),
            str(exchange.call.arguments.get("type")),
        )
        head, tail, *_ = [*exchange.ids(wanted.skip_unknown), "", ""]
        ask = exchange.version.workspace.predict
        rows = await unless_unknown(
            request, wanted.skip_unknown, lambda: ask(head, relation, tail, model=wanted.model)
        )
        return exchange.reply(score=rows[0]["score"] if rows else None)

    async def similar(request: Request, exchange: _Exchange) -> Response:
        options = dict(check(_Similar, exchange.call.config))
        options["type"] = options.pop("label")
        service.check_rows(options["top"])
        entity, *_ = [*exchange.ids(skip := options.pop("skip_unknown")), ""]
        ask = exchange.version.workspace.similar
        rows = await unless_unknown(request, skip, lambda: ask(entity, **options))
        return exchange.reply(
            answers=[(exchange.place(r["entity"]), r["similarity"]) for r in rows]
        )

    async def query(request: Request, exchange: _Exchange) -> Response:
        wanted, given = check(schemas.Search, exchange.call.config), exchange.call.arguments
        options = dict(wanted) | service.query_limits(wanted.timeout)
        text, parameters = str(given.get("text")), exchange.revived(given.get("parameters"))

        def work(stop: Event) -> Response:
            ask = exchange.version.workspace.query
            rows = ask(text, parameters=parameters, nodes=True, stop=stop, **options)
            return exchange.reply(rows=exchange.spelt(rows))

        return await service.queries.run(request, work)

    async def ask(request: Request, exchange: _Exchange) -> Response:
        wanted, text = (
            check(schemas.Asking, exchange.call.config),
            exchange.call.arguments.get("text"),
        )
        options = dict(wanted) | service.query_limits(wanted.timeout)

        def work(stop: Event) -> Response:
            rows = exchange.version.workspace.ask(str(text), nodes=True, stop=stop, **options)
            return exchange.reply(rows=exchange.spelt(rows), query=rows.query)

        return await service.queries.run(request, work)

    async def listed(request: Request, exchange: _Exchange) -> Response:
        """The links of a dry run that is done."""
        result, place = (
            service.jobs.find(str(exchange.call.arguments.get("job"))).view.result,
            exchange.place,
        )
        if len(rows := (result or {}).get("rows", [])) == service.settings.max_rows and result:
            service.check_rows(result["total"])
        return exchange.reply(
            links=[(place(r["head"]), r["relation"], place(r["tail"]), r["score"]) for r in rows]
        )

    async def ids(request: Request, exchange: _Exchange) -> Response:
        return exchange.reply(ids=exchange.ids(skip_unknown=False))

    keys: _Keys | None = None

    async def call(
        verb: Callable[[Request, _Exchange], Awaitable[Response]], request: Request
    ) -> Response:
        nonlocal keys
        try:
            body, version = (
                _Call.model_validate_json(await request.body()),
                service.versions.current,
            )
        except ValidationError as error:
            raise UsageError(described(error.errors()[0])) from error
        if keys is None or keys.version_id != version.id:
            keys = _Keys(version)
        exchange = _Exchange(version, keys, body)
        if not keys.names.issubset(body.keys):
            return reply({"keys": sorted(keys.names)})
        return await verb(request, exchange)

    for verb in (predict, score, similar, query, ask, listed, ids):
        shortcut.add("POST", f"/v1/neo4j/{verb.__name__}", partial(call, verb))

    @app.post("/v1/neo4j/{verb}", include_in_schema=False)
    async def unknown() -> Response:
        raise Refusal(404, "The jar is newer than the service. Upgrade kgplugin.")
