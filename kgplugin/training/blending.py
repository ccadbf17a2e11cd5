"""Fits a blend. The ranker first learns the rules' evidence on folds of the training links,
of which there are plenty, and is then tuned, with the embedding, on the links that it never saw.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from kgplugin.arrays import Doubles, Floats, stacked
from kgplugin.evaluation.questions import draw_questions
from kgplugin.graph.neighbours import neighbours
from kgplugin.models.probability import Calibration
from kgplugin.models.rules.evidence import COLUMNS
from kgplugin.models.rules.paths import PathRules
from kgplugin.models.rules.ruleset import BoundRules, RuleSet
from kgplugin.models.shortlists import Shortlister
from kgplugin.models.trained import Rankers
from kgplugin.progress import OnProgress, Progress
from kgplugin.training.budget import Budget
from kgplugin.training.calibration import calibrate_blend
from kgplugin.training.examples import Examples, gather
from kgplugin.training.mining.constants import mine_constants
from kgplugin.training.mining.job import mine_all_paths
from kgplugin.training.ranking import Network, Schedule, fit, mean_of
from kgplugin.training.trials import FOLDS, Trial, Trials

_FOLD_QUESTIONS, _FOLD_QUESTIONS_WITH_TIME = 50_000, 120_000
_TUNING_QUESTIONS = 25_000
_TUNINGS = 3
_FOCUS_EFFORT, _FOCUS_SHARE = 8, 0.3
_STAGE = "Fitting the ranker"


@dataclass(frozen=True)
class Blended:
    rules: RuleSet
    rankers: Rankers
    uses: list[str]
    calibration: Calibration
    validation: dict[str, float]  # the MRR of each thing that could be used


@dataclass
class Blending:
    trials: Trials
    seed: int
    on_progress: OnProgress

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng([self.seed, 1])
        self._sizes = np.bincount(
            self.trials.splits.train[:, 1], minlength=len(self.trials.graph.relations)
        )
        self._focused = np.isin(np.arange(len(self._sizes)), self.trials.focus)

    def fit(self, tuning: Sequence[Trial], budget: Budget) -> Blended:
        """The first of the `tuning` trials hides the validation links."""
        trials, graph = self.trials, neighbours(tuning[0].domains)
        attention = np.where(self._focused, _FOCUS_EFFORT, 1.0)
        paths = mine_all_paths(
            graph, trials.splits.train, attention, self.seed, budget.part(0.4), self.on_progress
        )
        rules = RuleSet(paths, mine_constants(graph, len(self._sizes), budget.part(0.05)))
        judge = self._judge(paths, budget.part(0.5))
        looking = budget.part(0.6)
        self.on_progress(Progress(_STAGE, 2, 4))
        parts = self._examples(tuning[0], rules, _TUNING_QUESTIONS, 1.5, looking)
        for trial in tuning[1:]:
            parts += self._examples(trial, paths, _TUNING_QUESTIONS, 1.5, looking)
        self.on_progress(Progress(_STAGE, 3, 4))
        if not parts:
            unfitted = Calibration(1, np.zeros(2), np.zeros(2 * len(self._sizes)))
            rankers = Rankers(trials.graph.types, judge.ranker(), judge.ranker())
            return Blended(rules, rankers, ["rules"], unfitted, {})
        examples = stacked(parts)
        del parts
        return self._choose(rules, judge, examples, budget.part(0.8))

    def _examples(
        self, trial: Trial, rules: RuleSet | PathRules, most: int, idle: float, budget: Budget
    ) -> list[Examples]:
        """A rule with a constant rests on a few links, so a fold's are mined without its own."""
        graph = neighbours(trial.domains)
        if isinstance(rules, PathRules):
            rules = RuleSet(rules, mine_constants(graph, len(self._sizes), budget.part(0.1)))
        shortlister = Shortlister(
            BoundRules(rules, trial.domains, graph), trial.embedding, self._sizes > 0
        )
        drawn = draw_questions(
            trial.domains, trial.hidden, most, self._rng, self.trials.focus, idle
        )
        return gather(trial, shortlister, list(drawn), budget)

    def _judge(self, paths: PathRules, budget: Budget) -> Network:
        wanted = _FOLD_QUESTIONS_WITH_TIME if budget.limited else _FOLD_QUESTIONS
        most = wanted // FOLDS if self.trials.focus else wanted
        looking, parts, asked = budget.part(0.7), [], 0
        for trial in islice(self.trials.folds(self.seed), FOLDS):
            self.on_progress(Progress(_STAGE, asked / wanted, 4))
            parts += self._examples(trial, paths, min(most, wanted - asked), 0.3, looking)
            asked = sum(int((part.hidden > 0).sum()) for part in parts)
            if asked > 0.9 * wanted or not looking.left:
                break
        self.on_progress(Progress(_STAGE, 1, 4))
        examples = stacked(parts)
        del parts
        true = np.flatnonzero(examples.labels)
        schedule = Schedule(
            max(min(300, len(true) // 4 + 1), len(true) // 32), 0.01, 0.1 + 1000 / (len(true) + 1)
        )
        start = Network.new(examples, len(self._sizes), self._rng)
        return fit(start, examples, true, self._emphasis(), schedule, self._rng, budget)

    def _emphasis(self) -> Doubles:
        share = self._sizes[self._focused].sum() / self._sizes.sum()
        return np.where(self._focused, np.clip(_FOCUS_SHARE / (share + 1e-9), 1, 20), 1)

    def _tuned(
        self, judge: Network, examples: Examples, budget: Budget
    ) -> tuple[Network, Floats, Doubles]:
        """Also each link's score and, if hidden, its reciprocal rank, by a tuning without it."""
        start, true = judge.standardised(examples), np.flatnonzero(examples.labels)
        turns, networks = examples.lots % _TUNINGS, []
        scores, reciprocals = np.empty(len(turns), np.float32), np.empty(len(true))
        schedule = Schedule(
            max(min(300, len(true) // 8 + 1), len(true) // 32), 0.005, 0.3 + 5000 / (len(true) + 1)
        )
        for turn in range(_TUNINGS):
            left_out, time = turns[true] == turn, budget.part(0.9 / (_TUNINGS - turn))
            networks.append(
                fit(start, examples, true[~left_out], self._emphasis(), schedule, self._rng, time)
            )
            own = examples.scored(networks[-1].ranker())
            scores[turns == turn] = own[turns == turn]
            reciprocals[left_out] = examples.reciprocal_ranks(own, true[left_out])
        return mean_of(networks), scores, reciprocals

    def _choose(
        self, rules: RuleSet, judge: Network, examples: Examples, budget: Budget
    ) -> Blended:
        """The blend, unless one of its parts is clearly better alone."""
        tuned, scores, blended = self._tuned(judge, examples, budget)
        true, alone = np.flatnonzero(examples.labels), examples.scored(judge.ranker())
        sides = COLUMNS + examples.directed[examples.owners] % 2
        embedded = examples.features[np.arange(len(sides)), sides].astype(np.float32)
        has_embedding = not np.isnan(embedded).all()
        options = {"blend": blended, "rules": examples.reciprocal_ranks(alone, true)}
        if has_embedding:
            options["embedding"] = examples.reciprocal_ranks(
                np.nan_to_num(embedded, nan=-1e4), true
            )

        judged = self._focused[examples.directed // 2]
        judged = judged if examples.hidden[judged].any() else ~judged
        options = {name: ranks[judged[examples.owners[true]]] for name, ranks in options.items()}
        best = max(options, key=lambda name: _sure_gain(options[name], options["blend"]))
        ranker = {"blend": tuned.ranker(), "rules": judge.ranker(), "embedding": None}[best]
        asked = max(1, examples.hidden[judged].sum())
        return Blended(
            rules,
            Rankers(self.trials.graph.types, judge.ranker(), ranker),
            [best] if best != "blend" else ["embedding", "rules"][not has_embedding :],
            calibrate_blend(examples, alone if best == "rules" else scores, len(self._sizes)),
            {name: float(ranks.sum() / asked) for name, ranks in options.items()}
            | {"used": float(options[best].sum() / asked)},
        )


def _sure_gain(reciprocals: Doubles, others: Doubles) -> float:
    """The gain in MRR, less two standard errors."""
    gains = reciprocals - others
    return float(gains.mean() - 2 * gains.std() / np.sqrt(len(gains))) if len(gains) > 1 else 0
