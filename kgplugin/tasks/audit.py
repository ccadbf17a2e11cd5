"""Ranks stored facts by how likely the rest of the graph makes them to be right."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.blend import Blend
from kgplugin.models.probability import squashed
from kgplugin.progress import OnProgress, Progress
from kgplugin.tasks.predict import require_learnt, spell_links

_RIGHT_TO_WRONG = 49  # the odds of a stored fact, before any evidence


def audit(
    graph: Snapshot,
    auditor: Blend,
    entity: int | None,
    relations: Sequence[int],
    most_first: bool,
    top: int,
    on_progress: OnProgress,
) -> list[dict[str, Any]]:
    require_learnt(graph, auditor, [], relations)
    links = graph.links if entity is None else graph.adjacency.links_at(entity)
    links = links[auditor.relations[links[:, 1]]]
    if relations:
        links = links[np.isin(links[:, 1], relations)]
    links = links[np.argsort(links[:, 1], kind="stable")]
    logits = np.empty(len(links), np.float32)
    codes, starts = np.unique(links[:, 1], return_index=True)
    for code, start, stop in zip(codes.tolist(), starts, [*starts[1:], len(links)], strict=False):
        ends = links[start:stop, ::2].T
        side = int(len(np.unique(ends[1])) < len(np.unique(ends[0])))  # fewer questions to ask
        logits[start:stop] = auditor.paired(ends[side], 2 * code + side, ends[1 - side])
        on_progress(Progress("Scoring the facts", stop, len(links)))
    chosen = np.argsort(-logits if most_first else logits, kind="stable")[:top]
    scores = squashed(logits[chosen] + np.float32(np.log(_RIGHT_TO_WRONG))).tolist()
    return spell_links(
        graph, [(s, *link) for s, link in zip(scores, links[chosen].tolist(), strict=True)]
    )
