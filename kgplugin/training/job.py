"""Trains a model on a snapshot: split, learn, calibrate, then learn the links held out."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from time import monotonic
from typing import Any

import numpy as np

from kgplugin.graph.names import Names
from kgplugin.graph.neighbours import neighbours
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import split
from kgplugin.memory import release_memory
from kgplugin.models.catalogue import trained_in
from kgplugin.models.rules.counting import mine_constants
from kgplugin.models.trained import Learnt, TrainedModel
from kgplugin.models.tree_answers import TreeScorer
from kgplugin.options import TrainOptions
from kgplugin.progress import OnProgress, Progress
from kgplugin.training.blending import Blended, fit_blend
from kgplugin.training.budget import Budget
from kgplugin.training.calibration import calibrate_softmax, calibrate_trees
from kgplugin.training.indexing import index_notes, reindexed
from kgplugin.training.needs import placed
from kgplugin.training.resuming import Checkpoint, State, resumed
from kgplugin.training.run import Run
from kgplugin.training.settings import BLENDED_SHARE, choose_for, placement_of
from kgplugin.training.team import Team
from kgplugin.training.torch_state import torch_threads
from kgplugin.training.trials import FOLDS, Trial, Trials

_ENOUGH_HIDDEN, _FEWEST_HIDDEN = 200, 100  # links: to need no more folds, and to be calibrated
_MANY_LINKS = 1_000_000
_SERVING_SHARE = 0.12  # of the time, spent again with the links held out
_ALONE_SHARE, _PAIRWISE_SHARE = 0.92, 0.8  # of the time, for what is not blended
_CUT_SHORT = (
    "The time ran out while validation was still improving. More would give a better model."
)
_UNFOCUSED = (
    "No link of --relation could be held out to validate on, so the other relations decided when "
    "to stop. It needs more links or, with --split-by, more recent ones."
)
_NO_NUMBERS = "The graph has no numbers or dates, so this model learnt from the links alone."
_UNCALIBRATED = (
    f"Scores are not calibrated: that takes {_FEWEST_HIDDEN} links to hold out. They put links in "
    "order but are no probabilities, so `write` needs an explicit --min-score."
)


def train(
    graph: Snapshot,
    options: TrainOptions,
    checkpoint: Checkpoint,
    started: float,
    on_progress: OnProgress,
    team: Team | None = None,
) -> TrainedModel:
    state = resumed(checkpoint, options, graph) if options.resume else State(options)
    options, seed = state.options, state.options.seed or 0
    focus = Names(graph).of_relations(options.relation)
    splits = split(graph, options.holdout, focus, options.split_by)
    held_out = graph.links[~graph.index(splits.train).holds(graph.links)]
    trials, has_rules = Trials(graph, splits, focus), options.model in ("auto", "rules")

    run, placement = None, team or placement_of(options)
    if trained_in(options.model):
        state.settings = state.settings or choose_for(options, graph, len(splits.train))
    placement = placed(state.settings, graph, has_rules, placement)
    if state.settings:
        run = Run(graph, splits, focus, state.settings, placement, on_progress)
    if not state.tensors:
        state.save(checkpoint, graph, {})  # from here on, a kill leaves something to resume
    if run:
        run.start(state.tensors, state.record, options.time)
    budget = Budget.of_command(options.time, started, len(graph.links))
    measuring = budget.part(1 - _SERVING_SHARE * bool(len(held_out)))

    tuning, measured = [trials.validation()], Learnt(None, None)
    if run:
        alone = _PAIRWISE_SHARE if run.pairwise else _ALONE_SHARE
        time = measuring.part(BLENDED_SHARE if has_rules else alone)
        hasty = has_rules and not budget.limited
        weights = run.train(time, hasty, lambda tensors: state.save(checkpoint, graph, tensors))
        if has_rules:
            state.save(checkpoint, graph, run.tensors())  # the stages after this start afresh
        run.rest()
        tuning, measured = [tuning[0].having(weights)], measured.having(weights)
    tuning += _more_trials(trials, tuning[0], run, seed + 1, measuring.part(0.4))

    with torch_threads(1):  # the ranker's steps are small
        blended = fit_blend(trials, tuning, seed, measuring, on_progress) if has_rules else None
    of_trees = None
    if isinstance(tuning[0].network, TreeScorer):
        of_trees = calibrate_trees(tuning, np.random.default_rng(seed), measuring.part(0.5))
    if blended and blended.rankers.blend:
        calibration = blended.calibration
    else:
        on_progress(Progress("Calibrating", 0))
        slow, rng = bool(run and run.pairwise), np.random.default_rng(seed)
        calibration = calibrate_softmax(tuning, focus, slow, rng, measuring)

    if blended:
        measured = replace(measured, rules=blended.rules, index=blended.index)
    figures = _figures(run, blended, tuning, len(splits.train) / (monotonic() - started), seed)
    if focus and not any(trials.focused[trial.hidden.links[:, 1]].any() for trial in tuning):
        figures["notes"].append(_UNFOCUSED)
    del tuning  # each has indexes of the whole graph
    if len(graph.links) >= _MANY_LINKS:
        release_memory()

    serving = measured
    if len(held_out) and (rules := measured.rules):
        constants = mine_constants(
            neighbours(graph.domains), len(graph.relations), 0.5 * budget.left
        )
        serving = replace(serving, rules=replace(rules, constants=constants))
    if len(held_out) and run:
        serving = serving.having(run.learn_held_out(held_out, budget))
        serving = reindexed(serving, graph.domains, seed)

    card: dict[str, Any] = {
        "kind": options.model,
        "snapshot": graph.hash,
        "options": options.learning(),
        "held_out": len(held_out),
        "focus": [graph.relations[code] for code in focus],
        "split_by": options.split_by,
        **figures,
    }
    if blended and len(blended.uses) > 1:
        card["notes"] += index_notes(serving.embedding, serving.index)
    card |= {"index": serving.index.card()} if serving.index else {}
    rankers = blended.rankers if blended else None
    return TrainedModel(
        card,
        graph.entities,
        graph.relations,
        splits,
        measured,
        serving,
        calibration,
        rankers,
        of_trees,
    )


def _hidden(*trials: Trial) -> int:
    return sum(len(trial.hidden.links) for trial in trials)


def _more_trials(
    trials: Trials, first: Trial, run: Run | None, seed: int, budget: Budget
) -> Iterator[Trial]:
    """Cross-validates, while the links held out are too few to calibrate on."""
    hidden, train = _hidden(first), len(trials.splits.train)
    if hidden + train < _FEWEST_HIDDEN:
        return
    for trial in islice(trials.folds(seed, as_validation=True), FOLDS):
        if hidden >= _ENOUGH_HIDDEN or budget.left < (run.record.seconds if run else 0):
            return
        hidden += _hidden(trial)
        links = trial.domains.adjacency.links
        yield trial.having(run.again(links, budget)) if run else trial


def _figures(
    run: Run | None, blended: Blended | None, tuning: list[Trial], rate: float, seed: int
) -> dict[str, Any]:
    figures: dict[str, Any] = {
        "uses": blended.uses if blended else ["network" if tuning[0].network else "embedding"],
        "settings": {"seed": seed},
        "epochs": 0,
        "triples_per_second": round(rate),
        "curve": [],
        **(run.card() if run else {}),
    }
    if blended:
        paths, constants = len(blended.rules.paths.relations), len(blended.rules.constants.heads)
        figures["rules"] = {"paths": paths, "with constants": constants}
        figures |= {"validation": blended.validation, "validation_mrr": blended.validation_mrr}
    figures["calibrated"] = _hidden(*tuning) >= _FEWEST_HIDDEN
    cut_short = run and run.record.stopped == "time" and run.record.gained == run.record.steps
    notes = {_CUT_SHORT: cut_short, _UNCALIBRATED: not figures["calibrated"]}
    notes[_NO_NUMBERS] = figures["settings"].get("properties") == {}
    return figures | {"notes": [note for note, applies in notes.items() if applies]}
