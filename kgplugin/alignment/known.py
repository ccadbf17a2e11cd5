"""The pairs that are known: from the user's table, and from the sources' same-as links."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import combinations, dropwhile
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kgplugin.alignment.evidence import Sides
from kgplugin.arrays import Bools, Ints
from kgplugin.graph.names import Names, local_name
from kgplugin.graph.snapshot import Snapshot
from kgplugin_connectors.errors import UnknownNameError, UsageError
from kgplugin_connectors.files import user_path
from kgplugin_connectors.tables.cells import read_cells

_PROBED_ROWS, _MOST_COLUMNS = 200, 12
PREFIX_THE_IDS = (
    "An id means the same entity on both sides. If the two number their entities alike, give one "
    "side's ids a prefix."
)


def same_as_links(graph: Snapshot) -> Bools:
    """Marks them among the graph's links."""
    spelt = (local_name(id_).replace("_", "").lower() for id_ in graph.relations.all)
    marked: Bools = np.array([name == "sameas" for name in spelt], bool)[graph.links[:, 1]]
    return marked


def described(graph: Snapshot) -> Bools:
    """The entities of which a source says more than that they are the same as another."""
    ends = graph.links[~same_as_links(graph)][:, ::2].ravel()
    told = [ends, *(graph.tables[table]["entity"] for table in ("literals", "memberships"))]
    return np.bincount(np.concatenate(told), minlength=len(graph.entities)) > 0


def known_pairs(sides: Sides, given: Any) -> tuple[Ints, list[str]]:
    """As rows of left and right, with notes on what was left out."""
    stated, notes = _stated(sides)
    listed, more = _listed(sides, given) if given is not None else (stated[:0], [])
    pairs = np.unique(np.concatenate([stated, listed]), axis=0)
    ends, counts = np.unique(pairs, return_counts=True)
    if (counts > 1).any():
        raise UsageError(
            f"{sides.graph.entities[ends[counts.argmax()]]} is in {counts.max()} known pairs, but "
            "an entity can match only one. Keep one of them."
        )
    return pairs, notes + more


def _stated(sides: Sides) -> tuple[Ints, list[str]]:
    """Two entities are also the same if both are the same as a third."""
    graph = sides.graph
    heads, _, tails = graph.links[same_as_links(graph)].T
    joined = sparse.csr_array((np.ones(len(heads)), (heads, tails)), (sides.size, sides.size))
    count, groups = connected_components(joined, directed=False)
    members, sizes = np.empty((count, 2), np.int64), np.empty((count, 2), np.int64)
    for column, side in enumerate((sides.left, sides.right)):
        members[groups[side], column] = np.flatnonzero(side)
        sizes[:, column] = np.bincount(groups[side], minlength=count)
    crowded = members[sizes.prod(axis=1) > 1]
    notes = [
        f"Left out {len(crowded):,} groups of same-as links that have several entities on one "
        f"side, such as that of {graph.entities[entity]}."
        for entity in crowded[:1, 0]
    ]
    return members[sizes.prod(axis=1) == 1], notes


def _rows(given: Any) -> list[list[str]]:
    if isinstance(given, str | os.PathLike):
        return read_cells(user_path(given))
    rows = given.to_numpy() if hasattr(given, "iloc") else given
    rows = list(rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) > 1 for row in rows):
        raise UsageError("Give the known pairs as a file, or as a list of (left, right).")
    return [[*map(str, row)] for row in rows]


def _listed(sides: Sides, given: Any) -> tuple[Ints, list[str]]:
    """From the two columns that name the most pairs. A name counts within its own side."""
    graph, by_name = sides.graph, defaultdict[str, set[int]](set)
    texts, codes = Names(graph).aliases("entities")
    for name, code in zip(texts.to_pylist(), codes.tolist(), strict=True):
        by_name[name].add(code)
    by_name |= {id_: {code} for code, id_ in enumerate(graph.entities.all)}

    def named(cell: str) -> set[int]:
        return by_name.get(cell) or by_name.get(cell.removeprefix("<").removesuffix(">"), set())

    def meant(row: list[str], columns: tuple[int, int]) -> tuple[int, int] | str:
        one, other = (named(row[n]) if n < len(row) else set() for n in columns)
        for lefts, rights in ((one, other), (other, one)):
            found = [(a, b) for a in lefts if sides.left[a] for b in rights if sides.right[b]]
            if found:
                return found[0] if len(found) == 1 else "a name is that of several entities"
        if not (one and other):
            return "one end is no entity"
        if any(sides.common[code] for code in one | other):
            return "it is known already" if one == other else "an id is on both sides"
        return "its ends are not on opposite sides"

    rows = _rows(given)
    shown, rows = rows[:1], list(dropwhile(lambda row: not any(map(named, row)), rows))  # titles
    width, probed = max(map(len, rows), default=0), rows[:_PROBED_ROWS]
    columns = max(
        combinations(range(max(2, min(width, _MOST_COLUMNS))), 2),
        key=lambda two: sum(not isinstance(meant(row, two), str) for row in probed),
    )
    found = [meant(row, columns) for row in rows]
    faults = Counter(fault for fault in found if isinstance(fault, str))
    examples = {fault: f"{rows[found.index(fault)]!r:.200}" for fault in faults}
    if "an id is on both sides" in faults:
        raise UsageError(
            f"The pair {examples['an id is on both sides']} has an id that both sides have. "
            + PREFIX_THE_IDS
        )
    del faults["it is known already"]
    if faults.total() == len(rows):
        example = f"The first row is {shown[0]!r:.200}." if shown else "There is none."
        raise UnknownNameError(
            f"No known pair names two entities, one on each side. {example} Give their ids or "
            "names in two columns."
        )
    notes = [
        f"Left out {count:,} of the pairs, such as {examples[fault]}, since {fault}."
        for fault, count in faults.items()
    ]
    return np.array([p for p in found if not isinstance(p, str)], np.int64).reshape(-1, 2), notes
