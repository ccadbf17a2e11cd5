from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path
from torch.testing import assert_close

from helpers import coded_links
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.cycles import APART, FAR, Bases
from kgplugin.models.networks.kinds import CbgnnSettings
from kgplugin.models.networks.roots import root_orders
from kgplugin.models.networks.saved import Reading

ENTITIES, RELATIONS, BASES = 9, 2, 3
graphs = coded_links(ENTITIES, RELATIONS, most=16)
EVERY_LINK = np.indices((ENTITIES, RELATIONS, ENTITIES)).reshape(3, -1).T.copy()


def bases_of(links, longest=ENTITIES):
    arcs = Arcs.of(links, ENTITIES, RELATIONS)
    return Bases(arcs, root_orders(arcs, BASES, True, seed=0), longest)


def bound(links, **options):
    torch.manual_seed(0)
    network = CbgnnSettings(kind="cbgnn", dim=3, bases=BASES, length=4, **options).build(
        ENTITIES, RELATIONS
    )
    reading = Reading(
        Arcs.of(links, ENTITIES, RELATIONS), np.arange(ENTITIES), np.arange(RELATIONS)
    )
    return network.eval().predictor(reading)


@given(graphs)
def test_each_tree_has_shortest_paths_and_its_cycles_are_a_basis(links):
    joined = sparse.coo_array((np.ones(len(links)), links[:, ::2].T), (ENTITIES,) * 2)
    distances, bases = shortest_path(joined, directed=False, unweighted=True), bases_of(links)
    trees, own = bases.trees, np.arange(BASES * ENTITIES) % ENTITIES
    assert (trees.depths == distances[trees.roots, own]).all()
    dimension = len(links) - ENTITIES + connected_components(joined, directed=False)[0]
    owners, closers = np.divmod(bases.basis_cycles()[1], len(links))
    assert np.bincount(owners, minlength=BASES).tolist() == [dimension] * BASES
    degrees = np.bincount(links[:, ::2].ravel(), minlength=ENTITIES)
    orders = (degrees[:, None] >= [2, 4, 10, 30, 100]).sum(axis=1)
    for closer, length, steps, edges, sizes in zip(closers, *bases.observed[1:], strict=True):
        met = [at := links[closer, 0]]
        for step, (head, relation, tail) in zip(
            steps[:length], links[trees.links[edges[:length]]], strict=True
        ):
            assert (at, step // 2) == (tail if step % 2 else head, relation)
            met.append(at := head if step % 2 else tail)
        assert at == links[closer, 2]
        assert sizes[: length + 1].tolist() == orders[met].tolist()
    whole, short = (
        bases.closed_by(EVERY_LINK).lengths,
        bases_of(links, 2).closed_by(EVERY_LINK).lengths,
    )
    assert ((whole == APART) == np.tile(np.isinf(distances[*EVERY_LINK[:, ::2].T]), BASES)).all()
    assert (short == np.where(whole > 2, FAR, whole)).all()


@given(graphs)
def test_a_cycle_hears_from_those_that_it_shares_most_links_with(links):
    bases = bases_of(links)
    cycles, observed = (
        bases.closed_by(EVERY_LINK[::5]),
        [set(e[e >= 0]) for e in bases.observed.edges],
    )
    for edges, heard in zip(cycles.edges, bases.overlapping(cycles), strict=True):
        shared = Counter({n: len(other & set(edges)) for n, other in enumerate(observed)})
        assert heard[heard >= 0].tolist() == [n for n, _ in (+shared).most_common(2)]


def test_spectral_roots_fall_one_in_each_cluster():
    cliques = [(10 * c + a, 0, 10 * c + b) for c in range(5) for a in range(10) for b in range(a)]
    arcs = Arcs.of(np.array(cliques + [(10 * c, 0, 10 * c + 11) for c in range(4)]), 50, 1)
    assert sorted(root_orders(arcs, 5, True, seed=0)[:, 0] // 10) == list(range(5))


@pytest.mark.parametrize(
    "options",
    [{}, {"gnn": False}, {"encoder": "bag"}, {"encoder": "lstm"}, {"degrees": False}],
    ids=str,
)
@given(links=graphs)
@settings(max_examples=8)
@torch.no_grad()
def test_a_score_follows_the_formulas(options, links):
    predictor, candidates = bound(links, **options), EVERY_LINK[::17]
    network, bases, encoder = predictor.network, predictor.bases, predictor.network.encoder

    def encoded(relation, length, steps, _, sizes):
        there, met = steps[:length].tolist(), sizes[: length + 1].tolist()
        if length < 0:  # up from the head, a token for the gap, and down to the tail
            up, down = steps[0], steps[-1]
            there = [up if up >= 0 else length, length, down ^ 1 if down >= 0 else length]
            met = [sizes[0], 0, 0, sizes[-1]]
        back = [step ^ 1 if step >= 0 else step for step in there[::-1]]
        ways = [encoder.tokens[way] for way in ([2 * relation + 1, *there], [2 * relation, *back])]
        if network.settings.degrees:
            ways[0] += torch.tensor(met)[:, None] * encoder.size
            ways[1] += torch.tensor(met[::-1])[:, None] * encoder.size
        if encoder.kind == "bag":
            return sum(encoder.mix(way.sum(0)).tanh() for way in ways)
        return sum(
            torch.cat(encoder.lstm(way)[1]).flatten()
            for way in ways[: 1 + (encoder.kind == "bilstm")]
        )

    count, chances = len(bases.observed.lengths), []
    observed = [encoded(*cycle) for cycle in zip(*bases.observed, strict=True)]
    joined = torch.eye(count + 1)
    for cycle, heard in enumerate(bases.overlapping(bases.observed).tolist()):
        for other in [n for n in heard if n not in (cycle, -1)][:1]:
            joined[cycle, other] = joined[other, cycle] = 1
    cycles = bases.closed_by(candidates)
    for *cycle, heard in zip(*cycles, bases.overlapping(cycles), strict=True):
        graph = joined.clone()
        graph[count, heard[heard >= 0]] = float(network.settings.gnn)  # and it does not speak
        graph *= (graph.sum(1)[:, None] * graph.sum(1)) ** -0.5
        hidden = network.first(graph @ torch.stack([*observed, encoded(*cycle)])).relu()
        mixed = network.heard * network.second(graph @ hidden)[count] + network.own(encoded(*cycle))
        chances.append(network.head(mixed).sigmoid())
    assert_close(network(bases, candidates).sigmoid(), torch.cat(chances).view(BASES, -1).mean(0))


@given(graphs)
@settings(max_examples=15)
def test_a_score_depends_on_no_other_candidate_and_on_neither_end(links):
    predictor, entities = bound(links), np.arange(ENTITIES)
    together = predictor.scores(entities, np.full(ENTITIES, 2))
    assert pytest.approx(together, abs=1e-5) == predictor.scores(entities, np.full(ENTITIES, 3)).T
    for head, tail in zip(entities, entities[::-1], strict=True):
        assert predictor.paired(head[None], 2, tail[None]) == pytest.approx(
            together[head, tail], abs=1e-5
        )


def test_another_part_of_the_graph_moves_no_root():
    links = np.unique(np.random.default_rng(0).integers([40, 1, 40], size=(90, 3)), axis=0)
    more = np.vstack([[0, 0, 1], links + np.array([2, 0, 2])])
    before, after = (
        root_orders(Arcs.of(*each, 1), 5, True, 0) for each in ((links, 40), (more, 42))
    )
    assert [order[order > 1][0] - 2 for order in after] == before[:, 0].tolist()
