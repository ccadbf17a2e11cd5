"""Formulas that are products of the head, the relation and the tail."""

import re
from typing import Annotated, Any

from kgplugin.bounds import Within
from kgplugin.models.scorers.base import Scorer, Share, Size, register
from kgplugin.models.scorers.vectors import (
    Array,
    as_complex,
    as_reals,
    complex_product,
    inner,
    joined,
    nn,
    times,
    torch,
    with_one,
)


class Bilinear(Scorer):
    family = "bilinear"
    initial_scale = 1e-3


@register("complex")
class ComplEx(Bilinear):
    """Re<h, r, conj(t)> (Trouillon et al., 2016)."""

    dim_step = 2
    is_complex = in_numpy = predicts_relations = True

    def query(self, head: Array, relation: Array) -> Array:
        return complex_product(head, relation)

    def relation_query(self, head: Array, tail: Array) -> Array:
        return as_reals(as_complex(head).conj() * as_complex(tail))


@register("distmult")
class DistMult(Bilinear):
    """<h, r, t> (Yang et al., 2015)."""

    in_numpy = True

    def query(self, head: Array, relation: Array) -> Array:
        return head * relation


@register("cp")
class CP(Bilinear):
    """<h, r, t>, with one half of an entity as head and the other as tail (Hitchcock, 1927)."""

    dim_step = 2

    def relation_width(self) -> int:
        return self.dim // 2

    def query(self, head: Array, relation: Array) -> Array:
        return head[..., : self.dim // 2] * relation

    def key(self, tail: Array) -> Array:
        return tail[..., self.dim // 2 :]


@register("simple")
class SimplE(Bilinear):
    """The mean of CP's score and that of the inverse link (Kazemi and Poole, 2018)."""

    dim_step = 2

    def query(self, head: Array, relation: Array) -> Array:
        return (head * relation).roll(self.dim // 2, dims=-1) / 2


@register("hole")
class HolE(Bilinear):
    """<r, the circular correlation of h and t> (Nickel et al., 2016)."""

    rate = 0.03

    def query(self, head: Array, relation: Array) -> Array:
        return torch.fft.irfft(torch.fft.rfft(head) * torch.fft.rfft(relation), self.dim)


@register("quate")
class QuatE(Bilinear):
    """<h r, t> over quaternions, with every |r_k| = 1 (Zhang et al., 2019)."""

    dim_step = 4
    is_complex = True
    initial_scale = 0.1

    def query(self, head: Array, relation: Array) -> Array:
        """A quaternion is a + bj, and the halves of a row hold the complex a and b."""
        (a, b), (c, d) = (as_complex(row).chunk(2, dim=-1) for row in (head, relation))
        squares = as_reals(c * c.conj() + d * d.conj())[..., ::2]
        c, d = (part * (squares + 1e-12).rsqrt() for part in (c, d))
        return as_reals(joined(a * c - b * d.conj(), a * d + b * c.conj()))


def _terms(given: Any) -> str:
    if not re.fullmatch("([+-][0-3]{3}){1,64}", str(given)):
        raise ValueError("give each term a sign and three blocks from 0 to 3, as in +000-123")
    return str(given)


@register("autosf")
class AutoSF(Bilinear):
    """A signed sum of <h_i, r_j, t_k> over four blocks (Zhang et al., 2020)."""

    terms: Annotated[str, Within(_terms)] = "+000+111+222+333-123-311"
    dim_step = 4

    def query(self, head: Array, relation: Array) -> Array:
        heads, relations = head.chunk(4, dim=-1), relation.chunk(4, dim=-1)
        sums = [torch.zeros_like(heads[0])] * 4
        for start in range(0, len(self.terms), 4):
            sign, (i, j, k) = self.terms[start], map(int, self.terms[start + 1 : start + 4])
            sums[k] = sums[k].addcmul(heads[i], relations[j], value=int(f"{sign}1"))
        return joined(*sums)


@register("rescal")
class Rescal(Bilinear):
    """h M t, with a matrix for each relation (Nickel et al., 2011)."""

    dropout: Share = 0.4
    widest = 128
    initial_scale = 0.03
    n3 = 0.01
    by_relation = True

    def relation_width(self) -> int:
        return self.dim**2

    def query(self, head: Array, relation: Array) -> Array:
        return self.drop(times(self.drop(head, self.dropout), relation), self.dropout)


@register("multilineartucker")
class MultiLinearTucker(CP):
    """A core tensor times h, r and t, with entities in halves as in CP (Tucker, 1966)."""

    relation_dim: Size = 32
    dropout: Share = 0.2
    widest = 256
    initial_scale = 0.1
    by_relation = True

    def relation_width(self) -> int:
        return self.relation_dim

    def layers(self) -> Any:
        return nn.Linear(self.relation_dim, (self.dim // 2) ** 2, bias=False)

    def query(self, head: Array, relation: Array) -> Array:
        return times(self.drop(head[..., : self.dim // 2], self.dropout), self.net(relation))


@register("tucker")
class TuckER(Bilinear):
    """A core tensor times h, r and t, with batch norm (Balazevic et al., 2019)."""

    relation_dim: Size = 24
    dropout: Share = 0.3
    widest = 256
    rate = 0.3
    layer_rate = 0.01
    n3 = 0.0
    initial_scale = 0.1
    by_relation = True

    def relation_width(self) -> int:
        return self.relation_dim

    def layers(self) -> Any:
        core = nn.Linear(self.relation_dim, self.dim**2, bias=False)
        return nn.ModuleList([nn.BatchNorm1d(self.dim), core, nn.BatchNorm1d(self.dim)])

    def query(self, head: Array, relation: Array) -> Array:
        before, core, after = self.net
        heads = self.drop(before(head.flatten(0, 1)).view_as(head), self.dropout)
        queries = after(times(heads, core(relation)).flatten(0, 1))
        return self.drop(queries.view_as(head), self.dropout)


@register("distma")
class DistMA(Bilinear):
    """<h, r> + <r, t> + <h, t> (Shi and Xiao, 2019)."""

    widest = 256

    def query(self, head: Array, relation: Array) -> Array:
        return joined(head + relation, inner(head, relation))

    def key(self, tail: Array) -> Array:
        return with_one(tail)


@register("transf")
class TransF(DistMA):
    """<h + r, t> + <h, t - r> (Feng et al., 2016)."""

    def query(self, head: Array, relation: Array) -> Array:
        return joined(2 * head + relation, -inner(head, relation))


@register("fixed")
class Fixed(Scorer):
    """Learns nothing, and ranks candidates by their ids' order. It is for testing evaluators."""

    family = "fixture"
    widest = 2
    rate = n3 = 0.0

    def start_entities(self, rows: Array) -> None:
        rows.zero_()[:, 0] = torch.arange(len(rows)) / len(rows)

    def query(self, head: Array, relation: Array) -> Array:
        return 1 + 0 * (head + relation)

    def key(self, tail: Array) -> Array:
        return tail.detach()
