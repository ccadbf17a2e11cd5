"""The jar in a real Neo4j server, through the official driver."""

import os
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import neo4j as driver
import numpy as np
import pytest
from neo4j.exceptions import ClientError, Neo4jError

from helpers import eventually
from kgplugin import Workspace
from local_servers import ROOT, neo4j_server, service
from measure_inductive import newcomer_ranks

TOKEN = "the-write-token"
KEANU = "MATCH (p:Person {name: 'Keanu Reeves'}) "
FILMS = KEANU + "CALL kg.predict(p, 'ACTED_IN', $config) YIELD node, score RETURN node.title, score"


@contextmanager
def serving(database, folder, *options):
    login = {"NEO4J_USERNAME": "neo4j", "NEO4J_PASSWORD": database.password}
    with service(folder, database.url, *options, KGPLUGIN_WRITE_TOKEN=TOKEN, **login) as running:
        running.headers["Authorization"] = f"Bearer {TOKEN}"
        yield running


def whole_job(database, data, folder, version="", **training):
    def run(text, /, **parameters):
        return database.run(version + text, **parameters)

    database.clear()
    database.load_script(data / "neo4j/movies/movies.cypher")
    assert run("CALL kg.sync() YIELD state, entities, triples") == [["done", 171, 253]]
    assert run("CALL kg.train($how) YIELD model, calibrated", how=training) == [["auto", True]]
    assert run("CALL kg.models() YIELD model, isDefault") == [["auto", True]]
    assert run("CALL kg.status() YIELD triples, model") == [[253, "auto"]]

    expected = Workspace(folder).predict("Keanu Reeves", "ACTED_IN", top=5)
    films = run(FILMS, config={"top": 5})
    assert films == [[row["tail"].removeprefix("Movie:"), row["score"]] for row in expected]
    onward = "CALL kg.predict(p, 'ACTED_IN') YIELD node, evidence MATCH (node)<-[:DIRECTED]-(d) "
    assert run(KEANU + onward + "RETURN count(DISTINCT node), count(evidence.basis) > 0") == [
        [10, True]
    ]

    asked = "CALL kg.ask($question, {top: 0}) YIELD answer, query RETURN answer.name, query"
    rows = run(asked, question="who directed the films that Tom Hanks acted in?")
    films = "MATCH (:Person {name: 'Tom Hanks'})-[:ACTED_IN]->()<-[:DIRECTED]-(d) "
    assert {name for name, _ in rows} == {name for (name,) in run(films + "RETURN d.name")}
    assert len(run(rows[0][1])) == len(rows)
    assert [name for name, _ in run(asked, question="what did Keanu Reeves direct?")] == [None]

    text = "MATCH (:Person {name: $who})-[:ACTED_IN]->(m)<-[:DIRECTED]-(d) RETURN m, d.name"
    rows = run("CALL kg.query($text, {who: 'Tom Hanks'}, {top: 3})", text=text)
    stored = [
        [row["m"].element_id, row["d.name"]] for row, _, predicted, _ in rows if not predicted
    ]
    assert sorted(stored) == sorted([m.element_id, d] for m, d in run(text, who="Tom Hanks"))
    assert [0 < score < 1 for _, score, predicted, _ in rows if predicted] == [True] * 3

    how = {"minScore": 0.01, "top": 1}
    listed = run(
        "CALL kg.write.stream($how) YIELD head, relation, tail RETURN elementId(head), relation, elementId(tail)",
        how=how,
    )
    [[name, written]] = run("CALL kg.write($how) YIELD run, written", how=how)
    found = run("MATCH (a)-[r:PREDICTED]->(b) RETURN elementId(a), r.relation, elementId(b)")
    assert sorted(found) == sorted(listed)
    assert written == len(found) > 0
    assert run("CALL kg.undo($run) YIELD removed", run=name) == [[written]]
    assert run("MATCH ()-[r]->() RETURN count(r)") == [[253]]


@pytest.fixture(scope="module")
def served(_neo4j, tmp_path_factory):
    folder = tmp_path_factory.mktemp("procedures") / "workspace"
    with serving(_neo4j, folder) as running:
        running.folder = folder
        yield running


@pytest.fixture(scope="module")
def _after_the_job(_neo4j, served, data):
    _neo4j.configure(url=served.url, write_token=TOKEN)
    whole_job(_neo4j, data, served.folder, dim=64)


@pytest.fixture
def movies(neo4j, served, _after_the_job, data):
    neo4j.configure(url=served.url, write_token=TOKEN)
    neo4j.load_script(
        data / "neo4j/movies/movies.cypher"
    )  # with other element ids than at the sync
    return neo4j


def test_movies_goes_through_every_verb_and_leaves_a_record(movies):
    [[jobs]] = movies.run("CALL kg.status() YIELD jobs")
    assert [job["verb"] for job in jobs][-5:] == ["undo", "write", "write", "train", "sync"]
    assert movies.run("CALL kg.runs() YIELD undone")[-1] == [True]


def test_every_form_of_a_question_gives_the_same_scores(movies):
    [[title, score]] = movies.run(FILMS, config={"top": 1})
    pair = KEANU + "MATCH (m:Movie {title: $title}) "
    assert movies.run(pair + "RETURN kg.score(p, 'ACTED_IN', m)", title=title) == [
        [pytest.approx(score, rel=1e-4)]
    ]
    backwards = "CALL kg.predict(m, 'ACTED_IN', {direction: 'incoming', top: 200}) YIELD node, score WHERE node = p RETURN score"
    assert movies.run(pair + backwards, title=title) == [[pytest.approx(score, rel=1e-4)]]
    assert movies.run(
        pair + "RETURN kg.score(p, 'ACTED_IN', m), kg.score(p, 'ACTED_IN', null)",
        title="The Matrix",
    ) == [[1, None]]
    tail = " YIELD source, node, score RETURN source.name, node.title, round(score, 4) ORDER BY source.name, node.title"
    singly = movies.run("MATCH (p:Person) CALL kg.predict(p, 'ACTED_IN', {top: 3})" + tail)
    together = movies.run(
        "MATCH (p:Person) WITH collect(p) AS all CALL kg.predictMany(all, 'ACTED_IN', {top: 3})"
        + tail
    )
    assert [row[:2] for row in singly] == [row[:2] for row in together]
    assert [row[2] for row in singly] == pytest.approx([row[2] for row in together], abs=2e-4)
    assert len(singly) == 3 * 133
    alike = movies.run(
        KEANU + "CALL kg.similar(p, {label: 'Person', top: 4}) YIELD node RETURN labels(node)"
    )
    assert alike == [[["Person"]]] * 4


def test_links_made_and_nodes_deleted_since_the_sync_are_left_out(movies):
    before = movies.run(FILMS, config={"top": 5})
    query = "CALL kg.query('MATCH (p)-[:ACTED_IN]->(m) WHERE p = $p RETURN [{film: m}] AS l', {p: p}, {top: 5}) YIELD row, predicted WHERE predicted RETURN row.l[0].film.title"
    assert movies.run(KEANU + query) == [[title] for title, _ in before]
    with movies.driver.session() as session, session.begin_transaction() as own:
        own.run(KEANU + "MATCH (m:Movie {title: $t}) CREATE (p)-[:ACTED_IN]->(m)", t=before[0][0])
        own.run("MATCH (m:Movie {title: $t}) DETACH DELETE m", t=before[1][0])
        own.run("CREATE (:Movie {title: 'In the place of the deleted one'})")
        after = own.run(FILMS, config={"top": 5}).values()
        assert [title for title, _ in after[:3]] == [title for title, _ in before[2:]]
        assert len(after) == 5
        assert own.run(KEANU + query).values() == [[title] for title, _ in before[2:]]
        own.run(KEANU + "MATCH (p)-[r]->(:Movie {title: 'The Matrix'}) DELETE r")
        gone = KEANU + "MATCH (m {title: 'The Matrix'}) RETURN kg.score(p, 'ACTED_IN', m)"
        assert own.run(gone).values() == [[None]]
        own.run("MATCH (m:Movie {title: 'The Matrix'}) DETACH DELETE m")
        text = "MATCH (:Person {name: 'Keanu Reeves'})-[:ACTED_IN]->(m)<-[:DIRECTED]-(d {name: 'Lana Wachowski'}) RETURN d, collect(m) AS films"
        kept = "CALL kg.query($text, {}, {top: 0}) YIELD row RETURN size(row.films), size([m IN row.films WHERE m IS NULL])"
        assert own.run(kept, text=text).values() == [[3, 1]]
        text = text.replace("d, collect(m) AS films", "d")
        assert len(own.run("CALL kg.query($text, {}, {top: 0})", text=text).values()) == 3
        own.rollback()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            KEANU + "CALL kg.predict(p, 'ACTED_ON') YIELD node RETURN node",
            "Did you mean 'ACTED_IN'",
        ),
        (
            KEANU + "CALL kg.predict(p, 'ACTED_IN', {topp: 1}) YIELD node RETURN node",
            "Did you mean 'top'",
        ),
        (
            KEANU + "CALL kg.predict(p, 'ACTED_IN', {url: 'x'}) YIELD node RETURN node",
            "unknown key 'url'",
        ),
        (
            KEANU + "CALL kg.predict(p, 'ACTED_IN', {top: -1}) YIELD node RETURN node",
            "top: .*not -1",
        ),
        (KEANU + "CALL kg.predict(p, null) YIELD node RETURN node", "`type` is null"),
        (
            "CREATE (p:Person {name: 'New'}) WITH p CALL kg.predict(p, 'ACTED_IN') YIELD node RETURN node",
            "no entity 'Person:New'",
        ),
        (
            "CREATE (p:Robot) WITH p CALL kg.similar(p) YIELD node RETURN node",
            "none of the last sync's keys",
        ),
        ("CALL kg.query('MATCH (a) DELETE a')", "DELETE is not supported"),
        ("CALL kg.query('RETURN $d', {d: date()})", "LocalDate cannot be passed"),
        ("CALL kg.sync({sources: ['x.tsv']})", "unknown key 'sources'"),
        ("CALL kg.write({to: 'links.tsv'})", "unknown key 'to'"),
        ("CALL kg.undo('nothing')", "no run 'nothing'"),
    ],
)
def test_a_mistake_is_explained(movies, text, message):
    with pytest.raises(ClientError, match=message):
        movies.run(text)


def test_unknown_and_null_nodes_can_be_passed_over(movies):
    movies.run("CREATE (:Person {name: 'New'}), (:Robot)")
    some = "MATCH (p) WHERE p:Robot OR p.name IN ['New', 'Tom Hanks'] "
    found = movies.run(
        some
        + "WITH collect(p) + [null] AS all CALL kg.predictMany(all, 'ACTED_IN', {top: 1, skipUnknown: true}) YIELD source RETURN source.name"
    )
    assert found == [["Tom Hanks"]]
    scores = movies.run(
        some
        + "MATCH (m {title: 'The Matrix'}) RETURN count(kg.score(p, 'ACTED_IN', m, {skipUnknown: true}))"
    )
    assert scores == [[1]]
    assert movies.run("CALL kg.predict(null, 'ACTED_IN')") == []


def test_text_crosses_the_jar_unchanged(movies):
    values = [
        "",
        'a"b\\c\n\t\0\x7f',
        "😀 é \u2028",
        2**63 - 1,
        -(2**63),
        1e-300,
        1e22,
        True,
        None,
        {"k`": [[], {}]},
    ]
    assert movies.run(
        "CALL kg.query('RETURN $v AS v', {v: $v}) YIELD row RETURN row.v", v=values
    ) == [[values]]


def test_what_changes_anything_needs_rights(movies, served):
    listing = "SHOW PROCEDURES YIELD name, admin, mode WHERE name STARTS WITH 'kg.' AND admin AND mode = 'WRITE' RETURN name"
    changing = [
        "kg.accept",
        "kg.cancel",
        "kg.models.use",
        "kg.reject",
        "kg.sync",
        "kg.train",
        "kg.undo",
        "kg.write",
    ]
    assert movies.run(listing) == [[name] for name in changing]
    with movies.driver.session() as session, pytest.raises(ClientError, match="read access mode"):
        session.execute_read(lambda reading: reading.run("CALL kg.sync()").consume())
    movies.configure(url=served.url, write_token="another-token")
    with pytest.raises(ClientError, match="token is missing or wrong") as error:
        movies.run("CALL kg.status()")
    assert "another-token" not in str(error.value)


def test_a_killed_query_cancels_its_job_and_one_that_does_not_wait_can_be_cancelled(movies, served):
    training = "CALL kg.train({model: 'complex', epochs: 1000000, wait: $wait}) YIELD job, state"
    with movies.driver.session() as session, pytest.raises(Neo4jError, match="terminated"):
        session.run(driver.Query(training, timeout=1), wait=True).consume()
    eventually(lambda: served.get("/v1/jobs").json()[0]["state"] == "cancelled")
    [[job, state]] = movies.run(training, wait=False)
    assert state in ("queued", "running")
    assert movies.run("CALL kg.cancel($job) YIELD state", job=job) == [["cancelled"]]


@pytest.mark.slow
def test_ten_thousand_input_rows(movies):
    rows = "MATCH (p:Person) WITH p LIMIT 100 UNWIND range(1, 100) AS turn "
    assert movies.run(
        rows
        + "WITH collect(p) AS all CALL kg.predictMany(all, 'ACTED_IN', {top: 1}) YIELD node RETURN count(node)"
    ) == [[10_000]]
    assert movies.run(
        rows + "CALL kg.predict(p, 'ACTED_IN', {top: 1}) YIELD node RETURN count(node)"
    ) == [[10_000]]


@pytest.mark.parametrize("name", ["recommendations", "completing", "reviewing"])
def test_each_statement_of_an_example_gives_rows(movies, name):
    text = re.sub(r"(?m)^//.*", "", (ROOT / f"cypher/examples/{name}.cypher").read_text())
    results = [movies.run(part.replace("'1m'", "'6s'")) for part in text.split(";") if part.strip()]
    assert all(results)
    assert movies.run("MATCH ()-[r]->() RETURN count(r)") == [[253 + (name == "reviewing")]]


@contextmanager
def faulty(behave):
    """Stands in for the service. `left` is set when its caller hangs up."""
    left = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            with suppress(OSError):
                behave(self)
            left.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", left
        server.shutdown()


def sending(body, status=200, headers=b""):
    return lambda call: call.wfile.write(b"HTTP/1.0 %d X\r\n%b\r\n%b" % (status, headers, body))


def endless(piece, pause):
    def behave(call):
        sending(b"")(call)
        while call.wfile.write(piece):
            time.sleep(pause)

    return behave


def hang(call):
    call.rfile.read(1)


@pytest.fixture
def lone(neo4j):
    neo4j.run("CREATE (:Person {name: 'Keanu Reeves'})")
    return neo4j


@pytest.mark.parametrize(
    ("behave", "message"),
    [
        (hang, "did not answer within KGPLUGIN_TIMEOUT"),
        (endless(b" ", 0.05), "did not answer within KGPLUGIN_TIMEOUT"),
        (sending(b'{"error": "busy"}', 429), "did not answer within KGPLUGIN_TIMEOUT"),
        (endless(b" " * 2**20, 0), "over 64 MiB"),
        (lambda call: None, "cannot be reached"),
        (sending(b'{"nodes": [', headers=b"Content-Length: 99\r\n"), "cannot be reached"),
        (sending(b"<html>Log in</html>"), "not kgplugin's"),
        (sending(b"", 307, b"Location: /elsewhere\r\n"), "not kgplugin's, with status 307"),
        (sending(b"[" * 100_000), "not kgplugin's"),
        (
            sending(
                b'{"nodes": [], "answers": [[[7, 0.5, null]]], "top": 1, "type": "R", "incoming": false}'
            ),
            "not kgplugin's",
        ),
    ],
)
def test_a_faulty_service_gives_a_clear_error(lone, behave, message):
    with faulty(behave) as (url, left):
        lone.configure(url=url, timeout=20 if "MiB" in message else 1)
        with pytest.raises(ClientError, match=message):
            lone.run(FILMS, config={})
        assert left.wait(10)


def test_a_service_that_is_down_or_not_named_is_explained(lone):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        lone.configure(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ClientError, match=r"cannot be reached.*kgplugin serve"):
            lone.run(FILMS, config={})
    (lone.home / "conf/kgplugin.conf").unlink()
    with pytest.raises(ClientError, match="KGPLUGIN_URL is not set"):
        lone.run("CALL kg.status()")


def test_killed_queries_free_their_threads_and_connections(lone):
    waiting = "SHOW TRANSACTIONS YIELD transactionId, currentQuery WHERE currentQuery STARTS WITH 'MATCH' RETURN transactionId"
    calls, ended = [], []
    with (
        faulty(lambda call: [calls.append(call), hang(call), ended.append(call)]) as (url, _),
        ThreadPoolExecutor(8) as pool,
    ):
        lone.configure(url=url, timeout=600)
        queries = [pool.submit(lone.run, FILMS, config={}) for _ in range(8)]
        eventually(lambda: len(calls) == 8)
        lone.run("TERMINATE TRANSACTIONS $ids", ids=[id_ for (id_,) in lone.run(waiting)])
        assert all("terminated" in str(query.exception(30)) for query in queries)
        eventually(lambda: len(ended) == 8 and not lone.run(waiting))


@pytest.mark.slow
def test_the_same_jar_on_a_2026_release_under_both_cyphers(data, tmp_path):
    java = os.environ.get("KGPLUGIN_JAVA_21") or pytest.fail(
        "Set KGPLUGIN_JAVA_21 to a JDK, 21 or later"
    )
    with neo4j_server(tmp_path / "home", "--version", "2026.08.1", JAVA_HOME=java) as database:
        assert database.run("CALL dbms.components() YIELD versions")[0] == [["2026.08.1"]]
        jar = (ROOT / "cypher/target/kgplugin.jar").read_bytes()
        assert (tmp_path / "home/plugins/kgplugin.jar").read_bytes() == jar
        for version in ("CYPHER 5 ", "CYPHER 25 "):
            with serving(database, tmp_path / "workspace") as running:
                database.configure(url=running.url, write_token=TOKEN)
                whole_job(database, data, tmp_path / "workspace", version, dim=64)
            shutil.rmtree(tmp_path / "workspace")


@pytest.mark.slow
def test_a_node_added_after_training_is_ranked_far_above_popularity(neo4j, ws):
    rng = np.random.default_rng(0)
    links = [
        (f"p{n}", "LIKES", f"f{n % 12}.{film}")
        for n in range(240)
        for film in rng.permutation(8)[:5]
    ]
    with serving(neo4j, ws.path) as running:
        neo4j.configure(url=running.url, write_token=TOKEN)
        ranks = np.array(list(newcomer_ranks(neo4j, ws, links, 40, dim=32, epochs=10)))
    ours, popularity = (1 / ranks).mean(axis=0)
    assert len(ranks) == 40
    assert ours > max(0.35, 3 * popularity)
