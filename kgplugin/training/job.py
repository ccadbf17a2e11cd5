"""Trains a model on a snapshot: split, learn, calibrate, then learn the links held out."""

import math
from dataclasses import asdict, replace
from time import monotonic
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, Ints
from kgplugin.evaluation.ranks import filtered_ranks
from kgplugin.evaluation.report import index
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import split
from kgplugin.models.embedding import Embedding, on_host
from kgplugin.models.predictor import can_score
from kgplugin.models.trained import TrainedModel
from kgplugin.options import TrainOptions
from kgplugin.progress import OnProgress, Progress
from kgplugin.training.calibration import calibrate
from kgplugin.training.learner import Learner
from kgplugin.training.loop import Loop, Record
from kgplugin.training.settings import Settings, choose, device_of
from kgplugin_connectors.errors import UsageError, WorkspaceError

_MOST_VALIDATED = 4_000
_VALIDATION_PRODUCTS = 5e10  # bounds validation on large graphs: links * entities * dim
_VALIDATION_PRODUCTS_A_SECOND = 4e8  # of --time
_SERVING_SHARE = 0.15  # of the steps, and of the time, spent again with the links held out
_HELD_OUT_REPEATS = 3
_CALIBRATION_VALIDATIONS = 3  # calibration takes about as long as this many validations
_MARGIN_SECONDS = 1.5  # to save the model, and for the interpreter to start and stop
_CUT_SHORT = (
    "The time ran out while validation was still improving. More would give a better model."
)


class Checkpoint(Protocol):
    def load(self) -> tuple[dict[str, Floats], dict[str, Any]]: ...

    def save(self, tensors: dict[str, Floats], state: dict[str, Any]) -> None: ...


def train(
    graph: Snapshot,
    options: TrainOptions,
    checkpoint: Checkpoint,
    started: float,
    on_progress: OnProgress,
) -> TrainedModel:
    device, splits = device_of(options.device), split(graph)
    sizes = len(graph.entities), len(graph.relations)
    if options.resume:
        arrays, state = checkpoint.load()
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        settings, record = _resumed(state, options, graph), Record(**state["record"])
        record.stopped = record.stopped if record.stopped == "converged" else None
    else:
        tensors, settings, record = {}, choose(options, len(splits.train), *sizes), Record()

    def save(tensors: dict[str, Tensor]) -> None:
        state = {"snapshot": graph.hash, "settings": asdict(settings), "record": asdict(record)}
        checkpoint.save({name: on_host(tensor) for name, tensor in tensors.items()}, state)

    if not tensors:
        save({})  # from here on, a kill leaves something to resume
        tensors = Learner.initial(settings, *sizes)
    learner = Learner(settings, splits.train, {k: v.to(device) for k, v in tensors.items()})
    held_out = graph.links[~(observed := index(graph, splits.train)).holds(graph.links)]

    rng = np.random.default_rng(settings.seed)
    valid = splits.valid[can_score(learner.embedding("kept"), splits.valid)]
    products = min(_VALIDATION_PRODUCTS, (options.time or math.inf) * _VALIDATION_PRODUCTS_A_SECOND)
    affordable = max(200, int(products / (len(graph.entities) * settings.dim)))
    sample = rng.permutation(valid)[: min(_MOST_VALIDATED, affordable)]
    known = index(graph, splits.train, valid)

    end, available = math.inf, 0.0
    if options.time:
        record.validation_seconds = _warm_up(learner, sample, known)
        # When starting has eaten the time, a late model is better than an untrained one.
        available = max(started + options.time - _MARGIN_SECONDS - monotonic(), options.time / 3)
        end = monotonic() + available
    serving_time = _SERVING_SHARE * available if len(held_out) else 0

    def deadline() -> float:
        finishing = (1 + _CALIBRATION_VALIDATIONS) * record.validation_seconds
        return end - serving_time - min(finishing, available / 3)

    most_steps = settings.epochs and settings.epochs * learner.steps_per_epoch
    if most_steps and record.steps >= most_steps:
        record.stopped = "epochs"
    Loop(
        learner,
        record,
        "Training",
        most_steps,
        deadline,
        on_progress,
        (lambda predictor: filtered_ranks(predictor, sample, known)) if len(sample) else None,
        lambda: save(learner.tensors),
    ).run()

    on_progress(Progress("Calibrating", 0))
    measured = learner.embedding("kept")
    visible = len(splits.valid) / max(1, len(splits.valid) + len(splits.test))
    calibration = calibrate(
        measured, graph.domains_of(observed), index(graph, valid), visible, rng, end - serving_time
    )
    serving = measured
    if len(held_out):
        serving = _learn_held_out(learner, held_out, record.steps, end, on_progress)
    card = {
        "kind": settings.kind,
        "snapshot": graph.hash,
        "settings": asdict(settings),
        "device": str(device),
        "held_out": len(held_out),
        "epochs": math.ceil(record.steps / learner.steps_per_epoch),
        "stopped": record.stopped,
        "triples_per_second": round(record.links / record.seconds),
        "validation_mrr": record.kept,
        "curve": record.curve,
        "notes": [_CUT_SHORT] if record.stopped == "time" and record.gained == record.steps else [],
    }
    return TrainedModel(
        card, graph.entities, graph.relations, splits, measured, serving, calibration
    )


def _warm_up(learner: Learner, sample: Ints, known: Adjacency) -> float:
    """Loads the kernels before the time is shared out, and estimates a validation's seconds."""
    tiny = Learner.initial(learner.settings, entities=2, relations=1)
    next(Learner(learner.settings, np.array([[0, 0, 1]]), tiny).steps(0))
    if not len(part := sample[:128]):
        return 0
    filtered_ranks(learner.embedding("current"), part[:1], known)
    before = monotonic()
    filtered_ranks(learner.embedding("current"), part, known)
    return (monotonic() - before) * len(sample) / len(part)


def _learn_held_out(
    learner: Learner, held_out: Ints, steps: int, end: float, on_progress: OnProgress
) -> Embedding:
    """Goes on from the kept weights, which stay as they are, with the held-out links added."""
    for role in ("current", "average"):
        learner.copy("kept", role)
    links = np.concatenate([learner.links, *[held_out] * _HELD_OUT_REPEATS])
    kept = {name: torch.empty_like(t) for name, t in learner.tensors.items() if "kept" in name}
    final = Learner(learner.settings, links, learner.tensors | kept)
    steps = max(final.steps_per_epoch, round(_SERVING_SHARE * steps))
    Loop(final, Record(), "Learning the links held out", steps, lambda: end, on_progress).run()
    return final.embedding("kept")


def _resumed(state: dict[str, Any], options: TrainOptions, graph: Snapshot) -> Settings:
    settings = Settings(**state["settings"])
    if state["snapshot"] != graph.hash:
        raise WorkspaceError(
            "The graph has changed since that training was interrupted. Train without --resume."
        )
    asked = {
        "dim": options.dim,
        "seed": options.seed,
        "negatives": options.negatives and min(options.negatives, len(graph.entities)),
        "kind": None if options.model == "auto" else options.model,
    }
    for name, value in asked.items():
        if value not in (None, getattr(settings, name)):
            raise UsageError(
                f"The interrupted training has {name} {getattr(settings, name)}, not {value}. "
                "Leave that option out, or train without --resume."
            )
    return replace(settings, epochs=options.epochs or settings.epochs)
