"""Fits the rankers that read the rules alone, on folds of the training links.

Rules apply to a graph that lacks a fold in seconds, where an embedding would have to be trained
again. That gives several times the examples that the validation links do.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from kgplugin.arrays import stacked
from kgplugin.graph.neighbours import neighbours
from kgplugin.models.rules.counting import mine_constants
from kgplugin.models.rules.paths import PathRules
from kgplugin.models.rules.ruleset import BoundRules, RuleSet
from kgplugin.models.shortlists import Shortlister
from kgplugin.progress import OnProgress, Progress
from kgplugin.training.budget import Budget
from kgplugin.training.decoys import decoy_examples
from kgplugin.training.examples import Examples, gather
from kgplugin.training.mining.job import mine_all_paths
from kgplugin.training.ranking import FIRST_FIT, Network, fit
from kgplugin.training.trials import FOLDS, Trial, Trials

_QUESTIONS, _QUESTIONS_WITH_TIME, _IDLE = 50_000, 120_000, 0.3
_LINKS_WITH_DECOYS = 30_000
_FEWEST_LINKS, _FEW_LINKS, _FOLDS_A_MINING = FOLDS, 2_000, 4
_STAGE = "Fitting the ranker"


def paths_without(trials: Trials, folds: Sequence[Trial], seed: int, budget: Budget) -> PathRules:
    """A small graph's path rules rest on so few links that they would remember a fold's."""
    graph, train = trials.graph, trials.splits.train
    links = train[~graph.index(*(fold.hidden.links for fold in folds)).holds(train)]
    seen = neighbours(graph.domains_of(graph.index(links)))
    return mine_all_paths(seen, links, trials.attention, seed, budget.part(len(folds) / FOLDS / 2))


def fold_shortlister(trials: Trials, fold: Trial, paths: PathRules, budget: Budget) -> Shortlister:
    """A rule with a constant rests on a few links, so a fold's are mined without its own."""
    graph = neighbours(fold.domains)
    rules = RuleSet(paths, mine_constants(graph, len(trials.sizes), 0.1 * budget.left))
    return Shortlister(BoundRules(rules, fold.domains, graph), fold.embedding, trials.sizes > 0)


def _with_paths(
    trials: Trials, paths: PathRules, seed: int, budget: Budget
) -> Iterator[tuple[Trial, PathRules]]:
    folds = islice(trials.folds(seed), FOLDS)
    if not _FEWEST_LINKS <= len(trials.splits.train) < _FEW_LINKS:
        yield from ((fold, paths) for fold in folds)
    while batch := list(islice(folds, _FOLDS_A_MINING)):
        own = paths_without(trials, batch, seed, budget)
        yield from ((fold, own) for fold in batch)


def fit_on_folds(
    trials: Trials, paths: PathRules, seed: int, budget: Budget, on_progress: OnProgress
) -> tuple[Network, Network]:
    """One that finds missing links, and one that tells a link from a copy with a wrong end."""
    rng, looking = np.random.default_rng([seed, 2]), budget.part(0.7)
    wanted = _QUESTIONS_WITH_TIME if budget.limited else _QUESTIONS
    most = wanted // FOLDS if trials.focus else wanted  # a rare relation needs every fold
    shortlists: Examples | None = None
    decoys: list[Examples] = []
    asked = 0
    for fold, mined in _with_paths(trials, paths, seed, looking):
        on_progress(Progress(_STAGE, asked, 1.5 * wanted))
        shortlister = fold_shortlister(trials, fold, mined, looking)
        if (room := _LINKS_WITH_DECOYS - sum(len(part.sizes) for part in decoys)) > 0:
            decoys += decoy_examples(fold, shortlister, room, rng, looking.part(0.25))
        questions = trials.questions(fold, min(most, wanted - asked), _IDLE, rng)
        shortlists = gather(fold, shortlister, questions, looking, shortlists)
        asked = int((shortlists.hidden > 0).sum()) if shortlists else 0
        if asked > 0.9 * wanted or not looking.left:
            break
    del fold, shortlister  # a large graph's are large
    on_progress(Progress(_STAGE, wanted, 1.5 * wanted))

    def fitted(examples: Examples, logit: float, time: Budget) -> Network:
        start, true = Network.new(examples, len(trials.sizes), logit, rng), examples.labels
        return fit(start, examples, np.flatnonzero(true), trials.emphasis, FIRST_FIT, rng, time)

    assert shortlists
    return fitted(shortlists, -5, budget.part(0.75)), fitted(stacked(decoys), 0, budget)
