"""Formulas with layers."""

from math import isqrt
from typing import Annotated, Any

from kgplugin.bounds import Within
from kgplugin.models.scorers.base import Scorer, Share, Size, register
from kgplugin.models.scorers.comparisons import dot, each_pair
from kgplugin.models.scorers.vectors import Array, joined, nn, times, torch, with_one


class Neural(Scorer):
    family = "neural"
    widest = 128
    n3 = 0.01


@register("proje")
class ProjE(Neural):
    """<tanh(a * h + b * r + c), t> + d (Shi and Weninger, 2017)."""

    widest = 256

    def layers(self) -> Any:
        return nn.ParameterList(
            [torch.randn(self.dim), torch.randn(self.dim), torch.zeros(self.dim), torch.zeros(1)]
        )

    def query(self, head: Array, relation: Array) -> Array:
        a, b, c, d = self.net
        return joined((a * head + b * relation + c).tanh(), d)

    def key(self, tail: Array) -> Array:
        return with_one(tail)


@register("crosse")
class CrossE(Neural):
    """<tanh(c * h + c * h * r + b), t>, where each relation has a c (Zhang et al., 2019)."""

    dropout: Share = 0.3
    widest = 256

    def relation_width(self) -> int:
        return 2 * self.dim

    def layers(self) -> Any:
        return nn.ParameterList([torch.zeros(self.dim)])

    def query(self, head: Array, relation: Array) -> Array:
        own, crossing = relation.chunk(2, dim=-1)
        return self.drop((crossing * head * (1 + own) + self.net[0]).tanh(), self.dropout)


@register("conve")
class ConvE(Neural):
    """A convolution over h and r laid out as an image (Dettmers et al., 2018)."""

    filters: Size = 4
    dropout: Share = 0.2
    widest = 256
    initial_scale = 0.02
    rate = 0.03
    n3 = 0.0
    dim_step = 8
    batch = 256
    bears_rounding = True
    biases = 1

    def layers(self) -> Any:
        self.columns = max(n for n in range(1, isqrt(2 * self.dim) + 1) if self.dim % n == 0)
        features = self.filters * (2 * self.dim // self.columns - 2) * (self.columns - 2)
        convolving = nn.Conv2d(1, self.filters, 3), nn.BatchNorm2d(self.filters)
        closing = nn.Linear(features, self.dim), nn.BatchNorm1d(self.dim)
        return nn.ModuleList([nn.BatchNorm2d(1), *convolving, *closing])

    def query(self, head: Array, relation: Array) -> Array:
        first, convolution, second, linear, third = self.net
        image = first(joined(head[:, :-1], relation).view(len(head), 1, -1, self.columns))
        # With the filters last, a CPU convolves and normalises several times as fast.
        image = self.drop(image, self.dropout).to(memory_format=torch.channels_last)
        maps = second(convolution(image)).relu_().permute(0, 2, 3, 1)
        return with_one(third(self.drop(linear(maps.flatten(1)), self.dropout)).relu())


@register("ermlpe")
class ErMlpE(Neural):
    """<two layers over h and r, t> (Sharifzadeh et al., 2019)."""

    hidden: Size = 256
    dropout: Share = 0.1

    def layers(self) -> Any:
        sizes = (2 * self.dim, self.hidden), (self.hidden, self.dim)
        return nn.ModuleList(nn.ModuleList([nn.Linear(a, b), nn.BatchNorm1d(b)]) for a, b in sizes)

    def query(self, head: Array, relation: Array) -> Array:
        values = self.drop(joined(head, relation), self.dropout)
        for linear, norm in self.net:
            values = norm(self.drop(linear(values), self.dropout)).relu()
        return values


@register("transformer")
class Transformer(Neural):
    """<a transformer over the two tokens h and r, t> (Galkin et al., 2020)."""

    depth: Annotated[int, Within(ge=1, le=24)] = 2
    hidden: Size = 256
    dropout: Share = 0.2
    dim_step = 4  # its heads
    widest = 64

    def layers(self) -> Any:
        layers = (
            nn.TransformerEncoderLayer(self.dim, self.dim_step, self.hidden, 0, batch_first=True)
            for _ in range(self.depth)
        )
        positions = nn.ParameterList([torch.randn(2, self.dim) * self.initial_scale])
        return nn.ModuleList([positions, nn.Sequential(*layers), nn.Linear(self.dim, self.dim)])

    def query(self, head: Array, relation: Array) -> Array:
        (positions,), encoder, linear = self.net
        tokens = self.drop(torch.stack([head, relation], dim=1) + positions, self.dropout)
        return linear(self.drop(encoder(tokens).sum(dim=1), self.dropout))


class Perceptron(Neural):
    """Its first layer is linear, so the question's part and the tail's are each computed once."""

    widest = 64
    negatives = 128

    def compare(self, queries: Array, keys: Array) -> Array:
        last = self.net[-1]
        return torch.add(*each_pair(queries, keys)).relu_() @ last.weight[0] + last.bias


@register("ermlp")
class ErMlp(Perceptron):
    """One hidden layer over h, r and t (Dong et al., 2014)."""

    hidden: Size = 256

    def layers(self) -> Any:
        asking, answering = nn.Linear(2 * self.dim, self.hidden), nn.Linear(self.dim, self.hidden)
        answering.bias = None
        return nn.ModuleList([asking, answering, nn.Linear(self.hidden, 1)])

    def query(self, head: Array, relation: Array) -> Array:
        return self.net[0](joined(head, relation))

    def key(self, tail: Array) -> Array:
        return self.net[1](tail)


@register("convkb")
class ConvKB(Perceptron):
    """Filters over each coordinate of h, r and t (Nguyen et al., 2018)."""

    filters: Size = 8

    def layers(self) -> Any:
        filters = nn.ParameterList([torch.randn(self.filters, 1) * 0.5 for _ in range(4)])
        return nn.ModuleList([filters, nn.Linear(self.filters * self.dim, 1)])

    def query(self, head: Array, relation: Array) -> Array:
        a, b, _, bias = self.net[0]
        return bias.addcmul(a, head[:, None]).addcmul_(b, relation[:, None]).flatten(1)

    def key(self, tail: Array) -> Array:
        return (self.net[0][2] * tail[:, None]).flatten(1)


@register("ntn")
class NeuralTensor(Neural):
    """u tanh(h W t + A h + B t + b), all of them a relation's own (Socher et al., 2013)."""

    slices: Size = 4
    widest = 32
    negatives = 256
    by_relation = True

    def relation_width(self) -> int:
        return self.slices * ((self.dim + 1) ** 2 + 1)

    def start_relations(self, rows: Array) -> None:
        rows[:, : self.slices] = 4

    def query(self, head: Array, relation: Array) -> Array:
        """With a 1 after h and t, the four terms of a slice are one matrix."""
        return joined(
            times(with_one(head), relation[..., self.slices :]), relation[..., : self.slices]
        )

    def key(self, tail: Array) -> Array:
        return with_one(tail)

    def pair_width(self, keys: Array) -> int:
        return self.slices

    def compare(self, queries: Array, keys: Array) -> Array:
        slices = queries[..., : -self.slices].unflatten(-1, (self.slices, -1))
        products = dot(slices.flatten(-3, -2), keys).unflatten(-2, (-1, self.slices))
        return (products.tanh() * queries[..., -self.slices :, None]).sum(dim=-2)
