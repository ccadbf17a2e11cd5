"""PyKEEN's training rate for a kind. Runs in the peers' environment, and answers line by line.

Usage: with_pykeen_kinds.py TRAIN_TSV THREADS
Each line of input is the JSON of a kgplugin model's settings, which it matches in size.
"""

import json
import logging
import sys
import time
import warnings

import numpy as np
import torch
from pykeen import models
from pykeen.nn.node_piece import AnchorTokenizer
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import TriplesFactory, TriplesNumericLiteralsFactory

SECONDS = 1
VECTORS = {"quate": 4, "autosf": 4} | dict.fromkeys(
    ["complex", "rotate", "cp", "simple", "transd", "boxe", "kg2e", "complexliteral"], 2
)


def build(settings, plain, inverse):
    """The model, the triples that it trains on, and its mode."""
    kind, own = settings["kind"], settings.get("scoring", {})
    dim, norm = settings["dim"] // VECTORS.get(kind, 1), own.get("norm")
    bare = {
        "triplere": ({"p": norm}, dim, [dim] * 3),
        "multilineartucker": (
            {"head_dim": dim // 2, "relation_dim": own.get("relation_dim")},
            [dim // 2] * 2,
            own.get("relation_dim"),
        ),
        "transformer": (
            {"input_dim": dim, "num_heads": 4, "dim_feedforward": own.get("hidden")},
            dim,
            dim,
        ),
    }
    if kind in bare:
        arguments, *shapes = bare[kind]
        entity, relation = ([{"shape": n} for n in np.ravel(each).tolist()] for each in shapes)
        parts = {
            "entity_representations_kwargs": entity,
            "relation_representations_kwargs": relation,
        }
        return (
            models.ERModel(
                triples_factory=plain, interaction=kind, interaction_kwargs=arguments, **parts
            ),
            plain,
            None,
        )
    pieces = {"num_tokens": 12, "aggregation": "mlp"}
    sizes = {
        **{name: {"scoring_fct_norm": norm} for name in ("transe", "um", "se", "transh")},
        **{name: {"p": norm} for name in ("pairre", "toruse")},
        "cp": {"rank": 1},
        "tucker": {"relation_dim": own.get("relation_dim")},
        "transr": {"relation_dim": own.get("relation_dim"), "scoring_fct_norm": norm},
        "transd": {"relation_dim": dim},
        "conve": {"output_channels": own.get("filters")},
        "convkb": {"num_filters": own.get("filters")},
        "ermlp": {"hidden_dim": own.get("hidden")},
        "ermlpe": {"hidden_dim": own.get("hidden")},
        "ntn": {"num_slices": own.get("slices")},
        "rgcn": {"num_layers": 1, "decomposition_kwargs": {"num_bases": settings.get("bases")}},
        "nodepiece": pieces
        | {
            "tokenizers": [AnchorTokenizer, "relation"],
            "tokenizers_kwargs": [
                {"selection_kwargs": {"num_anchors": settings.get("anchors")}},
                None,
            ],
            "num_tokens": [20, 12],
        },
    }.get(kind, {})
    triples, mode = inverse if "piece" in kind or kind == "compgcn" else plain, None
    if kind.startswith("inductive"):
        sizes, mode = pieces | {"inference_factory": inverse}, "training"
    if "literal" in kind:
        ids = {"entity_to_id": plain.entity_to_id, "relation_to_id": plain.relation_to_id}
        numbers = {
            "numeric_literals": np.zeros((plain.num_entities, 1), "f4"),
            "literals_to_id": {"x": 0},
        }
        triples = TriplesNumericLiteralsFactory(
            mapped_triples=plain.mapped_triples, **ids, **numbers
        )
    if kind == "distmultliteralgated":  # PyKEEN 1.11's own class cannot be built
        rows = {
            f"{part}_representations_kwargs": [{"shape": dim}] for part in ("entity", "relation")
        }
        gate = {"combination": "gated", "combination_kwargs": {"entity_dim": dim, "literal_dim": 1}}
        return (
            models.LiteralModel(triples, "distmult", entity_representations=[None], **rows, **gate),
            triples,
            None,
        )
    return (
        models.model_resolver.make(
            kind, triples_factory=triples, embedding_dim=dim, random_seed=0, **sizes
        ),
        triples,
        mode,
    )


def rate(settings, plain, inverse):
    """At the best of three batch sizes, for about SECONDS each. Links count once."""
    model, triples, mode = build(settings, plain, inverse)

    def timed(count, batch_size):
        sample = triples.clone_and_exchange_triples(triples.mapped_triples[order[:count]])
        sampling = {"num_negs_per_pos": settings["negatives"]}
        loop = SLCWATrainingLoop(
            model=model,
            triples_factory=sample,
            negative_sampler_kwargs=sampling,
            automatic_memory_optimization=False,
            mode=mode,
        )
        start = time.perf_counter()
        loop.train(
            triples_factory=sample,
            num_epochs=1,
            batch_size=batch_size,
            use_tqdm=False,
            drop_last=False,
        )
        return len(sample.mapped_triples) / (time.perf_counter() - start)

    order = torch.randperm(len(triples.mapped_triples))
    first = timed(128, 64)
    sizes = [size for size in (64, 256, 1024) if size <= max(64, 2 * first * SECONDS)]
    return max(timed(size * max(1, round(1.3 * first * SECONDS / size)), size) for size in sizes)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(int(sys.argv[2]))
    factories = [
        TriplesFactory.from_path(sys.argv[1], create_inverse_triples=b) for b in (False, True)
    ]
    for line in sys.stdin:
        print(rate(json.loads(line), *factories), flush=True)
