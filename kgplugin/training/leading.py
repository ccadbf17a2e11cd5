"""A team's learner. The leader runs the one loop, and each of its calls is an order to all.

So the others need no workspace, and no decision of theirs can differ from the leader's.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from kgplugin.arrays import Ints
from kgplugin.models.predictor import Predictor
from kgplugin.signals import handled
from kgplugin.training.learners import AnyLearner, AnySettings, going_on, learner_for
from kgplugin.training.placement import is_of_entities
from kgplugin.training.scheduling import on_cores
from kgplugin.training.settings import settings_of
from kgplugin.training.team import Team


class Member:
    """One rank's part of each learner, by number. What only the leader has comes by keyword."""

    def __init__(self, team: Team) -> None:
        self.team, self.learners = team, dict[int, AnyLearner]()
        self._steps: Iterator[int] = iter(())

    def order(self, name: str, *arguments: Any, **own: Any) -> Any:
        return self._carry_out(self.team.told([name, *arguments]), **own)

    def _carry_out(self, order: list[Any], **own: Any) -> Any:
        with on_cores(self.team.cores):
            return getattr(self, f"_do_{order[0]}")(*order[1:], **own)

    def follow(self) -> int:
        """Until the leader is done. Gives the number of steps taken."""
        # Ctrl-C reaches every rank, and the leader needs them all for its last checkpoint.
        steps = 0
        with handled(signal.SIG_IGN, signal.SIGINT):
            while order := self.team.told():
                self._carry_out(order)
                steps += order[0] == "step"
        return steps

    def _do_new(
        self,
        settings: dict[str, Any],
        sizes: list[int],
        count: int,
        after: int | None,
        resumes: bool,
        links: Ints | None = None,
        saved: dict[str, Tensor] | None = None,
    ) -> int:
        team, number = self.team, len(self.learners)
        rows = torch.empty(count, 3, dtype=torch.int64) if links is None else torch.tensor(links)
        tensors = {} if after is None else going_on(self.learners[after])
        self.learners[number] = learner = learner_for(
            settings_of(settings), team.leaders(rows).numpy(), (sizes[0], sizes[1]), tensors, team
        )
        for name, own in sorted(learner.tensors.items()) if after is None else ():
            start = (saved or {}).get(name, own)
            if not is_of_entities(name):
                team.leaders(own.detach().copy_(start.view_as(own)))
            elif resumes:
                team.scatter(start, own)
        return number

    def _do_start(self, number: int, first: int) -> None:
        self._steps = self.learners[number].steps(first)

    def _do_step(self) -> int:
        return next(self._steps)

    def _do_average(self, number: int, share: float) -> None:
        self.learners[number].average(share)

    def _do_copy(self, number: int, source: str, target: str) -> None:
        self.learners[number].copy(source, target)

    def _do_gather(self, number: int, name: str, entities: int) -> Tensor:
        return self.team.gathered(self.learners[number].tensors[name], entities)


class TeamLearner:
    """A Learning, for the leader. It goes on from the `saved` tensors, or `after` another."""

    def __init__(
        self,
        leader: Member,
        settings: AnySettings,
        links: Ints,
        sizes: tuple[int, int],
        saved: dict[str, Tensor],
        after: "TeamLearner | None" = None,
    ) -> None:
        self._order, self._entities = leader.order, sizes[0]
        shared = asdict(settings), sizes, len(links), after and after._number, bool(saved)
        self._number: int = leader.order("new", *shared, links=links, saved=saved)
        self.own = own = leader.learners[self._number]
        self.steps_per_epoch = own.steps_per_epoch
        # A round is at least an epoch, since its validation gathers the whole table.
        self.most_steps_a_round = max(own.most_steps_a_round, own.steps_per_epoch)

    def steps(self, first: int) -> Iterator[int]:
        self._order("start", self._number, first)
        while True:
            yield self._order("step")

    def average(self, share: float) -> None:
        self._order("average", self._number, share)

    def copy(self, source: str, target: str) -> None:
        self._order("copy", self._number, source, target)

    def _whole(self, role: str = "") -> dict[str, Tensor]:
        names = [
            name for name in self.own.tensors if is_of_entities(name) and name.startswith(role)
        ]
        return {name: self._order("gather", self._number, name, self._entities) for name in names}

    @property
    def tensors(self) -> dict[str, Tensor]:
        """As one process would have them, so that a checkpoint suits any number."""
        return self.own.tensors | self._whole()

    @contextmanager
    def _holding(self, role: str) -> Iterator[AnyLearner]:
        shards = dict(self.own.tensors)
        self.own.tensors.update(self._whole(role))
        try:
            yield self.own
        finally:
            self.own.tensors.update(shards)

    def predictor(self, role: str) -> Predictor:
        with self._holding(role) as whole:
            return whole.predictor(role)

    def kept(self) -> Any:
        with self._holding("kept") as whole:
            return whole.kept()
