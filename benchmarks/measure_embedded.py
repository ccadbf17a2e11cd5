"""Models that embed a whole query: accuracy, ablations, latency, and the online sampler."""

import gzip
import random
import shutil
import statistics
from collections import defaultdict, deque
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench import CPU, TURNS, rate_row, seconds
from kgplugin import Workspace
from kgplugin.algebra.online import OnlineSampler
from kgplugin.algebra.shapes import SHAPES
from kgplugin.algebra.trees import answers_of
from kgplugin.engine.facts import Facts
from kgplugin.engine.selector import Wishes
from kgplugin.engine.values.terms import Terms
from kgplugin.evaluation.queries import QueryExam, filtered_ranks
from kgplugin.evaluation.query_files import read_queries
from kgplugin.graph.adjacency import both_directions
from kgplugin.graph.arcs import Arcs
from kgplugin.graph.names import Names
from kgplugin.options import TrainOptions
from kgplugin.training.learners import learner_for
from kgplugin.training.settings import choose
from measure_blend import row, trained
from measure_inductive import side_by_side
from measure_queries import GRAPHS, NEGATIONS, TIMED, figures

KINDS = ("kgtransformer", "query2box", "betae", "gqe")
TIMES = {"kgtransformer": "15m", "query2box": "5m", "betae": "5m", "gqe": "5m"}
BASIC = ("1p", "2p", "3p", "2i", "3i")
COUNT, STEPS = 1000, 24
ABLATIONS = {
    "both stages, 4 experts": {},
    "no pre-training": {"dense": 0, "small": 0},
    "dense subgraphs only": {"small": 0},
    "small queries only": {"dense": 0},
    **{f"{count} experts": {"experts": count} for count in (2, 8, 32)},
}


def place(bench, graph, kind):
    return bench.scratch / "embedded" / graph / kind


@contextmanager
def sampled(source, count):
    """A folder with some of each shape's test queries. The files are not in a random order."""
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "queries").mkdir()
        for file in source.glob("*_ids.tsv.gz"):
            shutil.copy(file, scratch)
        for file in source.glob("queries/test_*"):
            lines = random.Random(0).sample(gzip.decompress(file.read_bytes()).splitlines(), count)
            (folder / file.stem).write_bytes(b"\n".join(lines))
        yield Path(scratch)


def measured(place, source, kind):
    """The model's card, and its report on the test queries. A kept model is not trained again."""
    if not (workspace := Workspace(place)).has_graph or not workspace.models():
        workspace.sync(source)
        workspace.train(kind, time=TIMES[kind], device="cpu")
    with sampled(source, COUNT) as folder:
        return workspace._home.card(kind), workspace.evaluate(queries=folder)


def shown(report):
    shapes = figures(report["by_shape"], "hits_at_3")
    return f"{report['hits_at_3']:.3f} ({shapes}); MRR {report['mrr']:.3f}"


def embedded(bench, graph):
    places, source = [place(bench, graph, kind) for kind in KINDS], bench.data.parent / graph
    for kind, (card, report) in zip(
        KINDS, side_by_side(measured, places, [source] * 4, KINDS), strict=True
    ):
        size = f"{card['parameters']:,} parameters, {card['epochs']} epochs"
        yield row(f"{graph}: {kind} Hits@3; {size}", shown(report))
    workspace = Workspace(place(bench, graph, "betae"))
    with TemporaryDirectory() as folder:
        workspace.sample_queries(folder, count=500, shape=NEGATIONS)
        report = workspace.evaluate(queries=folder)
    chance = np.mean(1 / np.arange(1, len(workspace.graph.entities) + 1))
    yield row(
        f"{graph}: betae MRR on negations; chance is {chance:.4f}",
        figures(report["by_shape"], "mrr"),
    )


def engines(bench):
    """After `embedded`. CQD runs over the embedding of the model that searches."""
    graph = GRAPHS[0]
    searching, source = Workspace(trained(bench, graph).path), bench.data.parent / graph
    ways = {"auto": (searching, {})} | {
        kind: (Workspace(place(bench, graph, kind)), {}) for kind in KINDS
    }
    ways |= {f"auto, --cqd {tnorm}": (searching, {"cqd": tnorm}) for tnorm in ("product", "min")}
    with sampled(source, TIMED // 5) as folder:
        shapes = read_queries(folder, "test", searching.graph)
    for name, (workspace, options) in ways.items():
        medians = {
            shape: 1000
            * statistics.median(
                seconds(workspace.query, sample.query.sparql(workspace.graph), **options)
                for sample in samples
            )
            for shape, samples in shapes.items()
        }
        times = ", ".join(f"{shape} {median:.1f}" for shape, median in medians.items())
        yield row(f"{name}: milliseconds", f"{statistics.median(medians.values()):.1f} ({times})")
        if options:
            with sampled(source, COUNT // 4) as folder:
                yield row(f"{name}: Hits@3", shown(workspace.evaluate(queries=folder, **options)))


def blending(bench):
    """On validation queries: does a query model's share in the search's scores help?"""
    graph = GRAPHS[0]
    exams = []
    for workspace in (trained(bench, graph), Workspace(place(bench, graph, "query2box"))):
        bound = workspace._home.load(workspace.models()[0]["model"]).bind(workspace.graph, True)
        facts = Facts(Terms(workspace.graph, Names(workspace.graph)))
        wishes, trees = Wishes(10, keep_all=True), bound.trees(bound.links, None, None)
        exams.append(QueryExam(facts, bound.links, workspace.graph.adjacency, wishes, trees))
    hits = defaultdict(list)
    for samples in read_queries(bench.data.parent / graph, "valid", workspace.graph).values():
        for sample in samples[:150]:
            searched, whole = (
                exams[0]._searched(sample.query),
                exams[1].trees.probabilities(sample.query.tree),
            )
            for share in (0, 0.1, 0.3, 0.5):
                ranks = filtered_ranks((1 - share) * searched + share * whole, sample)
                hits[share].append(np.mean(ranks <= 3))
    means = ", ".join(f"{share}: {np.mean(found):.3f}" for share, found in hits.items())
    yield row("Validation Hits@3 of auto's search, by query2box's share in the score", means)


def ablated(place, source, settings):
    workspace = Workspace(place)
    workspace.sync(source)
    workspace.train(
        "kgtransformer", epochs=8, dim=64, settings={"width": 64, "dense": 1, "small": 2} | settings
    )
    with TemporaryDirectory() as folder:
        workspace.sample_queries(folder, count=200, shape=[n for n in SHAPES if n not in NEGATIONS])
        return workspace.evaluate(queries=folder)


def ablations(bench):
    places = [bench.scratch / "ablations" / name for name in ABLATIONS]
    sources = [bench.data.parent / "codex-s"] * len(places)
    for name, report in zip(
        ABLATIONS, side_by_side(ablated, places, sources, ABLATIONS.values()), strict=True
    ):
        yield row(f"CoDEx-S: kgtransformer Hits@3, {name}", shown(report))


def learner_of(links, kind, **settings):
    sizes = int(links[:, ::2].max()) + 1, int(links[:, 1].max()) + 1
    chosen = choose(TrainOptions(model=kind, settings=settings), len(links), *sizes)
    return learner_for(chosen, links, sizes, {}, CPU)


def each_takes(*streams):
    """Each one's least of some turns. They take turns, since the machine's speed drifts."""
    turns = [[seconds(deque, islice(s, STEPS), 0) for s in streams] for _ in range(2 * TURNS)]
    return np.min(turns, axis=0) / STEPS


def plain_sampler(links):
    """Grounds a query from an answer, finds all its answers, and draws negatives outside them."""
    answers, relations = defaultdict(set), defaultdict(list)
    for entity, directed, answer in both_directions(links).tolist():
        if not answers[entity, directed]:
            relations[entity].append(directed)
        answers[entity, directed].add(answer)
    entities, listed = list(relations), {key: list(found) for key, found in answers.items()}

    def sample(shape, candidates):
        answer, sets = random.choice(entities), []
        for length in shape.lengths:
            anchor, steps = answer, []
            for _ in range(length):
                steps.insert(0, (back := random.choice(relations[anchor])) ^ 1)
                anchor = random.choice(listed[anchor, back])
            reached = {anchor}
            for step in steps:
                reached = set().union(*(answers.get((entity, step), ()) for entity in reached))
            sets.append(reached)
        return answer, candidates - set.intersection(*sets)

    return sample


def sampler(bench):
    graph, rng = bench.workspace.graph, np.random.default_rng(0)
    online = OnlineSampler(Arcs.of(graph.links, len(graph.entities), len(graph.relations)))
    plain, candidates = plain_sampler(graph.links), rng.choice(len(graph.entities), 512, False)
    pool, ours, theirs, wrong, false = set(candidates.tolist()), 0, 0, 0, {}
    for name in BASIC:
        shape = SHAPES[name]
        ours += each_takes(
            online.true_among(online.draw(shape, 512, rng), candidates) is None for _ in range(999)
        )[0]
        theirs += seconds(list, (plain(shape, pool) is None for _ in range(2048))) / 4
        drawn = online.draw(shape, 512, rng)
        true, passed = (
            answers_of(drawn.tree, graph.adjacency),
            ~online.true_among(drawn, candidates),
        )
        wrong += np.count_nonzero(~true[np.arange(512), drawn.answers])
        false[name] = true[:, candidates][passed].mean()
    yield rate_row(
        "Queries sampled a second, with 512 negatives; plain Python", 2560 / ours, 2560 / theirs
    )
    yield row("Positives that are no answers, of 2,560", str(wrong))
    yield row(
        "Negatives that are answers", ", ".join(f"{n} {share:.3%}" for n, share in false.items())
    )


def steps(bench):
    links, rng = bench.workspace.graph.links, np.random.default_rng(0)
    ends = rng.permutation(10**6)[(10**6 * rng.random((4 * 10**6, 2)) ** [1, 3]).astype(int)]
    large = np.column_stack([ends[:, 0], rng.zipf(1.5, len(ends)) % 237, ends[:, 1]])
    fine_tuning = {"warm": 1e-9, "dense": 0, "small": 0}
    for kind in KINDS:
        settings = fine_tuning if kind == "kgtransformer" else {}
        learner, sampler, larger = (
            learner_of(each, kind, **settings) for each in (links, links, large)
        )
        step, sampling, large_step = each_takes(
            learner.steps(0), sampler.batches(0), larger.steps(0)
        )
        yield row(
            f"{kind}: milliseconds a step; sampling's share; a step with a million entities",
            f"{1000 * step:.1f}; {sampling / step:.1%}; {large_step / step:.2f}x",
        )
    learners = [learner_of(links, "kgtransformer", experts=n, **fine_tuning) for n in (2, 32)]
    few, many = each_takes(*(learner.steps(0) for learner in learners))
    yield row("kgtransformer: a step with 32 experts, against 2", f"{many / few:.2f}x")
