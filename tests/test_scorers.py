"""Each fast path against its formula, written slowly."""

import cmath
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgplugin.models.embedding import Embedding
from kgplugin.models.scorers import SCORERS, dot, euclidean
from kgplugin.training import softmax
from kgplugin.training.optimiser import RowAdagrad
from kgplugin.training.sampling import SharedNegatives
from kgplugin.training.softmax import Choice, exact_gradients, sampled_gradients
from kgplugin.training.step import train_step


def numbers(reals):
    return [complex(a, b) for a, b in zip(reals[::2], reals[1::2], strict=True)]


def each(*vectors):
    return zip(*vectors, strict=True)


FORMULAS = {
    "complex": lambda *v: sum(h * r * t.conjugate() for h, r, t in each(*map(numbers, v))).real,
    "distmult": lambda *v: sum(h * r * t for h, r, t in each(*v)),
    "transe": lambda *v: -math.sqrt(sum((h + r - t) ** 2 for h, r, t in each(*v))),
    "rotate": lambda *v: (
        -math.hypot(
            *(abs(h * cmath.exp(1j * cmath.phase(r)) - t) for h, r, t in each(*map(numbers, v)))
        )
    ),
}


def tables(kind, entities=7, relations=3, dim=6):
    generator = torch.Generator().manual_seed(0)
    pair = [torch.randn(rows, dim, generator=generator) for rows in (entities, 2 * relations)]
    SCORERS[kind].constrain(pair[1])
    return pair


@pytest.mark.parametrize("kind", SCORERS)
def test_scores_equal_the_papers_formula(kind):
    entities, relations = tables(kind)
    model = Embedding(
        SCORERS[kind], entities.numpy(), relations.numpy(), np.ones(7, bool), np.ones(3, bool)
    )
    heads, directed, rivals = np.array([0, 3, 6]), np.array([5, 0, 1]), np.array([4, 1])
    expected = np.array(
        [
            [
                FORMULAS[kind](entities[h].tolist(), relations[r].tolist(), t.tolist())
                for t in entities
            ]
            for h, r in each(heads, directed)
        ]
    )
    assert model.scores(heads, directed) == pytest.approx(expected, abs=1e-4)
    paired = model.paired(heads[:1].repeat(2), directed[0], rivals)
    assert paired == pytest.approx(expected[0, rivals], abs=1e-4)


def problem(seed, queries, candidates, dim):
    rng = np.random.default_rng(seed)
    vectors = [
        torch.from_numpy(rng.normal(size=(n, dim))).float() for n in (queries, queries + candidates)
    ]
    own, excluded = np.arange(queries), rng.integers(-1, candidates, (queries, 2))
    decoys = np.where(rng.random(queries) < 0.7, own, -1)
    choice = Choice(own ^ 1, decoys, excluded, rng.random(candidates, np.float32))
    return *vectors, choice


@pytest.mark.parametrize("compare", [dot, euclidean])
@given(st.integers(0, 1000), st.integers(1, 9), st.integers(1, 70), st.integers(4, 19))
def test_kernel_with_many_draws_equals_autograd(compare, seed, queries, candidates, dim):
    inputs = problem(seed, 2 * queries, candidates, dim)
    exact = exact_gradients(compare, *inputs, bfloat16=False)
    fused = sampled_gradients(compare, *inputs, np.random.default_rng(0), False, draws=10**6)
    assert fused.loss == pytest.approx(exact.loss, rel=1e-3, abs=1e-3)
    torch.testing.assert_close(fused.queries, exact.queries, atol=2e-3, rtol=1e-3)
    torch.testing.assert_close(fused.rows, exact.rows, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("compare", [dot, euclidean])
def test_sampled_gradient_is_unbiased(compare):
    inputs, rng = problem(1, 6, 100, 4), np.random.default_rng(0)
    exact = exact_gradients(compare, *inputs, bfloat16=False)
    samples = [sampled_gradients(compare, *inputs, rng, False, draws=4).rows for _ in range(3000)]
    assert (samples[0] - exact.rows).abs().max() > 0.1
    torch.testing.assert_close(torch.stack(samples).mean(0), exact.rows, atol=0.02, rtol=0)


def test_bfloat16_products_stay_close():
    inputs = problem(2, 8, 40, 16)
    exact = exact_gradients(dot, *inputs, bfloat16=False)
    fused = sampled_gradients(dot, *inputs, np.random.default_rng(0), True, draws=10**6)
    for rounded in (fused, exact_gradients(dot, *inputs, bfloat16=True)):
        assert 0 < (rounded.rows - exact.rows).abs().max() < 0.1


def slow_loss(kind, entities, relations, links, n3, relation_weight):
    """One-against-all cross entropy in both directions, N3, and relation prediction."""
    scorer, loss = SCORERS[kind], 0

    def score(h, r, t):
        return scorer.compare(
            scorer.query(entities[h][None], relations[r][None]), entities[t][None]
        )[0, 0]

    def cubes(row):
        return (row.reshape(-1, 2).norm(dim=1) if scorer.is_complex else row.abs()).pow(3).sum()

    for head, relation, tail in links.tolist():
        for h, r, t in ((head, 2 * relation, tail), (tail, 2 * relation + 1, head)):
            loss -= torch.stack([score(h, r, e) for e in range(len(entities))]).log_softmax(0)[t]
            loss += n3 * (cubes(entities[h]) + cubes(relations[r]) + cubes(entities[t]))
        rivals = torch.stack([score(head, r, tail) for r in range(0, len(relations), 2)])
        loss -= relation_weight * rivals.log_softmax(0)[relation]
    return loss


@pytest.mark.parametrize(("kind", "relation_weight"), [*((k, 0) for k in SCORERS), ("complex", 2)])
@pytest.mark.parametrize(
    "device", ["cpu", "cpu without kernels", pytest.param("cuda", marks=pytest.mark.cuda)]
)
def test_a_step_is_adagrad_on_the_loss_written_slowly(kind, relation_weight, device, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    monkeypatch.setattr(softmax, "DRAWS", 10**6)
    monkeypatch.setattr(softmax, "has_bfloat16", lambda _: False)
    if device == "cpu without kernels":  # the route that CUDA takes
        monkeypatch.setattr(RowAdagrad, "step", RowAdagrad.torch_step)
        monkeypatch.setattr(softmax, "sampled_gradients", lambda *a: exact_gradients(*a[:4], False))
    scorer, links = SCORERS[kind], np.array([[0, 0, 1], [1, 2, 0], [0, 0, 5], [4, 1, 4]])
    expected = [table.requires_grad_() for table in tables(kind)]
    optimiser = torch.optim.Adagrad(expected, lr=0.1, initial_accumulator_value=1)
    slow_loss(kind, *expected, links, 0.03, relation_weight).backward()
    optimiser.step()
    scorer.constrain(expected[1].data)

    actual = [table.to(device.split()[0]) for table in tables(kind)]
    entities, relations = (
        RowAdagrad(table, torch.ones_like(table), 0.1, 0.03 * uses, scorer.is_complex)
        for table, uses in each(actual, (2, 1))
    )
    rng = np.random.default_rng(0)
    everything = SharedNegatives(np.arange(7), 100, rng).draw(rng)
    train_step(scorer, entities, relations, links, everything, relation_weight, rng)
    for table, wanted in each(actual, expected):
        torch.testing.assert_close(table.cpu(), wanted.detach(), atol=1e-4, rtol=0)


def test_a_step_leaves_untouched_rows_alone():
    before, (entities, relations) = tables("complex"), tables("complex")
    optimisers = (RowAdagrad(t, torch.zeros_like(t), 0.1, 0.1, True) for t in (entities, relations))
    negatives = np.array([2]), np.zeros(1, np.float32)
    links, rng = np.array([[0, 1, 1]]), np.random.default_rng(0)
    train_step(SCORERS["complex"], *optimisers, links, negatives, 0, rng)
    assert (entities != before[0]).any(1).nonzero().flatten().tolist() == [0, 1, 2]
    assert (relations != before[1]).any(1).nonzero().flatten().tolist() == [2, 3]


def test_negatives_are_distinct_and_their_bias_undoes_the_sampling():
    rng = np.random.default_rng(0)
    sampler, weights = SharedNegatives(np.arange(30) ** 3, 20, rng), np.zeros(30)
    for _ in range(20_000):
        entities, bias = sampler.draw(rng)
        assert len(set(entities)) == 20
        weights[entities] += np.exp(bias)
    assert weights[4:] / 20_000 == pytest.approx(1, abs=0.1)
