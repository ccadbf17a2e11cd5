from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from torch.testing import assert_close

from helpers import coded_links
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks import tokens
from kgplugin.models.networks.nodepiece import AGGREGATORS

ENTITIES, RELATIONS = 14, 3
graphs = coded_links(ENTITIES, RELATIONS, most=30)
some_anchors = st.lists(st.integers(0, ENTITIES - 1), min_size=1, max_size=8, unique=True).map(
    np.array
)


def joins(links):
    counts = np.zeros((ENTITIES, ENTITIES))
    np.add.at(counts, (links[:, 0], links[:, 2]), 1)
    return counts + counts.T


@given(links=graphs, anchors=some_anchors, count=st.integers(1, 5))
def test_breadth_first_finds_the_nearest_anchors(links, anchors, count):
    found = tokens.anchor_tokens(Arcs.of(links, ENTITIES, RELATIONS), anchors, count, "bfs")
    for own, distances in zip(
        found, shortest_path(joins(links), unweighted=True)[:, anchors], strict=True
    ):
        own = own[own >= 0]
        assert len(set(own)) == len(own)
        assert distances[own].tolist() == sorted(distances[np.isfinite(distances)])[:count]


@given(links=graphs, anchors=some_anchors, count=st.integers(1, 5))
def test_personalised_pagerank_finds_the_heaviest_anchors(links, anchors, count):
    arcs, walk = Arcs.of(links, ENTITIES, RELATIONS), joins(links)
    walk /= walk.sum(axis=1, keepdims=True).clip(1)
    masses = sum(np.linalg.matrix_power(walk / 2, steps) for steps in range(5))[:, anchors]
    found, nearest = (tokens.anchor_tokens(arcs, anchors, count, way) for way in ("ppr", "bfs"))
    assert ((found >= 0) == (nearest >= 0)).all()
    for own, mass in zip(found, masses, strict=True):
        own = own[own >= 0]
        assert len(set(own)) == len(own)
        assert mass[own] == pytest.approx(sorted(mass, reverse=True)[: len(own)], abs=1e-6)


@given(links=graphs, count=st.integers(1, 4))
def test_relation_tokens_are_the_most_used(links, count):
    for entity, own in enumerate(
        tokens.relation_tokens(Arcs.of(links, ENTITIES, RELATIONS), count)
    ):
        uses = Counter(
            [*2 * links[links[:, 0] == entity, 1], *2 * links[links[:, 2] == entity, 1] + 1]
        )
        assert own[own >= 0].tolist() == sorted(uses, key=lambda kind: (-uses[kind], kind))[:count]


def test_anchors_by_degree_pagerank_chance_and_a_mixture():
    rng = np.random.default_rng(0)
    links = np.unique(rng.integers([ENTITIES, RELATIONS, ENTITIES], size=(60, 3)), axis=0)
    arcs, walk = Arcs.of(links, ENTITIES, RELATIONS), joins(links)
    ranks = np.linalg.solve(
        np.eye(ENTITIES) - 0.85 * walk / walk.sum(axis=0), np.full(ENTITIES, 0.15)
    )
    chosen = {
        way: tokens.choose_anchors(arcs, 10, way, rng)
        for way in ("degree", "pagerank", "random", "mixture")
    }
    assert all(len(set(anchors)) == 10 for anchors in chosen.values())
    assert walk.sum(axis=0)[chosen["degree"]].tolist() == sorted(walk.sum(axis=0))[::-1][:10]
    assert chosen["pagerank"].tolist() == np.argsort(-ranks)[:10].tolist()
    first = chosen["degree"][:4].tolist()
    assert (
        chosen["mixture"][:8].tolist()
        == first + [a for a in chosen["pagerank"] if a not in first][:4]
    )


@pytest.mark.parametrize("kind", AGGREGATORS)
@torch.no_grad()
def test_an_aggregator_follows_its_formula(kind):
    tables, groups = (
        [torch.randn(5, 8), torch.randn(7, 8)],
        [np.array([[4, 0], [1, -1], [-1, -1]]), np.array([[6, 2, 3], [0, -1, -1], [-1] * 3])],
    )
    aggregator = AGGREGATORS[kind]([2, 3], 8, 0.5).eval()
    for entity, found in enumerate(aggregator(tables, groups)):
        slots = [
            (table[token], token >= 0)
            for table, group in zip(tables, groups, strict=True)
            for token in group[entity].tolist()
        ]
        rows = [row for row, is_real in slots if is_real]
        if kind == "mlp":
            weights = torch.cat(list(aggregator.first)).flatten(0, 1)
            inner = torch.cat([row * is_real for row, is_real in slots]) @ weights + aggregator.bias
        elif kind == "deepset":
            inner = sum(map(aggregator.each, rows), torch.zeros(16)) / 5**0.5
        else:
            inner = aggregator.layer(torch.stack([aggregator.entity[0, 0], *rows])).mean(0)
        assert_close(found, aggregator.closing(inner))
