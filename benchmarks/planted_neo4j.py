"""A planted graph in a real Neo4j, with its workspace and its service."""

import os
import secrets
from contextlib import contextmanager

import numpy as np

from kgplugin import Workspace
from local_servers import neo4j_server, service
from measure_blend import command
from measure_scale import TRAIN
from planted import RELATIONS, planted

SEED = 1  # `scale`, which the defaults were tuned on, has 0
_BATCH = 50_000
_SETTINGS = "--set", "server.memory.pagecache.size=1500m"


def load(database, graph):
    nodes = []
    for label, size in graph.sizes.items():
        database.run(f"CREATE CONSTRAINT FOR (n:{label}) REQUIRE n.id IS UNIQUE")
        for start in range(0, size, _BATCH):
            nodes += database.run(
                f"UNWIND range($start, $end - 1) AS number CREATE (n:{label} "
                f"{{id: '{label.lower()}' + number}}) RETURN collect(id(n))",
                start=start,
                end=min(size, start + _BATCH),
            )[0][0]
    for code, relation in enumerate(RELATIONS):
        pairs = np.array(nodes)[graph.links[graph.links[:, 1] == code, ::2]]
        pairs = pairs[np.argsort(pairs[:, 0])]
        for start in range(0, len(pairs), _BATCH):
            heads, tails = pairs[start : start + _BATCH].T.tolist()
            database.run(
                "UNWIND range(0, size($heads) - 1) AS n MATCH (a) WHERE id(a) = $heads[n] "
                f"MATCH (b) WHERE id(b) = $tails[n] CREATE (a)-[:{relation}]->(b)",
                heads=heads,
                tails=tails,
            )


@contextmanager
def deployed(bench, triples):
    """The database, the workspace and the service. What an earlier measurement made is kept."""
    (folder := bench.scratch / f"deployed-{triples}").mkdir(exist_ok=True)
    if not (secret := folder / "password").exists():
        secret.write_text(secrets.token_urlsafe(12))
    with neo4j_server(folder / "neo4j", *_SETTINGS, password=secret.read_text()) as database:
        os.environ.update(NEO4J_USERNAME="neo4j", NEO4J_PASSWORD=database.password)
        if database.run("MATCH (n) RETURN count(n)") == [[0]]:
            load(database, planted(triples, SEED))
        command(workspace := Workspace(folder / "workspace"), "sync", database.url)
        if not workspace.models():
            command(workspace, *TRAIN)
        with service(workspace.path) as running:
            database.configure(url=running.url)
            yield database, workspace, running
