"""Fits a blend: mines rules, fits rankers on folds, then tunes one with the embedding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Bools, Doubles, Floats
from kgplugin.graph.neighbours import neighbours
from kgplugin.models.nearest import NearestIndex
from kgplugin.models.probability import Calibration
from kgplugin.models.rules.counting import mine_constants
from kgplugin.models.rules.evidence import COLUMNS
from kgplugin.models.rules.ruleset import BoundRules, RuleSet
from kgplugin.models.shortlists import Shortlister
from kgplugin.models.trained import Rankers
from kgplugin.progress import OnProgress, Progress
from kgplugin.training.budget import Budget
from kgplugin.training.calibration import calibrate_blend
from kgplugin.training.examples import Examples, gather
from kgplugin.training.folds import fit_on_folds, fold_shortlister, paths_without
from kgplugin.training.indexing import build_index
from kgplugin.training.mining.job import mine_all_paths
from kgplugin.training.ranking import TUNING, Network, fit, mean_of
from kgplugin.training.trials import Trial, Trials

_QUESTIONS, _IDLE = 25_000, 1.5
_TUNINGS = 3


@dataclass(frozen=True)
class Blended:
    rules: RuleSet
    rankers: Rankers
    uses: list[str]
    calibration: Calibration
    validation: dict[str, float]  # the MRR of the blend, and of each part alone
    validation_mrr: float | None  # of what is used
    index: NearestIndex | None = None  # of the first trial's embedding


def fit_blend(
    trials: Trials, tuning: Sequence[Trial], seed: int, budget: Budget, on_progress: OnProgress
) -> Blended:
    """The first of the `tuning` trials hides the validation links."""
    rng, relations = np.random.default_rng([seed, 1]), len(trials.sizes)
    graph, mining = neighbours(tuning[0].domains), budget.part(0.35)
    paths = mine_all_paths(graph, trials.splits.train, trials.attention, seed, mining, on_progress)
    rules = RuleSet(paths, mine_constants(graph, relations, 0.05 * budget.left))
    judge, auditor = fit_on_folds(trials, paths, seed, budget.part(0.55), on_progress)

    def rankers(blend: Network | None) -> Rankers:
        return Rankers(
            trials.graph.types, judge.ranker(), auditor.ranker(), blend.ranker() if blend else None
        )

    on_progress(Progress("Tuning the ranker", 0))
    index = build_index(tuning[0].embedding, tuning[0].domains, graph, seed)
    looking, bound = budget.part(0.6), BoundRules(rules, tuning[0].domains, graph)
    examples: Examples | None = None
    for trial in tuning:
        if trial is tuning[0]:
            shortlister = Shortlister(bound, trial.embedding, trials.sizes > 0, index)
        else:
            own = paths_without(trials, [trial], seed, looking)
            shortlister = fold_shortlister(trials, trial, own, looking)
        questions = trials.questions(trial, _QUESTIONS, _IDLE, rng)
        examples = gather(trial, shortlister, questions, looking, examples)
    if not examples:
        unfitted = Calibration(1, np.zeros(2), np.zeros(2 * relations))
        return Blended(rules, rankers(judge), ["rules"], unfitted, {}, None)

    tuned, scores, blended = _tune(judge, examples, trials.emphasis, rng, budget.part(0.8))
    alone = examples.scored(judge.ranker())
    best, figures = _choose(examples, blended, alone, trials.focused)
    return Blended(
        rules,
        rankers({"blend": tuned, "rules": judge}.get(best)),
        [best] if best != "blend" else [part for part in ("embedding", "rules") if part in figures],
        calibrate_blend(examples, alone if best == "rules" else scores, relations),
        figures,
        figures[best],
        index if best == "blend" else None,
    )


def _tune(
    judge: Network, examples: Examples, emphasis: Doubles, rng: np.random.Generator, budget: Budget
) -> tuple[Network, Floats, Doubles]:
    """Also each link's score and, if hidden, its reciprocal rank, by a tuning without it."""
    start, true = judge.standardised(examples), np.flatnonzero(examples.labels)
    turns, networks = examples.lots % _TUNINGS, []
    scores, reciprocals = np.empty(len(turns), np.float32), np.empty(len(true))
    for turn in range(_TUNINGS):
        left_out, time = turns[true] == turn, budget.part(0.9 / (_TUNINGS - turn))
        networks.append(fit(start, examples, true[~left_out], emphasis, TUNING, rng, time))
        own = examples.scored(networks[-1].ranker())
        scores[turns == turn] = own[turns == turn]
        reciprocals[left_out] = examples.reciprocal_ranks(own, true[left_out])
    return mean_of(networks), scores, reciprocals


def _choose(
    examples: Examples, blended: Doubles, rules_alone: Floats, focused: Bools
) -> tuple[str, dict[str, float]]:
    """The blend, unless one of its parts is clearly better alone; and the MRR of each."""
    true, sides = np.flatnonzero(examples.labels), examples.directed[examples.owners] % 2
    embedded = examples.features[np.arange(len(sides)), COLUMNS + sides].astype(np.float32)
    options = {"blend": blended, "rules": examples.reciprocal_ranks(rules_alone, true)}
    if not np.isnan(embedded).all():
        options["embedding"] = examples.reciprocal_ranks(np.nan_to_num(embedded, nan=-1e4), true)
    judged = focused[examples.directed // 2]
    judged = judged if examples.hidden[judged].any() else ~judged
    options = {name: ranks[judged[examples.owners[true]]] for name, ranks in options.items()}
    best = max(options, key=lambda name: _sure_gain(options[name], options["blend"]))
    asked = max(1, examples.hidden[judged].sum())
    return best, {name: float(ranks.sum() / asked) for name, ranks in options.items()}


def _sure_gain(reciprocals: Doubles, others: Doubles) -> float:
    """The gain in MRR, less two standard errors."""
    gains = reciprocals - others
    return float(gains.mean() - 2 * gains.std() / np.sqrt(len(gains))) if len(gains) > 1 else 0
