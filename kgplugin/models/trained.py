"""A trained model, with all that it needs to be bound to any snapshot by id."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from kgplugin.arrays import Arrays, Ints, Keeper, afresh
from kgplugin.graph.changes import recoded
from kgplugin.graph.domains import Domains
from kgplugin.graph.neighbours import Neighbours, neighbours
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin.models.blend import Blend, BlendLinks
from kgplugin.models.embedding import Embedding
from kgplugin.models.nearest import NearestIndex
from kgplugin.models.newcomers import WithNewcomers
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import Calibration, LinkModel, TreeModel
from kgplugin.models.ranker import Ranker
from kgplugin.models.rules.constants import ConstantRules
from kgplugin.models.rules.counting import mine_constants
from kgplugin.models.rules.ruleset import BoundRules, RuleSet
from kgplugin.models.shortlists import Shortlister
from kgplugin.models.softmax_links import SoftmaxLinks
from kgplugin.models.tree_answers import Cqd, EmbeddedAnswers, TreeScorer

if TYPE_CHECKING:
    from kgplugin.models.networks.saved import SavedNetwork

_MANY_NEW = 0.1  # of the entities


@dataclass(frozen=True)
class Learnt:
    """What a model took from the links that it saw. It has at least one part."""

    embedding: Embedding | None
    rules: RuleSet | None
    network: "SavedNetwork | None" = None
    index: NearestIndex | None = None  # of a blend's embedding

    def having(self, weights: "Embedding | SavedNetwork") -> "Learnt":
        if isinstance(weights, Embedding):
            return replace(self, embedding=weights)
        return replace(self, network=weights)


@dataclass(frozen=True)
class Rankers:
    types: Vocabulary
    judge: Ranker  # reads the rules alone, and was fitted on training links alone
    auditor: Ranker  # likewise, and gives the log odds of a fact against one with a wrong end
    blend: Ranker | None  # None where the embedding alone validated best


@dataclass(frozen=True)
class TrainedModel:
    """`measured` learnt `splits.train` alone. `serving` went on to learn the links held out."""

    card: dict[str, Any]  # kind, settings, snapshot hash, metrics
    entities: Vocabulary
    relations: Vocabulary
    splits: Splits
    measured: Learnt
    serving: Learnt
    calibration: Calibration
    rankers: Rankers | None
    tree_calibration: Calibration | None = None  # of a model that embeds whole queries

    def bind(
        self, graph: Snapshot, hide_held_out: bool = False, keep: Keeper = afresh
    ) -> "BoundModel":
        return BoundModel(self, graph, hide_held_out, keep)

    def recode(self, links: Ints, graph: Snapshot) -> Ints:
        """This model's links in a graph's codes, with -1 for what the graph lacks."""
        return recoded(links, self.entities, self.relations, graph)


@dataclass(frozen=True)
class BoundModel:
    """A model's parts in one graph's codes, each made when it is first needed."""

    trained: TrainedModel
    graph: Snapshot
    hide_held_out: bool
    keep: Keeper = afresh

    @property
    def learnt(self) -> Learnt:
        return self.trained.measured if self.hide_held_out else self.trained.serving

    @cached_property
    def domains(self) -> Domains:
        graph, splits = self.graph, self.trained.splits
        if not self.hide_held_out:
            return graph.domains
        held_out = graph.index(
            *(self.trained.recode(s, graph) for s in (splits.valid, splits.test))
        )
        return graph.domains_of(graph.index(graph.links[~held_out.holds(graph.links)]))

    @cached_property
    def _relations(self) -> Ints:
        """The model's code for each of the graph's relations."""
        return self.trained.relations.codes(self.graph.relations.texts)

    @cached_property
    def _same_codes(self) -> bool:
        trained, graph = self.trained, self.graph
        pairs = [(trained.entities, graph.entities), (trained.relations, graph.relations)]
        pairs += [(trained.rankers.types, graph.types)] if trained.rankers else []
        return all(ours.texts.equals(theirs.texts) for ours, theirs in pairs)

    @cached_property
    def _entities(self) -> Ints:
        return self.trained.entities.codes(self.graph.entities.texts)

    @cached_property
    def network(self) -> Predictor | None:
        network, links = self.learnt.network, self.domains.adjacency
        return (
            network.bind(self.graph, links.links, self._entities, self._relations)
            if network
            else None
        )

    @cached_property
    def embedding(self) -> Embedding | None:
        if self.learnt.embedding is None:
            return self.network if isinstance(self.network, Embedding) else None
        if self._same_codes:
            return self.learnt.embedding
        return self.learnt.embedding.renumbered(self._entities, self._relations, self.keep)

    @cached_property
    def rule_set(self) -> RuleSet | None:
        rules, trained, graph = self.learnt.rules, self.trained, self.graph
        if rules is None or trained.rankers is None:
            return None
        if not self._same_codes:
            types = graph.types.codes(trained.rankers.types.texts)
            types[types >= 0] += len(graph.entities)
            rules = rules.renumbered(
                np.append(graph.entities.codes(trained.entities.texts), types),
                np.append(graph.relations.codes(trained.relations.texts), len(graph.relations)),
            )
        return rules

    @cached_property
    def neighbours(self) -> Neighbours:
        return neighbours(self.domains)

    @cached_property
    def rules(self) -> BoundRules | None:
        rules = self.rule_set
        if rules and not self._same_codes and (self._entities < 0).mean() > _MANY_NEW:
            # Rules with constants are counts about entities, and so say nothing of new ones.
            sizes = self.neighbours, len(self.graph.relations)
            counted = self.keep("recounted", lambda: vars(mine_constants(*sizes)))
            rules = replace(rules, constants=ConstantRules(**counted))
        return BoundRules(rules, self.domains, self.neighbours, self.keep) if rules else None

    def _met(self) -> Arrays:
        trained, splits = self.trained, self.trained.splits
        learnt = [splits.train]
        if trained.card["held_out"] and not self.hide_held_out:
            learnt += [splits.valid, splits.test]
        codes = np.concatenate([links[:, 1] for links in learnt])
        return {"relations": np.bincount(codes[codes >= 0], minlength=len(trained.relations)) > 0}

    def _blend(self, embedding: Embedding | None, ranker: Ranker) -> Blend:
        assert self.rules
        trained, met = self.trained, self.keep("met", self._met)["relations"]
        if (index := self.learnt.index) and not self._same_codes:
            index = index.renumbered(self.graph.entities.codes(trained.entities.texts))
        relations = np.append(met, False)[self._relations]
        shortlister = Shortlister(self.rules, embedding, relations, index)
        fallback = None
        if embedding and trained.rankers and not embedding.entities.all():
            fallback = trained.rankers.judge.renumbered(self._relations)
        return Blend(shortlister, ranker.renumbered(self._relations), fallback)

    @cached_property
    def judge(self) -> Blend | None:
        return self._blend(None, self.trained.rankers.judge) if self.trained.rankers else None

    @cached_property
    def auditor(self) -> Blend | None:
        """Scores a stored link as if it were not stored, which an embedding cannot."""
        return self._blend(None, self.trained.rankers.auditor) if self.trained.rankers else None

    @cached_property
    def _chosen(self) -> Predictor:
        if (rankers := self.trained.rankers) and rankers.blend:
            blended = self.embedding if "embedding" in self.trained.card["uses"] else None
            return self._blend(blended, rankers.blend)
        alone = self.embedding or self.network
        assert alone
        return alone

    @cached_property
    def predictor(self) -> Predictor:
        return self.links.predictor if self._leaves_some_to_rules else self._chosen

    @property
    def _leaves_some_to_rules(self) -> bool:
        rankers, met = self.trained.rankers, self._chosen.entities
        if rankers is None or rankers.blend or met.all():
            return False
        return bool(self.judge and (self.judge.entities & ~met).any())

    @cached_property
    def links(self) -> LinkModel:
        fitted = self.trained.calibration
        fitted = replace(fitted, biases=fitted.biases.reshape(-1, 2)[self._relations].ravel())
        if isinstance(self._chosen, Blend):
            return BlendLinks(self._chosen, self.domains, fitted)
        links = SoftmaxLinks(self._chosen, self.domains, fitted)
        if self._leaves_some_to_rules and self.judge:
            as_ranked = Calibration(1, np.zeros(2), np.zeros_like(fitted.biases))  # its own odds
            return WithNewcomers(links, BlendLinks(self.judge, self.domains, as_ranked))
        return links

    def trees(self, links: LinkModel, cqd: str | None, beam: int | None) -> TreeModel | None:
        """What scores a query whole, unless it is to be searched link by link."""
        if cqd:
            return Cqd(links, cqd, beam)
        if fitted := self.trained.tree_calibration:
            return EmbeddedAnswers(cast(TreeScorer, self.predictor), links, fitted)
        return None
