"""Each verb that answers, through each interface, on a small, a middle and a large graph."""

from statistics import median

import numpy as np

from bench import seconds
from kgplugin import Workspace
from local_servers import service
from measure_blend import command
from measure_scale import LARGE, MIDDLE, workspace_of

QUESTIONS = 20
HEADING = "milliseconds: first call, then the median"
_POSITIONAL = {"query": ["text"], "ask": ["question"], "similar": ["entity"], "undo": ["run"]}


def questions(graph):
    """A head and a relation, with one that leads on from the tail, and the head's last part."""
    links, found = graph.links, []
    for head, relation, tail in links[np.random.default_rng(0).integers(len(links), size=500)]:
        if (onward := links[min(len(links) - 1, links[:, 0].searchsorted(tail))])[0] == tail:
            found.append(
                (graph.entities[head], *graph.relations.spell(np.array([relation, onward[1]])))
            )
        if len(found) > QUESTIONS:
            break
    return found


def two_hops(head, first, second, more=""):
    return f"SELECT DISTINCT ?y WHERE {{ <{head}> <{first}> ?x . ?x <{second}> ?y {more} }}"


def in_words(name, relation):
    return f"{name} {relation.rpartition('/')[2].replace('_', ' ')} what?"


def verbs(head, first, second):
    """Each with its method and its keywords."""
    link, name = {"head": head, "relation": first}, head.rpartition("/")[2]
    return {
        "info": ("info", {}),
        "models": ("models", {}),
        "predict": ("predict", link),
        "predict by name": ("predict", link | {"head": name}),
        "predict --explain": ("predict", link | {"explain": True}),
        "predict, any relation": ("predict", {"head": head}),
        "query": ("query", {"text": two_hops(head, first, second)}),
        "query --top 0": ("query", {"text": two_hops(head, first, second), "top": 0}),
        "ask": ("ask", {"question": in_words(name, first)}),
        "similar": ("similar", {"entity": head}),
        "rules": ("rules", {"relation": first}),
        "audit --entity": ("audit", {"entity": head}),
        "complete": ("complete", {"text": name}),
    }


def words(method, keywords):
    line, named = [method.replace("_", "-")], dict(keywords)
    line += [named.pop(key) for key in _POSITIONAL.get(method, ())]
    for key, value in named.items():
        line += [f"--{key.replace('_', '-')}", value][: 2 - (value is True)]
    return line


def first_and_median(work, asked):
    first, *others = (1000 * seconds(work, *question) for question in asked)
    return f"{first:,.0f}, {median(others):,.1f}"


def sweep_of(name, path):
    asked = questions(Workspace(path).graph)
    with service(path) as running:

        def over_http(method, keywords):
            if method in ("info", "models", "complete"):
                running.get(f"/v1/{method}", params=keywords).raise_for_status()
            else:
                running.ask(method, **keywords)

        for verb, (method, keywords) in verbs(*asked[0]).items():
            calls, fresh = [verbs(*question)[verb] for question in asked], Workspace(path)
            cold = method != "complete" and seconds(command, fresh, *words(method, keywords))
            yield (
                f"{name}: {verb}, by the CLI, Python and HTTP; {HEADING}",
                f"{1000 * cold:,.0f}" if cold else "",
                first_and_median(lambda m, k, ws=fresh: getattr(ws, m)(**k), calls),
                "" if method == "audit" else first_and_median(over_http, calls),
            )

        def over_sparql(*question):
            text = two_hops(*question, ". <urn:kgplugin:query> <urn:kgplugin:top> 10")
            running.post("/sparql", data={"query": text}).raise_for_status()

        yield f"{name}: query, by /sparql", "", "", first_and_median(over_sparql, asked)


def procedures(database, graph):
    """By name, for a graph that was synced from that database."""
    calls = {
        "kg.predict": "CALL kg.predict(n, $r) YIELD node RETURN node.id",
        "kg.predictMany": "CALL kg.predictMany([n], $r) YIELD node RETURN node.id",
        "kg.score": "RETURN kg.score(n, $r, n)",
        "kg.similar": "CALL kg.similar(n) YIELD node RETURN node.id",
        "kg.query": "CALL kg.query($text, {id: n.id}) YIELD row RETURN row",
        "kg.ask": "CALL kg.ask($question) YIELD answer RETURN answer",
        "kg.status": "CALL kg.status() YIELD triples RETURN triples",
    }

    def call(text, head, first, second):
        label, key = head.split(":")
        hops = f"MATCH (:{label} {{id: $id}})-[:{first}]->()-[:{second}]->(y) RETURN DISTINCT y"
        given = {"id": key, "r": first, "text": hops, "question": in_words(key, first)}
        database.run(f"MATCH (n:{label} {{id: $id}}) {text}", **given)

    asked = questions(graph)
    return {
        name: first_and_median(call, [(text, *question) for question in asked])
        for name, text in calls.items()
    }


def sweep(bench, size):
    if size == "small":
        if not (workspace := Workspace(bench.scratch / "kinships")).has_graph:
            workspace.sync(bench.data.parent / "kinships")
            workspace.train(time="20s", device="cpu")
        yield from sweep_of("kinships", workspace.path)
    else:
        triples = {"middle": MIDDLE, "large": LARGE}[size]
        yield from sweep_of(f"{triples:,}", workspace_of(bench, triples).path)
