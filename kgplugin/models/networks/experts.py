"""A mixture-of-experts feed-forward layer."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from kgplugin.arrays import Ints
from kgplugin.models.networks.network import rows_of

_CHOSEN = 2  # experts for each token
_PADDED_TO = 64
_BLOCKS_AN_EXPERT = 3  # on average. More pad less, but each has a copy of its expert's weights.


class Experts(nn.Module):
    """Each token passes through the two that its gate likes best, and costs the others nothing."""

    def __init__(self, dim: int, count: int) -> None:
        super().__init__()
        self.gate = nn.Linear(dim, count)
        self.weights = nn.Parameter(torch.randn(2 * count, dim, dim) * 0.5 * dim**-0.5)
        self.biases = nn.Parameter(torch.zeros(2 * count, dim))

    def forward(self, tokens: Tensor) -> Tensor:
        logits, chosen = self.gate(tokens).float().topk(_CHOSEN, dim=1)
        route = self.in_queues if tokens.is_cpu else self.in_blocks
        both = route(tokens, chosen.flatten()).unflatten(0, (-1, _CHOSEN))
        return torch.lerp(both[:, 1].float(), both[:, 0].float(), logits.softmax(dim=1)[:, :1])

    def in_queues(self, tokens: Tensor, experts: Tensor) -> Tensor:
        """The output for each of each token's choices."""
        owners, places, loads = _queued(experts.numpy())
        layers = list(zip(self.weights.unbind(), self.biases.unbind(), strict=True))
        outputs = [
            linear(linear(own, *layers[2 * expert]).relu_(), *layers[2 * expert + 1])
            for expert, own in enumerate(rows_of(tokens, owners // _CHOSEN).split(loads))
            if len(own)
        ]
        return rows_of(torch.cat(outputs), places)

    def in_blocks(self, tokens: Tensor, experts: Tensor) -> Tensor:
        """The same for a GPU, which would have to stop to tell the queues' lengths.

        Each queue is padded to whole blocks, and a bound on their number is known beforehand.
        """
        count, dim = self.gate.weight.shape
        size = max(1, -(-len(experts) // (_BLOCKS_AN_EXPERT * count)))
        blocks = torch.arange((_BLOCKS_AN_EXPERT + 1) * count, device=tokens.device)
        arrived = (blocks[:count, None] == experts).cumsum(dim=1)
        filled = (arrived[:, -1] + size - 1) // size
        ends = filled.cumsum(dim=0)
        places = (ends - filled)[experts] * size + arrived.gather(0, experts[None])[0] - 1
        owners = torch.searchsorted(ends, blocks, right=True).clamp(max=count - 1)

        def through(layer: int, inputs: Tensor) -> Tensor:
            own = (each.index_select(0, 2 * owners + layer) for each in (self.biases, self.weights))
            return torch.baddbmm(next(own)[:, None], inputs, next(own).mT)

        choices = tokens[:, None].expand(-1, _CHOSEN, -1).flatten(0, 1)
        queued = tokens.new_zeros(len(blocks) * size, dim).index_copy(0, places, choices)
        outputs = through(1, through(0, queued.view(-1, size, dim)).relu_())
        return outputs.flatten(0, 1).index_select(0, places)


def _queued(experts: Ints) -> tuple[Ints, Ints, list[int]]:
    """The choices in each expert's queue in turn; each choice's place there; and the lengths.

    Long queues are padded, since a CPU compiles a product afresh for each new size.
    """
    loads = np.bincount(experts)
    padded = np.where(loads > _PADDED_TO, -(-loads // _PADDED_TO) * _PADDED_TO, loads)
    order, places = np.argsort(experts, kind="stable"), np.empty_like(experts)
    gaps = padded - loads
    places[order] = np.arange(len(order)) + (gaps.cumsum() - gaps).repeat(loads)
    queues = np.zeros(padded.sum(), np.int64)
    queues[places] = np.arange(len(places))
    return queues, places, padded.tolist()
