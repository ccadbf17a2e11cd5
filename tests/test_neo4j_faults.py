"""Neo4j as people have it, and as it fails."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import bolt_proxy
from helpers import contents, triples_of
from kgplugin import Error, SourceError, UsageError
from kgplugin_connectors.neo4j import source
from kgplugin_connectors.neo4j.sink import Neo4jSink
from kgplugin_connectors.records import Key, PredictedLink
from local_servers import neo4j_server, service

ALL = {"min_score": 0, "top": 1, "relation": "R"}
PAIRS = "UNWIND range(1, $n) AS n CREATE (:A {id: n})-[:R]->(:B {id: n})"
WRITTEN = "MATCH (a)-[p:PREDICTED]->(b) RETURN count(p), count(DISTINCT [a, b])"
KEYS = {"A": Key("id", "name"), "B": Key("id", "name")}


def trained(ws, url, **options):
    report = ws.sync(url, **options)
    ws.train("complex", epochs=1, dim=8)
    return report


def test_composite_keys_several_labels_and_no_label(ws, neo4j):
    neo4j.run("CREATE CONSTRAINT FOR (n:Seat) REQUIRE (n.row, n.place) IS UNIQUE")
    neo4j.run(
        """UNWIND range(0, 5) AS n CREATE (a {uuid: 'u 😀' + n}), (b:Seat:Thing {row: n / 2, place: 'a,%2C' + n % 2}),
        (a)-[:R]->(b), (a)-[:R]->(b), (b)-[:IN]->(:Room {floor: n / 3, door: n % 3})"""
    )
    report = trained(ws, neo4j.url, key="Room=floor,door")
    assert {label: key["property"] for label, key in report["keys"].items()} == {
        "Room": ["floor", "door"],
        "Seat": ["row", "place"],
        "": "uuid",
    }
    assert (":u 😀1", "R", "Seat:0,a%2C%252C1") in triples_of(ws.graph)
    proposed = {(row["head"], row["tail"]) for row in ws.write(**ALL, dry_run=True)}
    assert ws.write(**ALL)["written"] == 6
    found = neo4j.run(
        "MATCH (a)-[:PREDICTED]->(b) RETURN ':' + a.uuid, 'Seat:' + b.row + ',a%2C%252C' + right(b.place, 1)"
    )
    assert set(map(tuple, found)) == proposed
    assert not ws.sync(neo4j.url)["changed"]
    assert all(ws.query(example["cypher"]) for example in ws.examples())
    with service(ws.path) as running:
        neo4j.configure(url=running.url)
        both_ways = """MATCH (s:Seat {row: 0, place: 'a,%2C0'}) CALL kg.predict(s, $type, {top: 2, direction: $way}) YIELD node RETURN labels(node)"""
        assert neo4j.run(both_ways, type="R", way="INCOMING") == [[[]]] * 2
        assert neo4j.run(both_ways, type="IN", way="OUTGOING") == [[["Room"]]] * 2
        assert neo4j.run(
            "MATCH (r:Room) CALL kg.predict(r, 'IN', {top: 1, direction: 'INCOMING'}) YIELD node RETURN count(node:Seat)"
        ) == [[6]]


def test_the_users_own_cypher_chooses_the_graph_and_cannot_read_our_writes(ws, neo4j):
    neo4j.run(
        "UNWIND range(1, 5) AS n CREATE (:A {id: n})-[:R {stars: n}]->(:B {id: n}), (:Log {id: n})"
    )
    liking = "MATCH (a)-[r:R]->(b) WHERE coalesce(r.stars, 5) > 3 RETURN a, 'LIKES', b"
    assert ws.sync(neo4j.url, query=liking)["entities"] == 4
    assert triples_of(ws.graph) == {("A:4", "LIKES", "B:4"), ("A:5", "LIKES", "B:5")}
    for query, message in (
        ("MATCH (a) RETURN a", "must return"),
        ("MATCH (a:A) SET a.x = 1 RETURN a, 'R', a", "only read"),
    ):
        with pytest.raises(UsageError, match=message):
            ws.sync(neo4j.url, query=query)
    whole = trained(ws, neo4j.url, query="MATCH (a)-[r]->(b) RETURN a, r, b")
    ws.write(**ALL, materialize=True)
    assert ws.sync()["hash"] == whole["hash"]
    for query in (
        liking,
        "MATCH (a)-->(b) RETURN a, 'ANY', b",
        "MATCH (a)-[r:R]->()<-[:R]-(b) WHERE r._kg_run IS NULL RETURN a, 'CO', b",
        "MATCH (a)-[r:R WHERE a.id IN [1, 2]]->(b) WHERE NOT (a)-[:Q]->(b) RETURN a, 'X', b",
    ):
        with pytest.raises(UsageError, match="would read them as facts"):
            ws.sync(neo4j.url, query=query)
    assert ws.sync(query=liking.replace("WHERE", "WHERE r._kg_run IS NULL AND"))["triples"] == 2


def test_accepting_and_rejecting(ws, neo4j):
    neo4j.run(PAIRS, n=4)
    trained(ws, neo4j.url)
    good, bad, *_ = ([*row.values()][:3] for row in ws.write(**ALL, dry_run=True))
    run = ws.write(**ALL, materialize=True)["run"]
    assert (
        ws.accept(*good)["accepted"],
        ws.accept(*good)["accepted"],
        ws.reject(*bad)["removed"],
    ) == (1, 0, 1)
    assert ws.undo(run)["removed"] == 2
    assert neo4j.run("MATCH ()-[r]->() RETURN type(r), keys(r), count(*)") == [["R", [], 5]]
    assert ws.sync()["added"]["triples"] == 1


def test_a_connection_cut_during_the_read_or_at_a_commit_loses_and_doubles_nothing(ws, neo4j):
    neo4j.run(PAIRS, n=3000)
    limit, commits = [10**9], []

    def cuts(sent, received):
        at_commit = b"MERGE" in sent and sent.endswith(b"\xb0\x12\x00\x00")
        commits.extend([None] * at_commit)
        return received > limit[0] or (at_commit and len(commits) == 1)

    with bolt_proxy(neo4j.url, cuts) as url:
        trained(ws, url)
        before, limit[0] = contents(ws.path), 400_000
        with pytest.raises(SourceError, match="Cannot reach"):
            ws.sync(url)
        assert contents(ws.path) == before
        limit[0] = 10**9
        with pytest.raises(SourceError, match="repeat the command") as failure:
            ws.write(**ALL | {"top": 2})
        assert neo4j.run(WRITTEN) == [[5000, 5000]]
        report = ws.write(**ALL | {"top": 2})
    assert (report["run"], report["written"]) == (str(failure.value).split()[-1], 6000)
    assert neo4j.run(WRITTEN) == [[6000, 6000]]


def test_changes_during_a_read_are_reported_and_a_reused_id_gets_no_link(ws, neo4j, monkeypatch):
    def meanwhile(*arguments):
        neo4j.run("MATCH (a:A {id: 1}) SET a.id = 100 CREATE (a)-[:R]->(:B {id: 99})")
        return batches(*arguments)

    neo4j.run(PAIRS, n=5)
    batches = source._node_batches
    monkeypatch.setattr(source, "_node_batches", meanwhile)
    report = trained(ws, neo4j.url)
    assert (report["triples"], list(report["skipped"].values())) == (5, [1])
    assert "+1 nodes and +1 relationships" in report["notes"][0]
    neo4j.run("MATCH (a:A {id: 2}) DETACH DELETE a")
    neo4j.run("UNWIND range(1, 20) AS n CREATE (:A {id: 'new' + n})")
    assert "2 links" in ws.write(**ALL, dry_run=True).notes[0]
    assert ws.write(**ALL)["skipped"] == 2
    assert neo4j.run("MATCH (a)-[:PREDICTED]->() RETURN a.id ORDER BY a.id") == [[3], [4], [5]]


def onto_a_hub(url, run, count):
    links = [PredictedLink(f"A:{n}", "R", "B:1", 0.5, "model", run) for n in range(2, count + 2)]
    return sum(
        map(
            sum, Neo4jSink(url, KEYS).write([links[::2], links[1::2]][:: 1 if run == "one" else -1])
        )
    )


def test_two_writes_at_once_onto_a_hub(neo4j):
    neo4j.run(PAIRS, n=2001)
    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(lambda run: onto_a_hub(neo4j.url, run, 2000), ["one", "other"])) == 2000
    assert neo4j.run(WRITTEN) == [[2000, 2000]]


def test_a_wrong_password_is_tried_once(ws, neo4j, monkeypatch):
    logins = set()
    monkeypatch.setenv("NEO4J_PASSWORD", "not the password")
    with (
        bolt_proxy(
            neo4j.url, lambda sent, _: b"not the password" in sent and logins.add(id(sent))
        ) as url,
        pytest.raises(SourceError) as error,
    ):
        ws.sync(url)
    assert (len(logins), "not the password" in str(error.value)) == (1, False)


@pytest.mark.usefixtures("java")
@pytest.mark.slow
def test_tls_a_named_database_little_memory_an_allowlist_and_a_restart_as_read_only(
    ws, tmp_path, monkeypatch
):
    home, password = tmp_path / "home", "a long password"
    (keys := home / "certificates/bolt").mkdir(parents=True)
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout private.key -out public.crt"
    subprocess.run(["openssl", *request.split()], cwd=keys, check=True, capture_output=True)
    settings = "dbms.ssl.policy.bolt.enabled=true server.bolt.tls_level=OPTIONAL initial.dbms.default_database=shop db.memory.transaction.max=4m dbms.security.procedures.allowlist=kg.status"
    options = [f"--set={line}" for line in settings.split()]
    monkeypatch.setenv("NEO4J_PASSWORD", password)
    with (
        service(ws.path) as running,
        neo4j_server(home, *options, password=password, KGPLUGIN_URL=running.url) as database,
    ):
        assert database.run("CALL kg.status() YIELD fault") == [[None]]
        with pytest.raises(Exception, match="no procedure"):
            database.run("CALL kg.sync()")
        database.run(
            "UNWIND range(1, 4000) AS n CALL (n) { CREATE (:A {id: n})-[:R]->(:B {id: n}) } IN TRANSACTIONS OF 200 ROWS"
        )
        with pytest.raises(Exception, match="Memory"):
            database.run(
                "MATCH (a:A)-->(b) MERGE (a)-[p:PREDICTED {relation: 'R'}]->(b) SET p.run = 'r', p.score = 0.5, p.model = 'm'"
            )
        secure = database.url.replace("bolt", "bolt+s") + "/shop"
        with pytest.raises(SourceError, match="SSL_CERT_FILE"):
            ws.sync(secure)
        monkeypatch.setenv("SSL_CERT_FILE", str(keys / "public.crt"))
        trained(ws, secure)
        assert ws.undo(ws.write(**ALL)["run"])["removed"] == 4000
        port = database.url.rpartition(":")[2]
    with neo4j_server(
        home,
        *options,
        "--set=server.databases.default_to_read_only=true",
        password=password,
        port=port,
    ):
        assert not ws.sync()["changed"]
        with pytest.raises(Error, match="rights"):
            ws.write(**ALL)
    assert [run["finished"] for run in ws.runs()] == [False, True]
