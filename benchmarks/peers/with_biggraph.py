"""Trains ComplEx with PyTorch-BigGraph. Runs in the peers' environment; prints one JSON line.

Usage: with_biggraph.py TRAIN_TSV OUT_DIR THREADS DIM NEGATIVES EPOCHS BATCH_NEGATIVES
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # BigGraph's threads are its worker processes

import numpy as np
from torchbiggraph.checkpoint_manager import CheckpointManager
from torchbiggraph.config import parse_config
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.train import train_and_report_stats


def configured(out, threads, dim, negatives, epochs, batch_negatives):
    # BigGraph's own FB15k example, at our size. It draws negatives afresh for each chunk of
    # `batch_negatives` triples (50 in the example), and with 0 once for the whole batch.
    return parse_config(
        {
            "entity_path": str(out / "data"),
            "edge_paths": [str(out / "data/train")],
            "checkpoint_path": str(out / "model"),
            "entities": {"all": {"num_partitions": 1}},
            "relations": [
                {"name": "all", "lhs": "all", "rhs": "all", "operator": "complex_diagonal"}
            ],
            "dynamic_relations": True,
            "dimension": dim,
            "global_emb": False,
            "comparator": "dot",
            "num_epochs": epochs,
            "num_uniform_negs": negatives - batch_negatives,
            "num_batch_negs": batch_negatives,
            "loss_fn": "softmax",
            "lr": 0.1,
            "eval_fraction": 0,
            "workers": threads,
            "hogwild_delay": 0,
        }
    )


def main():
    triples, out = Path(sys.argv[1]), Path(sys.argv[2])
    config = configured(out, *map(int, sys.argv[3:8]))
    convert_input_data(
        config.entities,
        config.relations,
        config.entity_path,
        config.edge_paths,
        [triples],
        lhs_col=0,
        rhs_col=2,
        rel_col=1,
        dynamic_relations=True,
    )
    ends = [time.perf_counter()]
    for _ in train_and_report_stats(config):
        ends.append(time.perf_counter())
    seconds = time.perf_counter() - ends[0]

    checkpoint = CheckpointManager(config.checkpoint_path)
    model, _ = checkpoint.read_model()
    np.savez(
        out / "weights.npz",
        entities=checkpoint.read("all", 0)[0].numpy(),
        **{name: value.numpy() for name, value in model.items()},
    )
    count = sum(1 for _ in triples.open())
    # The median epoch leaves out starting the workers.
    rate = count / float(np.median(np.diff(ends)))
    print(json.dumps({"seconds": seconds, "triples_per_second": rate}))


if __name__ == "__main__":
    main()
