"""Twins, focus and time in our own splits, and what `evaluate` reports of them."""

import re

import numpy as np
import pytest
from hypothesis import given

from helpers import TablePredictor, contents, graph_of, small_graphs, tsv
from kgplugin import Error, UsageError
from kgplugin.evaluation.baseline import popularity_ranks
from kgplugin.evaluation.ranks import filtered_ranks
from kgplugin.evaluation.report import Exam
from kgplugin.graph.splits import split

PAIRS = sorted(
    {(f"a{h}", f"b{t}") for h, t in np.random.default_rng(0).integers(90, size=(700, 2))}
)


def test_a_link_stays_with_its_inverse_and_its_duplicate(ws, save):
    triples = [link for a, b in PAIRS for link in ((a, "owns", b), (b, "owner", a))]
    triples += [(a, "has", b) for a, b in PAIRS[50:]] + [(a, "saw", b) for a, b in PAIRS[::2]]
    ws.sync(save("twins.tsv", tsv(triples)))
    saw, sides = ws.graph.relations.find("saw"), vars(split(ws.graph)).values()
    pairs = [{frozenset((h, t)) for h, r, t in links.tolist() if r != saw} for links in sides]
    assert min(map(len, pairs)) > 30
    assert sum(map(len, pairs)) == len(PAIRS)
    ws.train("distmult", dim=8, epochs=1)
    assert [
        (twin["relation"], twin["is"], twin["of"])
        for twin in sorted(ws.evaluate()["twins"], key=str)
    ] == [
        ("has", "duplicate", "owns"),
        ("has", "inverse", "owner"),
        ("owner", "inverse", "owns"),
    ]


@given(small_graphs(most=30))
def test_the_baseline_ranks_as_counting_would(triples):
    graph = graph_of(triples)
    seen, count = graph.links[::2], len(graph.entities)
    table = np.zeros((count, 2 * len(graph.relations), count))
    for head, relation, tail in seen:
        table[:, 2 * relation, tail] += 1
        table[:, 2 * relation + 1, head] += 1
    expected = filtered_ranks(TablePredictor(table), graph.links, graph.adjacency)
    assert (
        popularity_ranks(graph.index(seen), graph.links, graph.adjacency).tolist()
        == expected.tolist()
    )


def test_a_rare_relation_in_focus_is_learnt_and_measured(ws, save):
    rng = np.random.default_rng(0)
    noise = [(f"n{h}", "noise", f"n{t}") for h, t in rng.integers(3000, size=(25_000, 2))]
    chains = [
        link
        for n in range(100)
        for link in ((f"n{n}", "targets", f"g{n}"), (f"g{n}", "causes", f"n{n + 100}"))
    ]
    ws.sync(
        save(
            "rare.tsv",
            tsv([*noise, *chains, *((f"n{n}", "treats", f"n{n + 100}") for n in range(80))]),
        )
    )
    assert ws.train(relation="treats", dim=16, epochs=1)["focus"] == ["treats"]
    report = ws.evaluate()
    assert [row["relation"] for row in report["by_relation"]] == report["relations"] == ["treats"]
    assert report["mrr"] > 0.8 > 0.1 > report["baseline_mrr"]
    assert ws.evaluate(relation="noise")["triples"] > 1000
    assert ws.predict("n90", "treats")[0]["tail"] == "n190"


def dated(save, spell):
    rows = (f"{a},knows,{b},{spell(n)}\n" for n, (a, b) in enumerate(PAIRS))
    return save("dated.csv", "source,type,target,since\n" + "".join(rows))


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: n % 50 * 7,
        lambda n: f"{1970 + n % 50}-03-01",
        lambda n: f"2020-01-01T10:{n % 50:02}:00Z",
    ],
    ids=["numbers", "dates", "times"],
)
def test_a_split_by_time_holds_out_the_newest(ws, save, spell):
    ws.sync(dated(save, lambda n: spell(n) if n else ""))
    ages = {pair: n % 50 if n else -1 for n, pair in enumerate(PAIRS)}
    names, sides = ws.graph.entities, vars(split(ws.graph, by="since")).values()
    train, valid, test = ([ages[names[h], names[t]] for h, _, t in links] for links in sides)
    assert min(train) == -1
    assert max(train) < min(valid) <= max(valid) < min(test)
    assert 0.09 < len(test) / len(PAIRS) < 0.13
    ws.train("distmult", split_by="since", dim=8, epochs=1)
    assert ws.evaluate()["triples"] == len(test)


@pytest.mark.parametrize(
    ("spell", "options", "message"),
    [
        (str, {"split_by": "sinse"}, "Did you mean 'since'"),
        (lambda n: "3/4/2020", {"split_by": "since"}, "'3/4/2020', which is no time"),
        (lambda n: n % 2 or "2020-01-01", {"split_by": "since"}, "both numbers"),
        (lambda n: n % 2, {"split_by": "since"}, "three different times"),
        (str, {"holdout": 10}, "holdout"),
        (str, {"relation": "know"}, "Did you mean 'knows'"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(ws, save, spell, options, message):
    ws.sync(dated(save, spell))
    before = contents(ws.path)
    with pytest.raises(Error, match=message):
        ws.train(**options)
    assert contents(ws.path) == before


def test_the_report_is_one_page_and_names_stay_text(ws, save, tmp_path):
    hostile = '<script src="//x">'
    ws.sync(save("g.tsv", tsv((a, r, b) for a, b in PAIRS for r in (f"x{hostile}", "plain"))))
    ws.train(dim=8, epochs=12)
    report = ws.evaluate(report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script" in page
    assert not re.search(r'(src|href)="|url\(', page)
    assert f"{report['mrr']:.3f}" in page
    assert "Validation MRR by epoch" in page
    assert sum(row["triples"] for row in report["by_relation"]) == report["triples"]
    with pytest.raises(UsageError, match=r"ends in \.html"):
        ws.evaluate(report=tmp_path / "g.tsv")


def test_a_link_that_its_twin_implies_is_not_counted_wrong(ws, save):
    one_way = [(a, "knows", b) for a, b in PAIRS]
    ws.sync(save("g.tsv", tsv([*one_way, *((b, r, a) for a, r, b in one_way[40:])])))
    splits = split(ws.graph)
    exam, names = Exam(ws.graph, splits), ws.graph.entities
    assert {(names[t], names[h]) for h, _, t in exam.untestable} == set(PAIRS[:40])
    assert exam.known.holds(exam.untestable).all()


def test_a_relation_with_only_recent_links_is_still_predicted(ws, save):
    rows = [(a, "knows", b, str(n % 50)) for n, (a, b) in enumerate(PAIRS)]
    rows += [(a, "hired", b, "99") for a, b in PAIRS[:12]]
    ws.sync(save("g.tsv", tsv([("head", "relation", "tail", "since"), *rows])))
    report = ws.train(split_by="since", relation="hired", dim=8, epochs=1)
    assert any("No link of --relation could be held out" in note for note in report["notes"])
    assert len(ws.predict(PAIRS[0][0], "hired")) == 10
