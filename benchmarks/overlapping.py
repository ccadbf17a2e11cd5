"""Two overlapping samples of one graph, each with ids and relation names of its own."""

import numpy as np


def overlapping(triples, entities=0.9, links=0.7, known=0.3, seed=0):
    """Each side keeps a share of the entities, and of their links. Gives the sides' triples, and
    the pairs that are known and those to find. Some entities have no counterpart."""
    rng, sides, names = np.random.default_rng(seed), [], []
    ids, relations = (sorted({t[n] for t in triples for n in ends}) for ends in ((0, 2), (1,)))
    for side in ("left", "right"):
        name = {id_: f"{side}{n}" for id_, n in zip(ids, rng.permutation(len(ids)), strict=True)}
        name = {id_: new for id_, new in name.items() if rng.random() < entities}
        called = dict(zip(relations, rng.permutation(len(relations)), strict=True))
        kept = [t for t in triples if t[0] in name and t[2] in name and rng.random() < links]
        sides.append([(name[h], f"{side}-r{called[r]}", name[t]) for h, r, t in kept])
        names.append({end: name[end] for h, _, t in kept for end in (h, t)})
    pairs = [(names[0][id_], names[1][id_]) for id_ in ids if id_ in names[0] and id_ in names[1]]
    pairs, count = [pairs[n] for n in rng.permutation(len(pairs))], int(known * len(pairs))
    return *sides, pairs[:count], pairs[count:]
