"""Entities that training never saw: accuracy on the public splits, and the networks' speed."""

import gzip
import os
import shutil
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from time import perf_counter
from unittest.mock import patch

import numpy as np
import torch

from bench import CPU, TURNS, rate_row, seconds, time_row
from kgplugin import Workspace
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks import tokens
from kgplugin.models.networks.messages import BACKEND
from kgplugin.options import TrainOptions
from kgplugin.training.networks.learner import NetworkLearner
from kgplugin.training.settings import choose
from leaking_cbgnn import published_auc_pr
from local_servers import neo4j_server, service
from measure_blend import row, triples

FAMILIES = ("wn18rr", "fb237", "nell")
GRAIL = [f"grail/{family}_v{version}" for family in FAMILIES for version in (1, 2, 3, 4)]
PUBLISHED_CBGNN = {
    "wn18rr": (20, 5, 0.2, False),
    "fb237": (20, 5, 0.2, False),
    "nell": (30, 3, 0, True),
}
TIME, LONGER = "3m", "5m"
NEWCOMERS, THEIR_LINKS = 300, 3


def side_by_side(work, *arguments):
    """In a process for each core, with one thread each."""
    alone = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    cores, context = torch.get_num_threads(), get_context("spawn")
    with patch.dict(os.environ, alone), ProcessPoolExecutor(cores, context) as pool:
        yield from pool.map(work, *arguments)


def inference_folder(bench, graph):
    """RED-GNN's protocol for GraIL's splits: the inference graph's valid and test together."""
    source = bench.data.parent / f"{graph}_ind"
    if not graph.startswith("grail"):
        return source
    (folder := bench.scratch / f"{graph}_ind").mkdir(parents=True, exist_ok=True)
    for name, splits in {"train": ["train"], "test": ["valid", "test"]}.items():
        parts = (gzip.decompress((source / f"{split}.tsv.gz").read_bytes()) for split in splits)
        (folder / f"{name}.tsv").write_bytes(b"".join(parts))
    return folder


def measured(place, source, on, kind, time):
    """The reports of training and of evaluating."""
    workspace = Workspace(place)
    workspace.sync(source)
    trained = workspace.train(kind, time=time, device="cpu")
    return trained, workspace.evaluate(kind, on=on, sampled=True)


def figures(reports):
    keys = {"mrr": "MRR", "hits_at_10": "Hits@10", "auc_pr": "AUC-PR"}
    keys["hits_at_10_of_50"] = "Hits@10 of 50"
    means = {name: np.mean([report[key] for report in reports]) for key, name in keys.items()}
    return ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())


def measure_each(bench, jobs):
    """Jobs are a graph, a kind, a time, and the folder to evaluate on. Ends with the reports."""
    graphs, kinds, times, folders = zip(*jobs, strict=True)
    places = [bench.scratch / "inductive" / kind / graph for graph, kind, *_ in jobs]
    sources, reports = [bench.data.parent / graph for graph in graphs], []
    found = side_by_side(measured, places, sources, folders, kinds, times)
    for graph, kind, (trained, report) in zip(graphs, kinds, found, strict=True):
        reports.append(report | {"training": trained})
        spent = f"{trained['seconds']:.0f} s, {trained['parameters']:,} parameters"
        yield row(f"{graph}: {kind}", f"{figures([report])}; {spent}")
    return reports


def grail(bench, kind):
    time = None if kind == "auto" else TIME
    jobs = [(graph, kind, time, inference_folder(bench, graph)) for graph in GRAIL]
    reports = yield from measure_each(bench, jobs)
    yield row(f"Mean of the 12: {kind}", figures(reports))


def ilpc(bench):
    graph = "ilpc2022-small"
    times = {"nbfnet": LONGER, "inductivenodepiecegnn": LONGER, "inductivenodepiece": "2m"}
    jobs = [
        (graph, *job, inference_folder(bench, graph)) for job in (times | {"auto": None}).items()
    ]
    yield from measure_each(bench, jobs)


def nodepiece(bench):
    kinds = ("nodepiece", "compgcn", "rgcn", "complex")
    yield from measure_each(bench, [("fb15k-237", kind, TIME, None) for kind in kinds])


def learner_of(graph, kind, **options):
    sizes = len(graph.entities), len(graph.relations)
    settings = choose(TrainOptions(model=kind, **options), len(graph.links), *sizes)
    return NetworkLearner(settings, graph.links, sizes, {}, CPU)


def cbgnn(bench):
    """On the inference graph's test file alone, as GraIL's figures are."""
    graphs = [f"grail/{family}_v1" for family in FAMILIES]
    jobs = [(graph, "cbgnn", TIME, bench.data.parent / f"{graph}_ind") for graph in graphs]
    reports = yield from measure_each(bench, jobs)
    yield row("Mean of the three: cbgnn", figures(reports))
    for graph, report in zip(graphs, reports, strict=True):
        snapshot = Workspace(bench.scratch / "inductive/cbgnn" / graph).graph
        learner, training = learner_of(snapshot, "cbgnn"), report["training"]

        def prepare(earlier, learner=learner):
            bases = learner.network.view(learner._reading, earlier)
            return bases, bases.degrees

        whole, _ = prepare(None)
        first, again = seconds(prepare, None), seconds(prepare, whole)
        epochs = training["epochs"]
        folds = epochs * -(-learner.steps_per_epoch // learner.steps_a_fold)
        spent = epochs * len(snapshot.links) / training["triples_per_second"]
        yield row(
            f"{graph}: cbgnn's roots, bases and cycle graph; with those of every fold",
            f"{first:.2f} s; {first + folds * again:.1f} s, of {spent:.0f} s in training steps",
        )


def leaking(bench):
    splits = [
        [triples(bench, f"grail/{family}_v1{ending}", split) for family in FAMILIES]
        for ending, split in (("", "train"), ("_ind", "train"), ("_ind", "test"))
    ]
    found = side_by_side(published_auc_pr, *splits, *zip(*PUBLISHED_CBGNN.values(), strict=True))
    for family, (area, untrained) in zip(FAMILIES, found, strict=True):
        yield row(
            f"{family} v1: AUC-PR under CBGNN's published protocol; of counting trees, untrained",
            f"{area:.3f}; {untrained:.3f}",
        )


def steps_rate(learner, count):
    steps = learner.steps(0)
    next(steps)
    start = perf_counter()
    return sum(islice(steps, count)) / (perf_counter() - start)


def pieces(bench):
    graph, dim, anchors, negatives = bench.workspace.graph, 64, 1000, 64

    def tokenise():
        arcs = Arcs.of(graph.links, len(graph.entities), len(graph.relations))
        chosen = tokens.choose_anchors(arcs, anchors, "degree", np.random.default_rng(0))
        return tokens.anchor_tokens(arcs, chosen, 20, "bfs"), tokens.relation_tokens(arcs, 12)

    peer = bench.peer("pykeen", "pieces", bench.scratch, bench.threads, dim, anchors, negatives)
    spent = min(seconds(tokenise) for _ in range(TURNS))
    yield time_row("Seconds to tokenise for NodePiece; PyKEEN", spent, peer["seconds"])
    same = {"anchors": anchors, "selection": "degree", "searcher": "bfs", "aggregator": "mlp"}
    same["scorer"] = "distmult"
    rate = steps_rate(
        learner_of(graph, "nodepiece", dim=dim, negatives=negatives, settings=same), 200
    )
    yield rate_row("NodePiece triples/s, 64 negatives; PyKEEN", rate, peer["triples_per_second"])


def messages(bench):
    for kind in ("compgcn", "rgcn", "inductivenodepiecegnn", "nodepiece", "nbfnet", "cbgnn"):
        rates = defaultdict(list)
        for backend in ("dgl", "torch") * TURNS:
            with patch.dict(os.environ, {BACKEND: backend}):
                rates[backend].append(steps_rate(learner_of(bench.workspace.graph, kind), 6))
        what = f"{kind} triples/s without DGL; on DGL"
        yield rate_row(what, max(rates["torch"]), max(rates["dgl"]))


def newcomer_ranks(database, workspace, links, count, **training):
    """Trains without some entities, then adds each with three links, and asks for a fourth.

    Gives each one's filtered rank by `kg.predict` and by popularity, or infinity beyond 100.
    """
    rng, own = np.random.default_rng(0), defaultdict(list)
    tails = {tail for _, _, tail in links}
    for link in links:
        own[link[0]].append(link)
    heads = [head for head in sorted(own) if len(own[head]) > THEIR_LINKS and head not in tails]
    new = {
        head: rng.permutation(own[head]).tolist()
        for head in rng.permutation(heads)[:count].tolist()
    }
    old = [link for link in links if link[0] not in new]
    file = workspace.path.with_name("old.tsv.gz")
    file.write_bytes(gzip.compress("".join("\t".join(link) + "\n" for link in old).encode()))
    database.load_triples(file)
    workspace.sync(database.url)
    workspace.train(device="cpu", **training)
    for head, its in new.items():
        for _, relation, tail in its[:THEIR_LINKS]:
            ends = "MERGE (a:Entity {id: $head}) MERGE (b:Entity {id: $tail})"
            database.run(f"{ends} CREATE (a)-[:`{relation}`]->(b)", head=head, tail=tail)
    assert database.run("CALL kg.sync() YIELD state") == [["done"]]
    popular = defaultdict(Counter)
    for _, relation, tail in old:
        popular[relation][tail] += 1
    learnt = set(popular)
    ask = "MATCH (a:Entity {id: $head}) CALL kg.predict(a, $type, {top: 100}) YIELD node "
    ask += "RETURN node.id"
    for head, its in new.items():
        _, relation, wanted = its[THEIR_LINKS]
        others = {tail for _, kind, tail in its if kind == relation} - {wanted}
        rows = database.run(ask, head=head, type=relation) if relation in learnt else []
        predicted = [tail for (tail,) in rows]  # a relation that is new too counts as a miss
        orders = predicted, [tail for tail, _ in popular[relation].most_common(100)]
        orders = ([tail for tail in order if tail not in others] for order in orders)
        yield [order.index(wanted) + 1 if wanted in order else np.inf for order in orders]


def newcomers(bench):
    shutil.rmtree(folder := bench.scratch / "newcomers", ignore_errors=True)
    workspace, links = Workspace(folder / "workspace"), triples(bench, "codex-s", "train")
    folder.mkdir()
    with neo4j_server(folder / "neo4j") as database:
        os.environ.update(NEO4J_USERNAME="neo4j", NEO4J_PASSWORD=database.password)
        with service(workspace.path, database.url) as running:
            database.configure(url=running.url)
            ranks = np.array(list(newcomer_ranks(database, workspace, links, NEWCOMERS)))
    ours, theirs = (f"MRR {(1 / r).mean():.3f}, Hits@10 {(r <= 10).mean():.3f}" for r in ranks.T)
    what = f"`kg.predict` for {len(ranks)} nodes of CoDEx-S that are new, with 3 links; popularity"
    yield what, ours, theirs, ""
