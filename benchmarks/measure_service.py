"""The service and the procedures on FB15k-237, against the same calls in Python."""

import asyncio
import http.client
import json
import os
import shutil
import subprocess
from statistics import median
from time import monotonic

import numpy as np
import uvloop

from bench import seconds
from kgplugin import Workspace
from kgplugin.storage.home import Home
from local_servers import neo4j_server, service
from measure_blend import row, triples

QUESTIONS, BLOCK, LISTED = 1_000, 50, 1_000
WARM_UPS = 15  # passes, until the JVM has compiled what it runs
CLIENTS, LOAD_SECONDS, ALONE_SECONDS, SWAPS = 32, 60, 10, (15, 30, 45)
ONE = "MATCH (n:Entity {id: $id}) CALL kg.predict(n, $type) YIELD node, score RETURN node.id, score"
MANY = """MATCH (n:Entity) WHERE n.id IN $ids WITH collect(n) AS nodes
    CALL kg.predictMany(nodes, $type) YIELD source, node, score RETURN source.id, node.id, score"""


def questions(bench, count):
    """The heads and relations of test links."""
    known = {end for head, _, tail in triples(bench, "fb15k-237", "train") for end in (head, tail)}
    test = [link[:2] for link in triples(bench, "fb15k-237", "test") if link[0] in known]
    return [test[n] for n in np.random.default_rng(0).permutation(len(test))[:count]]


def medians(asked, ways, block):
    """Milliseconds of each way. Speed drifts, so they take turns, `block` calls at a time."""
    times = [[] for _ in ways]
    for start in range(0, len(asked), block):
        for way, spent in zip(ways, times, strict=True):
            spent += [seconds(way, *question) for question in asked[start : start + block]]
    return [1000 * median(spent) for spent in times]


def overheads(what, asked, *ways):
    """A tight loop keeps caches warm for a call within one process, but not across several."""
    medians(asked, ways, BLOCK)
    for block, how in ((1, "call by call"), (BLOCK, f"in runs of {BLOCK}")):
        ours, python, empty = medians(asked * 2, ways, block)
        parts = f"{python:.2f} in Python + {empty:.2f} empty"
        ratio = f"{ours / (python + empty):.2f} of that"
        yield f"Milliseconds for {what}, {how}", f"{ours:.2f}", parts, ratio


def trained(bench, database):
    workspace = Workspace(bench.scratch / "served")
    os.environ.update(NEO4J_USERNAME="neo4j", NEO4J_PASSWORD=database.password)
    workspace.sync(database.url)
    if not workspace.models():
        workspace.train(device="cpu")
    return workspace


def latency(bench):
    shutil.rmtree(bench.scratch / "procedures", ignore_errors=True)
    with neo4j_server(bench.scratch / "procedures") as database:
        database.load_triples(bench.data / "train.tsv.gz")
        workspace, asked = trained(bench, database), questions(bench, QUESTIONS)
        with service(workspace.path) as running, database.driver.session() as session:
            database.configure(url=running.url)
            connection = http.client.HTTPConnection("127.0.0.1", running.base_url.port)

            def over_http(method, path, body=None):
                connection.request(method, path, body, {"Content-Type": "application/json"})
                return json.load(connection.getresponse())

            def in_python(head, relation):
                return workspace.predict(f"Entity:{head}", relation)

            def posted(head, relation):
                body = json.dumps({"head": f"Entity:{head}", "relation": relation}).encode()
                return over_http("POST", "/v1/predict", body)["rows"]

            def called(head, relation):
                return session.run(ONE, id=head, type=relation).values()

            ways = posted, in_python, lambda *_: over_http("GET", "/health")
            yield from overheads("POST /v1/predict", asked, *ways)
            ways = called, in_python, lambda *_: session.run("RETURN 1").values()
            yield from overheads("kg.predict on a new JVM", asked, *ways)
            for question in asked * WARM_UPS:
                called(*question)
            yield from overheads("kg.predict", asked, *ways)
            yield from _lists(bench, session, called)


def _lists(bench, session, called):
    """For the three relations that have the most heads."""
    heads = {}
    for head, relation, _ in triples(bench, "fb15k-237", "train"):
        heads.setdefault(relation, {})[head] = None
    for relation in sorted(heads, key=lambda name: -len(heads[name]))[:3]:
        ids = list(heads[relation])[:LISTED]

        def together(ids=ids, relation=relation):
            return session.run(MANY, ids=ids, type=relation).values()

        def singly(ids=ids, relation=relation):
            return [[head, *found] for head in ids for found in called(head, relation)]

        same = len({tuple(r[:2]) for r in together()} & {tuple(r[:2]) for r in singly()})
        turns = [(seconds(together), seconds(singly)) for _ in range(3)]
        listed, single = (1000 * min(each) / LISTED for each in zip(*turns, strict=True))
        yield (
            f"Milliseconds a node for kg.predictMany of {relation.rpartition('/')[2]} "
            f"({same:,} rows are the same); kg.predict",
            f"{listed:.2f}",
            f"{single:.2f}",
            f"{single / listed:.1f}x",
        )


async def _client(port, asked, turn, until, answers):
    """As light as can be, since it shares the cores with the service."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while monotonic() < until:
        place = (turn := turn + 1) % len(asked)
        writer.write(asked[place])
        head = await reader.readuntil(b"\r\n\r\n")
        size = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
        answers.append((place, head[9:12], await reader.readexactly(size)))
    writer.close()


def _request(head, relation):
    body = json.dumps({"head": f"Entity:{head}", "relation": relation})
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /v1/predict HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


def _mebibytes(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) // 1024


def load(bench):
    workspace, asked = Workspace(bench.scratch / "served"), questions(bench, 2 * QUESTIONS)
    if not workspace.has_graph:
        list(latency(bench))
    if len(workspace.models()) < 2:
        workspace.train(name="other", seed=1, device="cpu")
    home, requests = Home(workspace.path), [_request(*question) for question in asked]
    models = [home.open_model(home.open_graph(), name).bound.trained for name in ("auto", "other")]
    home.commit_model("live", models[0])
    workspace.models(use="live")
    names, memory = {workspace.version: "auto"}, []

    async def swap(running, started):
        for turn, moment in enumerate([*SWAPS, LOAD_SECONDS], 1):
            await asyncio.sleep(started + moment - monotonic())
            memory.append(_mebibytes(running.process))
            if moment in SWAPS:
                await asyncio.to_thread(home.commit_model, "live", models[turn % 2])
                names[workspace.version] = ("auto", "other")[turn % 2]

    async def drive(running, clients, duration):
        answers, started, port = [], monotonic(), running.base_url.port
        work = [
            _client(port, requests, 61 * n, started + duration, answers) for n in range(clients)
        ]
        await asyncio.gather(*work, *([swap(running, started)] if clients > 1 else []))
        return answers

    with service(workspace.path) as running:
        before = [len(uvloop.run(drive(running, 1, ALONE_SECONDS))) for _ in range(2)][-1]
        answers = uvloop.run(drive(running, CLIENTS, LOAD_SECONDS))
        alone = (before + len(uvloop.run(drive(running, 1, ALONE_SECONDS)))) / 2
    workspace.models(use="auto")
    truth = {
        name: [workspace.predict(f"Entity:{h}", r, model=name) for h, r in asked]
        for name in ("auto", "other")
    }
    replies = [(place, json.loads(body)) for place, status, body in answers if status == b"200"]
    wrong = sum(not _same(r["rows"], truth[names[r["version"]]][place]) for place, r in replies)
    rates = len(answers) / LOAD_SECONDS, alone / ALONE_SECONDS
    what = f"Requests a second from {CLIENTS} clients over {len(SWAPS)} swaps; from one"
    yield what, *(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.2f}x"
    yield row(
        "Its answers, versions, failed and wrong answers, and MiB before each swap and at the end",
        f"{len(answers):,}, {len({r['version'] for _, r in replies})}, "
        f"{len(answers) - len(replies)}, {wrong}, {memory}",
    )


def _same(rows, expected):
    return len(rows) == len(expected) and all(
        ours["tail"] == theirs["tail"] and abs(ours["score"] - theirs["score"]) < 1e-4
        for ours, theirs in zip(rows, expected, strict=True)
    )
