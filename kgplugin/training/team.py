"""Processes that train one model. Entity n is row n // size of the process of rank n % size."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from kgplugin.arrays import Ints, chunks, distinct
from kgplugin.models.scorers.asking import taken
from kgplugin.models.scorers.vectors import beside, sent
from kgplugin.training.placement import Placement, Touched
from kgplugin_connectors.errors import Error

_ON_THE_WIRE = torch.bfloat16  # a step's rows and gradients; the tables keep every digit
_SHORT_ORDER = 64  # bytes; a longer one takes a second message


class LostRankError(Error):
    def __init__(self, cause: Exception | None = None) -> None:
        seen = f" ({str(cause).strip().splitlines()[0][:300]})" if str(cause or "").strip() else ""
        super().__init__(
            f"Another rank has failed, or cannot be reached{seen}. See its log. To go on from the "
            "last checkpoint, start again with --resume, on any number of ranks."
        )


@dataclass(frozen=True)
class _Route:
    entities: Ints
    own: Ints  # the places of those that this process holds
    remote: Ints  # and of the others, by owner
    sent: list[int]  # to each rank
    received: list[int]
    rows: Ints  # of this process's table, which the others have named


@dataclass
class Team(Placement):
    """Every rank must call the same methods in the same order. Rank 0 leads."""

    work: Any = None  # process groups
    orders: Any = None
    scratch: Path | None = None  # where the leader puts whole tables
    cores: Sequence[int] = ()  # its own, while it works with the others
    _last: _Route | None = None

    def _together(self, collective: Callable[..., Any], *arguments: Any, group: Any = None) -> None:
        try:
            collective(*arguments, group=group or self.work)
        except RuntimeError as error:
            raise LostRankError(error) from error

    def _swapped(self, rows: Tensor, giving: list[int], getting: list[int]) -> Tensor:
        got = rows.new_empty(sum(getting), *rows.shape[1:])
        self._together(dist.all_to_all_single, got, rows, getting, giving)
        return got

    def _route(self, entities: Ints) -> _Route:
        if self._last is None or self._last.entities is not entities:
            rows, owners = np.divmod(entities, self.size)
            own, remote = np.flatnonzero(owners == self.rank), np.flatnonzero(owners != self.rank)
            remote = remote[np.argsort(owners[remote].astype(np.int16), kind="stable")]
            counts = torch.from_numpy(np.bincount(owners[remote], minlength=self.size))
            each = [1] * self.size
            sizes = counts.tolist(), self._swapped(counts, each, each).tolist()
            named = self._swapped(torch.from_numpy(rows[remote]), *sizes)
            self._last = _Route(entities, own, remote, *sizes, named.numpy())
        return self._last

    def fetch(self, table: Tensor, entities: Ints) -> Tensor:
        route = self._route(entities)
        given = super().fetch(table, route.rows).to(_ON_THE_WIRE)
        got = self._swapped(given, route.received, route.sent)
        rows = super().fetch(table, entities // self.size)  # right for this process's own
        return rows.index_copy_(0, beside(rows, route.remote), got.float())

    def lookup(self, table: Tensor, needed: Sequence[Ints]) -> Callable[[Ints], Tensor]:
        """All at once, since the ranks' steps may have different parts."""
        entities = distinct(np.concatenate(needed))
        rows = self.fetch(table, entities)
        return lambda part: taken(rows, entities.searchsorted(part))

    def delivered(self, table: Tensor, touched: Touched) -> Touched:
        entities, gradients, first_uses = touched
        route, uses = self._route(entities), np.zeros(len(entities), np.float32)
        uses[: len(first_uses)] = first_uses
        counts, got = (
            self._swapped(part, route.sent, route.received)
            for part in (
                torch.from_numpy(uses[route.remote]),
                taken(gradients, route.remote).to(_ON_THE_WIRE),
            )
        )
        both = gradients.new_empty(len(route.own) + len(got), gradients.shape[1])
        torch.index_select(gradients, 0, beside(both, route.own), out=both[: len(route.own)])
        both[len(route.own) :] = got
        rows = np.append(entities[route.own] // self.size, route.rows)
        return rows, beside(table, both), np.append(uses[route.own], counts)

    def pooled(self, table: Tensor, touched: Touched) -> Touched:
        rows, gradients, uses = touched
        whole = torch.zeros_like(table).index_add_(0, beside(table, rows), gradients)
        counts = np.bincount(rows[: len(uses)], uses, len(table))
        for part in (whole, torch.from_numpy(counts)):
            self._together(dist.all_reduce, part)
        return np.arange(len(table)), whole, counts

    def summed(self, gradients: Sequence[Tensor | None]) -> None:
        if present := [gradient for gradient in gradients if gradient is not None]:
            self._together(dist.all_reduce, whole := torch.cat([g.flatten() for g in present]))
            for own, part in zip(present, whole.split([g.numel() for g in present]), strict=True):
                own.copy_(part.view_as(own))

    def leaders(self, tensor: Tensor) -> Tensor:
        """Overwrites it with the leader's."""
        self._together(dist.broadcast, hosted := tensor.detach().cpu().contiguous(), 0)
        return tensor.detach().copy_(hosted)

    def told(self, order: Any = None) -> Any:
        """The leader's order. It travels as JSON, so that no rank unpickles anything."""
        text = json.dumps(order).encode()
        first = self._leaders_bytes(len(text).to_bytes(8, "little") + text, 8 + _SHORT_ORDER)
        length = int.from_bytes(first[:8], "little")
        is_short = length <= _SHORT_ORDER
        return json.loads(first[8:][:length] if is_short else self._leaders_bytes(text, length))

    def _leaders_bytes(self, own: bytes, length: int) -> bytes:
        content = bytearray(own[:length].ljust(length))
        self._together(
            dist.broadcast, torch.frombuffer(content, dtype=torch.uint8), 0, group=self.orders
        )
        return bytes(content)

    def gathered(self, table: Tensor, entities: int) -> Tensor:
        """The leader gets the whole table, mapped from a file, so it need not fit in memory."""
        if self.rank:
            for part in chunks(len(table), table.shape[1] * self.size):
                self._together(dist.gather, table[part].cpu(), None, 0)
            return table
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            for part in chunks(len(table), table.shape[1] * self.size):
                shards = [torch.empty(table[part].shape) for _ in range(self.size)]
                self._together(dist.gather, table[part].cpu(), shards, 0)
                file.write(torch.stack(shards, dim=1).numpy().data)
            file.flush()
            return torch.from_numpy(
                np.memmap(file, np.float32, "r+", 0, (entities, table.shape[1]))
            )

    def scatter(self, whole: Tensor, table: Tensor) -> None:
        """Fills each rank's table from the leader's whole one."""
        for part in chunks(len(table), table.shape[1] * self.size):
            shards, own = None, torch.empty(table[part].shape)
            if not self.rank:
                rows = whole[part.start * self.size : part.stop * self.size]
                padded = torch.cat([rows, rows.new_zeros(-len(rows) % self.size, rows.shape[1])])
                shards = [padded[rank :: self.size].contiguous() for rank in range(self.size)]
            self._together(dist.scatter, own, shards, 0)
            table[part] = sent(own, table.device)
