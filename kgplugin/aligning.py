"""The steps behind `align`: read the two sides, match them, and list or write the pairs."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.alignment.evidence import Sides
from kgplugin.alignment.matching import FEWEST_PAIRS, align
from kgplugin.arrays import Bools, Ints
from kgplugin.graph.builder import pull
from kgplugin.graph.names import Names, local_name
from kgplugin.graph.selection import Choice, Chosen
from kgplugin.graph.snapshot import Snapshot
from kgplugin.options import AlignOptions, ReadOptions, WriteOptions
from kgplugin.progress import OnProgress
from kgplugin.results import Report, Rows
from kgplugin.storage.home import Home
from kgplugin.tasks.predict import COLUMNS
from kgplugin.tasks.proposals import Proposals
from kgplugin.tasks.sync import read_sources
from kgplugin.tasks.writeback import Job
from kgplugin_connectors.errors import UnknownNameError, UsageError
from kgplugin_connectors.files import user_path
from kgplugin_connectors.records import Batch, Edges, Origin, column
from kgplugin_connectors.tables.folder import pairs_in

OWL_SAME_AS, SAME_AS, _TYPES = "http://www.w3.org/2002/07/owl#sameAs", "SAME_AS", "type:"
_CAUTIOUS = 0.5
_UNCALIBRATED = f"Scores are no probabilities: that takes {FEWEST_PAIRS} known pairs with links."


@dataclass(frozen=True)
class _Both:
    graph: Snapshot
    left: Bools
    right: Bools
    origins: list[Origin]  # of the left side


def _read(home: Home, left: Any, right: Any, on_progress: OnProgress) -> _Both:
    by_types = [isinstance(side, str) and side.startswith(_TYPES) for side in (left, right)]
    if all(by_types):
        opened = home.open_graph()
        lists = (side.removeprefix(_TYPES).split(",") for side in (left, right))
        marks = [
            np.any(
                [opened.graph.of_type(opened.names.require("types", n.strip())) for n in names],
                axis=0,
            )
            for names in lists
        ]
        return _Both(opened.graph, marks[0], marks[1], home.catalog.current().origins)
    if any(by_types):
        raise UsageError("Give both sides as sources, or both as type:NAME of the synced graph.")
    synced = home.catalog.current().origins
    pulls = [read_sources([side], ReadOptions(), synced, on_progress) for side in (left, right)]
    graph = pull(Chosen(each.graph, Choice(skip=["blank-nodes"])) for each in pulls).graph
    marks = [each.graph.entities.codes(graph.entities.texts) >= 0 for each in pulls]
    files = [origin for origin in pulls[1].origins if not origin.is_store]
    return _Both(graph, marks[0], marks[1], pulls[0].origins + files)


def _given_pairs(graph: Snapshot, pairs: Any) -> tuple[Ints, list[str]]:
    """And a note on those that the graph lacks."""
    if isinstance(pairs, str | os.PathLike):
        batches = pairs_in(user_path(pairs))
        pairs = [row for a, b in batches for row in zip(a.to_pylist(), b.to_pylist(), strict=True)]
    pairs = pairs.to_numpy().tolist() if hasattr(pairs, "iloc") else list(pairs or ())
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise UsageError("Give the known pairs as a file, or as a list of (left, right).")
    names = Names(graph)
    codes = [[names.lookup("entities", str(end)) for end in pair] for pair in pairs]
    lacking = [pair for pair, ends in zip(pairs, codes, strict=True) if None in ends]
    if len(lacking) == len(pairs) > 0:
        raise UnknownNameError(
            f"No known pair, such as {lacking[0]!r:.200}, names two entities of these sources. "
            "Give their ids or names in two columns."
        )
    notes = [
        f"Left out {len(lacking):,} pairs that name no entity, such as {p}." for p in lacking[:1]
    ]
    return np.array([ends for ends in codes if None not in ends], np.int64).reshape(-1, 2), notes


def _one_to_one(sides: Sides, pairs: Ints) -> Ints:
    pairs = np.where(sides.right[pairs[:, :1]], pairs[:, ::-1], pairs)
    pairs = np.unique(pairs[sides.left[pairs[:, 0]] & sides.right[pairs[:, 1]]], axis=0)
    ends, counts = np.unique(pairs, return_counts=True)
    if (counts > 1).any():
        raise UsageError(
            f"{sides.graph.entities[ends[counts.argmax()]]} is in {counts.max()} known pairs, but "
            "an entity can match only one. Keep one of them."
        )
    return pairs


@dataclass(frozen=True)
class _Links:
    """A Source."""

    edges: Edges

    def read(self) -> Iterator[Batch]:
        yield self.edges


def align_sides(
    home: Home, left: Any, right: Any, pairs: Any, options: AlignOptions, on_progress: OnProgress
) -> Report | Rows:
    both = _read(home, left, right, on_progress)
    graph, (given, notes) = both.graph, _given_pairs(both.graph, pairs)
    spelt = (local_name(id_).replace("_", "").lower() for id_ in graph.relations.all)
    is_same = np.array([name == "sameas" for name in spelt], bool)[graph.links[:, 1]]
    stated, links = graph.links[is_same][:, ::2], graph.links[~is_same]
    sides = Sides(graph, links, *_without_guests(both, stated))
    known, common = _one_to_one(sides, np.concatenate([given, stated])), both.left & both.right
    if not (sides.left.any() and sides.right.any()):
        raise UsageError(
            "One side has no entity of its own, since an id means the same entity on both. If "
            "the two number their entities alike, give one side's ids a prefix."
        )
    if not (len(known) or common.any()):
        raise UsageError(
            "No pair is known that joins the two sides. Give some with --pairs FILE, or as "
            "owl:sameAs or SAME_AS links."
        )
    is_rdf = all("://" in id_ for id_ in graph.entities.spell(np.flatnonzero(sides.left)[-50:]))
    relation = options.relation or (OWL_SAME_AS if is_rdf else SAME_AS)
    job = _job(home, both, options, on_progress) if options.write else None

    aligned = align(sides, known, options.seed, on_progress)
    found = aligned.candidates
    found = found.where(found.places < options.top) if options.top else found.one_to_one()
    if job and options.min_score is None and not aligned.calibrated:
        raise UsageError(f"{_UNCALIBRATED} Look at the pairs first, then give a --min-score.")
    least = _CAUTIOUS * options.write if options.min_score is None else options.min_score
    found = found.where(found.scores >= least)
    notes += [_UNCALIBRATED] * (not aligned.calibrated) + [
        f"Known pairs: {len(known):,}. Of those held out, {hits['hits_at_1']:.0%} came first and "
        f"{hits['hits_at_10']:.0%} among the first ten."
        for hits in filter(None, [aligned.held_out])
    ]
    heads, tails = (graph.entities.spell(side) for side in (found.left, found.right))
    proposals = _proposals(heads, relation, tails, found.scores)
    if not job:
        return Rows(proposals.rows(), COLUMNS, notes=notes)
    if options.dry_run:
        proposals, advice = job.preview([relation], proposals)
        return Rows(proposals.rows(), COLUMNS, notes=advice + notes)
    with home.catalog.lock("write"):
        report = job.write([relation], proposals)
    return Report(report, notes=report["notes"] + notes)


def _without_guests(both: _Both, stated: Ints) -> tuple[Bools, Bools]:
    """The far end of a same-as link is in both sources, but belongs to the other side."""
    left, right = both.left.copy(), both.right.copy()
    for own, other in ((left, right), (right, left)):
        for near, far in (stated.T, stated.T[::-1]):
            own[far[own[near] & ~other[near] & other[far]]] = False
    return left, right


def _proposals(heads: list[str], relation: str, tails: list[str], scores: Any) -> Proposals:
    edges = Edges(column(heads), column([relation] * len(heads)), column(tails))
    graph = pull([_Links(edges)]).graph
    codes = [graph.entities.codes(ends) for ends in (edges.head, edges.tail)]
    links = np.column_stack([codes[0], np.zeros_like(codes[0]), codes[1]]).astype(np.int64)
    return Proposals.of(graph, [(links, scores)])


def _job(home: Home, both: _Both, options: AlignOptions, on_progress: OnProgress) -> Job:
    with home.catalog.changing():  # makes the workspace, whose journal lets the run be undone
        pass
    stores = [origin for origin in both.origins if origin.is_store]
    origins = both.origins if options.to or not stores else stores
    writing = WriteOptions(**options.model_dump(include={"dry_run", "materialize", "to"}))
    training = hashlib.sha256(f"{both.graph.hash}{options.seed}".encode()).hexdigest()[:16]
    # A selection of its own, so that aligning other sources never makes these links stale.
    return Job(home.journal, origins, "align", training, writing, training, on_progress)
