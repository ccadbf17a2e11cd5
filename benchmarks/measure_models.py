"""Training, ranking and predicting, against PyTorch-BigGraph and PyKEEN."""

import json
import statistics
from itertools import islice

import numpy as np
import pyarrow as pa
import torch

from bench import DIM, beside_pykeen, rate_row, seconds, time_row
from kgplugin import Workspace
from kgplugin.evaluation.ranks import filtered_ranks
from kgplugin.evaluation.report import Exam
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.splits import split
from kgplugin.models.embedding import Embedding
from kgplugin.models.scorers import SCORERS
from kgplugin.options import TrainOptions
from kgplugin.training.learner import Learner
from kgplugin.training.settings import choose
from measure_blend import trained

BIGGRAPH_SETUPS = {"its example's settings": 50, "negatives shared by its batch": 0}


def complex_training(bench):
    """Our rate, then our accuracy under defaults within the time of BigGraph's 8 epochs."""
    ours = bench.train("complex", dim=DIM, negatives=1000, epochs=4)["triples_per_second"]
    for setup, chunk in BIGGRAPH_SETUPS.items():
        out = bench.scratch / f"biggraph-{chunk}"
        peer = bench.peer(
            "biggraph", bench.scratch / "train.tsv", out, bench.threads, DIM, 1000, 8, chunk
        )
        what = f"ComplEx triples/s, 1,000 negatives; BigGraph with {setup}"
        yield rate_row(what, ours, peer["triples_per_second"])
        spent = bench.train("complex", time=peer["seconds"])["seconds"]
        mrr = bench.workspace.evaluate("complex")["mrr"]
        yield (
            f"Test MRR in the time of its 8 epochs; BigGraph with {setup}",
            f"{mrr:.3f} in {spent:.0f} s",
            f"{biggraph_mrr(bench.workspace.graph, out):.3f} in {peer['seconds']:.0f} s",
            "",
        )


def biggraph_mrr(graph, out):
    """BigGraph's own evaluator samples negatives, so its embeddings are ranked by ours."""
    weights = np.load(out / "weights.npz")

    def order(vocabulary, file):
        return np.argsort(vocabulary.codes(pa.array(json.loads((out / "data" / file).read_text()))))

    def interleaved(real, imaginary):
        return np.stack([real, imaginary], axis=-1).reshape(len(real), -1)

    entities = interleaved(*np.hsplit(weights["entities"], 2))
    sides = [
        interleaved(weights[f"{side}_operators.0.real"], weights[f"{side}_operators.0.imag"])
        for side in ("lhs", "rhs")
    ]
    relations = np.stack(sides, axis=1)[order(graph.relations, "dynamic_rel_names.json")]
    model = Embedding(
        SCORERS["complex"](DIM),
        entities[order(graph.entities, "entity_names_all_0.json")],
        relations.reshape(-1, DIM),
        np.ones(len(graph.entities), bool),
        np.ones(len(graph.relations), bool),
    )
    return Exam(graph, split(graph)).mrr(model)


def product_share(bench):
    """Dense products as torch's profiler times them, within whole steps."""
    graph = bench.workspace.graph
    sizes = len(graph.entities), len(graph.relations)
    settings = choose(TrainOptions(dim=DIM, negatives=2048), len(graph.links), *sizes)
    steps = Learner(settings, graph.links, Learner.initial(settings, *sizes)).steps(0)
    list(islice(steps, 300))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        whole = seconds(list, islice(steps, 100))
    products = sum(e.cpu_time_total for e in profile.key_averages() if e.key == "aten::mm") / 1e6
    yield "Matrix products' share of a step, 2,048 negatives", f"{products / whole:.0%}", "", ""


def distance_training(bench):
    for kind, name in (("rotate", "RotatE"), ("transe", "TransE")):
        ours = bench.train(kind, dim=DIM, negatives=64, epochs=4)
        peer = bench.peer("pykeen", "train", bench.scratch, bench.threads, kind, DIM, 64)
        rates = (report["triples_per_second"] for report in (ours, peer))
        yield rate_row(f"{name} triples/s, 64 negatives; PyKEEN", *rates)


def ranking(bench):
    model = bench.model
    ours = min(seconds(Workspace(bench.workspace.path).evaluate, model) for _ in range(3))
    peer = bench.peer("pykeen", "rank", bench.scratch, bench.threads, DIM)
    yield time_row("Seconds to rank the test split; PyKEEN", ours, peer["seconds"])


def prediction(bench):
    lines = (bench.scratch / "test.tsv").read_text().splitlines()[:300]
    models = {
        "ComplEx": (bench.workspace, bench.model),
        "`auto`": (trained(bench, "fb15k-237"), None),
    }

    def medians(_):
        return {
            kind: statistics.median(
                seconds(workspace.predict, *line.split("\t")[:2], model=model) for line in lines
            )
            for kind, (workspace, model) in models.items()
        }

    ours, theirs = beside_pykeen(bench, medians)
    for kind, median in ours.items():
        what = f"Milliseconds for one `ws.predict`, {kind}; PyKEEN"
        yield time_row(what, 1000 * median, 1000 * theirs)


class _FixedScores:
    def __init__(self, table):
        self.table = table
        self.entities, self.relations = (
            np.ones(len(table), bool),
            np.ones(table.shape[1] // 2, bool),
        )

    def scores(self, entities, directed):
        return self.table[entities, directed]


def equal_ranks(bench):
    """Seeded scores on eight levels, so that nearly every rank involves ties."""
    rng, entities, relations = np.random.default_rng(0), 200, 5
    known = np.unique(rng.integers([entities, relations, entities], size=(8000, 3)), axis=0)
    test = rng.permutation(known)[:2000]
    table = rng.integers(8, size=(entities, 2 * relations, entities)).astype(np.float32)
    np.savez(
        bench.scratch / "scores.npz",
        known=known,
        test=test,
        tails=table[:, ::2],
        heads=table[:, 1::2],
    )
    ours = filtered_ranks(_FixedScores(table), test, Adjacency(known, entities, relations))
    equal = int(
        (ours == bench.peer("pykeen", "ranks", bench.scratch / "scores.npz")["ranks"]).sum()
    )
    yield "Ranks equal to PyKEEN's evaluator's, with ties", f"{equal:,} of {len(ours):,}", "", ""
