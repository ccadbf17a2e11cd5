"""Runs kgplugin and its peers one after the other, and prints the ratios.

Usage: KGPLUGIN_DATA=DIR make benchmark [ONLY="rank accuracy:umls"] [KEEP=FOLDER]
DIR/fb15k-237 and the other graphs' folders hold train.tsv.gz, valid.tsv.gz and test.tsv.gz.
With KEEP, trained models stay there for later measurements. Leave the machine idle.
"""

import os
import platform
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

import measure_blend
import measure_changes
import measure_embedded
import measure_inductive
import measure_jobs
import measure_kinds
import measure_models
import measure_queries
import measure_questions
import measure_scale
import measure_service
import measure_stores
import measure_sweep
from bench import Bench
from kgplugin.training.softmax import has_bfloat16


def for_each(graphs, measure):
    return {f"{measure.__name__}:{graph}": partial(measure, graph=graph) for graph in graphs}


MEASUREMENTS = {
    "ranks": measure_models.equal_ranks,
    "complex": measure_models.complex_training,
    "products": measure_models.product_share,
    "distance": measure_models.distance_training,
    "rank": measure_models.ranking,
    **for_each(measure_kinds.TIMES, measure_kinds.kinds),
    "published": measure_kinds.published,
    "rates": measure_kinds.rates,
    "align": measure_kinds.align,
    "ntriples": measure_stores.ntriples,
    "neo4j": measure_stores.neo4j_sync,
    "write": measure_stores.neo4j_write,
    "fuseki": measure_stores.fuseki,
    "virtuoso": measure_stores.virtuoso,
    "update": measure_changes.update,
    "kills": measure_changes.kills,
    "corpus": measure_changes.corpus,
    "plain": measure_blend.plain_training,
    **for_each(measure_blend.GRAPHS, measure_blend.accuracy),
    "predict": measure_models.prediction,
    **for_each(["fb15k-237", "codex-m"], measure_blend.calibration),
    **for_each(["codex-s", "codex-m"], measure_blend.classification),
    **for_each(measure_blend.HOLDOUT_SPLITS, measure_blend.holdouts),
    "audit": measure_blend.audit,
    "random": measure_blend.random_links,
    **{f"grail:{kind}": partial(measure_inductive.grail, kind=kind) for kind in ("auto", "nbfnet")},
    "ilpc": measure_inductive.ilpc,
    "nodepiece": measure_inductive.nodepiece,
    "cbgnn": measure_inductive.cbgnn,
    "leaking": measure_inductive.leaking,
    "pieces": measure_inductive.pieces,
    "messages": measure_inductive.messages,
    "newcomers": measure_inductive.newcomers,
    "oxigraph": measure_queries.oxigraph,
    "cypher": measure_queries.cypher,
    "w3c": measure_queries.suites,
    **for_each(measure_queries.GRAPHS, measure_queries.queries),
    **for_each(measure_queries.GRAPHS, measure_queries.negations),
    "latency": measure_queries.latency,
    **for_each(measure_queries.GRAPHS, measure_embedded.embedded),
    "engines": measure_embedded.engines,
    "blending": measure_embedded.blending,
    "ablations": measure_embedded.ablations,
    "sampler": measure_embedded.sampler,
    "steps": measure_embedded.steps,
    **for_each(["whole", "half"], measure_questions.metaqa),
    "service": measure_service.latency,
    "load": measure_service.load,
    "scale": measure_scale.scale,
    "large-steps": measure_scale.large_steps,
    "nearest": measure_scale.nearest,
    **{f"team:{dim}": partial(measure_scale.team, dim=dim) for dim in (256, 512)},
    "start": measure_scale.start,
    **{
        f"{measure.__name__}:{size}": partial(measure, size=size)
        for measure in (
            measure_sweep.sweep,
            measure_jobs.jobs,
            measure_jobs.tools,
            measure_jobs.aligning,
        )
        for size in measure_jobs.SIZES
    },
}


def main(names):
    groups = {
        name: [key for key in MEASUREMENTS if name in (key, key.split(":")[0])] for name in names
    }
    if unknown := [name for name, keys in groups.items() if not keys]:
        sys.exit(f"Unknown measurement {unknown.pop()}. Choose from {' '.join(MEASUREMENTS)}.")
    data = Path(os.environ.get("KGPLUGIN_DATA", ".")) / "fb15k-237"
    if not (data / "train.tsv.gz").exists():
        sys.exit(f"{data}/train.tsv.gz was not found.\n\n{__doc__}")
    bfloat16 = "with" if has_bfloat16(torch.device("cpu")) else "without"
    threads = torch.get_num_threads()
    print(f"{platform.machine()} {bfloat16} bf16, {threads} threads, torch {torch.__version__}\n")
    print("| What | kgplugin | Peer | Ratio |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(data, Path(os.environ.get("KEEP") or scratch))
        for name in [key for keys in groups.values() for key in keys] or MEASUREMENTS:
            for row in MEASUREMENTS[name](bench):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
