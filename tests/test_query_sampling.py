"""Trees and the online sampler, against sets written out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import coded_links
from kgplugin.algebra.online import OnlineSampler
from kgplugin.algebra.shapes import SHAPES
from kgplugin.algebra.trees import Anchor, And, Hop, Not, Or, answers_of, conjunctions, nodes_of
from kgplugin.graph.adjacency import Adjacency, both_directions
from kgplugin.graph.arcs import Arcs

ENTITIES, RELATIONS = 8, 2
graphs = coded_links(ENTITIES, RELATIONS, most=30)


def codes(count):
    return st.integers(0, count - 1).map(lambda code: np.array([code]))


trees = st.recursive(
    st.builds(Anchor, codes(ENTITIES)),
    lambda inner: (
        st.builds(Hop, inner, codes(2 * RELATIONS))
        | st.builds(Not, inner)
        | st.builds(And, st.tuples(inner, inner))
        | st.builds(Or, st.tuples(inner, inner))
    ),
    max_leaves=5,
)


def slow_answers(tree, links, query=0):
    if isinstance(tree, Anchor):
        return {tree.entities[query]}
    if isinstance(tree, And | Or):
        sets = [slow_answers(branch, links, query) for branch in tree.branches]
        return set.intersection(*sets) if isinstance(tree, And) else set.union(*sets)
    inner = slow_answers(tree.source, links, query)
    if isinstance(tree, Not):
        return set(range(ENTITIES)) - inner
    return {
        t
        for h, directed, t in both_directions(links)
        if h in inner and directed == tree.directed[query]
    }


@given(graphs, trees)
def test_a_tree_and_its_normal_form_have_the_answers_of_its_sets(links, tree):
    expected, parts = slow_answers(tree, links), conjunctions(tree)
    assert set(np.flatnonzero(answers_of(tree, Adjacency(links, ENTITIES, RELATIONS)))) == expected
    assert set().union(*(slow_answers(part, links) for part in parts)) == expected
    assert not any(isinstance(node, Or) for part in parts for node in nodes_of(part))


@pytest.mark.parametrize("name", [name for name, shape in SHAPES.items() if not shape.unites])
@given(links=graphs, seed=st.integers(0, 99))
@settings(max_examples=20)
def test_every_positive_is_true_and_no_true_answer_passes_as_a_negative(name, links, seed):
    sampler, rng = OnlineSampler(Arcs.of(links, ENTITIES, RELATIONS)), np.random.default_rng(seed)
    drawn, candidates = sampler.draw(SHAPES[name], 6, rng), rng.integers(ENTITIES, size=70)
    assert name != "1p" or len(drawn.answers) == 6
    for query, (answer, true) in enumerate(
        zip(drawn.answers, sampler.true_among(drawn, candidates), strict=True)
    ):
        expected = slow_answers(drawn.tree, links, query)
        assert answer in expected
        assert true.tolist() == [candidate in expected for candidate in candidates]


def test_a_graph_of_some_density_has_every_shape():
    rng = np.random.default_rng(0)
    sampler = OnlineSampler(
        Arcs.of(np.unique(rng.integers([30, 3, 30], size=(200, 3)), axis=0), 30, 3)
    )
    assert {
        len(sampler.draw(shape, 50, rng).answers) for shape in SHAPES.values() if not shape.unites
    } == {50}
