"""A trial hides some links from a model, so that it can learn what missing links look like."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from kgplugin.algebra.online import OnlineSampler
from kgplugin.arrays import Bools, Doubles, Ints, contains, distinct
from kgplugin.evaluation.questions import Drawn, draw_questions
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arcs import Arcs
from kgplugin.graph.domains import Domains
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits
from kgplugin.graph.twins import kin_keys
from kgplugin.models.embedding import Embedding
from kgplugin.models.networks.saved import SavedNetwork
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import odds_factor

FOLDS = 12
_FOCUS_SHARE, _MOST_EMPHASIS, _FOCUS_EFFORT = 0.3, 20, 8.0


@dataclass(frozen=True)
class Trial:
    """The test links are missing too, but pass for false ones: no trial may look at them."""

    graph: Snapshot
    domains: Domains  # of the links that the model sees
    hidden: Adjacency
    visible: Doubles  # for each relation, the hidden links' share of the missing ones
    offsets: Doubles  # for each relation, how far that many missing links raise the log odds
    aside: Adjacency  # true links that are neither seen nor hidden
    kin: tuple[Ints, Ints] | None = None  # families, and the keys of the links seen
    embedding: Embedding | None = None
    network: Predictor | None = None

    @cached_property
    def sampler(self) -> OnlineSampler:
        """Of queries on the links that it sees."""
        seen = self.domains.adjacency
        return OnlineSampler(Arcs.of(seen.links, seen.entities, seen.relations))

    @cached_property
    def with_hidden(self) -> Adjacency:
        links = np.concatenate([self.domains.adjacency.links, self.hidden.links])
        return Adjacency(links, self.hidden.entities, self.hidden.relations)

    def having(self, weights: Embedding | SavedNetwork) -> "Trial":
        """With what was learnt from the links that it sees."""
        if isinstance(weights, Embedding):
            return replace(self, embedding=weights)
        return replace(self, network=weights.bind(self.graph, self.domains.adjacency.links))

    def tells_of(self, links: Ints) -> Bools:
        """Our splits never hide the twin of a link seen, so its not being hidden says nothing."""
        told = ~self.aside.holds(links)
        if self.kin is not None:
            told &= ~contains(self.kin[1], kin_keys(links, self.kin[0], self.hidden.entities))
        return told


@dataclass(frozen=True)
class Trials:
    graph: Snapshot
    splits: Splits
    focus: Sequence[int]

    @cached_property
    def sizes(self) -> Ints:
        """Each relation's training links."""
        return np.bincount(self.splits.train[:, 1], minlength=len(self.graph.relations))

    @cached_property
    def focused(self) -> Bools:
        return np.isin(np.arange(len(self.sizes)), self.focus)

    @property
    def emphasis(self) -> Doubles:
        """How much each relation's questions weigh in a fit."""
        share = self.sizes[self.focused].sum() / self.sizes.sum()
        return np.where(
            self.focused, np.clip(_FOCUS_SHARE / (share + 1e-9), 1, _MOST_EMPHASIS), 1.0
        )

    @property
    def attention(self) -> Doubles:
        """The effort that each relation's rules are mined with."""
        return np.where(self.focused, _FOCUS_EFFORT, 1.0)

    def questions(
        self, trial: Trial, most: int, idle: float, rng: np.random.Generator
    ) -> list[Drawn]:
        return list(draw_questions(trial.domains, trial.hidden, most, rng, self.focus, idle))

    @cached_property
    def _families(self) -> Ints | None:
        """Those that the validation split keeps together, if it is ours."""
        graph = self.graph
        given = len(graph.tables["valid"]["head"])
        return None if given else graph.twins.families(len(graph.relations))

    def validation(self) -> Trial:
        splits = self.splits
        return self._hiding(splits.train, splits.valid, splits.valid[:0], self._families)

    def folds(self, seed: int, as_validation: bool = False) -> Iterator[Trial]:
        """Each hides another part of the training links. They go on for ever.

        Only those that stand in for validation keep twins together: the others teach a ranker
        that a missing mirror image is likely.
        """
        train, family = self.splits.train, self._families if as_validation else None
        groups = np.arange(len(train))
        if family is not None:
            keys = kin_keys(train, family, len(self.graph.entities))
            groups = np.unique(keys, return_inverse=True)[1]
        size = int(groups.max()) + 1
        for turn in count():
            lots = np.random.default_rng([seed, turn]).permutation(size)[groups] % FOLDS
            for fold in range(min(FOLDS, size)):
                seen, hidden = train[lots != fold], train[lots == fold]
                yield self._hiding(seen, hidden, self.splits.valid, family)

    def _hiding(self, seen: Ints, hidden: Ints, aside: Ints, family: Ints | None) -> Trial:
        graph, focused, kin = self.graph, self.focused.astype(np.int64), None
        if family is not None:
            kin = family, distinct(kin_keys(seen, family, len(graph.entities)))

        def counted(links: Ints) -> Doubles:
            """A relation in focus is held out at a rate of its own."""
            relations = links[(links >= 0).all(axis=1), 1]
            return np.asarray(np.bincount(focused[relations], minlength=2)[focused] + 0.01, float)

        missing = counted(hidden) + counted(self.splits.test)
        offsets = np.log(odds_factor(missing, counted(seen)))
        domains = graph.domains_of(graph.index(seen))
        return Trial(
            graph,
            domains,
            graph.index(hidden),
            counted(hidden) / missing,
            offsets,
            graph.index(aside),
            kin,
        )
