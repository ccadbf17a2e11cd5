import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import TablePredictor, graph_of, small_graphs, tsv
from kgplugin import Error, WorkspaceError, arrays
from kgplugin.evaluation.metrics import rank_metrics
from kgplugin.evaluation.ranks import best_and_worst_ranks, filtered_ranks
from kgplugin.evaluation.report import metrics
from kgplugin.graph.adjacency import Adjacency


def slow_rank(scores, target, others):
    rivals = [
        score for entity, score in enumerate(scores) if entity == target or entity not in others
    ]
    optimistic = 1 + sum(score > scores[target] for score in rivals)
    return (optimistic + sum(score >= scores[target] for score in rivals)) / 2


@given(small_graphs(), st.integers(0, 1000), st.sampled_from([1, 20, 10**6]))
def test_ranks_equal_the_definition_whatever_the_chunks(monkeypatch, triples, seed, chunk):
    monkeypatch.setattr(arrays, "SCORES_PER_CHUNK", chunk)
    graph, rng = graph_of(triples), np.random.default_rng(seed)
    count, links = len(graph.entities), graph.links.tolist()
    table = rng.integers(3, size=(count, 2 * len(graph.relations), count))  # many ties
    expected = [
        slow_rank(table[h, 2 * r], t, {c for a, b, c in links if (a, b) == (h, r)})
        for h, r, t in links
    ] + [
        slow_rank(table[t, 2 * r + 1], h, {a for a, b, c in links if (b, c) == (r, t)})
        for h, r, t in links
    ]
    assert filtered_ranks(TablePredictor(table), graph.links, graph.adjacency).tolist() == expected


def test_metrics_by_hand():
    assert metrics(np.array([1, 1.5, 4, np.inf]), entities=9) == pytest.approx(
        {
            "mrr": (1 + 2 / 3 + 0.25) / 4,
            "mr": 16.5 / 4,
            "hits_at_1": 0.25,
            "hits_at_3": 0.5,
            "hits_at_10": 0.75,
        }
    )


@pytest.mark.parametrize("place", [1, 2])
def test_nan_never_ranks_first(place):
    graph = graph_of([("a", "r", "b"), ("c", "r", "a")])
    table = np.zeros((3, 2, 3))
    table[0, 0, place] = np.nan
    with pytest.raises(Error, match="not finite"):
        filtered_ranks(TablePredictor(table), graph.links, graph.adjacency)


RING = [(f"e{n}", "next", f"e{(n + 1) % 20}") for n in range(20)]


def test_unseen_entities_count_against_us(ws, save):
    save("split/train.tsv", tsv(RING))
    save("split/valid.tsv", tsv([("e0", "next", "e2")]))
    folder = save("split/test.tsv", tsv([("e1", "next", "e3")])).parent
    ws.sync(folder)
    ws.train(epochs=2, dim=8)
    alone = ws.evaluate()
    save(
        "split/test.tsv",
        tsv(
            [
                ("e1", "next", "e3"),
                ("new", "next", "e3"),
                ("e1", "other", "e2"),
                ("e1", "next", "x"),
            ]
        ),
    )
    report = ws.evaluate(on=folder)
    assert (report["triples"], report["unseen"]) == (4, 3)
    assert report["mrr"] == pytest.approx(alone["mrr"] / 4)


def test_links_that_the_weights_saw_are_not_measured(ws, save):
    save("a/valid.tsv", tsv([("e0", "next", "e2")]))
    ws.sync(save("a/train.tsv", tsv(RING)).parent)
    ws.train(epochs=1, dim=8)
    save("b/test.tsv", tsv([RING[0], ("e5", "next", "e9")]))
    ws.sync(save("b/train.tsv", tsv(RING[1:])).parent)
    assert (ws.evaluate()["triples"], ws.evaluate()["leaked"]) == (1, 1)
    save("b/test.tsv", tsv(RING[:1]))
    with pytest.raises(WorkspaceError, match="learnt them all"):
        ws.evaluate(on=save("b/train.tsv", tsv(RING[1:])).parent)


def test_random_links_evaluate_at_chance_and_nothing_is_written(ws, save):
    rows = np.random.default_rng(0).integers([300, 3, 300], size=(3000, 3))
    ws.sync(save("random.tsv", tsv((f"e{h}", f"r{r}", f"e{t}") for h, r, t in rows)))
    ws.train(dim=64)
    assert (
        ws.evaluate()["mrr"] < 0.05
    )  # chance is 0.02; weights that saw the test links score far more
    assert ws.write(dry_run=True) == []


def test_the_metrics_of_a_known_case():
    """Scores of .9, .5, .5, .5 and .1, where the answer has .5."""
    table = np.tile([0.9, 0.5, 0.5, 0.5, 0.1], (5, 2, 1))
    link = np.array([[0, 0, 2]])
    best, worst = best_and_worst_ranks(TablePredictor(table), link, Adjacency(link, 5, 1))[:, 0]
    assert (best, worst) == (2, 4)
    found = rank_metrics(np.array([2.0]), np.array([5]), np.ones(1), [5])
    assert found["z_arithmetic_mean_rank"] == pytest.approx((3 - 2) / 2**0.5)
    assert found["z_inverse_harmonic_mean_rank"] == pytest.approx(
        (0.5 - 0.45667) / 0.08418**0.5, abs=1e-4
    )
    assert found["adjusted_hits_at_5"] is found["z_hits_at_5"] is None


def test_evaluate_gives_every_metric_on_request(world, cli):
    def mrr(**options):
        rows = {row["metric"]: row for row in world.evaluate(metrics=True, **options)["metrics"]}
        return rows["inverse_harmonic_mean_rank"]

    plain = mrr()
    assert plain["both"] == pytest.approx(world.evaluate()["mrr"])
    assert plain["both"] == pytest.approx((plain["head"] + plain["tail"]) / 2)
    assert mrr(ties="pessimistic")["both"] <= plain["both"] <= mrr(ties="optimistic")["both"]
    assert mrr(rivals=3)["both"] > plain["both"]
    report = cli.json(
        "evaluate", "--metrics", "--hits", 2, "--average", "macro", "--classification"
    )
    assert "z_hits_at_2" in [row["metric"] for row in report["metrics"]]
    assert 0.8 < report["classification"]["roc_auc"] <= 1
    assert (
        "median_rank"
        in cli("evaluate", "--metrics", "--report", page := world.path / "r.html").stdout
    )
    assert "median_rank" in page.read_text()
    assert "Add that" in cli("evaluate", "--ties", "optimistic", status=2).stderr
