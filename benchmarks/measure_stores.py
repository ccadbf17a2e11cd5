"""Reading and writing stores, against rdflib, a bare download and the bare Neo4j driver."""

import os
import shutil
from collections import deque
from time import perf_counter

from bench import seconds, time_row
from kgplugin import Workspace
from kgplugin_connectors.neo4j.session import FETCH_SIZE
from kgplugin_connectors.neo4j.sink import BATCH
from kgplugin_connectors.neo4j.source import NODES, RELATIONSHIPS
from local_servers import neo4j_server, rdf_store
from measure_blend import row

ONE_A_ROW = "MATCH (a)-[r]->(b) RETURN elementId(a), type(r), elementId(b), properties(r)"
UNWIND = """UNWIND $rows AS row MATCH (a:Entity {id: row.head}), (b:Entity {id: row.tail})
    MERGE (a)-[p:PREDICTED {relation: row.relation}]->(b)
    ON CREATE SET p.score = row.score, p.model = 'complex', p.run = 'bare'"""


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def as_ntriples(bench):
    file = bench.scratch / "train.nt"
    with file.open("w") as out:
        for line in (bench.scratch / "train.tsv").read_text().splitlines():
            print(
                *(f"<http://rdf.freebase.com/ns{id_}>" for id_ in line.split("\t")), ".", file=out
            )
    return file


def ntriples(bench):
    file = as_ntriples(bench)
    ours = min(seconds(Workspace(bench.scratch / f"nt{n}").sync, file) for n in range(3))
    peer = bench.peer("rdflib", file)
    yield time_row("Seconds to read N-Triples into a snapshot; rdflib", ours, peer["seconds"])


def neo4j_sync(bench):
    with neo4j_server(fresh(bench.scratch / "neo4j")) as database:
        os.environ.update(NEO4J_USERNAME="neo4j", NEO4J_PASSWORD=database.password)
        database.load_triples(bench.data / "train.tsv.gz")

        def stream(relationships):
            with database.driver.session(fetch_size=FETCH_SIZE) as session:
                for query in (NODES, relationships):
                    deque(session.run(query), maxlen=0)

        workspace = Workspace(bench.scratch / "from-neo4j")
        jobs = (workspace.sync, database.url), (stream, RELATIONSHIPS), (stream, ONE_A_ROW)
        turns = [[seconds(*job) for job in jobs] for _ in range(3)]
    ours, peer, usual = map(min, zip(*turns, strict=True))
    yield time_row("Seconds to sync from Neo4j; the driver with a row a relationship", ours, usual)
    yield time_row("Seconds to sync from Neo4j; the driver discarding the same rows", ours, peer)


def neo4j_write(bench):
    with neo4j_server(fresh(bench.scratch / "neo4j")) as database:
        os.environ.update(NEO4J_USERNAME="neo4j", NEO4J_PASSWORD=database.password)
        database.load_triples(bench.data / "train.tsv.gz")
        stages = {}
        workspace = Workspace(
            fresh(bench.scratch / "to-neo4j"),
            lambda now: stages.update({now.stage: perf_counter()}),
        )
        workspace.sync(database.url)
        workspace.train("complex", dim=32, epochs=1, device="cpu")
        wanted = {"min_score": 0.005, "top": 2}
        rows = [
            link | {end: link[end].removeprefix("Entity:") for end in ("head", "tail")}
            for link in workspace.write(**wanted, dry_run=True)
        ]

        def ours():
            report = workspace.write(**wanted)
            assert report["written"] == len(rows)
            return perf_counter() - stages["Predicting"], report["run"]

        def bare():
            with database.driver.session() as session:
                for start in range(0, len(rows), BATCH):
                    session.run(UNWIND, rows=rows[start : start + BATCH]).consume()

        turns = []
        for _ in range(4):
            spent, run = ours()
            workspace.undo(run)
            turns.append((spent, seconds(bare)))
            database.run("MATCH ()-[p:PREDICTED]->() CALL (p) { DELETE p } IN TRANSACTIONS")
    what = f"Seconds to write {len(rows):,} predicted links to Neo4j; a bare batched UNWIND"
    yield time_row(what, *map(min, zip(*turns, strict=True)))


def fuseki(bench):
    with rdf_store("fuseki", fresh(bench.scratch / "fuseki")) as store:
        store.load(as_ntriples(bench).read_text().splitlines())
        workspace = Workspace(fresh(bench.scratch / "from-fuseki"))

        def download():
            form = {"query": "SELECT ?s ?p ?o WHERE { ?s ?p ?o }"}
            accept = {"Accept": "application/sparql-results+json"}
            with store.stream("POST", store.url, data=form, headers=accept) as reply:
                deque(reply.iter_raw(), maxlen=0)

        turns = [(seconds(workspace.sync, store.url), seconds(download)) for _ in range(4)]
    what = "Seconds to sync from Fuseki; downloading and discarding the same result"
    yield time_row(what, *map(min, zip(*turns, strict=True)))


def virtuoso(bench):
    file = as_ntriples(bench)
    with rdf_store("virtuoso", fresh(bench.scratch / "virtuoso")) as store:
        store.load(file.read_text().splitlines())
        capped = len(store.select("SELECT * { GRAPH <urn:data> { ?s ?p ?o } }"))
        workspace = Workspace(fresh(bench.scratch / "from-virtuoso"))
        spent = seconds(workspace.sync, store.url)
    triples, is_same = workspace.info()["triples"], not workspace.sync(file)["changed"]
    yield row(
        f"Links from Virtuoso, which caps a result at {capped:,} rows",
        f"{triples:,} in {spent:.0f} s, with the N-Triples file's hash: {is_same}",
    )
