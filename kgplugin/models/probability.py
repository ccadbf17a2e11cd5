"""Probabilities that links which are not stored are true: all that search and the tasks consult."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kgplugin.algebra.trees import Abilities, Tree
from kgplugin.arrays import Bools, Doubles, Floats, Ints
from kgplugin.graph.domains import Domains
from kgplugin.models.predictor import Predictor, Scope

HIGHEST = 0.9999  # only a stored link has probability 1
# Odds grow with the share of true links that a graph lacks, which nobody knows. Scores are
# stated for this share, so that they do not depend on how much was held out.
MISSING = 1 / 9


def odds_factor(missing: Any, seen: Any) -> Any:
    """How far lacking that many links multiplies the odds, against lacking the share MISSING.

    The odds grow with the share missing. Evidence, which mostly rests on two links, also thins
    with the square of the share seen, so that the same evidence then means more.
    """
    share = missing / (missing + seen)
    return share / MISSING * ((1 - MISSING) / (1 - share)) ** 2


@dataclass(frozen=True)
class Calibration:
    """logit = slope * score + weights . further terms + the directed relation's bias."""

    slope: float
    weights: Doubles
    biases: Doubles


class LinkModel(Protocol):
    """A calibrated predictor on a graph. A stored link has 1, and one that cannot be has 0."""

    @property
    def predictor(self) -> Predictor: ...

    @property
    def domains(self) -> Domains: ...

    def probabilities(self, entities: Ints, directed: int) -> Floats:
        """A new [entities, all entities] array. It may only estimate the unlikely answers."""

    def of(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        """For each entity with its own answer."""

    def best(
        self,
        entities: Ints,
        directed: int,
        top: int,
        min_score: float = 0,
        among: Bools | None = None,
        quick: bool = False,
    ) -> tuple[Ints, Ints, Floats]:
        """Each entity's best new links, in no order: its position, the answer, the probability.

        If `quick`, it may look at fewer candidates.
        """


class TreeModel(Protocol):
    """Scores a whole query at once."""

    @property
    def abilities(self) -> Abilities: ...

    def probabilities(self, tree: Tree) -> Doubles:
        """For one query and every entity."""

    def fillers(self, tree: Tree, answers: Ints) -> dict[Tree, Ints]:
        """If it predicts the hidden nodes: for each, a row of likely entities for each answer."""


def possible(
    predictor: Scope, domains: Domains, entities: Ints, directed: int, answers: Ints | None = None
) -> Bools:
    """Whether links may be proposed. Without answers, for a column of entities and all others."""
    met, ends = predictor.entities, slice(None) if answers is None else answers
    near = met[entities] & domains.fits(directed)[entities] & predictor.relations[directed // 2]
    far = met[ends] & domains.fits(directed ^ 1)[ends]
    allowed: Bools = np.empty((len(near), len(far)) if answers is None else len(far), bool)
    allowed[:] = near  # NumPy is slow to broadcast one truth value within `&`
    allowed &= far
    if not domains.adjacency.has_loops[directed]:
        if answers is None:
            allowed[np.arange(len(entities)), entities[:, 0]] = False
        else:
            allowed &= entities != answers
    return allowed


def squashed(logits: Any) -> Floats:
    """Probabilities, in the logits' own array."""
    with np.errstate(over="ignore"):
        np.exp(np.negative(logits, out=logits), out=logits)
    logits += 1
    chances: Floats = np.divide(HIGHEST, logits, out=logits)
    return chances


def joined(parts: list[tuple[Ints, Ints, Floats]]) -> tuple[Ints, Ints, Floats]:
    if len(parts) == 1:
        return parts[0]
    nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
    positions, answers, chances = map(np.concatenate, zip(nothing, *parts, strict=True))
    return positions, answers, chances
