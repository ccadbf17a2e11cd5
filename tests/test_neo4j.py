"""Against a real Neo4j server."""

import json

import pytest

import random_cypher
from faults import bolt_proxy
from helpers import contents, spelled, triples_of
from kgplugin import SourceError, UsageError
from kgplugin_connectors.neo4j.sink import Neo4jSink
from kgplugin_connectors.records import Key, PredictedLink

ALL = {"min_score": 0, "top": 1}


def dump(database):
    return sorted(
        map(repr, database.run("MATCH (n) RETURN elementId(n), labels(n), properties(n)"))
    ), sorted(
        map(
            repr,
            database.run(
                "MATCH (a)-[r]->(b) RETURN elementId(a), type(r), elementId(b), properties(r)"
            ),
        )
    )


def main_job(cli, database, query, columns, train, write):
    before, synced = dump(database), cli.json("sync", database.url)
    model = cli.json("train", *train)["model"]
    rows = cli.json("query", query)
    stored = [[row[name] for name in columns] for row in rows if not row["_predicted"]]
    assert sorted(stored) == sorted(database.run(query)) != []
    assert [row["_predicted"] and 0 < row["_score"] < 1 for row in rows[len(stored) :]] == [
        True
    ] * 10
    report = cli.json("write", *write)
    found = database.run(
        "MATCH ()-[p:PREDICTED]->() RETURN size(keys(p)), p.run, p.model, "
        "count(p.score + size(p.relation))"
    )
    assert found == [[4, report["run"], model, report["written"]]]
    assert cli.json("write", *write)["written"] == 0
    assert cli.json("sync", database.url)["hash"] == synced["hash"]
    assert cli.json("undo", report["run"])["removed"] == report["written"]
    assert dump(database) == before
    return synced


def test_the_main_job_on_movies(cli, neo4j, data):
    neo4j.load_script(data / "neo4j/movies/movies.cypher")
    query = (
        "MATCH (:Person {name: 'Tom Hanks'})-[:ACTED_IN]->(m:Movie)<-[:ACTED_IN]-(p) RETURN p.name"
    )
    synced = main_job(cli, neo4j, query, ["p.name"], [], ["--min-score", 0.05])
    assert [synced[key] for key in ("entities", "relations", "triples")] == [171, 6, 253]
    assert {label: key["property"] for label, key in synced["keys"].items()} == {
        "Person": "name",
        "Movie": "title",
    }
    rows = cli.json("predict", "--head", "Keanu Reeves", "--relation", "ACTED_IN")
    assert {(row["head"], row["tail"].split(":")[0]) for row in rows} == {
        ("Person:Keanu Reeves", "Movie")
    }


@pytest.mark.slow
def test_the_main_job_on_fb15k237(cli, neo4j, data):
    neo4j.load_triples(data / "fb15k-237/train.tsv.gz")
    query = (
        "MATCH (:Entity {id: '/m/0bxtg'})-[:`/film/actor/film./film/performance/film`]->(film)"
        "-[:`/film/film/genre`]->(genre) RETURN film.id, genre.id"
    )
    write = ["--relation", "/film/film/genre", "--min-score", 0.02]
    synced = main_job(
        cli,
        neo4j,
        query,
        ["film.id", "genre.id"],
        ["--model", "complex", "--epochs", 2, "--dim", 64],
        write,
    )
    assert [synced[key] for key in ("entities", "relations", "triples")] == [14_505, 237, 272_115]


@pytest.mark.parametrize("seed", range(2))
def test_stored_answers_equal_neo4js(neo4j, tmp_path, seed):
    compared = list(random_cypher.comparisons(neo4j, seed, 50, tmp_path))
    for text, ours, theirs in compared:
        assert ours == theirs, text
    assert sum(theirs != random_cypher.ERROR and bool(theirs) for *_, theirs in compared) > 10


def test_the_snapshot_keeps_what_a_query_can_ask_about(ws, neo4j):
    neo4j.run(
        """CREATE (a:Person:Admin {name: 'nan', born: date('2000-01-02'), scores: [1.5, 2.0],
                                   at: point({x: 1, y: 2}), odd: 0.0 / 0.0}),
        (b:Person {name: '007'}), (:Person {name: 'alone'}), (bare),
        (a)-[:KNOWS {since: 1999}]->(b), (a)-[:KNOWS {on: date('2001-01-01')}]->(b),
        (b)-[:PREDICTED {by: 'the user'}]->(bare)"""
    )
    report = ws.sync(neo4j.url)
    assert [report[key] for key in ("entities", "triples", "edges", "types")] == [4, 2, 3, 2]
    assert [json.loads(row[3]) for row in spelled(ws.graph, "edges")[1:]] == [
        {"on": {"value": "2001-01-01", "datatype": "http://www.w3.org/2001/XMLSchema#date"}},
        {"since": 1999},
    ]
    row = ws.query("MATCH (n:Admin) RETURN n, n.born, n.scores, n.at, n.odd", top=0)[0]
    assert list(row.values())[:5] == [
        "Person:nan",
        "2000-01-02",
        [1.5, 2.0],
        "SRID=7203;POINT(1.0 2.0)",
        "NaN",
    ]


def test_keys_are_chosen_kept_and_checked(ws, neo4j):
    neo4j.run("CREATE CONSTRAINT FOR (n:Drug) REQUIRE n.code IS UNIQUE")
    neo4j.run(
        """UNWIND range(1, 6) AS n CREATE (:Drug {code: 'd' + n, name: 'Drug ' + n})
        -[:BINDS]->(:Gene {gene_id: n, name: 'Gene ' + n})-[:IN]->(:Tissue {mass: n, size: 2 * n})"""
    )
    assert ws.sync(neo4j.url)["keys"] == {
        "Drug": {"property": "code", "chosen_by": "constraint"},
        "Gene": {"property": "gene_id", "chosen_by": "name"},
        "Tissue": {"property": "mass", "chosen_by": "guess"},
    }
    ws.train(epochs=1, dim=8)
    with pytest.raises(SourceError, match="--key Tissue=mass"):
        ws.write(**ALL, relation=["BINDS", "IN"])
    assert neo4j.run("MATCH ()-[p:PREDICTED]->() RETURN p") == []
    ws.sync(neo4j.url, key="Tissue=mass")
    neo4j.run("MATCH (g:Gene) SET g.id = g.name")
    assert ("Drug:d1", "BINDS", "Gene:1") in triples_of(ws.sync(neo4j.url) and ws.graph)
    assert ws.write(**ALL, relation=["BINDS", "IN"])["written"] == 12
    neo4j.run("CREATE (:Drug {name: 'no code yet'})")
    report = ws.sync(neo4j.url)
    assert [n for why, n in report["skipped"].items() if "Drug nodes" in why] == [1]
    assert ("Drug:d1", "BINDS", "Gene:1") in triples_of(ws.graph)
    neo4j.run("CREATE (:Gene {gene_id: '1'})")
    before = contents(ws.path)
    with pytest.raises(SourceError, match=r"'gene_id' does not identify the Gene nodes.*'1'"):
        ws.sync(neo4j.url)
    with pytest.raises(UsageError, match="Did you mean 'Gene'"):
        ws.sync(neo4j.url, key={"Genes": "name"})
    assert contents(ws.path) == before


def link(head, tail, relation="R", materialized=False):
    return PredictedLink(head, relation, tail, 0.5, "model", "run", materialized)


def test_links_go_only_between_nodes_that_are_found_once(neo4j):
    neo4j.run("CREATE (:N {k: 1})-[:R]->(:N {k: '01'}), (:N {k: 'a'}), (:N {k: 2}), (:N {k: '2'})")
    sink = Neo4jSink(neo4j.url, {"N": Key("k", "option")})
    good = link("N:01", "N:a")
    others = [link("N:1", tail) for tail in ("N:01", "N:2", "N:gone", "?:0")]
    assert list(sink.write([[good, *others]])) == [[True, False, False, False, False]]
    assert neo4j.run("MATCH (a)-[:PREDICTED]->(b) RETURN a.k, b.k") == [["01", "a"]]
    assert list(sink.retract([[good._replace(run="another")], [good]])) == [[False], [True]]
    assert neo4j.run("MATCH ()-[r]->() RETURN type(r)") == [["R"]]


def test_hostile_names_stay_text(ws, neo4j):
    neo4j.run(
        'UNWIND range(1, 4) AS n CREATE (:`a:b`` %` {`k``}`: "\') //" + n})-[:`x``]->() //`]->(:M {id: n})'
    )
    ws.sync(neo4j.url)
    ws.train(epochs=1, dim=8)
    before, report = dump(neo4j), ws.write(**ALL, relation="x`]->() //", materialize=True)
    assert neo4j.run("MATCH ()-[r]->() WHERE r._kg_run IS NOT NULL RETURN type(r), count(*)") == [
        ["x`]->() //", 4]
    ]
    ws.undo(report["run"])
    assert dump(neo4j) == before
    with pytest.raises(SourceError, match="backslash"):
        Neo4jSink(neo4j.url, {"M": Key("id", "name")}).check(["M:1", "M:2"], ["\\u0060"])


def test_a_materialized_edge_that_gains_a_property_is_a_fact(ws, neo4j):
    neo4j.run("UNWIND range(1, 4) AS n CREATE (:A {id: n})-[:R]->(:B {id: n})")
    synced = ws.sync(neo4j.url)
    ws.train(epochs=1, dim=8)
    report = ws.write(**ALL, relation="R", materialize=True)
    assert report["written"] == 4
    assert ws.sync(neo4j.url)["hash"] == synced["hash"]
    neo4j.run("MATCH (:A {id: 1})-[r:R]->() WHERE r._kg_run IS NOT NULL SET r.checked = true")
    confirmed = ws.sync(neo4j.url)
    assert confirmed["triples"] == 5
    assert ws.undo(report["run"])["removed"] == 4
    assert neo4j.run("MATCH ()-[r]->() WHERE keys(r) <> [] RETURN properties(r)") == [
        [{"checked": True}]
    ]
    assert ws.sync(neo4j.url)["hash"] == confirmed["hash"]


def test_connection_faults_are_explained_and_no_password_is_kept(cli, neo4j, tmp_path, monkeypatch):
    assert "no links" in cli("sync", neo4j.url, status=1).stderr
    with bolt_proxy(neo4j.url, lambda *_: True) as down:
        assert "server is running" in cli("sync", down, status=1).stderr
    assert "absent" in cli("sync", f"{neo4j.url}/absent", status=1).stderr
    refused = cli("sync", neo4j.url.replace("//", f"//neo4j:{neo4j.password}@"), status=2).stderr
    assert neo4j.password not in refused
    assert not (tmp_path / "workspace").exists()
    neo4j.run("CREATE (:A {id: 1})-[:R]->(:A {id: 2})")
    cli("sync", neo4j.url.replace("bolt", "neo4j"))
    before = contents(tmp_path / "workspace")
    assert not any(neo4j.password.encode() in content for content in before.values())
    monkeypatch.setenv("NEO4J_PASSWORD", "not the password")
    assert "NEO4J_PASSWORD" in cli("sync", neo4j.url, status=1).stderr
    assert contents(tmp_path / "workspace") == before


def test_a_hub_is_read_whole_beside_ordinary_nodes(ws, neo4j):
    neo4j.run(
        "CREATE (hub:N {id: -1}) WITH hub UNWIND range(0, 10000) AS n "
        "CREATE (hub)-[:HAS {n: n}]->(:N {id: n})-[:OF]->(hub)"
    )
    assert ws.sync(neo4j.url)["triples_by_relation"] == {"HAS": 10_001, "OF": 10_001}
    assert ("N:-1", "HAS", "N:7", '{"n": 7}') in spelled(ws.graph, "edges")
