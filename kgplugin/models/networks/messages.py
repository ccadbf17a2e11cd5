"""Message passing: the one function that every graph network goes through."""

import os
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.graph.dgl_graph import import_dgl
from kgplugin.models.scorers.vectors import sent
from kgplugin_connectors.errors import UsageError

BACKEND = "KGPLUGIN_MESSAGES"
_MOST_VALUES = 1 << 26  # where a route holds a row for each edge, more edges go in parts


@dataclass(frozen=True)
class Edges:
    """Edges from the rows of one table of nodes to the `size` rows of another."""

    sources: Ints
    targets: Ints
    kinds: Ints
    scales: Floats
    size: int
    lasting: bool = True  # DGL's indexes cost more than one pass over the edges saves
    _made: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def part(self, rows: slice, size: int) -> "Edges":
        ends = self.sources[rows], self.targets[rows]
        return Edges(*ends, self.kinds[rows], self.scales[rows], size, self.lasting)

    def on(self, device: torch.device) -> list[Tensor]:
        if device not in self._made:
            columns = self.sources, self.targets, self.kinds, self.scales
            self._made[device] = [sent(column, device) for column in columns]
        tensors: list[Tensor] = self._made[device]
        return tensors

    def in_dgl(self, nodes: int, device: torch.device) -> tuple[Any, Tensor]:
        """Graphs from sources to groups and from groups to targets, and each group's kind.

        A group has the edges of one kind into one target, so DGL needs no vector for each edge.
        """
        if (nodes, device) not in self._made:
            span = int(self.kinds.max()) + 1
            keys, groups = np.unique(self.targets * span + self.kinds, return_inverse=True)
            columns = self.sources, groups, np.arange(len(keys)), *np.divmod(keys, span)
            *ends, kinds = (sent(column, device) for column in columns)
            graphs = [
                import_dgl().heterograph({("u", "to", "v"): pair}, {"u": starts, "v": stops})
                for pair, starts, stops in (
                    (tuple(ends[:2]), nodes, len(keys)),
                    (tuple(ends[2:]), len(keys), self.size),
                )
            ]
            self._made[nodes, device] = graphs, kinds
        made: tuple[Any, Tensor] = self._made[nodes, device]
        return made


def pass_messages(edges: Edges, nodes: Tensor, kinds: Tensor) -> Tensor:
    """Each target's sum, over its edges, of scale * nodes[source] * kinds[kind]."""
    nodes, kinds = nodes.float(), kinds.float()
    by_dgl = len(edges.kinds) and uses_dgl(nodes.device, edges.lasting)
    if nodes.is_cpu and not by_dgl:
        fused: Tensor = _Fused.apply(nodes.contiguous(), kinds.contiguous(), edges)
        return fused
    route, most = _by_dgl if by_dgl else by_indexing, _MOST_VALUES // nodes.shape[1]
    if len(edges.kinds) <= most:
        return route(edges, nodes, kinds)
    parts = (edges.part(slice(n, n + most), edges.size) for n in range(0, len(edges.kinds), most))
    return sum((route(part, nodes, kinds) for part in parts), nodes.new_zeros(()))


def uses_dgl(device: torch.device, lasting: bool) -> bool:
    wanted = os.environ.get(BACKEND, "")
    if wanted not in ("", "dgl", "torch"):
        raise UsageError(f"{BACKEND} is {wanted!r}. Set it to dgl or torch, or unset it.")
    if wanted == "dgl":
        import_dgl()
    return (wanted == "dgl" or (lasting and not wanted)) and _dgl_supports(device)


@cache
def _dgl_supports(device: torch.device) -> bool:
    try:
        dgl = import_dgl()
    except UsageError:
        return False
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:  # a build for the CPU alone
        return False
    return True


def _by_dgl(edges: Edges, nodes: Tensor, kinds: Tensor) -> Tensor:
    (gathering, spreading), rows = edges.in_dgl(len(nodes), nodes.device)
    operations, scales = import_dgl().ops, edges.on(nodes.device)[3]
    groups = operations.u_mul_e_sum(gathering, nodes, scales[:, None])
    summed: Tensor = operations.copy_u_sum(spreading, groups * kinds.index_select(0, rows))
    return summed


def by_indexing(edges: Edges, nodes: Tensor, kinds: Tensor) -> Tensor:
    sources, targets, rows, scales = edges.on(nodes.device)
    messages = nodes.index_select(0, sources) * kinds.index_select(0, rows) * scales[:, None]
    return nodes.new_zeros(edges.size, nodes.shape[1]).index_add_(0, targets, messages)


class _Fused(torch.autograd.Function):
    """`by_indexing`, without a row for each edge."""

    @staticmethod
    def forward(context: Any, nodes: Tensor, kinds: Tensor, edges: Edges) -> Tensor:
        context.save_for_backward(nodes, kinds)
        context.edges, summed = edges, nodes.new_zeros(edges.size, nodes.shape[1])
        arrays = (tensor.detach().numpy() for tensor in (nodes, kinds, summed))
        _add_products(edges.sources, edges.kinds, edges.targets, edges.scales, *arrays)
        return summed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        edges, to_summed = context.edges, gradients[0].contiguous().numpy()
        nodes, kinds = (tensor.detach().numpy() for tensor in context.saved_tensors)
        to_nodes, to_kinds, scales = np.zeros_like(nodes), np.zeros_like(kinds), edges.scales
        _add_products(edges.targets, edges.kinds, edges.sources, scales, to_summed, kinds, to_nodes)
        if context.needs_input_grad[1]:
            rows = edges.targets, edges.sources, edges.kinds
            _add_products(*rows, scales, to_summed, nodes, to_kinds)
        return torch.from_numpy(to_nodes), torch.from_numpy(to_kinds), None


@compiled()
def _add_products(
    lefts: Ints, rights: Ints, rows: Ints, scales: Floats, left: Floats, right: Floats, sums: Floats
) -> None:
    for edge in range(len(rows)):
        one, other, row = np.uint64(lefts[edge]), np.uint64(rights[edge]), np.uint64(rows[edge])
        scale = scales[edge]
        for column in range(np.uint64(sums.shape[1])):
            sums[row, column] += scale * left[one, column] * right[other, column]
