"""Samples training queries as they are needed, after SMORE (Ren et al., 2022).

A query is grounded by walking back from an answer. To find its true answers among a batch's shared
negatives, those walk one link back, the anchors walk forward for the rest, and the two meet.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kgplugin.algebra.shapes import Shape
from kgplugin.algebra.trees import Tree
from kgplugin.arrays import Bools, Codes, Ints, run_starts
from kgplugin.compiled import compiled
from kgplugin.graph.arcs import Arcs

_MOST_REACHED = 256  # entities that a forward walk keeps, so a true answer can pass as a negative
_TRIES, _REDRAWS = 16, 4
_helper = compiled(_nrt=False)  # counting references to the graph's arrays took half the time


class Groups(NamedTuple):
    """A group is an entity with one of its directed relations; its members are the answers."""

    firsts: Ints  # where each entity's groups start
    directed: Codes
    starts: Ints  # where each group's members start
    members: Codes  # sorted
    returning: Codes  # for each member, its own group that leads back


@dataclass(frozen=True)
class Drawn:
    shape: Shape
    anchors: Ints  # [queries, chains]
    steps: Ints  # [queries, chains, longest + 1]; the last of the first chain leads on
    answers: Ints

    @property
    def tree(self) -> Tree:
        chains = [
            (self.anchors[:, chain], self.steps[:, chain, :length].T)
            for chain, length in enumerate(self.shape.lengths)
        ]
        return self.shape.tree(chains, self.steps[:, 0, -1])


class OnlineSampler:
    """For the shapes without a union. One thread at a time."""

    def __init__(self, arcs: Arcs) -> None:
        self.arcs, self._linked = arcs, np.flatnonzero(arcs.degrees)
        firsts, directed, sizes = arcs.roles
        self._slots = np.full(len(directed), -1, np.int32)
        self._hints = np.zeros(arcs.entities, np.uint64)
        self._groups = Groups(
            firsts,
            directed.astype(np.int32),
            np.append(0, sizes.cumsum()),
            arcs.targets.astype(np.int32),
            self._returning(),
        )

    def _returning(self) -> Codes:
        arcs = self.arcs
        groups = run_starts(arcs.sources * (2 * arcs.relations) + arcs.directed).cumsum() - 1
        ways = 2 * arcs.origins + arcs.directed % 2
        by_way = np.empty(ways.max() + 2, np.int32)
        by_way[ways] = groups
        returning: Codes = by_way[ways ^ 1]
        return returning

    @cached_property
    def _askers(self) -> tuple[Ints, Ints]:
        """Where each directed relation's entities start, and those."""
        firsts, directed, _ = self.arcs.roles
        order = np.argsort(directed, kind="stable")
        owners = np.arange(self.arcs.entities).repeat(np.diff(firsts))
        return directed[order].searchsorted(np.arange(2 * self.arcs.relations + 1)), owners[order]

    def draw(self, shape: Shape, count: int, rng: np.random.Generator) -> Drawn:
        """Up to `count` queries, each with one true answer. A graph may not have the shape."""
        found = _ground(self._groups, *_coded(shape), self._linked, count, int(rng.integers(2**32)))
        return Drawn(shape, *found)

    def shuffled(self, drawn: Drawn, rng: np.random.Generator) -> Drawn:
        """With other first anchors of the same relations, so that many have no answer."""
        (starts, askers), directed, anchors = (
            self._askers,
            drawn.steps[:, 0, 0],
            drawn.anchors.copy(),
        )
        anchors[:, 0] = askers[rng.integers(starts[directed], starts[directed + 1])]
        return Drawn(drawn.shape, anchors, drawn.steps, drawn.answers[:0])

    def true_among(self, drawn: Drawn, candidates: Ints) -> Bools:
        """[queries, candidates]"""
        asked = *_coded(drawn.shape), drawn.anchors, drawn.steps
        words = _meet(self._groups, self._slots, self._hints, *asked, candidates)
        bits = np.unpackbits(words.view(np.uint8), axis=1, count=len(candidates), bitorder="little")
        return bits.view(bool)


def _coded(shape: Shape) -> tuple[Ints, bool, int]:
    return np.array(shape.lengths), shape.leads_on, -1 if shape.negated is None else shape.negated


@_helper
def _group(graph: Groups, entity: int, directed: int) -> int:
    low, high = graph.firsts[entity], graph.firsts[entity + 1]
    while high - low > 1:
        middle = (low + high) // 2
        is_below = graph.directed[middle] <= directed
        low, high = middle if is_below else low, high if is_below else middle
    group: int = low if low < high and graph.directed[low] == directed else -1
    return group


@_helper
def _below(count: int) -> int:
    return int(np.random.random() * count)


@_helper
def _arc(graph: Groups, group: int) -> int:
    arc: int = graph.starts[group] + _below(graph.starts[group + 1] - graph.starts[group])
    return arc


@_helper
def _back(graph: Groups, entity: int, steps: Ints, after: int, by: int) -> int:
    """Fills in the steps from the anchor that it returns, or -1. None undoes the one before.

    It sets out `by` a group of the entity's, unless that is -1.
    """
    for place in range(len(steps) - 1, -1, -1):
        first, count = graph.firsts[entity], graph.firsts[entity + 1] - graph.firsts[entity]
        group = by if by >= 0 and place == len(steps) - 1 else first + _below(count)
        if graph.directed[group] == after:
            if count == 1:
                return -1
            group = first + (group - first + 1 + _below(count - 1)) % count
        steps[place] = after = graph.directed[group] ^ 1
        entity = graph.members[_arc(graph, group)]
    return entity


@_helper
def _forward(graph: Groups, entity: int, steps: Ints) -> int:
    """Where a random walk ends, or -1."""
    for step in steps:
        group = _group(graph, entity, step)
        if group < 0:
            return -1
        entity = graph.members[_arc(graph, group)]
    return entity


@_helper
def _has(members: Codes, entity: int) -> bool:
    return bool(members[min(int(np.searchsorted(members, entity)), len(members) - 1)] == entity)


@_helper
def _reaches(graph: Groups, entity: int, steps: Ints, target: int) -> bool:
    """Exactly, for one step or two."""
    group = _group(graph, entity, steps[0])
    if group < 0:
        return False
    ahead = graph.members[graph.starts[group] : graph.starts[group + 1]]
    if len(steps) == 1:
        return _has(ahead, target)
    group = _group(graph, target, steps[1] ^ 1)
    if group < 0:
        return False
    behind = graph.members[graph.starts[group] : graph.starts[group + 1]]
    few, many = (ahead, behind) if len(ahead) < len(behind) else (behind, ahead)
    for middle in few:  # noqa: SIM110
        if _has(many, middle):
            return True
    return False


@_helper
def _meets(
    graph: Groups, lengths: Ints, negated: int, anchors: Ints, steps: Ints, met: int, but: int
) -> bool:
    """Whether an entity meets every chain, `but` one that is known to lead to it."""
    for chain, length in enumerate(lengths):
        if chain != but and (
            _reaches(graph, anchors[chain], steps[chain, :length], met) == (chain == negated)
        ):
            return False
    return True


@compiled()
def _ground(
    graph: Groups, lengths: Ints, leads_on: bool, negated: int, linked: Ints, count: int, seed: int
) -> tuple[Ints, Ints, Ints]:
    np.random.seed(seed)
    anchors, answers = np.empty((count, len(lengths)), np.int64), np.empty(count, np.int64)
    steps, size, lead = np.zeros((count, len(lengths), 4), np.int64), 0, int(negated == 0)
    for _ in range(_TRIES * count):
        own, ways = anchors[size], steps[size]
        # The answers of a chain, drawn evenly, would nearly all be to broad questions such as who
        # is an actor. So half come from questions drawn evenly. An intersection narrows by itself.
        group, arc = _below(len(graph.directed)), _below(len(graph.members))
        arc = _arc(graph, group) if _below(2) else arc
        answer, by = graph.members[arc], graph.returning[arc]
        if lengths.sum() > 1 and _below(4 * len(lengths)) > (len(lengths) == 1):
            answer, by = linked[_below(len(linked))], -1
        met = _back(graph, answer, ways[0, 3:], -1, by) if leads_on else answer
        sound = True
        for chain, length in enumerate(lengths):
            start = met
            if chain == negated:  # it must rule out a rival of the answer, to teach anything
                start = _forward(graph, own[0], ways[0, : lengths[0]]) if chain else met
            if sound and start >= 0:
                after = ways[0, 3] if leads_on else -1
                out = by if chain == lead and not leads_on else -1
                own[chain] = _back(graph, start, ways[chain, :length], after, out)
            sound = sound and start >= 0 and own[chain] >= 0
            for other in range(chain):
                sound = sound and (own[other] != own[chain] or ways[other, 0] != ways[chain, 0])
        if not sound:
            continue
        # The walk back favours answers with few links. One forward does not.
        sound = negated < 0
        for _ in range(_REDRAWS):
            other = end = _forward(graph, own[lead], ways[lead, : lengths[lead]])
            if other >= 0 and _meets(graph, lengths, negated, own, ways, other, lead):
                end = _forward(graph, other, ways[0, 3:]) if leads_on else other
                if end >= 0:
                    answer, sound = end, True
                    break
        if sound or _meets(graph, lengths, negated, own, ways, met, lead):
            answers[size], size = answer, size + 1
            if size == count:
                break
    return anchors[:size], steps[:size], answers[:size]


@_helper
def _walk(graph: Groups, anchor: int, steps: Ints, room: Codes) -> int:
    """Counts the entities at the end, maybe repeated, that fit in row len(steps) % 2 of `room`."""
    room[0, 0], size = anchor, 1
    for turn, step in enumerate(steps):
        now, then, end = room[turn % 2], room[1 - turn % 2], 0
        for place in range(size):
            if end == len(then):
                break
            group = _group(graph, now[place], step)
            if group >= 0:
                ahead = graph.members[graph.starts[group] : graph.starts[group + 1]]
                free, count = then[end:], min(len(ahead), len(then) - end)
                for member in range(count):
                    free[member] = ahead[member]
                end += count
        size = end
    return size


@_helper
def _hint(graph: Groups, hints: Any, candidates: Ints, is_on: bool) -> None:
    """Gives each neighbour of a candidate a bit for the relation that leads there, modulo 64."""
    for entity in candidates:
        for group in range(graph.firsts[entity], graph.firsts[entity + 1]):
            bit = np.uint64(1) << np.uint64((graph.directed[group] ^ 1) % 64)
            for arc in range(graph.starts[group], graph.starts[group + 1]):
                hints[graph.members[arc]] = (
                    hints[graph.members[arc]] | bit if is_on else np.uint64(0)
                )


@_helper
def _keep_hinted(entities: Codes, hints: Any, directed: int) -> int:
    """Moves to the front the few that may lead to a candidate, and counts them."""
    size, shift = 0, np.uint64(directed % 64)
    for entity in entities:
        entities[size] = entity
        size += np.int64((hints[entity] >> shift) & np.uint64(1)).item()
    return size


@compiled()
def _meet(
    graph: Groups,
    slots: Codes,
    hints: Any,
    lengths: Ints,
    leads_on: bool,
    negated: int,
    anchors: Ints,
    steps: Ints,
    candidates: Ints,
) -> Any:
    """A bit for each query and candidate. Before and after, `slots` are -1 and `hints` 0."""
    goes_far = leads_on or lengths.max() > 1
    if goes_far:
        _hint(graph, hints, candidates, True)
    words, one = (len(candidates) + 63) // 64, np.uint64(1)
    wanted, size = np.empty(1024, np.int32), 0
    # Forward: which groups hold each chain's answers. Only those get a row of bits.
    rows, room = np.empty(1024, np.int32), np.empty((2, _MOST_REACHED), np.int32)
    chains = 1 if leads_on else len(lengths)
    ends, used = np.zeros(len(anchors) * chains + 1, np.int64), 0
    for query, (own, ways) in enumerate(zip(anchors, steps)):  # noqa: B905
        for chain in range(chains):
            if used + _MOST_REACHED > len(rows):
                rows, wanted = np.append(rows, rows), np.append(wanted, wanted)
            last = ways[0, 3] if leads_on else ways[chain, lengths[chain] - 1]
            way = ways[chain, : lengths[chain] - 1 + leads_on]
            reached = room[len(way) % 2, : _walk(graph, own[chain], way, room)]
            for entity in reached[: _keep_hinted(reached, hints, last) if goes_far else 1]:
                group = _group(graph, entity, last)
                if group < 0 or (
                    leads_on and not _meets(graph, lengths, negated, own, ways, entity, 0)
                ):
                    continue
                if slots[group] < 0:
                    slots[group], wanted[size], size = size, group, size + 1
                rows[used], used = slots[group], used + 1
            ends[query * chains + chain + 1] = used
    # Backward: each candidate marks the groups that it is a member of.
    bits = np.zeros((size, words), np.uint64)
    for place, entity in enumerate(candidates):
        first, end = graph.starts[graph.firsts[entity]], graph.starts[graph.firsts[entity + 1]]
        for group in graph.returning[first:end]:
            if slots[group] >= 0:
                bits[slots[group], place // 64] |= one << np.uint64(place % 64)
    slots[wanted[:size]] = -1
    if goes_far:
        _hint(graph, hints, candidates, False)
    found = ~np.zeros((len(anchors), words), np.uint64)
    for part in range(len(ends) - 1):
        for word in range(words):
            met = np.uint64(0)
            for row in rows[ends[part] : ends[part + 1]]:
                met |= bits[row, word]
            inverts = part % chains == negated and not leads_on
            found[part // chains, word] &= ~met if inverts else met
    return found
