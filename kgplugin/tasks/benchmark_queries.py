"""Samples benchmark queries for a graph, and measures a model on them."""

from typing import Any

import numpy as np

from kgplugin.algebra.sampling import Sampler
from kgplugin.algebra.shapes import SHAPES
from kgplugin.engine.facts import Facts
from kgplugin.engine.selector import Wishes
from kgplugin.engine.values.terms import Terms
from kgplugin.evaluation.queries import QueryExam
from kgplugin.evaluation.query_files import read_queries, write_queries
from kgplugin.graph.names import Names
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.trained import TrainedModel
from kgplugin.options import EvaluateOptions, QueryOptions, SampleOptions
from kgplugin.progress import OnProgress, Progress
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.files import user_path


def sample_queries(
    trained: TrainedModel, graph: Snapshot, options: SampleOptions, on_progress: OnProgress
) -> dict[str, Any]:
    folder = user_path(options.folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is in use. Name a new or empty folder.")
    valid, test = (
        trained.recode(part, graph) for part in (trained.splits.valid, trained.splits.test)
    )
    parts = [graph.links[~graph.index(valid, test).holds(graph.links)], valid, test]
    parts = parts if options.split == "test" else parts[:2]
    rng = np.random.default_rng(options.seed)
    sampler, samples = Sampler(graph.index(*parts[:-1]), graph.index(*parts), rng), {}
    for done, shape in enumerate(shapes := options.shape or [*SHAPES]):
        on_progress(Progress("Sampling", done, len(shapes)))
        samples[shape] = list(sampler.samples(SHAPES[shape], options.count))
    write_queries(folder, options.split, graph, {s: drawn for s, drawn in samples.items() if drawn})
    short = [shape for shape, drawn in samples.items() if len(drawn) < options.count]
    note = f"The held-out links give too few queries of the shapes {', '.join(short)}."
    counts = {shape: len(drawn) for shape, drawn in samples.items()}
    return {"folder": str(folder), "queries": counts, "notes": [note] if short else []}


def evaluate_queries(
    trained: TrainedModel, graph: Snapshot, options: EvaluateOptions, on_progress: OnProgress
) -> dict[str, Any]:
    samples = read_queries(user_path(options.queries or ""), options.split, graph)
    samples = {shape: drawn[: options.count] for shape, drawn in samples.items()}
    bound, notes = trained.bind(graph, hide_held_out=True), []
    model, trees = bound.links, bound.trees(bound.links, options.cqd, options.beam)
    cannot_negate = trees and not trees.abilities.negates
    if cannot_negate and any(SHAPES[name].negated is not None for name in samples):
        samples = {name: drawn for name, drawn in samples.items() if SHAPES[name].negated is None}
        notes.append("The shapes with negation are left out. betae and auto can answer those.")
        if not samples:
            raise UsageError(f"{trained.card['kind']} has no negation. Use betae, or auto.")
    known = graph.keeping(model.domains.adjacency)
    whole = graph.index(graph.links, graph.given_split("valid"), graph.given_split("test"))
    wishes = Wishes(QueryOptions().top, beam=options.beam, keep_all=True)
    exam = QueryExam(Facts(Terms(known, Names(known))), model, whole, wishes, trees)
    return exam.report(samples, on_progress) | ({"notes": notes} if notes else {})
