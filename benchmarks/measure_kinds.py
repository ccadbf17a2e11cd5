"""Every kind of link model: accuracy under its defaults, and speed beside PyKEEN; and `align`."""

import json
import subprocess
from collections import Counter
from dataclasses import asdict
from itertools import islice
from statistics import geometric_mean
from time import perf_counter

import numpy as np

from bench import CPU, HERE, rate_row, seconds
from kgplugin import Workspace
from kgplugin.graph.splits import split
from kgplugin.models.catalogue import BUILT_IN, kind_row
from kgplugin.options import TrainOptions
from kgplugin.training.run import Run
from kgplugin.training.settings import choose_for
from measure_blend import row, triples
from measure_inductive import side_by_side
from overlapping import overlapping

KINDS = [kind for kind in BUILT_IN if kind_row(kind)["family"] != "rules"]
WITH_A_PEER = [
    kind
    for kind in KINDS
    if kind_row(kind)["family"] != "query" and kind not in ("nbfnet", "cbgnn", "fixed", "text")
]
TIMES = {"umls": "12s", "codex-s": "30s"}
PUBLISHED = ["conve", "tucker", "rescal", "complex", "transe"]
NEGATIVES = 64


def tested(place, source, kind, time):
    """A kept model is not trained again."""
    if not (workspace := Workspace(place)).has_graph or not workspace.models():
        workspace.sync(source)
        workspace.train(kind, time=time, device="cpu")
    return workspace._home.card(kind), workspace.evaluate()


def each_kind(bench, graph, kinds, time):
    places = [bench.scratch / "kinds" / f"{graph}-{time}" / kind for kind in kinds]
    sources, times = [bench.data.parent / graph] * len(kinds), [time] * len(kinds)
    for kind, (card, report) in zip(
        kinds, side_by_side(tested, places, sources, kinds, times), strict=True
    ):
        notes = f"dim {card['settings']['dim']}, {card['epochs']} epochs, {card['stopped']}"
        yield row(
            f"{graph}: {kind}'s test MRR in at most {time}; popularity's",
            f"{report['mrr']:.3f}; {report['baseline_mrr']:.3f} ({notes})",
        )


def kinds(bench, graph):
    return each_kind(bench, graph, KINDS, TIMES[graph])


def published(bench):
    return each_kind(bench, "codex-s", PUBLISHED, "10m")


def our_rate(graph, kind):
    splits = split(graph)
    settings = choose_for(TrainOptions(model=kind, negatives=NEGATIVES), graph, len(splits.train))
    run = Run(graph, splits, [], settings, CPU, lambda _: None)
    steps, links = run.new_learner(splits.train, {}).steps(0), 0
    list(islice(steps, 3))
    start = perf_counter()
    while perf_counter() < start + 1:
        links += next(steps)
    return links / (perf_counter() - start), asdict(settings)


def rates(bench):
    workspace, file = Workspace(bench.scratch / "rates"), bench.scratch / "codex-s.tsv"
    workspace.sync(bench.data.parent / "codex-s")
    file.write_text("".join("\t".join(link) + "\n" for link in triples(bench, "codex-s", "train")))
    command = [bench.peers_python, HERE / "peers/with_pykeen_kinds.py", file, str(bench.threads)]
    ratios = []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        for kind in WITH_A_PEER:
            if not ratios:  # the peer is still starting
                print(json.dumps(our_rate(workspace.graph, kind)[1]), file=peer.stdin, flush=True)
                peer.stdout.readline()
            ours, settings = our_rate(workspace.graph, kind)
            print(json.dumps(settings), file=peer.stdin, flush=True)
            ratios.append(ours / (theirs := float(peer.stdout.readline())))
            yield rate_row(f"{kind} triples/s, dim {settings['dim']}; PyKEEN", ours, theirs)
    yield row(
        "The ratios' geometric mean, and the least",
        f"{geometric_mean(ratios):.1f}x, {min(ratios):.1f}x",
    )


def by_degree(left, right, known, wanted):
    """The expected Hits@1 and Hits@10, if the nearest degree ranks first."""
    degrees = Counter(end for link in (*left, *right) for end in link[::2])
    rivals = {end for link in right for end in link[::2]} - {pair[1] for pair in known}
    theirs, hits = np.array([degrees[end] for end in rivals]), []
    for one, other in wanted:
        gaps, own = abs(theirs - degrees[one]), abs(degrees[other] - degrees[one])
        hits.append(((np.array([1, 10]) - (gaps < own).sum()) / (gaps == own).sum()).clip(0, 1))
    return np.mean(hits, axis=0)


def align(bench):
    left, right, known, wanted = overlapping(triples(bench, "codex-m", "train"))
    files, workspace = (
        [bench.scratch / f"{side}.tsv" for side in "ab"],
        Workspace(bench.scratch / "align"),
    )
    for file, links in zip(files, (left, right), strict=True):
        file.write_text("".join("\t".join(link) + "\n" for link in links))
    listed, truth = {}, dict(wanted)
    for found in workspace.align(*files, pairs=known, top=10):
        listed.setdefault(found["head"], []).append(found["tail"])
    ours = [np.mean([other in listed.get(one, [])[:k] for one, other in wanted]) for k in (1, 10)]
    what = f"CoDEx-M: Hits@1 and Hits@10 of {len(wanted):,} pairs, from {len(known):,}; by degree"
    yield (
        what,
        *("{:.3f}, {:.3f}".format(*hits) for hits in (ours, by_degree(left, right, known, wanted))),
        "",
    )
    rows = []
    spent = seconds(lambda: rows.extend(workspace.align(*files, pairs=known, min_score=0.5)))
    right_ones = sum(truth.get(found["head"]) == found["tail"] for found in rows)
    yield row(
        "Of the one-to-one pairs from .5: precision, mean score, recall; seconds",
        f"{right_ones / len(rows):.3f}, {np.mean([r['score'] for r in rows]):.3f}, "
        f"{right_ones / len(wanted):.3f}; {spent:.0f}",
    )
