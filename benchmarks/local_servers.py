"""Real servers for the benchmarks and the tests, started through deploy/local."""

import gzip
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import neo4j

ROOT = Path(__file__).resolve().parent.parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server(name, folder, ready, **environment):
    """Yields the port once the server's log shows the text `ready`."""
    port, log = free_port(), Path(f"{folder}.log")
    command = [sys.executable, ROOT / "deploy/local", name, "--port", str(port), "--dir", folder]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=subprocess.STDOUT, env=os.environ | environment
        )
    try:
        deadline = time.monotonic() + 400  # the first start downloads Neo4j
        while ready not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield port
    finally:
        process.terminate()
        process.wait(60)


class Neo4j:
    def __init__(self, url, password, driver):
        self.url, self.password, self.driver = url, password, driver

    def run(self, text, /, **parameters):
        with self.driver.session() as session:
            return session.run(text, parameters).values()

    def clear(self):
        self.run("MATCH ()-[r]->() CALL (r) { DELETE r } IN TRANSACTIONS OF 50000 ROWS")
        self.run("MATCH (n) DELETE n")
        for (name,) in self.run("SHOW CONSTRAINTS YIELD name"):
            self.run(f"DROP CONSTRAINT `{name}`")

    def load_triples(self, path):
        """Loads a compressed TSV file as Entity nodes with an id."""
        by_relation = {}
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for head, relation, tail in (line.rstrip("\n").split("\t") for line in lines):
                by_relation.setdefault(relation, []).append([head, tail])
        ids = sorted({end for pairs in by_relation.values() for pair in pairs for end in pair})
        self.run("CREATE CONSTRAINT FOR (n:Entity) REQUIRE n.id IS UNIQUE")
        self.run("UNWIND $ids AS id CREATE (:Entity {id: id})", ids=ids)
        for relation, pairs in by_relation.items():
            self.run(
                "UNWIND $pairs AS pair MATCH (a:Entity {id: pair[0]}), (b:Entity {id: pair[1]}) "
                f"CREATE (a)-[:`{relation}`]->(b)",
                pairs=pairs,
            )


@contextmanager
def neo4j_server(folder):
    password = secrets.token_urlsafe(12)
    with server("neo4j", folder, "Started.", NEO4J_PASSWORD=password) as port:
        url = f"bolt://127.0.0.1:{port}"
        options = {"auth": ("neo4j", password), "notifications_min_severity": "OFF"}
        with neo4j.GraphDatabase.driver(url, **options) as driver:
            yield Neo4j(url, password, driver)
