"""Real SPARQL endpoints as sources and as targets, and the faults that a proxy injects."""

import base64
import itertools
import json
import random
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faults import Reply, http_proxy
from helpers import WORLD, contents, read, triples_of
from kgplugin import Error, SourceError, UsageError
from kgplugin_connectors.sparql import client, results

STORES = ["fuseki", "oxigraph", "virtuoso"]
SOME = {"relation": "language", "min_score": 0, "top": 1}
ODD = [
    '<urn:x:a> <urn:x:says> "}} , \\"quoted\\"\\n\\\\ é😀"@en-gb .',
    '<urn:x:a> <urn:x:says> "7"^^<http://www.w3.org/2001/XMLSchema#integer> .',
    '<urn:x:a> <urn:x:says> "7" .',
    "<urn:x:é> a <urn:x:Thing> .",
]
HUB = [f"<urn:x:hub> <urn:x:has> <urn:x:part{n}> ." for n in range(150)]
LINES = [*ODD, *HUB, *(f"<urn:x:e{n}> <urn:x:r{n % 70}> <urn:x:e{n + 1}> ." for n in range(140))]


def hash_of(save, lines):
    return read(save("expected.ttl", "\n".join(lines))).graph.hash


def world_lines(world_file):
    return [f"{quad.triple} ." for quad in ox.parse(path=world_file)]


def ours(store):
    query = 'SELECT ?g (COUNT(*) AS ?n) { GRAPH ?g { ?s ?p ?o } FILTER(STRSTARTS(STR(?g), "urn:kgplugin")) } GROUP BY ?g'
    return {row["g"].rpartition(":")[2]: int(row["n"]) for row in store.select(query) if "g" in row}


@pytest.mark.parametrize("name", STORES)
def test_all_graphs_or_the_chosen_ones_give_the_files_hash(empty_store, save, name):
    store = empty_store(name)
    store.load(ODD)
    store.load(HUB, "urn:data:hub")
    store.load(LINES[-9:], "urn:data:rest")
    assert read(store.url).graph.hash == hash_of(save, ODD + HUB + LINES[-9:])
    assert read(store.url, include_graph="urn:data:hub").graph.hash == hash_of(save, HUB)
    assert read(store.url, exclude_graph="urn:data:hub").graph.hash == hash_of(
        save, ODD + LINES[-9:]
    )
    query = "PREFIX x: <urn:x:> SELECT ?o (x:in AS ?relation) ?s { GRAPH <urn:data:hub> { ?s x:has ?o } } # turned"
    assert triples_of(read(store.url, query=query).graph) == {
        (f"urn:x:part{n}", "urn:x:in", "urn:x:hub") for n in range(150)
    }
    with pytest.raises(UsageError, match="Did you mean 'urn:data:hub'"):
        read(store.url, include_graph="urn:data:hbu")


@pytest.mark.parametrize("name", [*STORES, "union"])
def test_a_store_never_feeds_our_guesses_back_but_gives_those_confirmed(
    world, world_file, empty_store, name
):
    store = empty_store("oxigraph" if name == "union" else name)
    store.load(world_lines(world_file), "urn:data" if name == "union" else None)
    address = {"update_url": store.url.replace("query", "update")} if name == "union" else {}
    synced = world.sync(store.url + "?union-default-graph" * (name == "union"), **address)
    assert not synced["changed"]
    proposed = [list(row.values())[:3] for row in world.write(**SOME, dry_run=True)]
    report = world.write(**SOME, materialize=True)
    assert ours(store) == {"predictions": 14 * len(proposed), "materialized": len(proposed)}
    assert (report["written"], world.write(**SOME, materialize=True)["written"]) == (
        len(proposed),
        0,
    )
    assert not world.sync()["changed"]

    store.load(["<{}> <{}> <{}> .".format(*proposed[0])], "urn:data" if name == "union" else None)
    assert world.accept(*proposed[1])["removed"] == world.reject(*proposed[2])["removed"] == 1
    assert len(world.write(**SOME, dry_run=True)) == len(proposed) - 2
    assert world.sync()["added"]["triples"] == 2
    assert world.undo(report["run"])["removed"] == len(proposed) - 2
    assert ours(store) == {}
    assert not world.sync()["changed"]


def test_a_query_that_would_read_materialized_links_is_refused(world, world_file, empty_store):
    store = empty_store("virtuoso")
    store.load(world_lines(world_file))
    world.sync(store.url)
    world.write(**SOME, materialize=True)
    with pytest.raises(UsageError, match="would read them as facts"):
        world.sync(query=f"SELECT ?s ?p ?o {{ ?s ?p ?o FILTER(?p = <{WORLD}language>) }}")


def test_virtuosos_cap_is_worked_around(empty_store, save):
    lines = [
        f"<urn:x:e{n % 97}> <urn:x:r{n % 20 == 0}> <urn:x:e{n}> ." for n in range(11_000)
    ] + ODD
    store = empty_store("virtuoso")
    store.load(lines)
    pulled = read(store.url)
    assert pulled.graph.hash == hash_of(save, lines)
    assert "pages" in pulled.notes[0]


@pytest.fixture
def loaded(empty_store):
    store = empty_store("oxigraph")
    store.load(LINES)
    return store


@pytest.fixture
def pauses(monkeypatch):
    """The client's sleeps, which take no time."""
    slept = []
    monkeypatch.setattr(
        client, "time", SimpleNamespace(sleep=slept.append, monotonic=time.monotonic)
    )
    return slept


def capped(call, **headers):
    """Like a store that has no order, refuses to sort, and cuts every result."""
    if "OFFSET" in call.text or "ORDER BY" in call.text:
        return Reply(500, b"SR353")
    return call.forward().with_rows(
        lambda rows: random.Random(len(call.text)).sample(rows, len(rows))[:40], **headers
    )


def if_large(spoil):
    def tamper(call):
        reply = call.forward()
        return (
            spoil(reply)
            if call.is_pull and len(json.loads(reply.body)["results"]["bindings"]) > 60
            else reply
        )

    return tamper


WORKED_AROUND = {
    "a silent cap": capped,
    "a cap with its header": lambda call: capped(call, X_SPARQL_MaxRows="40"),
    "S1TAT": if_large(lambda reply: reply.with_rows(lambda rows: rows[:9], X_SQL_State="S1TAT")),
    "206": if_large(lambda reply: Reply(206, reply.body)),
    "a 500": if_large(lambda _: Reply(500, b"Timeout")),
    "a cut body": if_large(lambda reply: Reply(200, reply.body[:-40])),
    "a cut connection": if_large(
        lambda reply: Reply(200, reply.body[:99], {"Content_Length": len(reply.body)})
    ),
    "a stack trace": if_large(
        lambda reply: Reply(200, reply.body[:900] + b"java.util.concurrent.TimeoutException\n\tat")
    ),
}


@pytest.mark.parametrize("fault", WORKED_AROUND)
def test_a_store_that_gives_parts_is_read_whole(loaded, save, pauses, fault):
    with http_proxy(loaded.url, WORKED_AROUND[fault]) as (url, _):
        assert read(url).graph.hash == hash_of(save, LINES)


def miscounting(by):
    def tamper(call):
        reply = call.forward()
        wrong = [{"n": {"type": "literal", "value": str(len(LINES) + by)}}]
        return (
            reply.with_rows(lambda _: wrong)
            if "SELECT (COUNT" in call.text and "Blank" not in call.text
            else reply
        )

    return tamper


def trickle():
    yield b'{"results": {"bindings": ['
    while not time.sleep(0.02):
        yield b" "


def endless():
    row = json.dumps({name: {"type": "uri", "value": "urn:x:a"} for name in "spo"}).encode() + b","
    return itertools.chain([b'{"results": {"bindings": ['], itertools.repeat(row * 1000))


def on_pulls(reply):
    return lambda call: reply(call) if call.is_pull else call.forward()


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (miscounting(1), "incomplete"),
        (miscounting(-1), "incomplete"),
        (on_pulls(lambda call: call.forward().with_rows(lambda rows: rows[1:])), "incomplete"),
        (on_pulls(lambda _: Reply(200, endless())), "incomplete"),
        (on_pulls(lambda call: Reply(200, call.forward().body[:-9])), "breaks off"),
        (on_pulls(lambda _: Reply(200, trickle())), "next to nothing"),
        (lambda call: Reply(200, call.forward().body, {"X_SQL_State": "S1TAT"}), "partial result"),
        (lambda _: Reply(200, b"<html>Please log in</html>"), "login page"),
        (lambda _: Reply(503), "less busy"),
        (lambda _: Reply(429, headers={"Retry_After": 86_400}), "pause of 86,400 s"),
        (lambda _: None, "keeps breaking"),
    ],
)
def test_a_pull_that_cannot_be_complete_fails_and_changes_nothing(
    world, loaded, pauses, tamper, message
):
    before = contents(world.path)
    with http_proxy(loaded.url, tamper) as (url, _), pytest.raises(SourceError, match=message):
        world.sync(url, timeout=1)
    assert contents(world.path) == before


def test_retry_after_is_obeyed(loaded, pauses):
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=300))
    busy = [
        Reply(429, headers={"Retry_After": 7}),
        Reply(429, headers={"Retry_After": soon}),
        Reply(429),
        Reply(503),
        Reply(503),
    ]
    with http_proxy(loaded.url, lambda call: busy.pop(0) if busy else call.forward()) as (url, _):
        assert len(read(url).graph.links) == 290
    assert pauses == [7, pytest.approx(300, abs=60), 60, 4, 8]


def test_blank_nodes_are_read_from_one_response_or_counted(loaded):
    def relabelled(call):
        labels = {}

        def renamed(rows):
            for term in (term for row in rows for term in row.values() if term["type"] == "bnode"):
                term["value"] = labels.setdefault(term["value"], f"b{len(labels)}")
            return rows

        return capped(call).with_rows(renamed)

    loaded.load([f"<urn:x:e{n}> <urn:x:r{n}> [ <urn:x:value> {n} ] ." for n in range(15)])
    with http_proxy(loaded.url, relabelled) as (url, _):
        assert read(url).graph.blank.sum() == 15
        loaded.load([f"<urn:x:e{n}> <urn:x:more> [] ." for n in range(15)])
        pulled = read(url)
    assert (pulled.graph.blank.sum(), list(pulled.skipped.values())) == (0, [45])


@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"SPARQL_TOKEN": "s3cret"}, "Bearer s3cret"),
        (
            {"SPARQL_USERNAME": "me", "SPARQL_PASSWORD": "s3cret"},
            "Basic " + base64.b64encode(b"me:s3cret").decode(),
        ),
    ],
)
def test_credentials_go_to_the_endpoint_and_nowhere_else(ws, loaded, monkeypatch, login, header):
    def guarded(call):
        return call.forward() if call.headers["Authorization"] == header else Reply(401)

    with http_proxy(loaded.url, guarded) as (url, calls):
        with pytest.raises(SourceError, match="SPARQL_TOKEN"):
            ws.sync(url)
        assert len(calls) == 1
        for name, value in login.items():
            monkeypatch.setenv(name, value)
        ws.sync(url)
        assert not any(b"s3cret" in content for content in contents(ws.path).values())
        calls.clear()
        with (
            http_proxy(url, lambda _: Reply(307, headers={"Location": url})) as (moved, _),
            pytest.raises(SourceError, match="another server"),
        ):
            ws.sync(moved)
        assert calls == []
    with http_proxy(
        loaded.url, lambda call: Reply(400, call.headers["Authorization"].encode())
    ) as (url, _):
        for address in (
            url,
            url.replace("//", "//me:s3cret@"),
            url.replace("//", "//me:s3cret/x@"),
            f"{url}?apikey=s3cret",
        ):
            with pytest.raises(Error) as error:
                ws.sync(address)
            assert "s3cret" not in str(error.value)
            assert header.split()[1] not in str(error.value)


@pytest.mark.parametrize("then", ["resume", "undo"])
def test_updates_shrink_to_fit_and_a_failed_write_can_be_resumed_or_undone(
    world, world_file, empty_store, then
):
    store, allowed = empty_store("oxigraph"), [6]

    def tamper(call):
        if call.is_update and len(call.text) > 9000:
            return Reply(413)
        allowed[0] -= call.is_update
        return Reply(403) if call.is_update and allowed[0] < 0 else call.forward()

    store.load(world_lines(world_file))
    with http_proxy(store.url, tamper) as (url, _):
        world.sync(url)
        with pytest.raises(SourceError, match=r"403.*repeat the command") as failure:
            world.write(**SOME, materialize=True)
        run, allowed[0] = str(failure.value).split()[-1], 10**6
        assert ours(store)
        assert not world.sync()["changed"]
        if then == "resume":
            report = world.write(**SOME, materialize=True)
            assert (report["run"], report["skipped"]) == (run, 0)
            assert ours(store) == {
                "predictions": 14 * report["written"],
                "materialized": report["written"],
            }
        world.undo(run)
    assert ours(store) == {}


def test_an_update_that_is_taken_but_ignored_is_noticed(world, loaded):
    with (
        http_proxy(loaded.url, lambda call: Reply() if call.is_update else call.forward()) as (
            url,
            _,
        ),
        pytest.raises(SourceError, match="queries do not show it"),
    ):
        world.write(**SOME, to=url)


@given(
    st.lists(st.text('}, "\\]é', max_size=8), max_size=9),
    st.integers(1, 60),
    st.none() | st.integers(0, 3),
    st.integers(1, 500),
)
def test_results_parse_the_same_in_any_pieces_and_a_cut_is_noticed(
    monkeypatch, texts, size, indent, cut
):
    def parsed(body):
        return [
            row
            for rows in results.rows_in(body[n : n + size] for n in range(0, len(body), size))
            for row in rows
        ]

    monkeypatch.setattr(results, "_PART_BYTES", size)
    rows = [{"o": {"type": "literal", "value": text}} for text in texts]
    body = json.dumps(
        {"head": {"vars": ["o"]}, "results": {"bindings": rows}}, indent=indent, ensure_ascii=False
    ).encode()
    assert parsed(body) == rows
    with pytest.raises(SourceError):
        parsed(body[:-cut])
