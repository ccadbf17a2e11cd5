"""Message passing and the layers on it, against their formulas written slowly."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers import coded_links
from kgplugin import UsageError, Workspace
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks import messages
from kgplugin.models.networks.convolutions import Block, CompGcn, Rgcn, sample_blocks
from kgplugin.models.networks.kinds import NbfNetSettings
from kgplugin.models.networks.messages import BACKEND, Edges, by_indexing, pass_messages
from kgplugin.models.networks.surroundings import Surroundings

with_dgl = pytest.mark.skipif(not find_spec("dgl"), reason="DGL is not installed")
BACKENDS = ["torch", pytest.param("dgl", marks=with_dgl)]
ENTITIES, RELATIONS, DIM = 8, 3, 4
graphs = coded_links(ENTITIES, RELATIONS)


def arcs_of(links):
    return [(h, 2 * r, t) for h, r, t in links.tolist()] + [
        (t, 2 * r + 1, h) for h, r, t in links.tolist()
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("route", [*BACKENDS, "indexing"])
@given(count=st.integers(0, 40), in_parts=st.booleans())
@settings(max_examples=25)
def test_every_route_gives_the_sum_and_its_gradients(monkeypatch, device, route, count, in_parts):
    monkeypatch.setenv(BACKEND, "dgl" if route == "dgl" else "torch")
    monkeypatch.setattr(messages, "_MOST_VALUES", 7 * DIM if in_parts else 1 << 20)
    rng = np.random.default_rng(count)
    columns = [rng.integers(size, size=count) for size in (5, 6, 3)]
    edges = Edges(*columns, rng.random(count, np.float32), size=6)
    nodes, kinds = (torch.randn(n, DIM, device=device, requires_grad=True) for n in (5, 3))
    expected = torch.zeros(6, DIM, device=device) + 0 * (nodes.sum() + kinds.sum())
    for source, target, kind, scale in zip(*columns, edges.scales.tolist(), strict=True):
        expected[target] += scale * nodes[source] * kinds[kind]
    found = (by_indexing if route == "indexing" else pass_messages)(edges, nodes, kinds)
    assert_close(found, expected)
    pull = torch.randn_like(found)
    assert_close(*(torch.autograd.grad(each, (nodes, kinds), pull) for each in (found, expected)))


@with_dgl
@pytest.mark.parametrize("kind", ["nbfnet", "cbgnn", "nodepiece"])
def test_on_request_every_network_runs_on_dgl_with_equal_scores(world, monkeypatch, kind):
    passes, by_dgl = [], messages._by_dgl
    monkeypatch.setattr(messages, "_by_dgl", lambda *given: passes.append(1) or by_dgl(*given))
    monkeypatch.setenv(BACKEND, "dgl")
    world.train(kind, epochs=1, dim=4, settings={"bases": 2} if kind == "cbgnn" else {})
    on_dgl = [row["score"] for row in world.predict("Peru", "language", model=kind)]
    monkeypatch.setenv(BACKEND, "torch")
    rows = Workspace(world.path).predict("Peru", "language", model=kind)
    assert [row["score"] for row in rows] == pytest.approx(on_dgl, rel=1e-3)
    assert passes


@with_dgl
def test_dgl_runs_where_it_is_present_and_trains_the_same_model(world, monkeypatch):
    passes, by_dgl = [], messages._by_dgl
    monkeypatch.setattr(messages, "_by_dgl", lambda *given: passes.append(1) or by_dgl(*given))
    monkeypatch.delenv(BACKEND, raising=False)
    options = {"epochs": 1, "dim": 8, "settings": {"scorer": "transe"}, "device": "cpu"}
    world.train("compgcn", name="dgl", **options)
    with_it, made = world.evaluate("dgl")["mrr"], len(passes)
    monkeypatch.setenv(BACKEND, "torch")
    world.train("compgcn", name="torch", **options)
    assert world.evaluate("torch")["mrr"] == pytest.approx(with_it, abs=0.01)
    assert len(passes) == made > 0
    monkeypatch.setenv(BACKEND, "jax")
    with pytest.raises(UsageError, match="dgl or torch"):
        world.train("compgcn", **options)


@pytest.mark.parametrize("backend", BACKENDS)
@given(links=graphs)
@settings(max_examples=20)
def test_rgcn_and_compgcn_follow_their_papers(monkeypatch, backend, links):
    monkeypatch.setenv(BACKEND, backend)
    block, arcs = Block.whole(Arcs.of(links, ENTITIES, RELATIONS)), arcs_of(links)
    nodes, relations = torch.randn(ENTITIES, DIM), torch.randn(2 * RELATIONS, DIM)
    rgcn, compgcn = Rgcn(RELATIONS, DIM, bases=2), CompGcn(DIM)
    degrees = np.bincount([arc[0] for arc in arcs], minlength=ENTITIES).tolist()
    first, second = rgcn.own(nodes), compgcn.own(nodes * compgcn.loop)
    for entity, kind, other in arcs:
        bases = rgcn.bases.weight.split(DIM, dim=1)
        matrix = sum(share * basis for share, basis in zip(rgcn.mixes[kind], bases, strict=True))
        first[entity] += matrix @ nodes[other] / sum(arc[:2] == (entity, kind) for arc in arcs)
        matrix = compgcn.directions.weight.split(DIM, dim=1)[kind % 2]
        second[entity] += (
            matrix @ (nodes[other] * relations[kind]) / (degrees[entity] * degrees[other]) ** 0.5
        )
    assert_close(rgcn(block, nodes, relations)[0], first)
    assert_close(compgcn(block, nodes, relations), (second, compgcn.onward(relations)))


@pytest.mark.parametrize("layer", [Rgcn(RELATIONS, DIM, 2), CompGcn(DIM)], ids=["rgcn", "compgcn"])
@torch.no_grad()
def test_sampled_neighbours_are_exact_with_room_and_unbiased_without(layer):
    rng = np.random.default_rng(0)
    links = np.unique(rng.integers([ENTITIES, RELATIONS, ENTITIES], size=(30, 3)), axis=0)
    arcs, wanted = Arcs.of(links, ENTITIES, RELATIONS), np.array([1, 4])
    nodes, relations = torch.randn(ENTITIES, DIM), torch.randn(2 * RELATIONS, DIM)

    def through(rows, blocks):
        for block in blocks:
            rows, _ = layer(block, rows, relations)
        return rows

    def sampled(layers, fanout):
        read, blocks = sample_blocks(arcs, wanted, layers, fanout, rng)
        assert all(np.bincount(block.receivers).max() <= fanout for block in blocks)
        return through(nodes[read], blocks)

    assert_close(sampled(2, 100), through(nodes, [Block.whole(arcs)] * 2)[wanted])
    mean = torch.stack([sampled(1, 3) for _ in range(1500)]).mean(0)
    assert_close(mean, through(nodes, [Block.whole(arcs)])[wanted], atol=0.15, rtol=0)


@given(links=graphs)
@settings(max_examples=25)
@torch.no_grad()
def test_the_path_network_follows_bellman_ford_on_the_nodes_reached(links):
    network = NbfNetSettings(kind="nbfnet", dim=DIM, layers=3).build(ENTITIES, RELATIONS).eval()
    view, arcs = (
        network.view(type("Reading", (), {"arcs": Arcs.of(links, ENTITIES, RELATIONS)})),
        arcs_of(links),
    )
    entities, directed = np.arange(ENTITIES), np.arange(ENTITIES) % (2 * RELATIONS)
    profiles, cut = network.profiles(view.arcs, entities), network.cut(view, entities)
    found = network(cut, directed, profiles, cut.entities)
    for entity, relation in zip(entities.tolist(), network.questions[directed], strict=True):
        both = torch.cat([relation, profiles[entity]])
        states, hops = {entity: network.start(both)}, {entity: 0}
        closeness = dict(
            zip(
                *(a[cut.owners == entity].tolist() for a in (cut.entities, cut.closeness)),
                strict=True,
            )
        )
        for hop, layer in enumerate(network.layers, 1):
            weights = layer.steps + layer.gates * layer.asked(network.asked(relation))
            received = {node: torch.zeros(DIM) for node in states}
            for source, kind, target in (arc for arc in arcs if arc[0] in states):
                received[target] = received.get(target, 0) + states[source] * weights[kind]
            for node, sums in received.items():
                place = [
                    np.log(closeness[node]) / 4 + 1,
                    hops.setdefault(node, hop) / 3,
                    node == entity,
                ]
                own = network.own(profiles[node]) + network.place(torch.tensor(place).float())
                state = states.get(node, torch.zeros(DIM))
                states[node] = (
                    state + layer.norm(state @ layer.own + sums @ layer.received + own).relu()
                )
        expected = profiles @ (relation + network.wanted(both))
        for node, state in states.items():
            expected[node] += network.output((network.hidden(state) + network.end(both)).relu())[0]
        assert_close(found[entity], expected, atol=2e-3, rtol=1e-3)


@given(links=coded_links(30, 2, most=90), most=st.integers(2, 12))
def test_a_cut_keeps_to_its_size_and_is_the_same_in_any_batch(links, most):
    around = Surroundings(Arcs.of(links, 30, 2)).around
    together, alone = around(np.arange(30), 3, most), around(links[:1, 0].copy(), 3, most)
    assert np.bincount(together.owners).max() <= most
    assert together.entities[together.owners == links[0, 0]].tolist() == alone.entities.tolist()
    edges, nodes = alone.layers[-1], alone.entities
    found = zip(
        nodes[edges.sources], alone.pairs[1][edges.kinds], nodes[edges.targets], strict=True
    )
    near = set(nodes[alone.hops < 3].tolist())
    assert sorted(found) == sorted(
        arc for arc in arcs_of(links) if arc[0] in near and arc[2] in nodes
    )
