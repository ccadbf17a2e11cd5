"""Updating a model, surviving kills, and real graphs under defaults."""

import csv
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from time import monotonic

import numpy as np

from bench import HERE
from kgplugin import Workspace
from local_servers import neo4j_server
from measure_blend import command, row, timed_training, triples

NEW_ENTITIES, NEW_SHARE, KILLS = 100, 0.01, 100
NORTHWIND = {  # each table's label, and its columns that refer to another
    "categories": ("Category", {}),
    "suppliers": ("Supplier", {}),
    "customers": ("Customer", {}),
    "employees": ("Employee", {"reportsTo": ("REPORTS_TO", "Employee")}),
    "products": (
        "Product",
        {"categoryID": ("PART_OF", "Category"), "supplierID": ("SUPPLIED_BY", "Supplier")},
    ),
    "orders": (
        "Order",
        {"customerID": ("PLACED_BY", "Customer"), "employeeID": ("SOLD_BY", "Employee")},
    ),
}


def earlier_model(bench):
    """Trained without 1% of the links: all those of 100 entities, and others at random."""
    workspace, folder = Workspace(bench.scratch / "earlier"), bench.scratch / "earlier-graph"
    links, rng = triples(bench, "fb15k-237", "train"), np.random.default_rng(0)
    degrees = Counter(end for link in links for end in link[::2])
    new = set(
        rng.choice(sorted(e for e, n in degrees.items() if n <= 40), NEW_ENTITIES, replace=False)
    )
    others = [link for link in links if new.isdisjoint(link[::2])]
    if not workspace.has_graph or not workspace.models():
        folder.mkdir(exist_ok=True)
        kept = sorted(rng.permutation(len(others))[: round((1 - NEW_SHARE) * len(links))])
        (folder / "train.tsv").write_text("".join("\t".join(others[n]) + "\n" for n in kept))
        for split in ("valid", "test"):
            shutil.copy(bench.scratch / f"{split}.tsv", folder)
        workspace.sync(folder)
        workspace.train(device="cpu")
    shutil.rmtree(copy := bench.scratch / "updated", ignore_errors=True)
    return Workspace(shutil.copytree(workspace.path, copy)), new


def update(bench):
    workspace, new = earlier_model(bench)
    added = workspace.sync(bench.data)["added"]
    (folder := bench.scratch / "new-only").mkdir(exist_ok=True)
    for split in ("train", "valid"):
        shutil.copy(bench.scratch / f"{split}.tsv", folder)
    tested = triples(bench, "fb15k-237", "test")
    (folder / "test.tsv").write_text(
        "".join("\t".join(t) + "\n" for t in tested if not new.isdisjoint(t))
    )

    def mrrs(each):
        return f"{each.evaluate()['mrr']:.3f} ({each.evaluate(on=folder)['mrr']:.3f})"

    stale, started = mrrs(workspace), monotonic()
    command(workspace, "train", "--update", "--device", "cpu")
    spent = monotonic() - started
    fresh, whole, _ = timed_training(bench, "fb15k-237", "plain")
    yield (
        f"Test MRR (and on the new entities' links) after adding {added['triples']:,} links and "
        f"{added['entities']} entities: `train --update`, from {stale}; a fresh training",
        f"{mrrs(workspace)} in {spent:.1f} s",
        f"{mrrs(fresh)} in {whole:.0f} s",
        f"1/{whole / spent:.0f} of its time",
    )


def kills(bench):
    shutil.rmtree(folder := bench.scratch / "kills", ignore_errors=True)
    output = subprocess.check_output([sys.executable, HERE / "kills.py", str(KILLS), folder])
    same = [json.loads(line)["same"] for line in output.splitlines()]
    yield row(
        "Kills after which the workspace opens, and a rerun ends the same",
        f"{sum(same)} of {len(same)}",
    )


def load_northwind(database, folder):
    """As Neo4j's own guide does, but with no constraint."""

    def rows(name):
        with (folder / f"{name}.csv").open(encoding="utf-8") as lines:
            return [
                {key: cell for key, cell in each.items() if key} for each in csv.DictReader(lines)
            ]

    for table, (label, references) in NORTHWIND.items():
        database.run(f"UNWIND $rows AS row CREATE (n:{label}) SET n = row", rows=rows(table))
        for name, (relation, other) in references.items():
            ends = f"(a:{label}), (b:{other}) WHERE a.{name} = b.{other.lower()}ID"
            database.run(f"MATCH {ends} CREATE (a)-[:{relation}]->(b)")
    database.run(
        "UNWIND $rows AS row MATCH (a:Order {orderID: row.orderID}) "
        "MATCH (b:Product {productID: row.productID}) CREATE (a)-[r:ORDERS]->(b) SET r = row",
        rows=rows("order-details"),
    )


def corpus(bench):
    """Files with one hash are trained once."""
    data, seen = bench.data.parent, set()

    def through(name, *sources):
        shutil.rmtree(folder := bench.scratch / "corpus", ignore_errors=True)
        synced = (workspace := Workspace(folder)).sync(*sources)
        figures = f"{synced['triples']:,} links, hash {synced['hash'][:8]}"
        if synced["hash"] not in seen:
            seen.add(synced["hash"])
            workspace.train(device="cpu")
            report = workspace.evaluate()
            figures += f", test MRR {report['mrr']:.3f} (popularity {report['baseline_mrr']:.3f})"
        return row(f"{name} through sync and train", figures)

    with neo4j_server(bench.scratch / "corpus-neo4j") as database:
        os.environ.update(NEO4J_USERNAME="neo4j", NEO4J_PASSWORD=database.password)
        database.load_script(data / "neo4j/movies/movies.cypher")
        yield through("Movies", database.url)
        database.clear()
        load_northwind(database, data / "neo4j/northwind")
        yield through("Northwind", database.url)
    shutil.rmtree(bench.scratch / "corpus-neo4j")
    yield through("Game of Thrones", *sorted(data.glob("neo4j/game-of-thrones/*.csv")))
    yield from (through(file.name, file) for file in sorted(data.glob("rdf/*.gz")))
