"""Says what lies behind a link's score: rules with the stored paths that they rest on, or the
similar entities that have the link."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.arrays import Ints
from kgplugin.graph.adjacency import links_of
from kgplugin.graph.names import Names
from kgplugin.models.blend import Blend
from kgplugin.models.embedding import Embedding
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import possible
from kgplugin.models.rules.evidence import COLUMNS
from kgplugin.models.rules.ruleset import BoundRules
from kgplugin.models.trained import BoundModel
from kgplugin.results import Node
from kgplugin.tasks.rules import RuleSpeller, Speller
from kgplugin.tasks.similar import cosines
from kgplugin_connectors.errors import UsageError

_MOST_EXPLAINED = 10_000
_PATH_RULES, _CONSTANT_RULES, _PATHS, _SIMILAR = 3, 2, 2, 3
_WEAKEST_RULE = 0.02
_DECISIVE_LOGIT = 1.5  # what the embedding must add for the score to be mostly its doing

Reason = dict[str, Any]


@dataclass(frozen=True)
class Explainer:
    model: BoundModel
    names: Names
    predictor: Predictor  # whose scores are explained

    def annotate(self, links: list[dict[str, Any]]) -> None:
        """Gives each row of `head`, `relation` and `tail` an `explanation`."""
        graph = self.model.graph
        keys = [(_id(row["head"]), row["relation"], _id(row["tail"])) for row in links]
        if len(set(keys)) > _MOST_EXPLAINED:
            raise UsageError(
                f"--explain takes at most {_MOST_EXPLAINED:,} links, and there are "
                f"{len(set(keys)):,}. Lower --top, or raise --min-score."
            )
        parts = graph.entities, graph.relations, graph.entities
        found = {
            key: self._explain(*(part.find(id_) or 0 for part, id_ in zip(parts, key, strict=True)))
            for key in set(keys)
        }
        for row, key in zip(links, keys, strict=True):
            row["explanation"] = found[key]

    def _explain(self, head: int, relation: int, tail: int) -> dict[str, Any]:
        domains, link = self.model.domains, np.array([[head, relation, tail]])
        allowed = possible(self.predictor, domains, link[:, 0], 2 * relation, link[:, 2])
        if not (allowed | domains.adjacency.holds(link))[0]:
            return {"basis": "types", "summary": _SUMMARIES["types"], "rules": [], "similar": []}
        if self.model.network and not self.model.embedding:
            rules = self._cycle(head, relation, tail)
            basis = "cycle" if rules else "network"
            return {"basis": basis, "summary": _SUMMARIES[basis], "rules": rules, "similar": []}
        blend = self.predictor if isinstance(self.predictor, Blend) else None
        if (
            not blend
            and self.model.embedding
            and not self.model.embedding.entities[[head, tail]].all()
        ):
            blend = self.model.judge
        embedding = blend.shortlister.embedding if blend else self.model.embedding
        rules = self._rules(blend.shortlister.rules, head, relation, tail) if blend else []
        if embedding is None or not (
            embedding.entities[[head, tail]].all() and embedding.relations[relation]
        ):
            basis = "rules" if rules else "popularity"
            return {"basis": basis, "summary": _SUMMARIES[basis], "rules": rules, "similar": []}
        basis = "embedding" if not rules else "rules"
        if blend and rules and _embeddings_part(blend, head, relation, tail) > _DECISIVE_LOGIT:
            basis = "both"
        similar = self._similar(embedding, head, relation, tail) if basis != "rules" else []
        return {"basis": basis, "summary": _SUMMARIES[basis], "rules": rules, "similar": similar}

    def _rules(self, bound: BoundRules, head: int, relation: int, tail: int) -> list[Reason]:
        speller, paths = RuleSpeller(self.names, self.model.graph, bound), bound.rules.paths
        by_paths, weights, by_constants, stored = bound.firing(head, 2 * relation, tail)
        # A rule that repeats another weighs little, however sure it is.
        merits = paths.confidence[by_paths] * weights.clip(min=0.01)
        by_paths = by_paths[np.argsort(-merits, kind="stable")]
        reasons: list[Reason] = [
            speller.path_rule(rule)
            | {
                "paths": [
                    self._path(speller, path) for path in bound.paths(rule, head, tail)[:_PATHS]
                ]
            }
            for rule in by_paths[paths.confidence[by_paths] >= _WEAKEST_RULE][:_PATH_RULES].tolist()
        ]
        constants = bound.rules.constants
        for rule, subject in by_constants[:_CONSTANT_RULES].tolist():
            node, directed, _ = constants.atoms[constants.bodies[rule]].tolist()
            fact = links_of(np.array([node]), directed, np.array([subject]))
            reason: Reason = speller.constant_rule(rule, stored) | {
                "paths": [self._path(speller, fact)]
            }
            reasons += [reason] if reason["confidence"] >= _WEAKEST_RULE else []
        return sorted(reasons, key=lambda reason: -reason["confidence"])

    def _cycle(self, head: int, relation: int, tail: int) -> list[Reason]:
        best_path = getattr(self.predictor, "best_path", None)
        if not (found := best_path and best_path(head, relation, tail)):
            return []
        (entities, steps, confidence), speller = found, Speller(self.names, self.model.graph)
        path = self._path(speller, links_of(entities[:-1], steps, entities[1:]))
        rule = speller.rule(relation, steps.tolist())
        return [{"confidence": confidence, "support": None, "rule": rule, "paths": [path]}]

    def _path(self, speller: Speller, links: Ints) -> Reason:
        graph, entities = self.model.graph, len(self.model.graph.entities)
        edges = [
            {"head": graph.entities[h], "relation": graph.relations[r], "tail": graph.entities[t]}
            if t < entities
            else {"head": graph.entities[h], "type": graph.types[t - entities]}
            for h, r, t in links.tolist()
        ]
        texts = (
            _arrow(speller.node(h), speller.relation(r), speller.node(t))
            for h, r, t in links.tolist()
        )
        return {"text": "; ".join(texts), "edges": edges}

    def _similar(self, embedding: Embedding, head: int, relation: int, tail: int) -> list[Reason]:
        graph, shown, found = self.model.graph, self.names.shown, []
        for entity, other, directed in ((head, tail, 2 * relation + 1), (tail, head, 2 * relation)):
            _, peers = graph.adjacency.answers(np.array([other]), directed)
            peers = peers[embedding.entities[peers] & (peers != entity)]
            likeness, links = (
                cosines(embedding, entity, peers),
                links_of(np.array(other), directed, peers),
            )
            best = np.argsort(-likeness, kind="stable")[:_SIMILAR]
            found += [(float(likeness[n]), int(peers[n]), entity, links[n].tolist()) for n in best]
        return [
            {
                "entity": graph.entities[peer],
                "like": graph.entities[entity],
                "similarity": likeness,
                "text": _arrow(shown("entities", h), shown("relations", r), shown("entities", t))
                + f", and {shown('entities', peer)} is like {shown('entities', entity)}",
            }
            for likeness, peer, entity, (h, r, t) in sorted(found, reverse=True)[:_SIMILAR]
            if likeness > 0
        ]


_SUMMARIES = {
    "rules": "Rules support this link.",
    "both": "Rules support this link, but most of its score comes from the embedding.",
    "embedding": "The embedding alone carries this score: no rule is behind it.",
    "cycle": "Of the cycles that this link would close, this is the surest.",
    "network": "The network carries this score, and gives no rule for it.",
    "types": "Its score is 0: the relation does not join such types, or has no self-links.",
    "popularity": "No rule supports this link. Its score rests on how common such links are.",
}


def _id(entity: str | Node) -> str:
    return entity if isinstance(entity, str) else entity.id


def _arrow(head: str, relation: str, tail: str) -> str:
    return f"{head} -[{relation}]-> {tail}"


def _embeddings_part(blend: Blend, head: int, relation: int, tail: int) -> float:
    """The log odds that the link would lose if the embedding had no opinion of it."""
    features = blend.shortlister.features(np.full(2, head), 2 * relation, np.full(2, tail))
    features[1, COLUMNS:] = np.nan
    with_it, without = blend.ranker.score(features, relation).tolist()
    return float(with_it - without)
