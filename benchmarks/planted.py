"""A seeded graph of any size: typed entities in communities, with hubs and planted rules.

Usage: planted.py TRIPLES FILE.nt [SEED]
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import distinct, matches

BASE = "http://example.org/"
TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
LINKS_AN_ENTITY, ENTITIES_A_COMMUNITY, LOCAL = 10, 1000, 0.8
TYPES = {"Person": 0.5, "Product": 0.3, "Company": 0.12, "Place": 0.05, "Topic": 0.03}
# The head's type, the tail's, and the mean number of links of a head; for hubs, also how few
# the tails are.
DRAWN = {
    "lives_in": ("Person", "Place", 1),
    "works_for": ("Person", "Company", 1),
    "based_in": ("Company", "Place", 1),
    "part_of": ("Place", "Place", 1, 20),
    "made_by": ("Product", "Company", 1),
    "about": ("Product", "Topic", 1.5),
    "knows": ("Person", "Person", 3),
    "bought": ("Person", "Product", 4),
}
# The path that implies a link, and how often it does.
PLANTED = {
    "works_in": (["works_for", "based_in"], 0.8),
    "resident_of": (["lives_in", "part_of"], 0.9),
    "customer_of": (["bought", "made_by"], 0.5),
    "interested_in": (["bought", "about"], 0.3),
    "reviewed": (["bought"], 0.25),
}
NOISE = "viewed"  # of any product at all; it makes up the number
RELATIONS = [*DRAWN, *PLANTED, NOISE]


@dataclass(frozen=True)
class Planted:
    sizes: dict[str, int]  # of each type; entities are numbered type by type
    links: np.ndarray

    def local_names(self):
        parts = [
            pc.binary_join_element_wise(kind.lower(), pa.array(np.arange(size)).cast("string"), "")
            for kind, size in self.sizes.items()
        ]
        return pa.concat_arrays(parts)

    def write(self, path):
        ids = pc.binary_join_element_wise(f"<{BASE}", self.local_names(), ">", "")
        relations, types = (pa.array([f"<{BASE}{n}>" for n in ns]) for ns in (RELATIONS, TYPES))
        kinds = np.arange(len(TYPES)).repeat(list(self.sizes.values()))

        def write(*columns):
            lines = pc.binary_join_element_wise(*columns, ".\n", " ")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])

        with Path(path).open("wb") as file:
            for start in range(0, len(self.links), 1_000_000):
                heads, codes, tails = self.links[start : start + 1_000_000].T
                write(ids.take(heads), relations.take(codes), ids.take(tails))
            write(ids, f"<{TYPE}>", types.take(kinds))


def planted(triples, seed=0):
    """With exactly that many distinct links, from 1,000 on."""
    rng, entities = np.random.default_rng(seed), triples // LINKS_AN_ENTITY
    sizes = {kind: round(share * entities) for kind, share in TYPES.items()}
    firsts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    span, communities = sum(sizes.values()), max(1, entities // ENTITIES_A_COMMUNITY)

    def skewed(size, count):
        """Places among `size`, where the k-th has a chance of about 1 / (k + 5)."""
        return (5 * (1 + size / 5) ** rng.random(count) - 5).astype(np.int64)

    def drawn(head, tail, mean, among=None):
        activity = rng.lognormal(-0.5, 1, sizes[head])
        heads = np.arange(sizes[head]).repeat(1 + rng.poisson((mean - 1) * activity))
        near = heads % communities + communities * skewed(sizes[tail] // communities, len(heads))
        tails = np.where(rng.random(len(heads)) < LOCAL, near, skewed(sizes[tail], len(heads)))
        tails = skewed(min(among, sizes[tail]), len(heads)) if among else tails
        keys = distinct((firsts[head] + heads) * span + firsts[tail] + tails)
        return keys[keys // span != keys % span]

    pairs = {name: drawn(*shape) for name, shape in DRAWN.items()}
    for name, (body, confidence) in PLANTED.items():
        heads, ends = np.divmod(pairs[body[0]], span)
        for step in body[1:]:
            owners, places = matches(pairs[step] // span, ends)
            heads, ends = heads[owners], pairs[step][places] % span
        implied = distinct(heads * span + ends)
        pairs[name] = implied[rng.random(len(implied)) < confidence]
    room = max(0, triples - sum(map(len, pairs.values())))
    anyone, anything = (rng.integers(sizes[kind], size=2 * room) for kind in ("Person", "Product"))
    pairs[NOISE] = rng.permutation(distinct(anyone * span + firsts["Product"] + anything))[:room]
    codes = np.arange(len(RELATIONS)).repeat([len(pairs[name]) for name in RELATIONS])
    heads, tails = np.divmod(np.concatenate([pairs[name] for name in RELATIONS]), span)
    return Planted(sizes, rng.permutation(np.column_stack([heads, codes, tails]))[:triples])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    planted(int(sys.argv[1]), *map(int, sys.argv[3:])).write(sys.argv[2])
