"""Losses, regimes, samplers, regularisers, optimisers and schedules, as users choose them."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import coded_links, contents
from kgplugin import UsageError, Workspace
from kgplugin.training import loop
from kgplugin.training.contests import Contests
from kgplugin.training.losses import LOSSES
from kgplugin.training.recipe import Recipe
from kgplugin.training.torch_optimisers import Schedule


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """An entity links to all of the next group, and of the one after that."""
    folder = tmp_path_factory.mktemp("chain")
    lines = [
        f"e{h}\tr{r}\te{t}\n"
        for h in range(30)
        for r in (1, 2)
        for t in range(30)
        if t % 6 == h % 6 + r
    ]
    (folder / "links.tsv").write_text("".join(lines))
    (workspace := Workspace(folder / "workspace")).sync(folder / "links.tsv")
    return workspace


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *(
            pytest.param(
                "complex",
                {"loss": loss, "regime": "slcwa"},
                marks=pytest.mark.slow if n % 4 else (),
            )
            for n, loss in enumerate(LOSSES)
        ),
        *(
            ("complex", {"loss": loss, "regime": "lcwa"})
            for loss in ("crossentropy", "marginranking")
        ),
        (
            "tucker",
            {"loss": "BCEWithLogitsLoss", "regime": "LCWA", "smoothing": 0.1, "layer_rate": 0.01},
        ),
        ("triplere", {"regime": "lcwa"}),
        ("rotate", {"loss": "nssa", "margin": 3, "sampler": "uniform", "filtered": True}),
        ("transh", {"regime": "slcwa", "sampler": "bernoulli", "transh": 0.01}),
        (
            "complex",
            {
                "regime": "slcwa",
                "sampler": "typed",
                "filtered": True,
                "lp": 0.01,
                "powersum": 0.01,
                "normalise": True,
            },
        ),
        (
            "complex",
            {
                "optimiser": "AdamW",
                "rate": 0.05,
                "optimiser.betas": "[0.8, 0.9]",
                "schedule": "ExponentialLR",
                "schedule.gamma": 0.9,
            },
        ),
        (
            "distmultliteral",
            {
                "scorer": "complex",
                "loss": "softplus",
                "regime": "slcwa",
                "optimiser": "rmsprop",
                "n3": 0.0001,
            },
        ),
    ],
    ids=str,
)
def test_a_recipe_learns(chain, kind, settings):
    negatives = 2 if settings.get("regime") == "slcwa" else None
    chain.train(kind, name="tried", dim=16, epochs=12, negatives=negatives, settings=settings)
    report = chain.evaluate("tried")
    assert report["mrr"] > 0.5 > report["baseline_mrr"]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("complex", {"settings": {"loss": "marginranking", "smoothing": 0.1}}, "has no smoothing"),
        ("complex", {"settings": {"loss": "nssa", "smoothing": 0.1}}, "has no smoothing"),
        ("complex", {"settings": {"margin": 2}}, "crossentropy has no margin"),
        ("complex", {"settings": {"loss": "marginrank"}}, "Did you mean 'marginranking'"),
        ("complex", {"settings": {"regime": "lcwa"}, "negatives": 5}, "samples none"),
        ("complex", {"settings": {"regime": "1vsall", "filtered": True}}, "samples none"),
        ("complex", {"settings": {"sampler": "typed"}}, "regime=slcwa"),
        ("complex", {"settings": {"transh": 0.1}}, "hyperplanes"),
        ("complex", {"settings": {"power": 3}}, "Give one of those a weight"),
        ("complex", {"settings": {"optimiser": "lbfgs"}}, "no optimiser 'lbfgs'"),
        (
            "complex",
            {"settings": {"optimiser": "adam", "optimiser.momentum": 0.9}},
            "torch refuses",
        ),
        ("complex", {"settings": {"optimiser.momentum": 0.9}}, "none is named"),
        ("complex", {"settings": {"schedule": "step"}}, "step_size"),
        ("complex", {"settings": {"schedule": "step", "schedule.step_size": 0}}, "torch"),
        ("complex", {"settings": {"layer_rate": 0.1}}, "Set rate"),
        ("complex", {"settings": {"rate": -1}}, "greater than 0"),
        ("distmult", {"settings": {"relation_weight": 1}}, "needs complex"),
        ("transe", {"settings": {"norm": 3}}, "1 or 2"),
        ("complex", {"settings": {"optimiser": "adam", "optimiser.lr": 0.5}}, "the setting rate"),
        ("autosf", {"settings": {"terms": "+999"}}, "three blocks"),
        ("tucker", {"dim": 16_384}, "Lower --dim"),
        ("rgcn", {"settings": {"optimiser": "sgd", "decay": 0.1}}, "optimiser.weight_decay"),
        ("quate", {"dim": 6}, "a multiple of 4"),
        ("nbfnet", {"settings": {"loss": "mse"}}, "no setting 'loss'"),
        ("nodepiece", {"settings": {"scorer": "nonesuch"}}, "no scorer 'nonesuch'"),
        ("auto", {"settings": {"loss": "mse"}}, "takes no --set"),
    ],
    ids=str,
)
def test_nonsense_is_refused_before_training(chain, kind, options, message):
    before = contents(chain.path)
    with pytest.raises(UsageError, match=message):
        chain.train(kind, **options)
    assert contents(chain.path) == before


def drawn(links, seed=0, batches=1, negatives=6, **recipe):
    """Each contest's questions: entity, directed relation, true answers, and negatives."""
    rng, contests = (
        np.random.default_rng(seed),
        Contests(Recipe(**recipe), links, np.ones(6, int), negatives),
    )
    contests.start_epoch(rng)
    for batch in np.array_split(links, batches):
        contest = contests.draw(batch, rng)
        ids, shared = (
            contest.entities,
            contest.entities[len(contest.entities) - len(contest.bias) :],
        )
        for n, directed in enumerate(contest.directed):
            kept = np.delete(shared, contest.excluded[1][contest.excluded[0] == n])
            own = contest.own[n]
            yield (
                ids[n],
                directed,
                ids[contest.answers[contest.owners == n]],
                [*ids[own[own >= 0]], *kept],
            )


def answers_in(links, entity, directed):
    ends = links[links[:, 1] == directed // 2][:, :: -2 if directed % 2 else 2]
    return set(ends[ends[:, 0] == entity, 1]) if entity is not None else set(ends[:, 1])


@given(coded_links(6, 2), st.sampled_from(["shared", "slcwa"]), st.booleans(), st.integers(0, 99))
def test_a_negative_is_never_the_answer_and_if_filtered_never_true(links, regime, filtered, seed):
    for entity, directed, (answer,), false in drawn(links, seed, regime=regime, filtered=filtered):
        true = answers_in(links, entity, directed)
        assert answer in true
        assert (true if filtered else {answer}).isdisjoint(false)
        if regime == "shared":
            assert sorted(false) == sorted(set(range(6)) - (true if filtered else {answer}))


@given(coded_links(6, 2))
def test_lcwa_asks_each_question_once_with_all_its_answers(links):
    questions = list(drawn(links, regime="lcwa"))
    asked = {(h, 2 * r) for h, r, _ in links} | {(t, 2 * r + 1) for _, r, t in links}
    assert sorted(question[:2] for question in questions) == sorted(asked)
    for entity, directed, true, false in questions:
        assert set(true) == answers_in(links, entity, directed) == set(range(6)) - set(false)


@given(coded_links(6, 2))
def test_typed_negatives_were_seen_at_that_end(links):
    for _, directed, _, false in drawn(links, regime="slcwa", sampler="typed"):
        seen = answers_in(links, None, directed)
        assert len(seen) == 1 or seen >= set(false)


def test_bernoulli_corrupts_the_end_that_has_fewer_answers():
    links = np.array([[0, 0, tail] for tail in range(1, 5)] * 1000)  # 4 tails a head, 1 head a tail
    sides = Counter(question[1] for question in drawn(links, regime="slcwa", sampler="bernoulli"))
    assert sides[1] / 4000 == pytest.approx(4 / 5, abs=0.03)


def test_a_schedule_follows_the_epochs():
    schedule = Schedule(
        Recipe(schedule="step", arguments={"schedule.step_size": 2, "schedule.gamma": 0.5}), 0.1
    )
    assert [schedule.share(epoch) for epoch in (0, 1, 2, 5)] == pytest.approx([1, 1, 0.5, 0.25])


@pytest.mark.parametrize(
    "settings",
    [{}, {"optimiser": "adam", "schedule": "cosineannealing", "schedule.T_max": 4}],
    ids=str,
)
def test_a_resumed_scorer_with_layers_ends_as_one_that_was_not_interrupted(
    chain, settings, monkeypatch
):
    def interrupt(progress):
        if progress.stage == "Training" and progress.done == 20:
            raise KeyboardInterrupt

    options = {"dim": 8, "epochs": 4, "settings": settings}
    chain.train("ermlpe", name="whole", **options)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", 1e9)
    with pytest.raises(KeyboardInterrupt):
        Workspace(chain.path, interrupt).train("ermlpe", name="cut", **options)
    chain.train(name="cut", resume=True)
    assert chain.predict("e0", "r1", model="cut") == chain.predict("e0", "r1", model="whole")


def test_a_recipe_comes_from_yaml(chain, save):
    job = f"""
sync: {chain.path.parent / "links.tsv"}
train:
  model: transe
  epochs: 1
  negatives: 4
  settings: {{norm: 1, loss: margin_ranking, regime: sLCWA, optimiser: SGD, rate: 1e-2, optimiser.momentum: 0.5}}
"""
    settings = chain.run(save("job.yaml", job))["train"]["settings"]
    assert (settings["rate"], settings["scoring"], settings["n3"]) == (0.01, {"norm": 1}, 0)
    assert settings["recipe"] == {
        "loss": "marginranking",
        "regime": "slcwa",
        "optimiser": "SGD",
        "arguments": {"optimiser.momentum": 0.5},
    }
