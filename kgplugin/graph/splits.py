"""Training, validation and test links: the source's own, or ours by a hash of ids or by time.

In ours, a link stays on the side of its mirror image, and of its copies in twin relations.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kgplugin.arrays import Bools, Doubles, Ints, contains, distinct
from kgplugin.graph.dates import link_times
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.twins import kin_keys
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin_connectors.errors import UsageError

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


def _lots(graph: Snapshot, family: Ints) -> Doubles:
    """A number in [0, 1) for each link that depends on its ids alone, and not on its direction."""
    entities, links = _id_hashes(graph.entities), graph.links
    relations = _id_hashes(graph.relations)[family]
    mixed = entities[links[:, 0]] + entities[links[:, 2]] + relations[links[:, 1]]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53


def _needed(graph: Snapshot, lots: Doubles) -> Bools:
    """Marks one link of each entity and each relation, so that training meets them all."""
    heads, relations, tails = graph.links.T
    of_entity, of_relation = np.zeros(len(graph.entities)), np.zeros(len(graph.relations))
    for highest, codes in ((of_entity, heads), (of_entity, tails), (of_relation, relations)):
        np.maximum.at(highest, codes, lots)
    highest_lots = distinct(np.append(of_entity, of_relation).view(np.int64))
    return contains(highest_lots, lots.view(np.int64))


def _usual_share(links: int) -> float:
    return 0.1 if links < 20_000 else 0.05 if links < 1_000_000 else 0.01


def split(
    graph: Snapshot, share: float | None = None, focus: Sequence[int] = (), by: str | None = None
) -> Splits:
    """Each side gets `share` of the links. By default, a `focus` relation goes by its own size."""
    links, valid, test = graph.links, graph.given_split("valid"), graph.given_split("test")
    given = [valid[~graph.adjacency.holds(valid)] if len(valid) else valid, test]
    if (by and any(map(len, given))) or (share and all(map(len, given))):
        raise UsageError(
            "The source has its own splits, so --holdout and --split-by do not apply. Leave "
            "them out, or sync the train file alone."
        )
    if all(map(len, given)) or len(links) < _FEWEST_LINKS:
        return Splits(links, *given)
    family = graph.twins.families(len(graph.relations))
    if by:
        return _by_time(graph, family, by, share)
    shares = np.full(len(family), share or _usual_share(len(links)))
    for relation in () if share else focus:
        shares[family == family[relation]] = _usual_share(int((links[:, 1] == relation).sum()))
    lots = _lots(graph, family)
    spare = ~_needed(graph, lots)
    if spare.sum() < 2:  # a matching or a star: whatever is held out takes an entity with it
        spare[:] = True
    # The two sets are drawn from different ranges, so a change of share swaps no link.
    parts, kept = [], np.ones(len(links), dtype=bool)
    for part, start in zip(given, (0.5, 0.0), strict=True):
        offsets = np.where(spare & kept, (lots - start) % 1, np.inf)
        held = offsets <= np.maximum(shares[links[:, 1]], offsets.min())
        held &= spare & kept & (len(part) == 0)
        parts.append(part if len(part) else links[held])
        kept &= ~held
    return Splits(links[kept], *parts) if kept.any() else Splits(links, *given)


def _by_time(graph: Snapshot, family: Ints, name: str, share: float | None) -> Splits:
    """The newest links test, and those before them validate. Links of one time stay together."""
    links = graph.links
    _, kin = np.unique(kin_keys(links, family, len(graph.entities)), return_inverse=True)
    earliest = np.full(len(links), np.inf)
    np.minimum.at(earliest, kin, link_times(graph, name))
    times = earliest[kin]
    dated = np.sort(times[np.isfinite(times)])
    if len(np.unique(dated)) < 3:
        raise UsageError(
            f"A split by time needs links of three different times, and {name!r} gives fewer. "
            "Choose another property, or leave out --split-by."
        )
    count, starts = max(1, round(len(dated) * (share or _usual_share(len(dated))))), []
    for sides_before in (2, 1):
        starts.append(max(dated[-min(count, len(dated))], np.unique(dated)[sides_before]))
        dated = dated[dated < starts[-1]]
    sides = np.searchsorted(starts[::-1], times, side="right")
    return Splits(*(links[sides == side] for side in range(3)))
