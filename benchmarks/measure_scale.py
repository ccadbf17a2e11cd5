"""Every verb at a million and at ten million planted triples; the index; several ranks."""

import json
import re
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path
from statistics import median
from time import monotonic

import numpy as np

from bench import CPU, TURNS, rate_row, seconds, time_row
from kgplugin import Workspace
from kgplugin.options import TrainOptions
from kgplugin.training.indexing import TOP, Recall
from kgplugin.training.learners import learner_for
from kgplugin.training.settings import choose
from local_ranks import torchrun
from local_servers import service
from measure_blend import command, row
from measure_models import BIGGRAPH_SETUPS
from planted import BASE, PLANTED, RELATIONS, planted

SIZES = MIDDLE, LARGE = 1_000_000, 10_000_000
GB = 2**30 / 1e9
HEAD, RELATION = f"{BASE}person7", f"{BASE}customer_of"
TWO_HOPS = f"SELECT ?c WHERE {{ <{HEAD}> <{RELATION}> ?x . ?x <{BASE}based_in> ?c }}"
TRAIN = ["train", "--epochs", "1", "--device", "cpu"]


def source(bench, triples):
    if not (file := bench.scratch / f"planted-{triples}.nt").exists():
        planted(triples).write(file)
    return file


def workspace_of(bench, triples):
    """As `scale` left it, or else made now."""
    workspace = Workspace(bench.scratch / f"planted-{triples}")
    if not workspace.has_graph:
        command(workspace, "sync", source(bench, triples))
    if not workspace.models():
        command(workspace, *TRAIN)
    return workspace


def peak_of(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e9


def each_verb(bench, triples):
    """Seconds, GB and the output, by verb. Each has a new process."""
    shutil.rmtree(folder := bench.scratch / f"planted-{triples}", ignore_errors=True)
    workspace, out, found = Workspace(folder), bench.scratch / "printed.json", {}
    verbs = {
        "sync": ["sync", source(bench, triples)],
        "train --estimate": [*TRAIN, "--estimate"],
        "train": TRAIN,
        "evaluate": ["evaluate", "--count", 1000],
        "predict": ["predict", "--head", HEAD, "--relation", RELATION],
        "query": ["query", TWO_HOPS],
        "write": ["write", "--relation", "based_in", "--top", 1, "--min-score", 0],
    }
    verbs["write"] += ["--to", folder / "written.tsv"]
    for verb, arguments in verbs.items():
        started = monotonic()
        peak = GB * command(workspace, *arguments, "--format", "json", out=out)
        found[verb] = monotonic() - started, peak, json.loads(out.read_text())
    started = monotonic()
    with service(folder) as running:
        running.ask("predict", head=HEAD, relation=RELATION)
        found["serve"] = monotonic() - started, peak_of(running.process), None
    return found


def recovered(report):
    """The MRR on the planted relations, and popularity's."""
    rows = [r for r in report["by_relation"] if r["relation"].removeprefix(BASE) in PLANTED]
    figures = (
        np.average([r[name] for r in rows], weights=[r["triples"] for r in rows])
        for name in ("mrr", "baseline_mrr")
    )
    overall = f"{report['mrr']:.3f}, {report['baseline_mrr']:.3f}"
    return "{:.3f}, {:.3f}; ".format(*figures) + overall


def scale(bench):
    middle, large = (each_verb(bench, triples) for triples in SIZES)
    for verb, (spent, peak, _) in large.items():
        before, smaller, _ = middle[verb]
        yield (
            f"{verb}: seconds and GB at 10 million triples; at 1 million",
            f"{spent:.1f}, {peak:.2f}",
            f"{before:.1f}, {smaller:.2f}",
            f"{spent / before:.1f}x, {peak / smaller:.1f}x",
        )
    for triples, found in zip(SIZES, (middle, large), strict=True):
        estimate, trained = found["train --estimate"][2], found["train"][2]
        written = found["write"][2]["written"]
        yield row(
            f"{triples:,}: MRR on planted relations, and popularity's; on all",
            recovered(found["evaluate"][2]),
        )
        yield row(
            f"{triples:,}: estimated seconds and GB",
            f"{estimate['seconds']}, {estimate['memory_gb']}",
        )
        yield row(
            f"{triples:,}: triples/s; the index; links written",
            f"{trained['triples_per_second']:,}; {trained.get('index')}; {written:,}",
        )


def complex_steps(links, entities, **options):
    settings = choose(TrainOptions(model="complex", dim=128, **options), len(links), entities, 1)
    steps = learner_for(settings, links, (entities, len(RELATIONS)), {}, CPU).steps(0)
    list(islice(steps, 20))
    return steps


def rate_of(steps):
    started = monotonic()
    return sum(steps) / (monotonic() - started)


def large_steps(bench):
    graph, small = planted(LARGE), planted(150_000)
    entities = sum(graph.sizes.values())
    streams = [
        complex_steps(each.links, sum(each.sizes.values()), settings={"batch": 1024})
        for each in (graph, small)
    ]
    turns = [[seconds(list, islice(steps, 40)) * 25 for steps in streams] for _ in range(2 * TURNS)]
    large, little = np.min(turns, axis=0)
    what = "Milliseconds a step of 1,024 links at a million entities; at 15,000"
    yield what, f"{large:.1f}", f"{little:.1f}", f"{large / little:.2f}x"

    steps = complex_steps(graph.links, entities, negatives=1000)
    np.save(file := bench.scratch / "sample.npy", graph.links[:150_000])
    for setup, chunk in BIGGRAPH_SETUPS.items():
        shutil.rmtree(out := bench.scratch / "biggraph-large", ignore_errors=True)
        ours = max(rate_of(islice(steps, 600)) for _ in range(2))  # as the peer has two epochs
        peer = bench.peer("biggraph_steps", file, entities, out, bench.threads, 128, 1000, chunk)
        what = f"ComplEx triples/s at 10 million triples; BigGraph with {setup}"
        yield rate_row(what, ours, peer["triples_per_second"])


def nearest(bench):
    """On other questions than those that the index was measured on when it was built."""
    home = workspace_of(bench, LARGE)._home
    model = home.open_model(home.open_graph(), None).bound
    look, domains = model.predictor.shortlister.first_look, model.domains
    index, exam = look.index, Recall.drawn(look, domains, np.random.default_rng(1))
    recall = np.isin(exam.found(None), exam.found(index)).mean()
    asked = [(part[[n]], d, domains.fits(d ^ 1)) for part, d in exam.questions for n in range(4)]

    def in_float32(entity, directed, allowed):
        scores = model.embedding.scores(entity, np.array([directed]))
        look.best(entity, directed, allowed, TOP, scores)

    def milliseconds(way):
        return min(1000 * np.mean([seconds(way, *each) for each in asked]) for _ in range(2))

    ours = milliseconds(lambda *question: look.best(*question, TOP))
    what = f"Mean milliseconds for the top 10 of a million, at a recall of {recall:.3f}"
    yield time_row(f"{what}; an exact scan", ours, milliseconds(in_float32))
    coarse = milliseconds(lambda e, d, allowed: look.best(e, d, allowed, TOP, look.scores(e, d)))
    yield time_row("The same; a scan of 8-bit weights", ours, coarse)


def team(bench, dim):
    found = []
    for ranks in (2, 1):
        options = "--model", "complex", "--name", "team", "--dim", dim, "--epochs", 8
        rate = torchrun(ranks, bench.workspace.path, *options)["triples_per_second"]
        found.append((rate, bench.workspace.evaluate("team")["mrr"]))
    (two, shared), (one, alone) = found
    yield (
        f"Triples/s of two ranks of one thread, at --dim {dim}; of one",
        f"{two:,}",
        f"{one:,}",
        f"{two / one:.2f}x",
    )
    yield "Their test MRR after 8 epochs", f"{shared:.3f}", f"{alone:.3f}", ""


def start(bench):
    workspace = bench.workspace
    if "started" not in [each["model"] for each in workspace.models()]:
        workspace.train(name="started", dim=512, time="45s", device="cpu")
    head, relation, _ = (bench.scratch / "test.tsv").read_text().split("\t", 2)
    program = [Path(sys.executable).with_name("kgplugin"), "-w", workspace.path]
    predict = ["predict", "--model", "started", "--head", head, "--relation", relation]
    for arguments, library in ((predict, "torch"), (["--help"], "click")):
        lines = [*program, *arguments], [sys.executable, "-c", f"import {library}"]
        turns = [
            [seconds(subprocess.run, line, check=True, capture_output=True) for line in lines]
            for _ in range(5)
        ]
        ours, theirs = map(median, zip(*turns, strict=True))
        what = f"Seconds for kgplugin {arguments[0]}; to import {library}"
        yield what, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f} of that"
