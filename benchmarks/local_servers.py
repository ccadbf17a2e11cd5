"""Real servers for the benchmarks and the tests, started through deploy/local."""

import gzip
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import neo4j

ROOT = Path(__file__).resolve().parent.parent
RDF_STORES = {  # what the log says when it is ready, and the paths of queries and of updates
    "fuseki": ("Start Fuseki", "ds", "ds"),
    "oxigraph": ("Listening", "query", "update"),
    "virtuoso": ("Server online at", "sparql", "sparql"),
}
# Inherited, these would point the servers at a service of the user's.
OWN_SETTINGS = {f"KGPLUGIN_{name}" for name in ("URL", "READ_TOKEN", "WRITE_TOKEN", "TIMEOUT")}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, log, ready, **environment):
    """Yields the process once its log shows the text `ready`."""
    ours = {key: value for key, value in os.environ.items() if key not in OWN_SETTINGS}
    with Path(log).open("w") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, command)],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=ours | environment,
        )
    try:
        deadline = time.monotonic() + 400  # a first start downloads the server
        while ready not in Path(log).read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not start:\n{Path(log).read_text()}")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def server(name, folder, ready, *options, port=None, **environment):
    """Yields the port."""
    port = port or free_port()
    command = [ROOT / "deploy/local", name, "--port", port, "--dir", folder, *options]
    with running(command, f"{folder}.log", ready, **environment):
        yield port


class RdfStore(httpx.Client):
    """A real endpoint, with `url` for queries."""

    def __init__(self, name, port):
        super().__init__(timeout=300, trust_env=False)
        self.name, (_, queries, updates) = name, RDF_STORES[name]
        self.url, self._updates = (f"http://127.0.0.1:{port}/{path}" for path in (queries, updates))

    def update(self, text):
        reply = self.post(self._updates, data={"update": text})
        assert reply.is_success, reply.text

    def select(self, text):
        reply = self.post(
            self.url, data={"query": text}, headers={"Accept": "application/sparql-results+json"}
        )
        return [
            {n: term["value"] for n, term in row.items()}
            for row in reply.json()["results"]["bindings"]
        ]

    def load(self, lines, graph=None):
        """Of N-Triples. Virtuoso has no unnamed graph, and takes only short updates."""
        graph, step = (graph or "urn:data", 500) if self.name == "virtuoso" else (graph, 50_000)
        for start in range(0, len(lines), step):
            body = "\n".join(lines[start : start + step])
            self.update(f"INSERT DATA {{ {f'GRAPH <{graph}> {{ {body} }}' if graph else body} }}")

    def clear(self):
        if self.name != "virtuoso":
            return self.update("DROP ALL")
        graphs = self.select("SELECT DISTINCT ?g { GRAPH ?g { ?s ?p ?o } }")
        for name in (
            row["g"] for row in graphs if row["g"].startswith(("urn:data", "urn:kgplugin"))
        ):
            self.update(f"CLEAR GRAPH <{name}>")
        return None


@contextmanager
def rdf_store(name, folder):
    with server(name, folder, RDF_STORES[name][0]) as port, RdfStore(name, port) as store:
        yield store


class Service(httpx.Client):
    """A client of `kgplugin serve`, which also has its process and its log."""

    def __init__(self, process, log):
        self.process, self._log = process, log
        self.url = next(line["url"] for line in self.log() if line["event"] == "listening")
        super().__init__(base_url=self.url, timeout=300, trust_env=False)

    def log(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def ask(self, verb, status=200, **body):
        reply = self.post(f"/v1/{verb}", json=body)
        assert reply.status_code == status, reply.text
        return reply.json()

    def job(self, verb, state="done", **body):
        job = self.ask(f"{verb}?wait=280", 202, **body)
        assert job["state"] == state, job
        return job["result"] or job["error"]


@contextmanager
def service(workspace, *options, **environment):
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "service.log")
        command = ["-m", "kgplugin", "-w", workspace, "serve", "--port", 0, *options]
        with (
            running(command, log, '"listening"', **environment) as process,
            Service(process, log) as client,
        ):
            yield client


class Neo4j:
    def __init__(self, url, password, driver, home):
        self.url, self.password, self.driver, self.home = url, password, driver, home

    def configure(self, **settings):
        """Tells the procedures where the service is."""
        lines = (f"KGPLUGIN_{name.upper()}={value}\n" for name, value in settings.items())
        (self.home / "conf/kgplugin.conf").write_text("".join(lines))

    def load_script(self, path):
        for statement in path.read_text().split(";\n"):
            if statement.strip():
                self.run(statement)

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
def neo4j_server(folder, *options, password=None, **environment):
    password = password or secrets.token_urlsafe(12)
    with server(
        "neo4j", folder, "Started.", *options, NEO4J_PASSWORD=password, **environment
    ) as port:
        url = f"bolt://127.0.0.1:{port}"
        login = {"auth": ("neo4j", password), "notifications_min_severity": "OFF"}
        with neo4j.GraphDatabase.driver(url, **login) as driver:
            yield Neo4j(url, password, driver, folder)
