"""Scores against graphs whose missing links are known."""

import numpy as np
import pytest

from helpers import tsv
from kgplugin import UsageError, Workspace
from kgplugin.models.probability import MISSING


def town(people=900):
    """People live where they work, mostly; they take most of their firm's courses, and marry."""
    rng, triples = np.random.default_rng(0), []
    for n in range(people):
        firm = n % 30
        city = firm // 3 if rng.random() < 0.9 else rng.integers(10)
        triples += [(f"p{n}", "works", f"f{firm}"), (f"p{n}", "lives", f"c{city}")]
        triples += [
            (f"p{n}", "takes", f"k{firm}-{k}") for k in range(4) if rng.random() < 0.6 + k / 8
        ]
        triples.append((f"p{n}", "spouse", f"p{n ^ 1}"))
    missing = rng.random(len(triples)) < MISSING
    return [
        {t for t, m in zip(triples, missing, strict=True) if m == side} for side in (False, True)
    ]


STORED, ABSENT = town()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    (folder / "town.tsv").write_text(
        tsv([*sorted(STORED), ("p0", "founded", "f0"), ("p1", "founded", "f1")])
    )
    ws = Workspace(folder / "workspace")
    ws.sync(folder / "town.tsv")
    ws.train(dim=32, epochs=10, holdout=0.1)
    ws.train(name="less", dim=32, epochs=10, holdout=0.05)
    ws.train("complex", dim=32, epochs=10)
    return ws


def proposed(ws, **options):
    rows = ws.write(dry_run=True, **options)
    return {(row["head"], row["relation"], row["tail"]): row["score"] for row in rows}


@pytest.mark.parametrize("model", ["auto", "less", "complex"])
def test_scores_never_promise_much_more_than_is_true(trained, model):
    """The links that are really missing pass for false ones in the fit, so scores are a floor."""
    scores = proposed(trained, min_score=0.1, model=model)
    assert len(scores.keys() & ABSENT) > len(ABSENT) / 3
    for low, high in ((0.1, 0.3), (0.3, 1)):
        band = {link: score for link, score in scores.items() if low <= score < high}
        assert len(band.keys() & ABSENT) >= 0.8 * sum(band.values())


def test_scores_do_not_depend_on_the_share_held_out(trained):
    more, less = (proposed(trained, min_score=0, top=3, model=model) for model in ("auto", "less"))
    means = [np.mean([scores.get(link, 0) for link in ABSENT]) for scores in (more, less)]
    assert means[0] == pytest.approx(means[1], abs=0.07)


@pytest.mark.parametrize("model", ["auto", "complex"])
def test_a_second_value_for_a_relation_that_takes_one_scores_low(trained, model):
    housed = {head for head, relation, _ in STORED if relation == "lives"}
    scores = proposed(trained, relation="lives", min_score=0, top=1, model=model)
    second, first = (
        [s for link, s in scores.items() if (link[0] in housed) == has and link[0][0] == "p"]
        for has in (True, False)
    )
    assert np.quantile(second, 0.99) < 0.05
    assert np.median(first) > 0.2


def test_a_missing_mirror_image_is_found_though_splits_never_part_a_pair(trained):
    wanted = [(h, r, t) for h, r, t in ABSENT if r == "spouse" and (t, r, h) in STORED]
    scores = proposed(trained, relation="spouse", min_score=0, top=1)
    assert np.median([scores.get(link, 0) for link in wanted]) > 0.3


def test_a_rare_relation_is_written_only_when_named(trained):
    rows = trained.write(dry_run=True, min_score=0, top=1)
    assert "founded" not in {row["relation"] for row in rows}
    assert "Left out founded" in rows.notes[-1]
    assert proposed(trained, relation="founded", min_score=0)


@pytest.mark.parametrize("kind", ["auto", "rules", "distmult"])
@pytest.mark.parametrize(("links", "calibrated"), [(40, False), (250, True)])
def test_few_links_are_cross_validated_and_too_few_need_a_threshold(
    ws, save, kind, links, calibrated
):
    stages = []
    ws.sync(save("few.tsv", tsv((f"a{n % 23}", "r", f"b{n % 17}") for n in range(links))))
    sizes = {} if kind == "rules" else {"dim": 8, "epochs": 5}
    assert Workspace(ws.path, stages.append).train(kind, **sizes)["calibrated"] == calibrated
    assert ws.evaluate()["calibrated"] == ws.models()[0]["calibrated"] == calibrated
    assert any(now.stage == "Cross-validating" for now in stages) == (
        calibrated and kind != "rules"
    )
    assert ws.write(dry_run=True, min_score=0)
    if not calibrated:
        with pytest.raises(UsageError, match="explicit --min-score"):
            ws.write(to=ws.path / "links.tsv")
        assert not (ws.path / "links.tsv").exists()


@pytest.mark.parametrize("kind", ["auto", "rules"])
@pytest.mark.parametrize(
    ("entities", "links"), [(40, 300), pytest.param(100, 1200, marks=pytest.mark.slow)]
)
def test_nothing_is_written_for_a_small_random_graph(ws, save, kind, entities, links):
    drawn = np.random.default_rng(links).integers([entities, 4, entities], size=(links, 3))
    ws.sync(save("random.tsv", tsv((f"e{h}", f"r{r}", f"e{t}") for h, r, t in drawn)))
    report = ws.train(kind)
    assert report["calibrated"]
    assert report["validation_mrr"] < 1.7 * np.mean(1 / np.arange(1, entities - 2))
    assert not ws.write(dry_run=True)


def test_cross_validation_keeps_mirror_images_together(ws, save):
    pairs = np.random.default_rng(0).integers(150, size=(300, 2))
    both = [(f"e{a}", "knows", f"e{b}") for a, b in [*pairs, *pairs[:, ::-1]]]
    ws.sync(save("mutual.tsv", tsv(both)))
    assert ws.train("rules")["validation_mrr"] < 0.15
