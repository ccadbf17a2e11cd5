"""The scoring formulas. Each makes a query vector, which a comparison holds against entities.

Heads are predicted through inverse relations, so every question is (entity, relation, ?).
Complex vectors interleave real and imaginary parts. The formulas use only what torch and NumPy
share: training runs them in torch, and answering in NumPy, which starts far sooner.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from typing import Any, ClassVar, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a torch tensor or a NumPy array
Comparison: TypeAlias = Callable[[Array, Array], Array]

SMALLEST_SQUARED_DISTANCE = 1e-12  # keeps the root's gradient finite


def dot(queries: Array, entities: Array) -> Array:
    """[..., batch, dim] against [..., n, dim] gives [..., batch, n]; higher is more plausible."""
    return queries @ entities.mT


def euclidean(queries: Array, entities: Array) -> Array:
    """Minus the distance, by way of one matrix product. Shapes as in `dot`."""
    squared = dot(-2 * queries, entities)
    squared += _squared_lengths(queries)
    squared += _squared_lengths(entities).mT
    return -(squared.clip(min=SMALLEST_SQUARED_DISTANCE) ** 0.5)


def _squared_lengths(rows: Array) -> Array:
    return (rows[..., None, :] @ rows[..., None])[..., 0]


def _complex(reals: Array) -> Array:
    if isinstance(reals, np.ndarray):
        return reals.view(np.complex64)
    return import_module("torch").view_as_complex(reals.unflatten(-1, (-1, 2)))


def _reals(numbers: Array) -> Array:
    if isinstance(numbers, np.ndarray):
        return numbers.view(np.float32)
    return import_module("torch").view_as_real(numbers).flatten(-2)


class Scorer(ABC):
    """A formula, with what training must know about it."""

    compare = staticmethod(dot)
    is_complex: ClassVar[bool] = False
    initial_scale: ClassVar[float] = 1e-3
    rate: ClassVar[float] = 0.1  # of Adagrad
    n3: ClassVar[float] = 0.05  # the N3 regulariser's weight
    predicts_relations: ClassVar[bool] = False

    @abstractmethod
    def query(self, head: Array, relation: Array) -> Array:
        """[batch, dim] twice gives the [batch, dim] vectors to compare with tails."""

    def relation_query(self, head: Array, tail: Array) -> Array:
        """The vectors to compare with relations, for a scorer that `predicts_relations`."""
        raise NotImplementedError

    def constrain(self, relations: Array) -> None:
        """Puts relation rows back, in place, where the formula wants them."""
        return


SCORERS: dict[str, Scorer] = {}


def register(kind: str) -> Callable[[type[Scorer]], type[Scorer]]:
    def add(cls: type[Scorer]) -> type[Scorer]:
        SCORERS[kind] = cls()
        return cls

    return add


@register("complex")
class ComplEx(Scorer):
    """Re<h, r, conj(t)> (Trouillon et al., 2016)."""

    is_complex = True
    predicts_relations = True

    def query(self, head: Array, relation: Array) -> Array:
        return _reals(_complex(head) * _complex(relation))

    def relation_query(self, head: Array, tail: Array) -> Array:
        return _reals(_complex(head).conj() * _complex(tail))


@register("distmult")
class DistMult(Scorer):
    """<h, r, t> (Yang et al., 2015)."""

    def query(self, head: Array, relation: Array) -> Array:
        return head * relation


@register("transe")
class TransE(Scorer):
    """-||h + r - t||, in the Euclidean norm (Bordes et al., 2013)."""

    compare = staticmethod(euclidean)
    initial_scale = 0.1
    rate = 0.3
    n3 = 0.0

    def query(self, head: Array, relation: Array) -> Array:
        return head + relation


@register("rotate")
class RotatE(Scorer):
    """-||h * r - t|| over complex numbers, with every |r_k| = 1 (Sun et al., 2019)."""

    compare = staticmethod(euclidean)
    is_complex = True
    initial_scale = 0.1
    rate = 0.3
    n3 = 0.0

    query = ComplEx.query

    def constrain(self, relations: Array) -> None:
        _complex(relations).sgn_()
