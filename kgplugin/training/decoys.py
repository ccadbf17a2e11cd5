"""Hidden links beside copies of them with one wrong end: what `audit`'s ranker learns from."""

from collections.abc import Sequence

import numpy as np

from kgplugin.arrays import Ints
from kgplugin.graph.adjacency import links_of
from kgplugin.graph.domains import Domains
from kgplugin.models.shortlists import Shortlister
from kgplugin.threads import CORES, in_threads
from kgplugin.training.budget import Budget
from kgplugin.training.examples import Examples
from kgplugin.training.trials import Trial

# A wrong end has the right one's type, or is another answer of the relation, or is anything.
_OF_ITS_TYPE, _OF_THE_RELATION, _OF_ANY_KIND = 5, 4, 1
_DECOYS = _OF_ITS_TYPE + _OF_THE_RELATION + _OF_ANY_KIND


def _wrong_ends(domains: Domains, directed: int, answers: Ints, rng: np.random.Generator) -> Ints:
    adjacency, (members, types) = domains.adjacency, domains.memberships
    usual = np.union1d(np.flatnonzero(adjacency.popularity(directed)), answers)
    wrong = rng.choice(usual, (len(answers), _DECOYS))
    wrong[:, :_OF_ANY_KIND] = rng.integers(adjacency.entities, size=(len(answers), _OF_ANY_KIND))
    by_entity = np.argsort(members, kind="stable")
    starts, stops = (members[by_entity].searchsorted(answers, side) for side in ("left", "right"))
    typed = stops > starts
    places = rng.integers(starts[typed, None], stops[typed, None], (typed.sum(), _OF_ITS_TYPE))
    kinds = types[by_entity[places]]  # memberships are sorted by type
    peers = rng.integers(types.searchsorted(kinds), types.searchsorted(kinds, "right"))
    wrong[typed, -_OF_ITS_TYPE:] = members[peers]
    return wrong


def decoy_examples(
    trial: Trial, shortlister: Shortlister, most: int, rng: np.random.Generator, budget: Budget
) -> list[Examples]:
    """For up to `most` hidden links, each asked from one end. A fit learns one-to-one odds."""
    links = rng.permutation(trial.hidden.links)[:most]
    asked = 2 * links[:, 1] + rng.integers(2, size=len(links))

    def look(task: tuple[int, Sequence[int]]) -> Examples | None:
        number, (directed, seed) = task
        if number >= CORES and not budget.left:
            return None
        entities, answers = links[asked == directed, ::2].T[:: -1 if directed % 2 else 1]
        wrong = _wrong_ends(trial.domains, directed, answers, np.random.default_rng(seed))
        ends = np.column_stack([answers, wrong]).ravel()
        sources, labels = entities.repeat(_DECOYS + 1), np.arange(len(ends)) % (_DECOYS + 1) == 0
        copies = links_of(sources, directed, ends)
        known = (
            part.holds(copies) for part in (trial.domains.adjacency, trial.hidden, trial.aside)
        )
        kept = labels | ~(np.logical_or.reduce(list(known)) | (sources == ends))
        ones = np.ones(len(entities))
        return Examples(
            kept.reshape(len(entities), -1).sum(axis=1),
            np.full(len(entities), directed),
            ones,
            ones.astype(np.int64),
            ones,
            ones * -np.log(_DECOYS),
            shortlister.features(sources[kept], directed, ends[kept]).astype(np.float16),
            labels[kept],
            np.zeros(kept.sum(), np.uint8),
        )

    codes = rng.permutation(np.unique(asked))
    work = np.column_stack([codes, rng.integers(2**62, size=len(codes))]).tolist()
    return [part for part in in_threads(look, list(enumerate(work))) if part]
