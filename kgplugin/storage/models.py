"""A model's folder."""

from pathlib import Path
from typing import Any

import numpy as np

from kgplugin.graph.splits import Splits
from kgplugin.models.embedding import Embedding
from kgplugin.models.nearest import NearestIndex, has_faiss
from kgplugin.models.probability import Calibration
from kgplugin.models.ranker import Ranker
from kgplugin.models.rules.constants import ConstantRules
from kgplugin.models.rules.paths import PathRules
from kgplugin.models.rules.ruleset import RuleSet
from kgplugin.models.scorers import Array, scorer_class
from kgplugin.models.trained import Learnt, Rankers, TrainedModel
from kgplugin.storage.formats import (
    read_arrays,
    read_json,
    read_vocabulary,
    sealing,
    verify,
    write_arrays,
    write_json,
    write_vocabulary,
)


def _spelt(fitted: Calibration) -> dict[str, Any]:
    return {"slope": fitted.slope, "weights": list(fitted.weights), "biases": list(fitted.biases)}


def _calibration(fitted: dict[str, Any]) -> Calibration:
    return Calibration(fitted["slope"], np.array(fitted["weights"]), np.array(fitted["biases"]))


def save_model(folder: Path, model: TrainedModel) -> None:
    calibration, rankers = _spelt(model.calibration), model.rankers
    if model.tree_calibration:
        calibration["trees"] = _spelt(model.tree_calibration)
    files = {"splits": {name: links.astype(np.int32) for name, links in vars(model.splits).items()}}
    for role, learnt in (("serving", model.serving), ("measured", model.measured)):
        if role == "measured" and learnt is model.serving:
            continue
        if weights := learnt.embedding or learnt.network:
            files[role] = weights.arrays()
        if learnt.index:
            files[f"{role}-index"] = learnt.index.arrays()
        if learnt.rules:
            files |= {
                "paths": vars(learnt.rules.paths),
                f"{role}-constants": vars(learnt.rules.constants),
            }
    if rankers:
        each = {"judge": rankers.judge, "auditor": rankers.auditor, "blend": rankers.blend}
        files |= {name: ranker._asdict() for name, ranker in each.items() if ranker}
    with sealing(folder) as scratch:
        write_json(scratch / "model.json", model.card)
        write_json(scratch / "calibration.json", calibration)
        write_vocabulary(scratch, "entities", model.entities)
        write_vocabulary(scratch, "relations", model.relations)
        if rankers:
            write_vocabulary(scratch, "types", rankers.types)
        for name, arrays in files.items():
            write_arrays(scratch / f"{name}.safetensors", arrays)


def read_card(folder: Path) -> dict[str, Any]:
    card: dict[str, Any] = read_json(folder / "model.json")
    # Format 1 had embeddings only, and let each of them write at the default score.
    return {"uses": ["embedding"], "focus": [], "calibrated": True} | card


def load_model(folder: Path) -> TrainedModel:
    verify(folder)
    card, fitted = read_card(folder), read_json(folder / "calibration.json")
    kind, rankers = card["settings"].get("kind"), None

    def arrays(name: str) -> dict[str, Array]:
        return read_arrays(folder / f"{name}.safetensors")

    def learnt(role: str) -> Learnt:
        if "network" in card["uses"]:
            from kgplugin.models.networks.kinds import NETWORKS
            from kgplugin.models.networks.saved import SavedNetwork

            settings = NETWORKS[kind](**card["settings"])
            return Learnt(None, None, SavedNetwork.of(settings, arrays(role)))
        is_indexed = (folder / f"{role}-index.safetensors").exists()
        dim, scoring = card["settings"].get("dim"), card["settings"].get("scoring", {})
        return Learnt(
            Embedding.of(scorer_class(kind)(dim, **scoring), arrays(role)) if kind else None,
            RuleSet(PathRules(**arrays("paths")), ConstantRules(**arrays(f"{role}-constants")))
            if rankers
            else None,
            index=NearestIndex.of(arrays(f"{role}-index")) if is_indexed and has_faiss() else None,
        )

    if "rules" in card:
        blend = Ranker(**arrays("blend")) if "rules" in card["uses"] else None
        judge, auditor = (Ranker(**arrays(name)) for name in ("judge", "auditor"))
        rankers = Rankers(read_vocabulary(folder, "types"), judge, auditor, blend)
    serving = learnt("serving")
    return TrainedModel(
        card,
        read_vocabulary(folder, "entities"),
        read_vocabulary(folder, "relations"),
        Splits(**arrays("splits")),
        learnt("measured") if card["held_out"] else serving,
        serving,
        _calibration(fitted),
        rankers,
        _calibration(fitted["trees"]) if "trees" in fitted else None,
    )
