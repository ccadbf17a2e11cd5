"""Training steps on a GPU, beside the same machine's CPU. It needs no data, and of all libraries
only torch, NumPy, SciPy, Numba and pyarrow.

Usage, in a clone: python benchmarks/gpu.py [TRIPLES] [KIND...]
"""

import sys
import warnings
from itertools import islice
from pathlib import Path
from time import perf_counter

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in (".", "connectors")]

import torch

from kgplugin.models.networks.kinds import NETWORKS
from kgplugin.models.scorers import SCORERS
from kgplugin.training.learner import Settings
from kgplugin.training.learners import has_table, learner_for
from kgplugin.training.placement import Placement
from planted import RELATIONS, planted

READ_LITERALS = ("distmultliteral", "distmultliteralgated", "complexliteral", "text")
KINDS = [kind for kind in (*SCORERS, *NETWORKS) if kind not in READ_LITERALS]


def usual(kind, entities):
    if kind in NETWORKS:  # a warm start would time ComplEx
        return NETWORKS[kind](kind=kind, **{"warm": 0} if kind == "kgtransformer" else {})
    scorer = SCORERS[kind]
    dim = -(-min(256, scorer.widest) // scorer.dim_step) * scorer.dim_step
    sizes = dim, min(entities, scorer.negatives), scorer.batch
    return Settings(kind, *sizes, scorer.rate, scorer.n3, 0, 0, None, scorer.layer_rate)


def waits_in_a_step(steps):
    """How often the host waits for the GPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            next(steps)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def measured(settings, graph, placement):
    sizes, is_gpu = (sum(graph.sizes.values()), len(RELATIONS)), placement.device.type == "cuda"
    steps = learner_for(settings, graph.links, sizes, {}, placement).steps(0)
    finish = torch.cuda.synchronize if is_gpu else lambda: None
    list(islice(steps, 3))
    finish()
    start, links = perf_counter(), 0
    while perf_counter() < start + 1:
        links += next(steps)
    finish()
    rate = f"{links / (perf_counter() - start):,.0f}"
    return f"{rate} ({waits_in_a_step(steps)})" if is_gpu else rate


def main(triples=1_000_000, *kinds):
    graph, places = planted(int(triples)), {"CPU": Placement(torch.device("cpu"))}
    if torch.cuda.is_available():
        name, gpu = torch.cuda.get_device_name(), torch.device("cuda")
        places |= {name: Placement(gpu), "--host-table": Placement(gpu, host_table=True)}
    print("Triples a second, and in brackets the host's waits for the GPU in a step.\n")
    print("| Kind |", " | ".join(places), "|\n|---|" + "---|" * len(places))
    for kind in kinds or KINDS:
        settings = usual(kind, sum(graph.sizes.values()))
        cells = [
            measured(settings, graph, place) if has_table(settings) or not place.host_table else ""
            for place in places.values()
        ]
        print(f"| {kind} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
