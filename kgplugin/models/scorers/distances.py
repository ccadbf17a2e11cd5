"""Formulas that move the head by the relation, and measure how far off the tail is."""

import math
from typing import Any, ClassVar, Literal

from kgplugin.models.scorers.base import Scale, Scorer, Size, register
from kgplugin.models.scorers.bilinear import ComplEx
from kgplugin.models.scorers.comparisons import dot, each_pair, euclidean, manhattan, squared
from kgplugin.models.scorers.vectors import (
    Array,
    as_complex,
    inner,
    joined,
    nn,
    times,
    torch,
    unit,
    with_one,
    within,
)

_LEAST_VARIANCE, _MOST_VARIANCE = 0.05, 5


class Near(Scorer):
    family = "distance"
    rate = 0.3
    n3 = 0.0


class Distance(Near):
    norm: Literal[1, 2] = 2
    is_squared: ClassVar[bool] = False

    def __init__(self, dim: int, **settings: Any) -> None:
        super().__init__(dim, **settings)
        self.compare = manhattan if self.norm == 1 else squared if self.is_squared else euclidean


@register("transe")
class TransE(Distance):
    """-||h + r - t|| (Bordes et al., 2013)."""

    in_numpy = True

    def query(self, head: Array, relation: Array) -> Array:
        return head + relation


@register("rotate")
class RotatE(Near):
    """-||h * r - t|| over complex numbers, with every |r_k| = 1 (Sun et al., 2019)."""

    compare = staticmethod(euclidean)
    dim_step = 2
    is_complex = in_numpy = True

    query = ComplEx.query

    def constrain(self, relations: Array) -> None:
        as_complex(relations).sgn_()


@register("um")
class Unstructured(Distance):
    """-||h - t||^2, whatever the relation (Bordes et al., 2014)."""

    is_squared = True
    widest = 128
    rate = 0.1

    def relation_width(self) -> int:
        return 1

    def query(self, head: Array, relation: Array) -> Array:
        return head


@register("mure")
class MuRE(Near):
    """-||h * p + r - t||^2, plus a bias for each end (Balazevic et al., 2019)."""

    biases = 2
    widest = 256
    initial_scale = 0.01
    rate = 0.1
    n3 = 0.01

    def relation_width(self) -> int:
        return 2 * self.dim

    def start_relations(self, rows: Array) -> None:
        rows[:, : self.dim] = (rows[:, : self.dim] / self.initial_scale).tanh()

    def query(self, head: Array, relation: Array) -> Array:
        stretch, shift = relation.chunk(2, dim=-1)
        moved = head[..., :-2] * stretch + shift
        return with_one(joined(2 * moved, head[..., -2:-1] - inner(moved, moved)))

    def key(self, tail: Array) -> Array:
        place = tail[..., :-2]
        return joined(with_one(place), tail[..., -1:] - inner(place, place))


class Projecting(Distance):
    """Each relation has its own view of the candidates."""

    widest = 128
    negatives = 256


@register("transh")
class TransH(Projecting):
    """TransE within each relation's hyperplane (Wang et al., 2014)."""

    def relation_width(self) -> int:
        return 2 * self.dim

    def query(self, head: Array, relation: Array) -> Array:
        return self.project(head, relation) + relation[..., self.dim :]

    def project(self, keys: Array, relation: Array) -> Array:
        normal = unit(relation[..., : self.dim])
        return keys.addcmul(dot(keys, normal), normal, value=-1)


@register("transr")
class TransR(Projecting):
    """TransE after each relation's matrix, within a ball (Lin et al., 2015)."""

    relation_dim: Size = 32
    radius: Scale = 4
    is_squared = True
    widest = 64
    rate = 0.1

    def relation_width(self) -> int:
        return (1 + self.dim) * self.relation_dim

    def query(self, head: Array, relation: Array) -> Array:
        return self.project(head, relation) + relation[..., : self.relation_dim]

    def project(self, keys: Array, relation: Array) -> Array:
        return within(self.radius, times(keys, relation[..., self.relation_dim :]))


@register("transd")
class TransD(Projecting):
    """TransE after e + <e_p, e> r_p, within a ball (Ji et al., 2015)."""

    radius: Scale = 4
    is_squared = True
    dim_step = 2
    rate = 0.1

    def query(self, head: Array, relation: Array) -> Array:
        return self.project(self.key(head), relation) + relation[..., : self.dim // 2]

    def key(self, tail: Array) -> Array:
        place, direction = tail.chunk(2, dim=-1)
        return joined(place, inner(place, direction))

    def project(self, keys: Array, relation: Array) -> Array:
        moved = keys[..., :-1].addcmul(keys[..., -1:], relation[..., self.dim // 2 :])
        return within(self.radius, moved)


@register("se")
class Structured(Projecting):
    """-||h A - t B||, with two matrices for each relation (Bordes et al., 2011)."""

    widest = 64
    rate = 0.1

    def relation_width(self) -> int:
        return 2 * self.dim**2

    def query(self, head: Array, relation: Array) -> Array:
        return times(head, relation[..., : self.dim**2])

    def project(self, keys: Array, relation: Array) -> Array:
        return times(keys, relation[..., self.dim**2 :])


@register("pairre")
class PairRE(Projecting):
    """-||h * a - t * b||, for entities of length 1 (Chao et al., 2021)."""

    def relation_width(self) -> int:
        return 2 * self.dim

    def start_relations(self, rows: Array) -> None:
        rows *= 100  # unit entities would otherwise all be near

    def query(self, head: Array, relation: Array) -> Array:
        return unit(head) * relation[..., : self.dim]

    def key(self, tail: Array) -> Array:
        return unit(tail)

    def project(self, keys: Array, relation: Array) -> Array:
        return keys * relation[..., self.dim :]


@register("triplere")
class TripleRE(Projecting):
    """-||h * (a + 1) + r - t * (b + 1)|| (Yu et al., 2022)."""

    def relation_width(self) -> int:
        return 3 * self.dim

    def query(self, head: Array, relation: Array) -> Array:
        stretch, shift, _ = relation.chunk(3, dim=-1)
        return head * (stretch + 1) + shift

    def project(self, keys: Array, relation: Array) -> Array:
        return keys * (relation[..., -self.dim :] + 1)


class PairByPair(Near):
    widest = 128
    negatives = 128


@register("toruse")
class TorusE(PairByPair):
    """TransE on a torus, where each coordinate wraps around at 1 (Ebisu and Ichise, 2018)."""

    norm: Literal[1, 2] = 2
    sharpness: Scale = 16
    initial_scale = 0.01
    rate = 0.02

    def query(self, head: Array, relation: Array) -> Array:
        return head + relation

    def compare(self, queries: Array, keys: Array) -> Array:
        gaps = torch.sub(*each_pair(queries, keys))
        return gaps.sub_(gaps.detach().round()).norm(self.norm, dim=-1) * -self.sharpness


@register("boxe")
class BoxE(PairByPair):
    """Each end, bumped by the other, should lie in its box (Abboud et al., 2020)."""

    sharpness: Scale = 2
    dim_step = 2
    negatives = 64
    rate = 0.1

    def relation_width(self) -> int:
        return 2 * (self.dim + 1)

    def query(self, head: Array, relation: Array) -> Array:
        place, bump = head.chunk(2, dim=-1)
        first, second = relation.chunk(2, dim=-1)
        return joined(place, *self._box(first), bump, *self._box(second))

    def _box(self, row: Array) -> tuple[Array, Array, Array]:
        """Its centre; the distance's slope outside it; and where that line starts."""
        base, shape, size = row.split(self.dim // 2, dim=-1)
        logs = shape.abs().clamp(min=1e-7).log()
        half = (nn.functional.elu(size) + 1) * (logs - logs.mean(dim=-1, keepdim=True)).exp() / 2
        low, high = (base - half).tanh(), (base + half).tanh()
        slope = high - low + 1
        return (low + high) / 2, slope, (1 / slope - slope) * (high - low) / 2

    def key(self, tail: Array) -> Array:
        return tail.roll(self.dim // 2, dims=-1)

    def compare(self, queries: Array, keys: Array) -> Array:
        queries, keys = each_pair(queries, keys)
        own, centre, slope, start = queries.unflatten(-1, (2, 4, -1)).unbind(-2)
        gaps = ((own + keys.unflatten(-1, (2, -1))).tanh_() - centre).abs()
        distances = torch.maximum(gaps / slope, start.addcmul(gaps, slope))
        return distances.norm(dim=-1).sum(dim=-1) * -self.sharpness


@register("kg2e")
class KG2E(PairByPair):
    """How alike the Gaussians of h - t and of r are (He et al., 2015)."""

    similarity: Literal["kl", "likelihood"] = "kl"
    dim_step = 2
    rate = 0.1

    def key(self, tail: Array) -> Array:
        mean, spread = tail.chunk(2, dim=-1)
        return joined(mean, (spread + 1).clamp(_LEAST_VARIANCE, _MOST_VARIANCE))

    def query(self, head: Array, relation: Array) -> Array:
        (mean, variance), (shift, width) = (self.key(r).chunk(2, dim=-1) for r in (head, relation))
        return joined(mean - shift, variance, width)

    def compare(self, queries: Array, keys: Array) -> Array:
        queries, keys = each_pair(queries, keys)
        (wanted, own, width), (mean, variance) = queries.chunk(3, dim=-1), keys.chunk(2, dim=-1)
        gaps, variances = wanted - mean, own + variance
        if self.similarity == "kl":
            terms = variances.addcmul(gaps, gaps).div_(width).sub_(variances.log())
            return (terms.sum(dim=-1) + (width.log() - 1).sum(dim=-1)) / -2
        variances = variances + width
        return (gaps.square() / variances + (2 * math.pi * variances).log()).sum(dim=-1) / -2
