"""Times PyKEEN. Runs in the peers' environment; prints one JSON line.

Usage: with_pykeen.py train FOLDER THREADS KIND DIM NEGATIVES
       with_pykeen.py rank|predict FOLDER THREADS DIM
       with_pykeen.py pieces FOLDER THREADS DIM ANCHORS NEGATIVES
       with_pykeen.py ranks SCORES_NPZ
DIM counts real numbers per entity. FOLDER holds plain train.tsv, valid.tsv and test.tsv.
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
from pykeen import models
from pykeen.evaluation import RankBasedEvaluator
from pykeen.nn.node_piece import AnchorTokenizer, RelationTokenizer
from pykeen.predict import predict_target
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory, TriplesFactory

TRAINED_TRIPLES = 16_384
RANKED_TRIPLES = 512


def load(folder, threads, **options):
    torch.set_num_threads(int(threads))
    train = TriplesFactory.from_path(f"{folder}/train.tsv", **options)
    ids = {"entity_to_id": train.entity_to_id, "relation_to_id": train.relation_to_id}
    valid, test = (TriplesFactory.from_path(f"{folder}/{s}.tsv", **ids) for s in ("valid", "test"))
    return train, valid, test


def build(kind, triples, dim):
    cls, reals = {
        "complex": (models.ComplEx, 2),
        "rotate": (models.RotatE, 2),
        "transe": (models.TransE, 1),
    }[kind]
    same_norm = {"scoring_fct_norm": 2} if kind == "transe" else {}
    return cls(triples_factory=triples, embedding_dim=int(dim) // reals, random_seed=0, **same_norm)


def best_rate(triples, new_model, negatives):
    """Over PyKEEN's default batch and a larger one, on a sample of the triples."""
    sample = triples.clone_and_exchange_triples(triples.mapped_triples[:TRAINED_TRIPLES])
    rates = []
    for batch_size in (256, 1024):
        loop = SLCWATrainingLoop(
            model=new_model(),
            triples_factory=sample,
            negative_sampler_kwargs={"num_negs_per_pos": int(negatives)},
            automatic_memory_optimization=False,
        )
        start = time.perf_counter()
        loop.train(triples_factory=sample, num_epochs=1, batch_size=batch_size, use_tqdm=False)
        rates.append(TRAINED_TRIPLES / (time.perf_counter() - start))
    return max(rates)


def train(folder, threads, kind, dim, negatives):
    triples, _, _ = load(folder, threads)
    return {"triples_per_second": best_rate(triples, lambda: build(kind, triples, dim), negatives)}


def pieces(folder, threads, dim, anchors, negatives):
    """NodePiece with 20 anchor tokens by degree, 12 relation tokens, an MLP and DistMult."""
    triples, _, _ = load(folder, threads, create_inverse_triples=True)
    choice = {"selection": "degree", "selection_kwargs": {"num_anchors": int(anchors)}}
    sizes = {"num_entities": triples.num_entities, "num_relations": triples.real_num_relations}

    def tokenising(searcher):
        start = time.perf_counter()
        AnchorTokenizer(**choice, searcher=searcher)(triples.mapped_triples, num_tokens=20, **sizes)
        RelationTokenizer()(triples.mapped_triples, num_tokens=12, **sizes)
        return time.perf_counter() - start

    def new_model():
        return models.NodePiece(
            triples_factory=triples,
            tokenizers=["anchor", "relation"],
            tokenizers_kwargs=[choice | {"searcher": fastest}, None],
            num_tokens=[20, 12],
            embedding_dim=int(dim),
            aggregation="mlp",
            random_seed=0,
        )

    times = {name: min(tokenising(name) for _ in range(2)) for name in ("scipysparse", "csgraph")}
    fastest = min(times, key=times.get)
    return {
        "seconds": times[fastest],
        "triples_per_second": best_rate(triples, new_model, negatives),
    }


def rank(folder, threads, dim):
    """Seconds for the whole test split at the best batch size, extrapolated from a sample."""
    triples, valid, test = load(folder, threads)
    model = build("complex", triples, dim)

    def seconds(count, batch_size):
        start = time.perf_counter()
        RankBasedEvaluator().evaluate(
            model,
            test.mapped_triples[:count],
            batch_size=batch_size,
            additional_filter_triples=[t.mapped_triples for t in (triples, valid, test)],
            use_tqdm=False,
        )
        return time.perf_counter() - start

    seconds(1, 1)
    fixed = seconds(1, 1)  # building the filter happens once, so it is not extrapolated
    best = min((1, 8, 32), key=lambda batch_size: seconds(64, batch_size))
    each = (seconds(RANKED_TRIPLES, best) - fixed) / (RANKED_TRIPLES - 1)
    return {"seconds": fixed + each * test.num_triples, "batch_size": best}


def predict(folder, threads, dim):
    triples, _, test = load(folder, threads)
    model = build("complex", triples, dim)
    times = []
    for head, relation, _ in test.triples[:300]:
        start = time.perf_counter()
        predict_target(model, head=head, relation=relation, triples_factory=triples)
        times.append(time.perf_counter() - start)
    return {"seconds": statistics.median(times)}


class FixedScores(models.FixedModel):
    """Answers from tables of scores: tails[head, relation] and heads[tail, relation]."""

    def score_t(self, hr_batch, **_):
        return self.tails[hr_batch[:, 0], hr_batch[:, 1]].clone()

    def score_h(self, rt_batch, **_):
        return self.heads[rt_batch[:, 1], rt_batch[:, 0]].clone()


def ranks(path):
    """PyKEEN's filtered realistic ranks, tail side then head side, for given scores."""
    data = {name: torch.from_numpy(value) for name, value in np.load(path).items()}
    entities, relations, _ = data["tails"].shape
    model = FixedScores(triples_factory=CoreTriplesFactory(data["known"], entities, relations))
    model.tails, model.heads = data["tails"], data["heads"]
    evaluator = RankBasedEvaluator(clear_on_finalize=False)
    evaluator.evaluate(
        model,
        data["test"],
        batch_size=64,
        additional_filter_triples=[data["known"]],
        use_tqdm=False,
    )
    sides = [np.concatenate(evaluator.ranks[side, "realistic"]) for side in ("tail", "head")]
    return {"ranks": np.concatenate(sides).tolist()}


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (train, pieces, rank, predict, ranks)}
    print(json.dumps(tasks[sys.argv[1]](*sys.argv[2:])))
