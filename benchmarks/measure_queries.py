"""Queries: agreement with real engines, the W3C suites, accuracy and speed."""

import json
import os
import statistics
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import random_cypher
import random_sparql
import w3c
from bench import beside_pykeen, seconds, time_row
from kgplugin import Workspace
from kgplugin.evaluation.query_files import read_queries
from local_servers import neo4j_server
from measure_blend import command, row, trained

GRAPHS = ("fb15k-237-q2b", "nell995-q2b")
NEGATIONS = ["2in", "3in", "inp", "pin", "pni"]
SEEDS, QUERIES_A_SEED, TIMED = range(1000, 1040), 50, 200


def _agreement(engine, compared):
    compared = list(compared)
    for text, ours, theirs in compared:
        if ours != theirs:
            print(f"Differs from {engine}: {text}")
    same = sum(ours == theirs for _, ours, theirs in compared)
    answered = sum(bool(theirs) and theirs != random_cypher.ERROR for *_, theirs in compared)
    figure = f"{same:,} of {len(compared):,} ({answered:,} have rows)"
    return row(f"Random queries answered as by {engine}", figure)


def oxigraph(bench):
    batches = (
        random_sparql.comparisons(s, QUERIES_A_SEED, bench.scratch / "random") for s in SEEDS
    )
    (bench.scratch / "random").mkdir(exist_ok=True)
    yield _agreement("Oxigraph", (compared for batch in batches for compared in batch))


def cypher(bench):
    with TemporaryDirectory() as folder, neo4j_server(Path(folder) / "home") as database:
        os.environ.update(NEO4J_USERNAME="neo4j", NEO4J_PASSWORD=database.password)
        batches = (
            random_cypher.comparisons(database, s, QUERIES_A_SEED, Path(folder)) for s in SEEDS
        )
        yield _agreement("Neo4j", (compared for batch in batches for compared in batch))


def suites(bench):
    outcomes = list(w3c.outcomes(bench.data.parent, bench.scratch / "w3c"))
    for named, what in ((False, "without"), (True, "with")):
        counts = Counter(
            o if o in ("passed", "wrong") else "refused" for _, n, o in outcomes if n == named
        )
        figure = ", ".join(f"{counts[word]} {word}" for word in ("passed", "refused", "wrong"))
        yield row(f"W3C SPARQL tests {what} named graphs", figure)


def figures(rows, key):
    return ", ".join(f"{each['shape']} {each[key]:.3f}" for each in rows)


def queries(bench, graph):
    workspace, out = trained(bench, graph), bench.scratch / f"{graph}.json"
    folder = bench.data.parent / graph
    memory = command(workspace, "evaluate", "--queries", folder, "--format", "json", out=out)
    report = json.loads(out.read_text())
    for key in ("hits_at_3", "mrr"):
        figure = f"{report[key]:.3f} ({figures(report['by_shape'], key)})"
        yield row(
            f"{graph}: {key} on {report['queries']:,} test queries, in {memory:.1f} GiB", figure
        )
    for missing in (1, 2, 3):
        rows = [each for each in report["by_missing_links"] if each["missing"] == missing]
        yield row(f"{graph}: hits_at_3, {missing} missing links", figures(rows, "hits_at_3"))


def negations(bench, graph):
    workspace = trained(bench, graph)
    with TemporaryDirectory() as folder:
        workspace.sample_queries(folder, count=500, shape=NEGATIONS)
        report = workspace.evaluate(queries=folder)
    for key in ("hits_at_3", "mrr"):
        figure = f"{report[key]:.3f} ({figures(report['by_shape'], key)})"
        yield row(f"{graph}: {key} on {report['queries']:,} sampled negations", figure)


def latency(bench):
    """No query is asked twice."""
    workspace = Workspace(trained(bench, GRAPHS[0]).path)
    shapes = read_queries(bench.data.parent / GRAPHS[0], "test", workspace.graph)

    def medians(turn):
        return {
            shape: statistics.median(
                seconds(workspace.query, sample.query.sparql(workspace.graph))
                for sample in samples[turn :: len(samples) // TIMED]
            )
            for shape, samples in shapes.items()
        }

    ours, theirs = beside_pykeen(bench, medians)
    ours["median of the shapes"] = statistics.median(ours.values())
    for shape, median in ours.items():
        what = f"Milliseconds from text to rows, {shape}; PyKEEN's one hop"
        yield time_row(what, 1000 * median, 1000 * theirs)
