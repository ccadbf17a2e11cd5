"""The steps behind `align`: read the two sides, match them, and list or write the pairs."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.alignment.evidence import Sides
from kgplugin.alignment.known import PREFIX_THE_IDS, described, known_pairs, same_as_links
from kgplugin.alignment.matching import FEWEST_PAIRS, align
from kgplugin.arrays import Bools
from kgplugin.graph.builder import pull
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
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.records import Batch, Edges, Origin, column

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
    marks = [
        np.append(described(each.graph), False)[each.graph.entities.codes(graph.entities.texts)]
        for each in pulls
    ]
    files = [origin for origin in pulls[1].origins if not origin.is_store]
    return _Both(graph, marks[0], marks[1], pulls[0].origins + files)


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
    graph = both.graph
    sides = Sides(graph, graph.links[~same_as_links(graph)], both.left, both.right)
    if not (sides.left.any() and sides.right.any()):
        raise UsageError(f"One side has no entity of its own. {PREFIX_THE_IDS}")
    known, notes = known_pairs(sides, pairs)
    if common := int(sides.common.sum()):
        notes.append(f"Both sides have {common:,} of the ids, and each of those is one entity.")
    if not (len(known) or common):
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
        raise UsageError(f"{_UNCALIBRATED} List them without --write, then give a --min-score.")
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
