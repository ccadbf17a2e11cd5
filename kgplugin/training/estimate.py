"""`train --estimate`: memory from the sizes, and time from a few real steps."""

import math
from dataclasses import replace
from itertools import islice
from time import monotonic
from typing import Any

import numpy as np

from kgplugin.graph.snapshot import Snapshot
from kgplugin.memory import GB, memory_limit
from kgplugin.models.catalogue import trained_in
from kgplugin.models.networks.kinds import TransformerSettings
from kgplugin.options import TrainOptions
from kgplugin.threads import CORES
from kgplugin.training.learners import AnySettings, check_placement, has_table, learner_for
from kgplugin.training.needs import arranged, needs_of, refusal
from kgplugin.training.placement import Placement
from kgplugin.training.run import SERVING_SHARE
from kgplugin.training.settings import choose_for

_MOST_VALUES, _MOST_LINKS = 1 << 23, 200_000  # of the stand-in that is timed
_PROBE_SECONDS = 1
_USUAL_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 5_000, 4, 100  # until validation stalls
# Seconds beside the steps, fitted to the `scale` benchmark. Those of rules are for one core.
_STARTING, _A_LINK = 5, 3e-6
_RULES, _RULES_A_LINK, _PLENTY = 200, 2e-5, 200_000
_UNKNOWN_END = "Without --epochs or --time, the end depends on validation: allow twice as long."


def estimate(graph: Snapshot, options: TrainOptions, placement: Placement) -> dict[str, Any]:
    links, has_rules = len(graph.links), options.model in ("auto", "rules")
    settings = choose_for(options, graph, links) if trained_in(options.model) else None
    check_placement(settings, links, placement)
    needs = needs_of(settings, graph, has_rules)
    placement, limit = arranged(needs, settings, placement), memory_limit()
    reason = refusal(settings, graph, has_rules, placement)
    report: dict[str, Any] = {
        "kind": options.model,
        "fits": not reason,
        "memory_gb": round(needs.on_host(placement) / GB, 1),
        "memory_limit_gb": round(limit / GB, 1) if math.isfinite(limit) else None,
        "device": str(placement.device),
    }
    if placement.device.type == "cuda":
        on_gpu = round(needs.on_gpu(placement) / GB, 1)
        report |= {"gpu_memory_gb": on_gpu, "host_table": placement.host_table}
    if reason:
        return report | {"notes": [reason]}
    seconds = _STARTING + links * _A_LINK
    seconds += has_rules * (_RULES * min(1, links / _PLENTY) + links * _RULES_A_LINK) / CORES
    if settings:
        an_epoch = links / _rate(settings, graph, placement) / placement.size
        usual = np.clip(_USUAL_STEPS * settings.batch // links, _FEWEST_EPOCHS, _MOST_EPOCHS)
        epochs = settings.epochs or int(usual)
        seconds += an_epoch * (
            epochs + max(1, SERVING_SHARE * epochs) * (not len(graph.tables["test"]["head"]))
        )
        report |= {"dim": settings.dim, "seconds_an_epoch": round(an_epoch, 2), "epochs": epochs}
    notes = [_UNKNOWN_END] if settings and not (options.epochs or options.time) else []
    return report | {"seconds": round(min(seconds, options.time or math.inf)), "notes": notes}


def _rate(settings: AnySettings, graph: Snapshot, placement: Placement) -> float:
    """Links a second, for one rank. A step costs about the same on a smaller table."""
    links, entities = graph.links, len(graph.entities)
    if isinstance(settings, TransformerSettings):  # or only its warm start would be timed
        settings = replace(settings, warm=0)
    if has_table(settings):
        entities = min(entities, max(settings.negatives, _MOST_VALUES // settings.dim))
        limits = np.array([entities, len(graph.relations), entities], np.int64)
        links = np.remainder(links[:: len(links) // _MOST_LINKS + 1], limits)
    alone, sizes = (
        Placement(placement.device, placement.host_table),
        (entities, len(graph.relations)),
    )
    steps = learner_for(settings, links, sizes, {}, alone, graph).steps(0)
    list(islice(steps, 2))
    started, done = monotonic(), 0
    while monotonic() < started + _PROBE_SECONDS:
        done += next(steps)
    return done / (monotonic() - started)
