"""The shortlists of a trial's questions, with the hidden links marked, to fit rankers on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from kgplugin.arrays import Bools, Doubles, Floats, Ints, expand, stack_onto
from kgplugin.evaluation.questions import Drawn
from kgplugin.graph.adjacency import links_of
from kgplugin.models.blend import tasks
from kgplugin.models.probability import possible
from kgplugin.models.ranker import Ranker
from kgplugin.models.shortlists import Shortlister
from kgplugin.threads import CORES, in_threads
from kgplugin.training.budget import Budget
from kgplugin.training.trials import Trial

_PARTS_HELD = 64  # beside the whole


@dataclass(frozen=True)
class Examples:
    # For each question:
    sizes: Ints
    directed: Ints
    weights: Doubles
    hidden: Ints  # its hidden answers, on the shortlist or not
    visible: Doubles
    offsets: Doubles
    # For each answer:
    features: Any  # in half precision
    labels: Bools
    lots: Any  # a byte that a link has from either end

    @cached_property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def false(self) -> tuple[Ints, Ints]:
        """Where each question's unlabelled answers start, and their rows."""
        rows = np.flatnonzero(~self.labels)
        return self.owners[rows].searchsorted(np.arange(len(self.sizes) + 1)), rows

    def scored(self, ranker: Ranker) -> Floats:
        scores, stops = np.empty(len(self.labels), np.float32), self.sizes.cumsum()
        for relation in np.unique(self.directed // 2).tolist():
            asked = self.directed // 2 == relation
            _, rows = expand((stops - self.sizes)[asked], stops[asked])
            scores[rows] = ranker.score(self.features[rows].astype(np.float32), relation)
        return scores

    def reciprocal_ranks(self, scores: Floats, true: Ints) -> Doubles:
        """Of these labelled rows, within their shortlists."""
        starts, false = self.false
        owners, places = expand(starts[self.owners[true]], starts[self.owners[true] + 1])
        above = (1 + np.sign(scores[false[places]] - scores[true][owners])) / 2
        return 1 / (1 + np.bincount(owners, above, len(true)))


def gather(
    trial: Trial,
    shortlister: Shortlister,
    questions: Sequence[Drawn],
    budget: Budget,
    found: Examples | None,
) -> Examples | None:
    """Adds to those `found`. When time is short, each relation has only some questions asked."""

    def look(task: tuple[int, tuple[Drawn, slice]]) -> Examples | None:
        number, (drawn, part) = task
        if number >= CORES and not budget.left:
            return None
        entities, directed = drawn.entities[part], drawn.directed
        listed = shortlister.shortlist(entities, directed)
        sources = entities[listed.owners]
        links = links_of(sources, directed, listed.answers)
        kept = trial.tells_of(links)
        kept &= possible(shortlister, trial.domains, sources, directed, listed.answers)
        links, same = links[kept], np.ones(len(entities), np.int64)
        return Examples(
            np.bincount(listed.owners[kept], minlength=len(entities)),
            same * directed,
            drawn.weights[part],
            np.bincount(trial.hidden.answers(entities, directed)[0], minlength=len(entities)),
            same * trial.visible[directed // 2],
            same * trial.offsets[directed // 2],
            listed.features[kept].astype(np.float16),
            trial.hidden.holds(links),
            (links.sum(axis=1) * 2654435761 >> 12).astype(np.uint8),
        )

    work = [(drawn, part) for drawn in questions for part in tasks(len(drawn.entities))]
    work.sort(key=lambda task: task[1].start / len(task[0].entities))
    parts = filter(None, in_threads(look, list(enumerate(work))))
    while more := list(islice(parts, _PARTS_HELD)):
        found = stack_onto(found, more)
    return found
