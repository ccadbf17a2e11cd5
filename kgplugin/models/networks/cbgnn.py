"""CBGNN (Yan et al., 2022), without its leak: a candidate is never part of a tree, and its cycle
hears from the observed cycles but never speaks to them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from kgplugin.arrays import Bools, Floats, Ints, chunks, row_keys
from kgplugin.graph.adjacency import links_of
from kgplugin.models.networks.cycles import FAR, Bases, Cycles
from kgplugin.models.networks.kinds import CbgnnSettings
from kgplugin.models.networks.network import Dropout, Network, rows_of, sum_rows
from kgplugin.models.networks.roots import root_orders
from kgplugin.models.networks.saved import Reading
from kgplugin.models.scorers.vectors import beside

_LSTM_LAYERS, _BASES_A_FOLD = 2, 4
_CYCLES_A_PASS = 400_000


def _distinct(columns: list[Ints]) -> tuple[Ints, Ints]:
    """A row of each kind, and each row's kind."""
    _, firsts, kinds = np.unique(row_keys(columns), return_index=True, return_inverse=True)
    return firsts, kinds


def _sequences(cycles: Cycles) -> list[Ints]:
    rest = np.column_stack([cycles.steps + 1, cycles.sizes]).astype(np.int64)
    return [cycles.relations, cycles.lengths - FAR, *rest.T]


class CycleEncoder(nn.Module):
    """Reads a cycle both ways round, starting with the link that closes it."""

    def __init__(self, settings: CbgnnSettings, relations: int) -> None:
        super().__init__()
        self.kind, self.width, dim = settings.encoder, 4 * _LSTM_LAYERS * settings.dim, settings.dim
        # The last two tokens stand for a path that is too long, and for none.
        self.tokens = nn.Parameter(torch.randn(2 * relations + 2, dim))
        self.size = nn.Parameter(torch.randn(dim) * 0.3) if settings.degrees else None
        if self.kind == "bag":
            self.mix = nn.Linear(dim, self.width)
        else:
            both = self.kind == "bilstm"
            self.lstm = nn.LSTM(dim, dim * (2 - both), _LSTM_LAYERS, bidirectional=both)

    def forward(self, cycles: Cycles) -> Tensor:
        firsts, kinds = _distinct(_sequences(cycles))
        order = np.argsort(cycles.lengths[firsts], kind="stable")
        lengths, starts = np.unique(cycles.lengths[firsts[order]], return_index=True)
        parts = [
            self._read(cycles.rows(rows), length)
            for length, rows in zip(lengths, np.split(firsts[order], starts[1:]), strict=True)
        ]
        return rows_of(torch.cat(parts), np.argsort(order)[kinds])

    def _read(self, cycles: Cycles, length: int) -> Tensor:
        there, back = cycles.steps[:, :length], cycles.steps[:, :length][:, ::-1] ^ 1
        sizes = cycles.sizes[:, : length + 1]
        if length < 0:
            sizes = cycles.sizes[:, [0, 1, 1, -1]]
            gap = np.full((len(there), 1), length + len(self.tokens), np.int32)
            ends = cycles.steps[:, [0, -1]]
            leaving, arriving = np.where(ends < 0, gap, ends), np.where(ends < 0, gap, ends ^ 1)
            there, back = (
                np.column_stack([leaving[:, n], gap, arriving[:, 1 - n]]) for n in (0, 1)
            )
        ways = [np.column_stack([2 * cycles.relations + 1, there])]
        ways += [np.column_stack([2 * cycles.relations, back])] * (self.kind != "lstm")
        tokens = np.concatenate(ways).T
        inputs = rows_of(self.tokens, tokens.ravel()).unflatten(0, tokens.shape)
        if self.size is not None:  # each step also says how many links it could go on by
            met = np.concatenate([sizes, sizes[:, ::-1]][: len(ways)]).T
            inputs = inputs + beside(inputs, met[:, :, None].astype(np.float32)) * self.size
        if self.kind == "bag":
            features: Tensor = self.mix(inputs.sum(dim=0)).tanh()
        else:
            features = torch.cat(self.lstm(inputs)[1]).transpose(0, 1).flatten(1)
        return features.reshape(len(ways), -1, self.width).sum(dim=0)


class Cbgnn(Network):
    def __init__(self, settings: CbgnnSettings, entities: int, relations: int) -> None:
        super().__init__()
        self.settings, self.encoder = settings, CycleEncoder(settings, relations)
        width = self.encoder.width
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.own = nn.Sequential(nn.Linear(width, width), nn.ReLU())
        self.heard = nn.Parameter(torch.tensor(0.1))
        self.dropout = Dropout(settings.dropout)
        self.head = nn.Sequential(
            nn.Linear(width, width, bias=False),
            nn.LeakyReLU(0.2),
            nn.LayerNorm(width),
            nn.Linear(width, 1),
        )

    def view(self, reading: Reading, earlier: Bases | None = None) -> Bases:
        settings, arcs = self.settings, reading.arcs
        if earlier:  # a fold of training, which learns as much from a few of the bases
            orders = np.random.default_rng(arcs.targets.sum()).permutation(earlier.orders)
            orders = orders[:_BASES_A_FOLD]
        else:
            orders = root_orders(arcs, settings.bases, settings.roots == "spectral", settings.seed)
        return Bases(reading.arcs, orders, settings.length - 1)

    def cycle_logits(self, bases: Bases, cycles: Cycles) -> Tensor:
        """Two graph convolutions, into cycles that listen to their two best observed ones."""
        heard = bases.overlapping(cycles) if self.settings.gnn else np.full((len(cycles[0]), 2), -1)
        firsts, kinds = _distinct([*_sequences(cycles), *(heard.T + 1)])
        cycles, heard = cycles.rows(firsts), heard[firsts]
        listeners, speakers = np.nonzero(heard >= 0)[0].copy(), heard[heard >= 0]
        near, speaking = np.unique(speakers, return_inverse=True)
        owners, others = bases.neighbours(near)
        wider, telling = np.unique(others, return_inverse=True)

        # Rows: the cycles themselves, then the observed ones.
        count, own = len(firsts), np.arange(len(firsts))
        read = cycles.before(bases.observed.rows(wider))
        sizes, observed = 1 + np.bincount(listeners, minlength=count), bases.degrees
        scales = np.append(1 / sizes, (sizes[listeners] * observed[speakers]) ** -0.5)
        targets = np.append(own, listeners)
        features = self.encoder(read)
        received = sum_rows(
            self.dropout(features),
            np.concatenate([own, count + wider.searchsorted(speakers), count + telling]),
            np.append(targets, count + owners),
            np.append(scales, (observed[near][owners] * observed[others]) ** -0.5).astype("f4"),
            count + len(near),
        )
        hidden = self.dropout(self.first(received).relu())
        sources = np.append(own, count + speaking)
        received = sum_rows(hidden, sources, targets, scales.astype("f4"), count)
        # Every cycle that it hears from is true, so their mean alone would drown its own rule.
        return rows_of(
            self.head(self.heard * self.second(received) + self.own(features[:count]))[:, 0], kinds
        )

    def forward(self, bases: Bases, links: Ints) -> Tensor:
        """The log odds of each link, whose confidence is the mean of its cycles'."""
        logits = self.cycle_logits(bases, bases.closed_by(links)).view(-1, len(links))
        return logsigmoid(logits).logsumexp(dim=0) - logsigmoid(-logits).logsumexp(dim=0)

    def predictor(self, reading: Reading) -> "CyclePredictor":
        scope = reading.arcs.degrees > 0, reading.relations
        return CyclePredictor(self, reading, self.view(reading), *scope)


@dataclass(frozen=True)
class CyclePredictor:
    network: Cbgnn
    reading: Reading
    bases: Bases
    entities: Bools
    relations: Bools

    def scores(self, entities: Ints, directed: Ints) -> Floats:
        count = len(self.entities)
        answers = np.tile(np.arange(count), len(entities))
        return self.paired(entities.repeat(count), directed.repeat(count), answers).reshape(
            -1, count
        )

    @torch.no_grad()
    def paired(self, entities: Ints, directed: Ints | int, answers: Ints) -> Floats:
        links = links_of(entities, self.reading.directed(directed), answers)
        scores = np.empty(len(links), np.float32)
        for part in chunks(len(links), 1, _CYCLES_A_PASS // len(self.bases.orders)):
            scores[part] = self.network(self.bases, links[part]).cpu().numpy()
        return scores

    paired_across_relations = paired

    @torch.no_grad()
    def best_path(self, head: int, relation: int, tail: int) -> tuple[Ints, Ints, float] | None:
        """Of the link's surest cycle: the path's entities, its steps, and the confidence."""
        bases, codes = self.bases, self.reading.codes
        cycles = bases.closed_by(np.array([[head, codes[relation], tail]]))
        logits = self.network.cycle_logits(bases, cycles)
        logits[beside(logits, cycles.lengths < 1)] = -torch.inf
        if (length := cycles.lengths[best := int(logits.argmax())]) < 1:
            return None
        entities, steps = [head], cycles.steps[best, :length]
        for edge in cycles.edges[best, :length]:
            ends = np.array([edge, bases.trees.parents[edge]]) % len(self.entities)
            entities.append(int(ends.sum()) - entities[-1])
        relations = (codes == steps[:, None] // 2).argmax(axis=1)
        return np.array(entities), 2 * relations + steps % 2, float(logits[best].sigmoid())
