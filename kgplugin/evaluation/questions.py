"""Draws questions as `write` would ask them, most of which have no missing answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Doubles, Ints, contains
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.domains import Domains

_FEWEST = 4


@dataclass(frozen=True)
class Drawn:
    directed: int
    entities: Ints
    weights: Doubles  # how many questions each stands for


def draw_questions(
    domains: Domains,
    hidden: Adjacency,
    most: int,
    rng: np.random.Generator,
    focus: Sequence[int] = (),
    idle: float = 1,
) -> Iterator[Drawn]:
    """About `most` questions with a hidden answer, and `idle` times as many without.

    Each relation is sampled in three strata: those, the likely askers, and the others that fit.
    The relations in focus come first, then the commonest.
    """
    answered, askers = hidden.answered
    counts = np.bincount(answered, minlength=2 * hidden.relations)
    focused = np.isin(np.arange(len(counts)) // 2, focus)
    for directed in np.lexsort((-counts, ~focused)).tolist() if len(askers) else ():
        share = min(1, most / max(1, counts[focused].sum() if focused[directed] else len(askers)))
        positive = askers[answered == directed]
        likely, fitting = (domains.askable(directed, likely) for likely in (True, False))
        wanted = share * len(positive)
        strata = [
            _sample(positive, wanted, rng),
            _sample(likely[~contains(positive, likely)], _FEWEST + idle * wanted, rng),
            _sample(
                fitting[~contains(positive, fitting) & ~contains(likely, fitting)],
                _FEWEST + idle * wanted / 16,
                rng,
            ),
        ]
        entities, weights = map(np.concatenate, zip(*strata, strict=True))
        order = rng.permutation(len(entities))
        yield Drawn(directed, entities[order], weights[order])


def _sample(entities: Ints, count: float, rng: np.random.Generator) -> tuple[Ints, Doubles]:
    chosen = rng.choice(entities, min(len(entities), int(np.ceil(count))), replace=False)
    return chosen, np.full(len(chosen), len(entities) / max(1, len(chosen)))
