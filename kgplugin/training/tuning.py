"""Searches kinds and their settings with Optuna, and tries a grid for an ablation table."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from time import monotonic
from typing import Any

import numpy as np

from kgplugin.evaluation.ranks import NotFiniteError, filtered_ranks
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import split
from kgplugin.models.catalogue import kind_row
from kgplugin.options import Range, TrainOptions, TuneOptions, check
from kgplugin.progress import OnProgress, Progress
from kgplugin.training.budget import Budget
from kgplugin.training.learner import Settings
from kgplugin.training.loop import Record
from kgplugin.training.needs import placed
from kgplugin.training.resuming import Checkpoint, State
from kgplugin.training.run import Run
from kgplugin.training.settings import check_training, choose, choose_for, placement_of
from kgplugin_connectors.errors import UsageError

_OPTIONS = {"model", "dim", "negatives", "epochs", "seed"}
_MOST_VALIDATED, _MOST_CELLS = 2_000, 256
_TRIALS_IN_THE_TIME = 6  # one trial may take the whole time over this
_ROUNDS_BEFORE_PRUNING, _TRIALS_BEFORE_PRUNING, _RANDOM_TRIALS = 2, 3, 6


def _optuna() -> Any:
    try:
        import optuna
    except ImportError as error:
        raise UsageError("tune needs Optuna. Run `pip install 'kgplugin[tune]'`.") from error
    return optuna


def train_options(values: dict[str, Any], device: str) -> TrainOptions:
    """Checked. Whatever is no option of `train` is one of its settings. None is the default."""
    values = {name: value for name, value in values.items() if value is not None}
    given = {name: value for name, value in values.items() if name in _OPTIONS}
    settings = {name: value for name, value in values.items() if name not in _OPTIONS}
    options = check(TrainOptions, given | {"settings": settings, "device": device}, "tune")
    check_training(options)
    if options.model in ("auto", "rules", "cbgnn"):
        cause = "cannot rank every entity in time" if options.model == "cbgnn" else "tunes itself"
        raise UsageError(f"{options.model} {cause}. Tune another kind, such as complex.")
    return options


@dataclass(frozen=True)
class Outcome:
    values: dict[str, Any]
    mrr: float | None  # None if it diverged, or was refused
    hits_at_10: float | None
    epochs: int
    seconds: float
    refusal: str | None = None  # of a combination that makes no sense


class Tuner:
    """Every trial learns the training links, and is measured on the same validation links."""

    def __init__(self, graph: Snapshot, options: TuneOptions, on_progress: OnProgress) -> None:
        self._graph, self._options, self._on_progress = graph, options, on_progress
        self._splits = splits = split(graph)
        valid = splits.valid[(splits.valid >= 0).all(axis=1)]
        self._sample = np.random.default_rng(0).permutation(valid)[:_MOST_VALIDATED]
        self._known = graph.index(splits.train, valid)
        self.cells = [dict(zip(options.grid, cell, strict=True)) for cell in self._grid()]
        self._spaces = {kind: self._space(kind) for kind in options.models}
        if self.searches:
            _optuna()
        if not len(self._sample):
            raise UsageError("No link could be held out to tune on. Sync a larger graph.")
        for values in self._corners():
            choose_for(train_options(values, options.device), graph, len(splits.train))

    def _grid(self) -> Iterator[tuple[Any, ...]]:
        if math.prod(map(len, grid := self._options.grid.values())) > _MOST_CELLS:
            raise UsageError(f"The grid has over {_MOST_CELLS} cells. List fewer values.")
        return product(*grid) if grid else iter(())

    def _corners(self) -> Iterator[dict[str, Any]]:
        """Enough choices to find a wrong one before any training."""
        for kind, space in self._spaces.items():
            first = {name: _choices(values)[0] for name, values in space.items()}
            first = (
                {"model": kind, **self._options.fixed, **first}
                if self.searches
                else self.base(kind)
            )
            yield from (first | cell for cell in self.cells or [{}])
            for name, values in space.items() if self.searches else ():
                yield from (first | {name: value} for value in _choices(values))

    @property
    def searches(self) -> bool:
        """A grid alone is only tried."""
        options = self._options
        return bool(options.space or options.trials or not options.grid or options.models[1:])

    def base(self, kind: str) -> dict[str, Any]:
        return {"model": kind, "seed": self._options.seed, **self._options.fixed}

    def _space(self, kind: str) -> dict[str, Range | list[Any]]:
        """The user's, where a name may start with the kind that it is for; else around defaults."""
        options, graph = self._options, self._graph
        space = {}
        for name, values in options.space.items():
            owner, _, rest = name.partition(".")
            if owner == kind or owner not in options.models:
                space[rest if owner == kind else name] = values
        if options.space:
            return space
        sizes = len(self._splits.train), len(graph.entities), len(graph.relations)
        usual = choose(train_options(self.base(kind), options.device), *sizes)
        space = (
            {"rate": Range(low=usual.rate / 4, high=min(1, usual.rate * 4) or 1, log=True)}
            if usual.rate
            else {}
        )
        space |= {"dim": [usual.dim // 2, usual.dim, 2 * usual.dim]} if usual.dim >= 32 else {}
        if isinstance(usual, Settings) and usual.n3:
            space["n3"] = Range(low=usual.n3 / 10, high=usual.n3 * 5, log=True)
        if "dropout" in kind_row(kind)["settings"]:
            space["dropout"] = Range(low=0.0, high=0.5)
        return {name: values for name, values in space.items() if name not in options.fixed}

    def attempt(
        self,
        values: dict[str, Any],
        budget: Budget,
        best: Checkpoint,
        to_beat: float,
        on_round: Callable[[int, float], None] = lambda *_: None,
    ) -> Outcome:
        """One that beats the mark is saved, as a training that only needs finishing."""
        graph, started, record, rounds = self._graph, monotonic(), Record(), [0]
        try:
            options = train_options(values, self._options.device)
            settings = choose_for(options, graph, len(self._splits.train))
            placement = placed(settings, graph, False, placement_of(options))
        except UsageError as error:
            return Outcome(values, None, None, 0, 0, str(error))

        def watch(progress: Progress) -> None:
            if len(record.curve) > rounds[0]:
                rounds[0] = len(record.curve)
                on_round(rounds[0], record.curve[-1][1])
            self._on_progress(replace(progress, stage=f"Trying {options.model}"))

        run = Run(graph, self._splits, [], settings, placement, watch)
        try:
            run.start({}, record, budget.left if budget.limited else None)
            run.train(budget, False, lambda _: None)
            ranks = filtered_ranks(run.kept_predictor(), self._sample, self._known)
        except NotFiniteError:
            return Outcome(values, None, None, 0, monotonic() - started)
        mrr, epochs = float((1 / ranks).mean()), run.card()["epochs"]
        outcome = Outcome(values, mrr, float((ranks <= 10).mean()), epochs, monotonic() - started)
        if mrr > to_beat:
            finished = replace(record, stopped="converged")
            repeatable = values | ({"epochs": epochs} if record.stopped == "time" else {})
            found = {"values": repeatable, "mrr": mrr, "stopped": record.stopped}
            State(options, settings, finished).save(best, graph, run.tensors(), found)
        return outcome

    def search(self, journal: str, budget: Budget, best: Checkpoint, to_beat: float) -> list[Any]:
        """All the study's trials, those of earlier runs included."""
        optuna, options = _optuna(), self._options
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            study = self._study(optuna, journal)
            states = optuna.trial.TrialState
            shares = max(_TRIALS_IN_THE_TIME, 2 * len(options.models))
            longest = min(options.trial_time or budget.left / shares, budget.left)
            while not (budget.limited and budget.left < longest / 4 and study.trials):
                ended = study.get_trials(False, [states.COMPLETE, states.PRUNED])
                if options.trials and len(ended) >= options.trials:
                    break
                part = Budget(min(budget.end, monotonic() + longest))
                to_beat = max(to_beat, self._trial(optuna, study, part, best, to_beat))
            return [trial for trial in study.trials if trial.state != states.RUNNING]
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _study(self, optuna: Any, journal: str) -> Any:
        storage = optuna.storages.JournalStorage(
            optuna.storages.journal.JournalFileBackend(journal)
        )
        pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, _ROUNDS_BEFORE_PRUNING)
        study = optuna.create_study(
            storage=storage,
            pruner=pruner,
            study_name="tune",
            direction="maximize",
            load_if_exists=True,
        )
        seed = (self._options.seed + len(study.trials)) % 2**32  # or resuming would repeat draws
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        return study

    def _trial(
        self, optuna: Any, study: Any, budget: Budget, best: Checkpoint, mark: float
    ) -> float:
        kinds = self._options.models
        # Each kind is first tried as it comes, so that tuning never ends below the defaults.
        plain = kinds[len(study.trials) :][:1]
        if plain:
            study.enqueue_trial({"model": plain[0]})
        trial = study.ask()
        values = self.base(kind := trial.suggest_categorical("model", kinds))
        if self._options.space or not plain:
            for name, space in self._spaces[kind].items():
                values[name] = _suggested(trial, f"{kind}.{name}", space)
        trial.set_user_attr("values", values)

        def on_round(number: int, mrr: float) -> None:
            trial.report(mrr, number)
            if not plain and trial.should_prune():
                raise optuna.TrialPruned

        try:
            outcome = self.attempt(values, budget, best, mark, on_round)
        except optuna.TrialPruned:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            return 0
        if not outcome.mrr:
            trial.set_user_attr("fault", outcome.refusal or "")
        # The sampler learns to avoid what was pruned, but would ignore a failure.
        study.tell(trial, outcome.mrr, None if outcome.mrr else optuna.trial.TrialState.PRUNED)
        return outcome.mrr or 0


def _choices(space: Range | list[Any]) -> list[Any]:
    return [space.low, space.high] if isinstance(space, Range) else space


def _suggested(trial: Any, name: str, space: Range | list[Any]) -> Any:
    if not isinstance(space, Range):
        return trial.suggest_categorical(name, space)
    if isinstance(space.low, int) and isinstance(space.high, int):
        return trial.suggest_int(name, space.low, space.high, step=space.step, log=space.log)
    return float(f"{trial.suggest_float(name, space.low, space.high, log=space.log):.3g}")
