"""Runs kgplugin and its peers on FB15k-237, one after the other, and prints the ratios.

Usage: KGPLUGIN_DATA=DIR make benchmark [ONLY="rank predict"]
DIR/fb15k-237 holds train.tsv.gz, valid.tsv.gz and test.tsv.gz. Leave the machine idle.
"""

import os
import platform
import sys
import tempfile
from pathlib import Path

import torch

import measure_models
import measure_stores
from bench import Bench
from kgplugin.training.softmax import has_bfloat16

MEASUREMENTS = {
    "ranks": measure_models.equal_ranks,
    "complex": measure_models.complex_training,
    "products": measure_models.product_share,
    "distance": measure_models.distance_training,
    "rank": measure_models.ranking,
    "predict": measure_models.prediction,
    "ntriples": measure_stores.ntriples,
    "neo4j": measure_stores.neo4j_sync,
}


def main(names):
    if unknown := set(names) - MEASUREMENTS.keys():
        sys.exit(f"Unknown measurement {unknown.pop()}. Choose from {' '.join(MEASUREMENTS)}.")
    data = Path(os.environ.get("KGPLUGIN_DATA", ".")) / "fb15k-237"
    if not (data / "train.tsv.gz").exists():
        sys.exit(f"{data}/train.tsv.gz was not found.\n\n{__doc__}")
    bfloat16 = "with" if has_bfloat16(torch.device("cpu")) else "without"
    threads = torch.get_num_threads()
    print(f"{platform.machine()} {bfloat16} bf16, {threads} threads, torch {torch.__version__}\n")
    print("| What | kgplugin | Peer | Ratio |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(data, Path(scratch))
        for name in names or MEASUREMENTS:
            for row in MEASUREMENTS[name](bench):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
