"""Each fast path against its formula, written slowly."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgplugin.models.scorers import SCORERS, dot, euclidean
from kgplugin.options import TrainOptions
from kgplugin.training import softmax, step
from kgplugin.training.contests import Contests
from kgplugin.training.learner import Learner
from kgplugin.training.optimiser import RowAdagrad
from kgplugin.training.sampling import SharedNegatives, places_in
from kgplugin.training.settings import choose
from kgplugin.training.softmax import Choice, exact_gradients, sampled_gradients

LINKS = np.array([[0, 0, 1], [1, 2, 0], [0, 0, 5], [4, 1, 4]])
WITHOUT_BATCH_NORM = [
    kind for kind in SCORERS if kind not in ("tucker", "conve", "ermlpe", "fixed")
]


def learner_of(kind, device="cpu", **settings):
    settings |= {"dropout": 0} if "dropout" in SCORERS[kind].settings() else {}
    chosen = choose(TrainOptions(model=kind, dim=8, settings=settings), 4, 7, 3)
    chosen, tensors = replace(chosen, rate=0.1, n3=0.03), Learner.initial(chosen, 7, 3)
    generator = torch.Generator().manual_seed(0)
    for table in ("entity", "relation"):
        tensors[f"current.{table}"].normal_(generator=generator).mul_(0.5)
        tensors[f"squares.{table}"].fill_(1)
    learner = Learner(chosen, LINKS, {name: tensor.to(device) for name, tensor in tensors.items()})
    learner.scorer.constrain(learner.tensors["current.relation"])
    return learner


def tables_of(learner):
    return [learner.tensors[f"current.{table}"].cpu().clone() for table in ("entity", "relation")]


def take_step(learner, links=LINKS, negatives=7, seed=0):
    rng, contests = (
        np.random.default_rng(seed),
        Contests(learner.recipe, LINKS, np.arange(7), negatives),
    )
    contests.start_epoch(rng)
    learner.step(links, contest := contests.draw(links, rng), rng)
    return contest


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
    assert float(fused.loss) == pytest.approx(float(exact.loss), rel=1e-3, abs=1e-3)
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


def slow_loss(scorer, entities, relations, n3, relation_weight):
    """One-against-all cross entropy in both directions, N3, and relation prediction."""
    loss, nested = 0, (None, None) if scorer.by_relation or scorer.projects else (None,)

    def scores(h, r):
        query = scorer.query(entities[h][nested], relations[r][nested])
        keys = scorer.project(scorer.key(entities), relations[r][nested])
        return scorer.compare(query, keys).flatten()

    def cubes(row):
        return (row.reshape(-1, 2).norm(dim=1) if scorer.is_complex else row.abs()).pow(3).sum()

    for head, relation, tail in LINKS.tolist():
        for h, r, t in ((head, 2 * relation, tail), (tail, 2 * relation + 1, head)):
            loss -= scores(h, r).log_softmax(0)[t]
            loss += n3 * (cubes(entities[h]) + cubes(relations[r]) + cubes(entities[t]))
        rivals = torch.stack([scores(head, r)[tail] for r in range(0, len(relations), 2)])
        loss -= relation_weight * rivals.log_softmax(0)[relation]
    return loss


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in WITHOUT_BATCH_NORM),
        ("complex", {"relation_weight": 2}),
        ("complex", {"regime": "1-vs-all"}),
        ("transe", {"norm": 1}),
        ("pairre", {"norm": 1}),
        ("rescal", {"optimiser": "Adagrad", "optimiser.initial_accumulator_value": 1}),
        ("complex", {"optimiser": "Adagrad", "optimiser.initial_accumulator_value": 1}),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "device", ["cpu", "cpu without kernels", pytest.param("cuda", marks=pytest.mark.cuda)]
)
def test_a_step_is_adagrad_on_the_loss_written_slowly(kind, settings, device, monkeypatch):
    monkeypatch.setattr(softmax, "DRAWS", 10**6)
    monkeypatch.setattr(step, "COSTLY_DRAWS", 10**6)
    monkeypatch.setattr(softmax, "has_bfloat16", lambda _: False)
    if device == "cpu without kernels":  # the route that CUDA takes
        monkeypatch.setattr(RowAdagrad, "_fused_step", RowAdagrad.torch_step)
        monkeypatch.setattr(softmax, "sampled_gradients", lambda *a: exact_gradients(*a[:4], False))
    learner = learner_of(kind, device.split()[0], **settings)
    scorer, expected = learner.scorer.hosted(), [t.requires_grad_() for t in tables_of(learner)]
    optimiser = torch.optim.Adagrad(expected, lr=0.1, initial_accumulator_value=1)
    slow_loss(scorer, *expected, 0.03, settings.get("relation_weight", 0)).backward()
    optimiser.step()
    scorer.constrain(expected[1].data)

    take_step(learner)
    for table, wanted in zip(tables_of(learner), expected, strict=True):
        torch.testing.assert_close(table, wanted.detach(), atol=2e-4, rtol=0)


def test_the_few_pairs_of_a_costly_comparison_give_an_unbiased_gradient():
    rng = np.random.default_rng(0)
    pulls = torch.from_numpy(rng.normal(size=(1, 30)) ** 3).float().expand(20_000, -1)
    columns, weights = step._sampled(pulls, 4, rng)
    estimates = torch.zeros(pulls.shape).scatter_add(1, columns, weights)
    assert (estimates != 0).sum(dim=1).max() <= 4
    torch.testing.assert_close(estimates.mean(dim=0), pulls[0], atol=0.1, rtol=0)


def test_a_step_leaves_untouched_rows_alone():
    before = tables_of(learner := learner_of("complex"))
    (negative,) = take_step(learner, np.array([[0, 1, 1]]), negatives=1).entities[2:]
    changed = [
        (a != b).any(1).nonzero().flatten().tolist()
        for a, b in zip(before, tables_of(learner), strict=True)
    ]
    assert changed == [sorted({0, 1, negative}), [2, 3]]


def test_negatives_are_distinct_and_their_bias_undoes_the_sampling():
    rng = np.random.default_rng(0)
    sampler, weights = SharedNegatives(np.arange(30) ** 3, 20, rng), np.zeros(30)
    for _ in range(20_000):
        entities, bias = sampler.draw(rng)
        assert len(set(entities)) == 20
        weights[entities] += np.exp(bias)
    assert weights[4:] / 20_000 == pytest.approx(1, abs=0.1)


@given(st.lists(st.integers(0, 30)), st.lists(st.integers(-1, 31)))
def test_places_are_those_of_searchsorted(values, keys):
    ordered, keys = np.sort(np.array(values, np.int64)), np.array(keys, np.int64)
    assert places_in(ordered, keys).tolist() == ordered.searchsorted(keys).tolist()
