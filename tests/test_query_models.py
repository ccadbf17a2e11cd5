"""GQE, Query2Box, BetaE and CQD: their formulas, and queries through them."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Beta, kl_divergence
from torch.testing import assert_close

from helpers import WORLD, FixedModel, graph_of, tsv
from kgplugin import QueryError, UsageError, Workspace
from kgplugin.algebra.trees import Anchor, And, Hop, Not, Or
from kgplugin.models.networks.boxes import box_distances
from kgplugin.models.networks.gammas import lgamma_and_digamma
from kgplugin.models.networks.kinds import NETWORKS
from kgplugin.models.networks.saved import Reading
from kgplugin.models.tree_answers import Cqd

KINDS = ["gqe", "query2box", "betae", "kgtransformer"]
QUICK = {kind: {"dim": 32, "epochs": 12, "settings": {"batch": 128}} for kind in KINDS}
QUICK["betae"]["settings"]["hidden"] = 64
QUICK["kgtransformer"]["settings"] |= {"width": 32, "experts": 2, "rate": 0.005}
PREFIX = f"PREFIX : <{WORLD}> "
NEIGHBOURS_SPEAK = PREFIX + "SELECT DISTINCT ?l { :Peru :borders ?c . ?c :language ?l }"


def hop(source, directed):
    return Hop(
        Anchor(np.array([source])) if isinstance(source, int) else source, np.array([directed])
    )


def slow_box_distance(centre, offset, entity):
    low, high = centre - offset, centre + offset
    outside = (entity - high).clamp(min=0) + (low - entity).clamp(min=0)
    return (
        outside.sum()
        + 0.02 * (centre - torch.minimum(high, torch.maximum(low, entity))).abs().sum()
    )


def slow_logits(kind, net):
    """Of ((0 -1-> -2->) and (3 -0->)) -3->, in which BetaE negates the second branch."""
    table = net.table
    if kind == "betae":

        def project(query, directed):
            return (net.rest(net.first(query - 1) + net.relations[directed]) + 1).clamp(min=0.05)

        entities = (table + 1).clamp(min=0.05)
        branches = torch.stack([project(project(entities[0], 1), 2), 1 / project(entities[3], 0)])
        weights = net.attention(branches - 1).softmax(0)
        query = project(torch.cat([(weights * half).sum(0) for half in branches.chunk(2, 1)]), 3)
        return -net.scale * kl_divergence(Beta(*entities.chunk(2, 1)), Beta(*query.chunk(2))).sum(1)
    steps = net.relations
    centres = torch.stack([table[0] + steps[1] + steps[2], table[3] + steps[0]])
    centre = (net.attention(centres).softmax(0) * centres).sum(0) + steps[3]
    if kind == "gqe":
        return -net.scale * (table - centre).abs().sum(1)
    offsets = torch.stack([net.offsets[1] + net.offsets[2], net.offsets[0]])
    offset = (
        offsets.min(0).values * net.gate(net.each(offsets).relu().mean(0)).sigmoid()
        + net.offsets[3]
    )
    return -net.scale * torch.stack([slow_box_distance(centre, offset, entity) for entity in table])


@pytest.mark.parametrize("kind", KINDS[:3])
@torch.no_grad()
def test_operators_and_distances_follow_their_papers(kind):
    torch.manual_seed(0)
    network = NETWORKS[kind](kind=kind, dim=6).build(40, 2).eval()
    network.table.mul_(5)
    predictor = network.predictor(Reading(None, np.arange(40), np.arange(2)))
    second = Not(hop(3, 0)) if kind == "betae" else hop(3, 0)
    found = torch.from_numpy(predictor.tree_scores(hop(And((hop(hop(0, 1), 2), second)), 3)))[0]
    assert_close(
        found.log_softmax(0), slow_logits(kind, network).log_softmax(0), atol=1e-3, rtol=1e-3
    )
    alone = predictor.paired(np.full(40, 5), 1, np.arange(40))
    assert alone == pytest.approx(predictor.scores(np.array([5]), np.array([1]))[0], abs=1e-4)


def test_the_box_kernels_gradient_is_exact_with_many_draws_and_unbiased_with_few():
    torch.manual_seed(0)
    given_ = [
        tensor.requires_grad_()
        for tensor in (torch.randn(3, 5), torch.rand(3, 5), torch.randn(40, 5))
    ]
    slow = torch.stack(
        [slow_box_distance(c, o, e) for c, o in zip(*given_[:2], strict=True) for e in given_[2]]
    ).view(3, 40)
    pull = torch.randn(3, 40).softmax(1)
    expected = torch.autograd.grad(slow, given_, pull)
    assert_close(torch.autograd.grad(box_distances(*given_, draws=10**6), given_, pull), expected)
    drawn = [torch.autograd.grad(box_distances(*given_, draws=6), given_, pull) for _ in range(500)]
    assert_close(
        [torch.stack(each).mean(0) for each in zip(*drawn, strict=True)],
        list(expected),
        atol=0.05,
        rtol=0,
    )


@given(st.floats(0.05, 1000))
def test_the_gamma_functions_equal_torchs(value):
    ours, theirs = (
        torch.tensor([value], requires_grad=True),
        torch.tensor([value], dtype=torch.float64, requires_grad=True),
    )
    for found, expected in zip(
        lgamma_and_digamma(ours), (theirs.lgamma(), theirs.digamma()), strict=True
    ):
        assert found.item() == pytest.approx(expected.item(), rel=1e-5, abs=1e-5)
        slopes = (
            torch.autograd.grad(*pair, retain_graph=True)[0].item()
            for pair in ((found, ours), (expected, theirs))
        )
        assert next(slopes) == pytest.approx(next(slopes), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("tnorm", ["product", "min"])
def test_cqd_with_a_full_beam_is_the_best_assignment(tnorm):
    model = FixedModel(
        graph_of([(f"e{n}", f"r{n % 2}", f"e{(n + 1) % 6}") for n in range(6)]), seed=0
    )
    first, second = model.chances[0, 0].astype(float), model.chances[1, 1].astype(float)
    both, either = (
        (min, max) if tnorm == "min" else (lambda a, b: a * b, lambda a, b: a + b - a * b)
    )
    for kind, join in ((And, both), (Or, either)):
        expected = [
            max(both(join(first[x], second[x]), model.chances[y, 1, x]) for x in range(6))
            for y in range(6)
        ]
        found = Cqd(model, tnorm, beam=6).probabilities(hop(kind((hop(0, 0), hop(1, 2))), 3))
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.fixture(scope="module")
def embedded(_trained_world, tmp_path_factory):
    workspace = Workspace(shutil.copytree(_trained_world, tmp_path_factory.mktemp("boxes") / "ws"))
    for kind in KINDS:
        workspace.train(kind, **QUICK[kind])
    return Workspace(workspace.path)


@pytest.mark.parametrize("kind", KINDS)
def test_each_learns_links_and_queries(embedded, kind, tmp_path):
    assert embedded.evaluate(kind)["mrr"] > 0.2  # chance is 0.035
    embedded.sample_queries(tmp_path / "queries", count=20, model=kind)
    report = embedded.evaluate(kind, queries=tmp_path / "queries")
    assert report["mrr"] > 0.2
    assert len(report["by_shape"]) == (14 if kind == "betae" else 9)
    assert 0 < embedded.predict("Colombia", "language", model=kind, explain=True)[0]["score"] < 1
    assert len(embedded.similar("Peru", model=kind)) == 10


@pytest.mark.parametrize(
    "options", [*({"model": kind} for kind in KINDS), {"cqd": "min"}, {"cqd": "product"}], ids=str
)
@pytest.mark.parametrize(
    "text",
    [
        NEIGHBOURS_SPEAK,
        PREFIX + "SELECT ?c { ?c :language :Spanish ; :borders :Brazil }",
        PREFIX
        + "SELECT ?x { { :Peru :borders ?c } UNION { ?c :language :French } ?c :capital ?x }",
        PREFIX
        + "SELECT ?c { VALUES ?a { :Peru :Spain } ?a :borders/:borders/:borders ?c . ?c a :Country FILTER(?c != :Chile) }",
        f"MATCH ({{id: '{WORLD}Peru'}})-[:borders]-(c:Country)-[:language]->(l) RETURN l.id",
    ],
    ids=["2p", "2i", "up", "3p with values", "cypher"],
)
def test_stored_rows_come_first_and_guesses_have_their_evidence(embedded, options, text):
    stored, rows = embedded.query(text, top=0), embedded.query(text, top=4, **options)
    assert rows[: len(stored)] == stored
    guesses, name = rows[len(stored) :], rows.columns[0]
    assert len(guesses) >= 4
    assert [row["_score"] for row in guesses] == sorted(
        (row["_score"] for row in guesses), reverse=True
    )
    assert {row[name] for row in guesses}.isdisjoint(
        [WORLD + "Chile"] * ("FILTER" in text) + [row[name] for row in stored]
    )
    for row in guesses:
        assert row["_predicted"]
        assert 0 < row["_score"] < 1
        assert any(edge["predicted"] for edge in row["_evidence"])
        assert any(row[name] in (edge["head"], edge["tail"]) for edge in row["_evidence"])


def test_the_rows_are_the_best_by_the_embedding_of_the_whole_query(embedded):
    graph, bound = embedded.graph, embedded._home.load("query2box").bind(embedded.graph)
    borders, language = (2 * graph.relations.find(WORLD + name) for name in ("borders", "language"))
    chances = bound.trees(bound.links, None, None).probabilities(
        hop(hop(graph.entities.find(WORLD + "Peru"), borders), language)
    )
    best = [n for n in np.argsort(-chances) if chances[n] < 1][:5]
    rows = [
        row
        for row in embedded.query(NEIGHBOURS_SPEAK, model="query2box", top=5)
        if row["_predicted"]
    ]
    assert [(row["l"], row["_score"]) for row in rows] == [
        (graph.entities[n], chances[n]) for n in best
    ]
    above = embedded.query(NEIGHBOURS_SPEAK, model="query2box", min_score=rows[1]["_score"])
    assert [row for row in above if row["_predicted"]] == rows[:2]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (
            "?c { :Peru :borders ?c FILTER NOT EXISTS { ?c :language :Spanish } }",
            "no negation. Use betae",
        ),
        ("?c ?l { :Peru :borders ?c . ?c :language ?l }", "not on .c and .l. Use .* auto"),
        (
            "?c { :Peru :borders ?c . ?c :borders ?d . ?d :borders ?e . ?e :borders ?c }",
            "cycle through .c",
        ),
        ("?l { ?a :borders ?c . ?c :language ?l }", "no named entity leads to .a"),
        ("?c { :Peru :borders ?c OPTIONAL { ?c :language :French } }", "optional"),
        ("(COUNT(*) AS ?n) { :Peru :borders/:language ?l }", "cannot count"),
    ],
)
def test_a_query_that_is_no_tree_is_refused_naming_a_model_that_can(embedded, pattern, cause):
    with pytest.raises(QueryError, match=cause):
        embedded.query(f"{PREFIX} SELECT {pattern}", model="query2box", min_score=0.001)
    assert embedded.query(f"{PREFIX} SELECT {pattern}", model="auto", min_score=0.001)


def test_the_transformers_evidence_is_among_its_own_predictions(embedded, monkeypatch):
    monkeypatch.setattr("kgplugin.models.tree_answers._FILLERS", 2)
    graph, bound = embedded.graph, embedded._home.load("kgtransformer").bind(embedded.graph)
    borders, language = (2 * graph.relations.find(WORLD + name) for name in ("borders", "language"))
    rows, agreeing = embedded.query(NEIGHBOURS_SPEAK, model="kgtransformer", top=6)[-6:], 0
    for row in rows:
        ends = (
            hop(graph.entities.find(WORLD + "Peru"), borders),
            hop(graph.entities.find(row["l"]), language + 1),
        )
        likeliest = graph.entities.spell(bound.predictor.tree_scores(And(ends))[0].argsort()[-2:])
        agreeing += bool({*likeliest} & {edge["tail"] for edge in row["_evidence"]})
    assert agreeing >= 4  # a prediction of the wrong type gives way to the search
    with pytest.raises(QueryError, match=r"sees 3 hops, not 4\. Use query2box"):
        embedded.query(
            PREFIX + "SELECT ?l { :Peru :borders/:borders/:borders/:language ?l }",
            model="kgtransformer",
        )


def test_betae_negates_and_never_offers_what_a_stored_link_rules_out(embedded):
    text = PREFIX + "SELECT ?c { :Peru :borders ?c FILTER NOT EXISTS { ?c :language :Spanish } }"
    speakers = {
        row["c"] for row in embedded.query(PREFIX + "SELECT ?c { ?c :language :Spanish }", top=0)
    }
    rows = embedded.query(text, model="betae")
    assert sum(row["_predicted"] for row in rows) == 10
    assert speakers.isdisjoint(row["c"] for row in rows)


@pytest.mark.parametrize("kind", KINDS)
def test_any_graph_trains_and_the_seed_fixes_the_model(ws, save, kind):
    ws.sync(save("pairs.tsv", tsv((f"a{n}", "r", f"b{n}") for n in range(9))))
    for name in "xy":
        ws.train(kind, name=name, epochs=9, dim=8)
    assert ws.predict("a0", "r", model="x") == ws.predict("a0", "r", model="y")
    with pytest.raises(UsageError, match="product"):
        ws.query("SELECT * { ?a <r> ?b }", cqd="max")


@pytest.mark.cuda
@pytest.mark.parametrize("kind", KINDS)
def test_cuda_is_used_when_present(world, kind):
    assert world.train(kind, **QUICK[kind])["device"] == "cuda"
    assert world.evaluate(kind)["mrr"] > 0.2


@pytest.mark.parametrize("options", [{"model": "query2box"}, {"cqd": "product"}], ids=str)
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("?l { :Peru :borders ?x . ?x :language ?l FILTER(?x != :Brazil) }", "Portuguese"),
        ("?l { :Peru :borders ?x . ?x :language ?l FILTER(?x IN (:Guyana)) }", "English"),
        ("?x { :Peru :borders ?x . :Chile :borders ?x FILTER(?x IN (:Brazil)) }", "Brazil"),
        ("?l { VALUES ?l { :French :Dutch } :Peru :borders ?x . ?x :language ?l }", "Dutch"),
    ],
)
def test_filters_narrow_a_tree_without_losing_answers(embedded, options, pattern, expected):
    rows = embedded.query(f"{PREFIX} SELECT DISTINCT {pattern}", top=30, **options)
    assert WORLD + expected in [row[rows.columns[0]] for row in rows if row["_predicted"]]
