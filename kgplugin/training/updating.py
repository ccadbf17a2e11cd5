"""Brings a trained model up to date with a graph that has changed a little.

The embedding goes on from its weights, and rules with constants are counted again. What rests on
thousands of links stays as it is: path rules, the rankers and the calibration.
"""

from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from kgplugin.arrays import Bools, Ints, stacked
from kgplugin.graph.names import Names
from kgplugin.graph.neighbours import neighbours
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits, split
from kgplugin.models.embedding import Embedding
from kgplugin.models.ranker import Ranker
from kgplugin.models.rules.counting import mine_constants
from kgplugin.models.rules.paths import PathRules
from kgplugin.models.rules.ruleset import RuleSet
from kgplugin.models.trained import BoundModel, Learnt, Rankers, TrainedModel
from kgplugin.options import TrainOptions
from kgplugin.progress import OnProgress, Progress
from kgplugin.training.budget import Budget
from kgplugin.training.indexing import reindexed
from kgplugin.training.learner import Learner, Settings
from kgplugin.training.loop import Loop, Record
from kgplugin.training.mining.job import mine_all_paths
from kgplugin.training.needs import placed
from kgplugin.training.settings import placement_of

_MOST_CHANGED = 0.25  # of the links at the last full training
_REPEATS, _SETTLING = 6, 4  # of each new link; then ordinary links for each of those
_FEWEST_STEPS, _PROBES, _STIFFNESS = 24, 8, 24
_FIXED = ["model", "dim", "negatives", "seed", "relation", "holdout", "split_by", "settings"]


def merged_options(card: dict[str, Any], given: TrainOptions) -> TrainOptions:
    """A model's own, under those that were given."""
    began = {"model": card["kind"], "relation": card["focus"], "split_by": card.get("split_by")}
    began |= card.get("options", {})
    asked = given.model_dump(exclude_defaults=True)
    asked |= given.model_dump(include={"model"}, exclude_unset=True)
    if asked.get("model", began["model"]) != began["model"]:
        began["settings"] = {}
    return TrainOptions(**began | asked)


class Update:
    def __init__(self, old: TrainedModel, graph: Snapshot, given: TrainOptions) -> None:
        self._old, self._graph, card = old, graph, old.card
        self._given, self.options = given, merged_options(card, given)
        began = merged_options(card, TrainOptions())
        self._differing = [n for n in _FIXED if getattr(self.options, n) != getattr(began, n)]
        self._train, self._valid, test = (
            old.recode(part, graph) for part in vars(old.splits).values()
        )
        self._seen = np.concatenate(
            [self._train, *([self._valid, test] if card["held_out"] else [])]
        )
        shared = int(graph.index(self._seen).holds(graph.links).sum())
        self.added, self.removed = len(graph.links) - shared, max(0, len(self._seen) - shared)
        self._drift = card.get("drift", 0) + (self.added + self.removed) / len(self._seen)

    @property
    def obstacle(self) -> str | None:
        """Why the model must be trained afresh, if it must."""
        if self._differing:
            flag = self._differing[0].replace("_", "-").replace("settings", "set")
            return f"Trained afresh, since --{flag} is not as it was."
        embedding = self._old.serving.embedding
        if self._old.serving.network or (embedding and embedding.scorer.net is not None):
            return f"Trained afresh, since {self._old.card['kind']} cannot be updated."
        if self._old.card["settings"].get("recipe", {}).keys() & {"optimiser", "schedule"}:
            return "Trained afresh, since an update needs the default optimiser."
        if self._drift > _MOST_CHANGED:
            return f"Trained afresh: {self._drift:.0%} of the links have changed in all."
        return None

    def run(self, started: float, on_progress: OnProgress) -> TrainedModel:
        old, graph, splits = self._old, self._graph, self._splits()
        self._budget, self._on_progress = Budget.of_command(self._given.time, started), on_progress
        self._record = Record()
        train = splits.train[graph.adjacency.holds(splits.train)]
        held_out, before = len(graph.links) - len(train), old.bind(graph, hide_held_out=True)
        measured = self._learnt(before, train, self._train, 0.5 if held_out else 1)
        serving = measured
        if held_out:
            paths = measured.rules.paths if measured.rules else None
            serving = self._learnt(old.bind(graph), graph.links, self._seen, 1, paths)
        relations = old.relations.codes(graph.relations.texts)
        biases = np.vstack([old.calibration.biases.reshape(-1, 2), [0, 0]])[relations].ravel()
        return TrainedModel(
            self._card(held_out, serving, started),
            graph.entities,
            graph.relations,
            splits,
            measured,
            serving,
            replace(old.calibration, biases=biases),
            old.rankers and self._rankers(old.rankers, relations),
        )

    def _splits(self) -> Splits:
        """What the model has learnt can no longer measure it, on whichever side it now falls."""
        graph, options = self._graph, self.options
        fresh = split(
            graph, options.holdout, Names(graph).of_relations(options.relation), options.split_by
        )
        spent = (
            graph.index(self._train).holds(fresh.valid),
            graph.index(self._train, self._valid).holds(fresh.test),
        )
        pairs = list(zip((fresh.valid, fresh.test), spent, strict=True))
        train = np.concatenate([fresh.train, *(links[used] for links, used in pairs)])
        return Splits(train, *(links[~used] for links, used in pairs))

    def _learnt(
        self,
        before: BoundModel,
        links: Ints,
        known: Ints,
        share: float,
        paths: PathRules | None = None,
    ) -> Learnt:
        graph, budget, rules, embedding = (
            self._graph,
            self._budget.part(share),
            None,
            before.embedding,
        )
        domains = graph.domains if links is graph.links else graph.domains_of(graph.index(links))
        if embedding:
            embedding = self._embedding(
                embedding, links, ~graph.index(known).holds(links), budget.part(0.5)
            )
        if before.rule_set:
            self._on_progress(Progress("Mining rules", 0))
            around, paths = neighbours(domains), paths or before.rule_set.paths
            unmined = links[
                ~np.isin(links[:, 1], known[:, 1]) & ~np.isin(links[:, 1], paths.relations)
            ]
            if len(unmined):
                attention = np.ones(len(graph.relations))
                paths = stacked(
                    [paths, mine_all_paths(around, unmined, attention, 0, budget.part(0.5))]
                )
                order = np.argsort(paths.relations, kind="stable")
                paths = PathRules(*(column[order] for column in vars(paths).values()))
            rules = RuleSet(paths, mine_constants(around, len(graph.relations), budget.left))
        learnt = Learnt(embedding, rules, index=before.learnt.index)
        return reindexed(learnt, domains, self.options.seed or 0)

    def _embedding(self, before: Embedding, links: Ints, new: Bools, budget: Budget) -> Embedding:
        """Repeating the new links makes their entities too popular, so ordinary batches follow."""
        settings = Settings(**self._old.card["settings"])
        placement = placed(settings, self._graph, False, placement_of(self.options))
        tensors = Learner.initial(settings, len(before.entities), len(before.relations))
        tables = {
            "entity": (before.entity_table, before.entities),
            "relation": (before.relation_table, before.relations.repeat(2)),
        }
        for name, (table, met) in tables.items():
            for role in ("current", "average", "kept"):
                np.copyto(tensors[f"{role}.{name}"].numpy(), table, where=met[:, None])
        tensors = placement.placed(tensors)
        whole = Learner(settings, links, tensors, None, placement)
        if new.any():
            epochs = self._old.card.get("full_epochs", self._old.card["epochs"])
            whole.recall_squares(before, _STIFFNESS * epochs, _PROBES)
            rng, fresh = np.random.default_rng(settings.seed), links[new].repeat(_REPEATS, axis=0)
            least = _FEWEST_STEPS * settings.batch
            mixed = np.concatenate([fresh, rng.choice(links, max(len(fresh), least))])
            usual = rng.choice(links, max(int(_SETTLING * len(fresh)), least))
            for part, time in ((mixed, budget.part(0.4)), (usual, budget)):
                self._learn(Learner(settings, part, tensors, whole.degrees, placement), time)
        return whole.kept()

    def _learn(self, learner: Learner, budget: Budget) -> None:
        record, steps = Record(), learner.steps_per_epoch
        Loop(learner, record, "Updating", steps, lambda: budget.end, self._on_progress).run()
        self._record.links += record.links
        self._record.seconds += record.seconds

    def _rankers(self, old: Rankers, relations: Ints) -> Rankers:
        def renumbered(ranker: Ranker) -> Ranker:
            """A new relation is taken to be like the average one."""
            rows = (
                np.vstack([table, table.mean(axis=0)]) for table in (ranker.biases, ranker.linear)
            )
            return ranker._replace(biases=next(rows), linear=next(rows)).renumbered(relations)

        blend = renumbered(old.blend) if old.blend else None
        return Rankers(self._graph.types, renumbered(old.judge), renumbered(old.auditor), blend)

    def _card(self, held_out: int, learnt: Learnt, started: float) -> dict[str, Any]:
        card, record, size = self._old.card, self._record, len(self._graph.links)
        rate = record.links / record.seconds if record.links else size / (monotonic() - started)
        card = card | {
            "snapshot": self._graph.hash,
            "held_out": held_out,
            "full_epochs": card.get("full_epochs", card["epochs"]),
            "epochs": -(-record.links // size),
            "triples_per_second": round(rate),
            "updated": {"added": self.added, "removed": self.removed},
            "drift": self._drift,
        }
        card = {key: value for key, value in card.items() if key not in ("index", "ranks")}
        card |= {"index": learnt.index.card()} if learnt.index else {}
        if rules := learnt.rules:
            card["rules"] = {
                "paths": len(rules.paths.relations),
                "with constants": len(rules.constants.heads),
            }
        return card
