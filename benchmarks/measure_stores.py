"""Reading graphs, against rdflib and the bare Neo4j driver."""

import os
from collections import deque

from bench import seconds, time_row
from kgplugin import Workspace
from kgplugin_connectors.neo4j.session import FETCH_SIZE
from kgplugin_connectors.neo4j.source import NODES, RELATIONSHIPS
from local_servers import neo4j_server

ONE_A_ROW = "MATCH (a)-[r]->(b) RETURN elementId(a), type(r), elementId(b), properties(r)"


def ntriples(bench):
    file = bench.scratch / "train.nt"
    with file.open("w") as out:
        for line in (bench.scratch / "train.tsv").read_text().splitlines():
            print(
                *(f"<http://rdf.freebase.com/ns{id_}>" for id_ in line.split("\t")), ".", file=out
            )
    ours = min(seconds(Workspace(bench.scratch / f"nt{n}").sync, file) for n in range(3))
    peer = bench.peer("rdflib", file)
    yield time_row("Seconds to read N-Triples into a snapshot; rdflib", ours, peer["seconds"])


def neo4j_sync(bench):
    with neo4j_server(bench.scratch / "neo4j") as database:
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
