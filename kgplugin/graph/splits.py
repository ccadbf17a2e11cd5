"""Training, validation and test links: the source's own, or ours by hashing the links' ids."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kgplugin.arrays import Bools, Doubles, Ints
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.vocabulary import Vocabulary

_FEWEST_LINKS = 5  # with fewer, nothing can be spared


@dataclass(frozen=True)
class Splits:
    """`valid` and `test` may hold -1 for an entity or relation that the graph lacks."""

    train: Ints
    valid: Ints
    test: Ints


def _id_hashes(vocabulary: Vocabulary) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in vocabulary.all)
    return np.frombuffer(b"".join(digests), "<u8")


def _lots(graph: Snapshot) -> Doubles:
    """A number in [0, 1) for each link that depends on its ids alone, and not on its direction."""
    entities, links = _id_hashes(graph.entities), graph.links
    mixed = entities[links[:, 0]] + entities[links[:, 2]] + _id_hashes(graph.relations)[links[:, 1]]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53


def _needed(graph: Snapshot, lots: Doubles) -> Bools:
    """Marks one link of each entity and each relation, so that training meets them all."""
    heads, relations, tails = graph.links.T
    of_entity, of_relation = np.zeros(len(graph.entities)), np.zeros(len(graph.relations))
    for highest, codes in ((of_entity, heads), (of_entity, tails), (of_relation, relations)):
        np.maximum.at(highest, codes, lots)
    needed: Bools = (lots == of_entity[heads]) | (lots == of_entity[tails])
    needed |= lots == of_relation[relations]
    return needed


def split(graph: Snapshot) -> Splits:
    links, valid, test = graph.links, graph.given_split("valid"), graph.given_split("test")
    given = [valid[~graph.adjacency.holds(valid)], test]
    if all(map(len, given)) or len(links) < _FEWEST_LINKS:
        return Splits(links, *given)
    lots = _lots(graph)
    share = 0.1 if len(links) < 20_000 else 0.05 if len(links) < 1_000_000 else 0.01
    spare = ~_needed(graph, lots)
    if spare.sum() < 2:  # a matching or a star: whatever is held out takes an entity with it
        spare[:] = True
    # The two sets are drawn from different ranges, so a change of share swaps no link.
    parts, kept = [], np.ones(len(links), dtype=bool)
    for part, start in zip(given, (0.5, 0.0), strict=True):
        offsets = np.where(spare & kept, (lots - start) % 1, np.inf)
        held = spare & kept & (offsets <= max(share, offsets.min())) & (len(part) == 0)
        parts.append(part if len(part) else links[held])
        kept &= ~held
    return Splits(links[kept], *parts) if kept.any() else Splits(links, *given)
