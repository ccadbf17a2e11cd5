"""The one training loop: steps, validation, stopping, checkpoints."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from time import monotonic
from typing import Protocol

from kgplugin.arrays import Doubles
from kgplugin.models.predictor import Predictor
from kgplugin.progress import OnProgress, Progress
from kgplugin.signals import handled

_FEWEST_STEPS_A_ROUND = 48
_AVERAGES_A_ROUND = 4
_PATIENCE = 4  # rounds
_LEAST_GAIN, _LEAST_HASTY_GAIN = 5e-4, 3e-3
_MOST_ROUNDS, _ROUNDS_WITHOUT_VALIDATION = 300, 20
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 3, 0.03


class Learning(Protocol):
    """Weights in three roles: `current`, their running `average`, and the one that is `kept`."""

    steps_per_epoch: int
    most_steps_a_round: int

    def steps(self, first: int) -> Iterator[int]: ...

    def average(self, share: float) -> None: ...

    def copy(self, source: str, target: str) -> None: ...

    def predictor(self, role: str) -> Predictor: ...


@dataclass
class Record:
    """Where a run stands. With the learner's tensors, all that resuming needs."""

    steps: int = 0
    averaged: int = 0  # the step at which the average was last brought up to date
    links: int = 0
    seconds: float = 0  # in steps alone
    validation_seconds: float = 0  # of the last validation
    best: float = 0
    gained: int = 0  # the step of the last real gain
    kept: float | None = None  # validation MRR of the weights kept
    curve: list[tuple[float, float]] = field(default_factory=list)  # epoch, validation MRR
    stopped: str | None = None
    ranks: int = 1  # each takes a batch in a step

    def recount(self, ranks: int) -> None:
        """In the steps of that many ranks."""
        counts = self.steps, self.averaged, self.gained
        self.steps, self.averaged, self.gained = (count * self.ranks // ranks for count in counts)
        self.ranks = ranks


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, so that a step is never left half applied."""
    pressed = threading.Event()
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with handled(lambda *_: pressed.set(), signal.SIGINT) if is_ours else nullcontext():
        yield pressed


@dataclass
class Loop:
    learner: Learning
    record: Record
    stage: str
    most_steps: int | None  # None stops when validation no longer improves
    deadline: Callable[[], float]
    on_progress: OnProgress
    validate: Callable[[Predictor], Doubles] | None = None
    checkpoint: Callable[[], None] = lambda: None
    hasty: bool = False  # a blend gains little from its embedding's last small gains

    def run(self) -> None:
        """Leaves the weights to use in the learner's `kept` tables."""
        record, started = self.record, monotonic()
        round_ = self._steps_a_round()
        steps, next_checkpoint = self.learner.steps(record.steps), started + _CHECKPOINT_SECONDS
        with _deferred_interrupt() as interrupted:
            while not record.stopped:
                before = monotonic()
                record.links += next(steps)
                record.steps += 1
                record.stopped = self._limit_reached(round_)
                if record.stopped or record.steps % (round_ // _AVERAGES_A_ROUND) == 0:
                    self.learner.average(1 - record.averaged / record.steps)
                    record.averaged = record.steps
                record.seconds += monotonic() - before
                if record.stopped or record.steps % round_ == 0:
                    self._end_round(round_)
                self._report(started)
                if (before := monotonic()) >= next_checkpoint:
                    self.checkpoint()
                    cost = monotonic() - before
                    next_checkpoint = monotonic() + max(
                        _CHECKPOINT_SECONDS, cost / _CHECKPOINT_SHARE
                    )
                if interrupted.is_set():
                    self.checkpoint()
                    raise KeyboardInterrupt

    def _steps_a_round(self) -> int:
        """Whole epochs, unless one is very long."""
        epoch = self.learner.steps_per_epoch
        return min(
            self.learner.most_steps_a_round, epoch * math.ceil(_FEWEST_STEPS_A_ROUND / epoch)
        )

    def _limit_reached(self, round_: int) -> str | None:
        rounds = _MOST_ROUNDS if self.validate else _ROUNDS_WITHOUT_VALIDATION
        if self.record.steps >= (
            self.most_steps or rounds * max(round_, self.learner.steps_per_epoch)
        ):
            return "epochs"
        return "time" if monotonic() >= self.deadline() else None

    def _end_round(self, round_: int) -> None:
        record = self.record
        if self.validate is None:
            self.learner.copy("average", "kept")
            return
        before = monotonic()
        reciprocals = 1 / self.validate(self.learner.predictor("average"))
        record.validation_seconds = monotonic() - before
        mrr = float(reciprocals.mean())
        record.curve.append((record.steps / self.learner.steps_per_epoch, mrr))
        if mrr > record.best + (_LEAST_HASTY_GAIN if self.hasty else _LEAST_GAIN):
            record.best, record.gained = mrr, record.steps
        # Few links give a noisy MRR, and a lucky early one must not outrank later weights.
        if mrr >= record.best - reciprocals.std() / math.sqrt(len(reciprocals)) / 4:
            record.kept = mrr
            self.learner.copy("average", "kept")
        stale = record.steps - record.gained >= max(_PATIENCE * round_, record.steps / 4)
        if stale and self.most_steps is None:
            record.stopped = record.stopped or "converged"

    def _report(self, started: float) -> None:
        record, epoch = self.record, self.learner.steps_per_epoch
        note = (
            "epoch {:.4g}, validation MRR {:.3f}".format(*record.curve[-1]) if record.curve else ""
        )
        if self.most_steps:
            progress = Progress(self.stage, record.steps, self.most_steps, note)
        elif math.isfinite(deadline := self.deadline()):
            progress = Progress(self.stage, monotonic() - started, deadline - started, note)
        else:
            progress = Progress(self.stage, (record.steps - 1) % epoch + 1, epoch + 1, note)
        self.on_progress(progress)
