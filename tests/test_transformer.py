"""kgTransformer against its formulas, and the samples that it is pre-trained on."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers import coded_links
from kgplugin import UsageError
from kgplugin.algebra.subgraphs import MASK, _grown, dense_samples, masked_of, small_samples
from kgplugin.algebra.trees import Anchor, And, Hop, rerooted
from kgplugin.graph.adjacency import both_directions
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.attention import attend, attend_by_indexing
from kgplugin.models.networks.experts import Experts
from kgplugin.models.networks.kinds import TransformerSettings
from kgplugin.models.networks.saved import Reading
from kgplugin.models.networks.transformer import triple_transform
from kgplugin.models.scorers import SCORERS
from kgplugin.options import TrainOptions
from kgplugin.training.settings import choose

ENTITIES, RELATIONS = 12, 2
graphs = coded_links(ENTITIES, RELATIONS, most=30)


def built(**options):
    torch.manual_seed(0)
    wanted = TransformerSettings(kind="kgtransformer", dim=6, width=8, heads=2, **options)
    network = wanted.build(ENTITIES, RELATIONS).eval()
    for tensor in (*network.buffers(), *network.head.parameters()):
        tensor.detach().normal_(std=0.3)
    return network


def slow_experts(experts, token):
    logits, chosen = experts.gate(token).topk(2)
    weights, biases = experts.weights, experts.biases
    return sum(
        share
        * (weights[2 * n + 1] @ (weights[2 * n] @ token + biases[2 * n]).relu() + biases[2 * n + 1])
        for share, n in zip(logits.softmax(0), chosen, strict=True)
    )


def slow_filled(network, graph):
    """With every token in every layer, and a dense mask."""
    tokens = [
        network.kinds[1] if e == MASK else network.kinds[0] + network.narrow @ network.table[e]
        for e in graph.shown
    ]
    shown, arcs = [network.table[e] * int(e != MASK) for e in graph.shown], []

    def told(vector, code):
        return (
            SCORERS["complex"](0).query(vector[None], network.turns[[code]])[0]
            if network.is_warm
            else 0 * vector
        )

    hears = torch.eye(len(tokens) + 2 * len(graph.links), dtype=torch.bool)
    for head, directed, tail in graph.links:
        for start, code, end in ((head, directed, tail), (tail, directed ^ 1, head)):
            hears[len(tokens), start] = hears[end, len(tokens)] = True
            tokens.append(
                network.kinds[2]
                + network.relations[code]
                + network.narrow @ told(shown[start], code)
            )
            arcs.append((start, code, end))
    tokens = torch.stack(tokens)
    for layer in network.layers:
        parts = layer.parts(tokens).view(len(tokens), 3, 2, 4).permute(1, 2, 0, 3)
        mixed = torch.nn.functional.scaled_dot_product_attention(*parts, hears)
        tokens = tokens + layer.merge(mixed.transpose(0, 1).flatten(1))
        tokens = tokens + torch.stack([slow_experts(layer.experts, t) for t in layer.norm(tokens)])
    read = network.head(network.norm(tokens)) * network.scale
    if not network.is_warm:
        return read[graph.asked]
    queries, gates, guesses = read.chunk(3, dim=1)
    depths = dict.fromkeys(graph.asked, 0)
    for depth in range(1, reach := len(network.layers) // 2):
        depths = {start: depth for start, _, end in arcs if depths.get(end) == depth - 1} | depths
    for node in sorted(depths, key=depths.get, reverse=True) if network.settings.relay else ():
        if depths[node] and graph.shown[node] == MASK:
            onward = [
                (a, code) for a, code, b in arcs if b == node and depths.get(a, reach) > depths[b]
            ]
            total = sum((told(shown[a], code) for a, code in onward), shown[node])
            shown[node] = 4 * network.relay @ total / total.norm().clamp(min=1e-3)
    for start, code, end in arcs:
        vector = shown[start] + guesses[start] * int(graph.shown[start] == MASK)
        queries[end] += (1 + gates[end]) * told(vector, code)
    return queries[graph.asked]


@given(
    graphs,
    st.sampled_from([dense_samples, small_samples]),
    st.sampled_from([2, 4, 6]),
    st.integers(0, 2),
)
@settings(max_examples=18)
@torch.no_grad()
def test_it_fills_masks_in_as_the_formulas_do(links, sample, layers, warm):
    network = built(layers=layers, warm=warm, relay=warm == 2)
    graph, _ = sample(Arcs.of(links, ENTITIES, RELATIONS), 2, np.random.default_rng(0))
    found = network.fill(graph, lambda entities: network.table[entities])
    assert_close(found, slow_filled(network, graph), atol=1e-4, rtol=1e-4)


@given(graphs)
@settings(max_examples=20)
def test_both_routes_of_attention_have_the_same_values_and_gradients(links):
    _, *edges = triple_transform(ENTITIES, links)
    parts = torch.randn(len(edges[0]) - 1, 3, 2, 5, generator=torch.manual_seed(0)).requires_grad_()
    found = [route(parts, *edges) for route in (attend, attend_by_indexing)]
    assert_close(*found)
    assert_close(*(torch.autograd.grad(each.sin().sum(), parts) for each in found))


def test_an_expert_that_is_not_chosen_is_not_run():
    torch.manual_seed(0)
    experts, token = Experts(4, 8), torch.randn(1, 4)
    expected, idle = slow_experts(experts, token[0]), experts.gate(token)[0].argsort()[:-2]
    experts.weights.detach().view(8, -1)[idle] = torch.nan
    assert_close(experts(token)[0], expected)


@given(graphs, st.integers(0, 99))
@settings(max_examples=30)
def test_samples_are_connected_parts_of_the_graph(links, seed):
    arcs, rng = Arcs.of(links, ENTITIES, RELATIONS), np.random.default_rng(seed)
    entities, owners, found = _grown(arcs, np.arange(4), np.array([9, 9, 4, 4]), rng)
    stored = set(map(tuple, both_directions(links).tolist()))
    assert {(entities[a], directed, entities[b]) for a, directed, b in found} <= stored
    assert len(np.unique(found, axis=0)) == len(found)
    assert (owners[found[:, 0]] == owners[found[:, 2]]).all()
    assert len(entities) - len(set(found[:, 2])) == 4  # all but the roots were reached
    graph, answers = small_samples(arcs, 5, rng)
    assert np.flatnonzero(graph.shown == MASK).tolist() == graph.asked.tolist()
    graph.shown[graph.asked] = answers
    assert {(graph.shown[a], directed, graph.shown[b]) for a, directed, b in graph.links} <= stored


@torch.no_grad()
def test_a_hidden_variable_is_predicted_with_the_answer_filled_in():
    one = np.array([1])
    middle = And((Hop(Hop(Anchor(one), one), 2 * one), Hop(Anchor(2 * one), 0 * one)))
    tree, network = Hop(middle, 3 * one), built()
    predictor = network.predictor(Reading(None, np.arange(ENTITIES), np.arange(RELATIONS)))
    graph, hidden = masked_of(tree), list(rerooted(tree, Anchor(7 * one)))
    graph.shown[0] = 7
    assert [node for node, _ in hidden] == [middle, middle.branches[0].source]
    for node, (_, asking) in zip(np.flatnonzero(graph.shown == MASK), hidden, strict=True):
        graph.asked[:] = node
        expected = slow_filled(network, graph) @ network.table.T
        assert predictor.tree_scores(asking) == pytest.approx(expected.numpy(), abs=1e-4)


def test_the_published_preset_has_the_published_size_and_gives_way_to_settings():
    def chosen(**given):
        return choose(TrainOptions(model="kgtransformer", **given), 10**6, 10**4, 10)

    large = chosen(settings={"preset": "published", "experts": 16})
    assert (large.dim, large.layers, large.heads, large.experts) == (1024, 8, 8, 16)
    with pytest.raises(UsageError, match="multiple"):
        chosen(settings={"width": 30})


@given(st.integers(2, 9), st.lists(st.integers(0, 8), min_size=2, max_size=200))
def test_the_gpus_blocks_of_experts_equal_the_cpus_queues(count, choices):
    torch.manual_seed(0)
    experts, chosen = Experts(4, count), torch.tensor(choices[len(choices) % 2 :]) % count
    torch.nn.init.normal_(experts.biases)
    tokens, found = torch.randn(len(chosen) // 2, 4, requires_grad=True), []
    for route in (experts.in_blocks, experts.in_queues):
        outputs, learnt = route(tokens, chosen), (tokens, experts.weights, experts.biases)
        found.append((outputs, *torch.autograd.grad(outputs.square().sum(), learnt)))
    assert_close(*found, atol=1e-3, rtol=1e-4)
