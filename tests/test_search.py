"""Predicted answers against brute force over all assignments."""

import math
from collections import Counter
from itertools import product

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from helpers import FixedModel, answer, graph_of, small_graphs
from kgplugin import arrays

BASE = [("e0", "r0", "e1"), ("e2", "r1", "e3"), ("e4", "r2", "e5")]
EVERYTHING = range(6)


def either(*chances):
    return 1 - math.prod(1 - float(chance) for chance in chances)


def best(formula):
    return max(formula(x) for x in EVERYTHING)


# p[head, relation, tail] is the link's probability, and v the answer.
SHAPES = {
    "<e0> <r0> ?v": lambda p, v: p[0, 0, v],
    "<e0> <r0>/^<r1> ?v": lambda p, v: best(lambda x: p[0, 0, x] * p[v, 1, x]),
    "<e0> <r0> ?x . ?x <r1> ?y . ?y <r2> ?v": lambda p, v: best(
        lambda x: best(lambda y: p[0, 0, x] * p[x, 1, y] * p[y, 2, v])
    ),
    "<e0> <r0> ?v . ?v <r1> <e1> . <e2> <r2> ?v": lambda p, v: p[0, 0, v] * p[v, 1, 1] * p[2, 2, v],
    "<e0> <r0>/<r1> ?v . <e2> <r2> ?v": lambda p, v: (
        best(lambda x: p[0, 0, x] * p[x, 1, v]) * p[2, 2, v]
    ),
    "<e0> <r0> ?x . <e1> <r1> ?x . ?x <r2> ?v": lambda p, v: best(
        lambda x: p[0, 0, x] * p[1, 1, x] * p[x, 2, v]
    ),
    "{ <e0> <r0> ?v } UNION { <e1> <r1> ?v }": lambda p, v: either(p[0, 0, v], p[1, 1, v]),
    "<e0> <r0>|^<r1> ?v": lambda p, v: either(p[0, 0, v], p[v, 1, 0]),
    "{ <e0> <r0> ?x } UNION { <e1> <r1> ?x } ?x <r2> ?v": lambda p, v: best(
        lambda x: either(p[0, 0, x], p[1, 1, x]) * p[x, 2, v]
    ),
    "<e0> <r0> ?v { ?v <r1>/<r1> <e1> } UNION { ?v <r2> <e2> }": lambda p, v: (
        p[0, 0, v] * either(best(lambda x: p[v, 1, x] * p[x, 1, 1]), p[v, 2, 2])
    ),
    "<e0> <r0> ?v . ?v <r1> ?x . ?x <r2> ?v": lambda p, v: best(
        lambda x: p[0, 0, v] * p[v, 1, x] * p[x, 2, v]
    ),
    "<e0> <r0> ?v . ?v <r1> ?v . <e1> <r2> <e2>": lambda p, v: p[0, 0, v] * p[v, 1, v] * p[1, 2, 2],
    "?x <r0> ?v FILTER(?x != ?v)": lambda p, v: best(lambda x: p[x, 0, v] * (x != v)),
    "MATCH ({id: 'e0'})-[:r0]->()<-[:r0]-(v) RETURN v": lambda p, v: (
        best(lambda x: p[0, 0, x] * p[v, 0, x]) * (v != 0)
    ),
    "MATCH ({id: 'e0'})-[:r0]-(v) RETURN v": lambda p, v: (
        either(p[0, 0, v], p[v, 0, 0]) if v else p[0, 0, 0]
    ),
    "MATCH ({id: 'e0'})-[:r0]->(v) RETURN v UNION MATCH (v)-[:r1]->({id: 'e1'}) RETURN v": lambda p, v: (
        either(p[0, 0, v], p[v, 1, 1])
    ),
    "MATCH ({id: 'e0'})-[:r0]->(v) WHERE (v)-[:r1]->() OR v.id = 'e2' RETURN v": lambda p, v: (
        p[0, 0, v] * (1 if v == 2 else best(lambda x: p[v, 1, x]))
    ),
    "MATCH ({id: 'e0'})-[:r0]->(x) WITH DISTINCT x MATCH (x)-[:r0]->(v) RETURN v": lambda p, v: (
        best(lambda x: p[0, 0, x] * p[x, 0, v])
    ),
    "MATCH ({id: 'e0'})-[:r0*1..2]->(v) RETURN v": lambda p, v: either(
        p[0, 0, v], best(lambda x: p[0, 0, x] * p[x, 0, v] * ((0, x) != (x, v)))
    ),
    "<e0> <r0> ?v FILTER EXISTS { ?v <r1> ?x }": lambda p, v: (
        p[0, 0, v] * best(lambda x: p[v, 1, x])
    ),
    "{ SELECT ?x { <e0> <r0> ?x } } ?x <r1> ?v": lambda p, v: best(
        lambda x: p[0, 0, x] * p[x, 1, v]
    ),
    "<e0> <r0>/<r1>? ?v": lambda p, v: best(lambda x: p[0, 0, x] * (x == v or p[x, 1, v] == 1)),
    "<e0> <r0> ?x . ?x ?any ?v": lambda p, v: best(lambda x: p[0, 0, x] * (p[x, :, v].max() == 1)),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(small_graphs(most=15), st.integers(0, 1000), st.sampled_from([7, 10**6]))
def test_scores_equal_brute_force(monkeypatch, shape, triples, seed, chunk):
    monkeypatch.setattr(arrays, "SCORES_PER_CHUNK", chunk)
    graph = graph_of(BASE + triples)
    model = FixedModel(graph, seed)
    text = shape if shape.startswith("MATCH") else f"SELECT ?v {{ {shape} }}"
    rows, stored = answer(graph, text, model, 10), answer(graph, text, None, 0)
    expected = {f"e{v}": score for v in EVERYTHING if (score := SHAPES[shape](model.chances, v))}
    assert {row["v"]: row["_score"] for row in rows} == pytest.approx(expected, rel=1e-5)
    assert rows[: len(stored)] == stored
    guesses = rows[len(stored) :]
    assert all(row["_predicted"] for row in guesses)
    assert len(guesses) == sum(score < 1 for score in expected.values())
    assert [row["_score"] for row in guesses] == sorted(
        (r["_score"] for r in guesses), reverse=True
    )
    for row in rows:
        for edge in row["_evidence"]:
            link = tuple(int(edge[part][1]) for part in ("head", "relation", "tail"))
            assert edge["score"] == model.chances[link]
        if not any(sign in shape for sign in ("UNION", "|", "]-(v", "*")):
            assert math.prod(edge["score"] for edge in row["_evidence"]) == pytest.approx(
                row["_score"]
            )


@given(small_graphs(), st.integers(0, 1000))
def test_several_projected_variables_and_a_narrow_beam(triples, seed):
    graph, text = graph_of(BASE + triples), "SELECT ?x ?v { <e0> <r0> ?x . ?x <r1> ?v }"
    model = FixedModel(graph, seed)
    scores = [
        float(model.chances[0, 0, x]) * model.chances[x, 1, v]
        for x, v in product(EVERYTHING, repeat=2)
    ]
    guesses = [row["_score"] for row in answer(graph, text, model, 5) if row["_predicted"]]
    assert guesses == pytest.approx(sorted((s for s in scores if s < 1), reverse=True)[:5])
    assert answer(graph, text, model, 1, beam=1)[:-1] == answer(graph, text, None, 0)


TERMS = st.sampled_from(["?a", "?b", "?c", "?d"] * 2 + ["<e0>", "<e1>", "<e4>"])
LINKS = st.tuples(TERMS, st.integers(0, 2), TERMS)


def written(links):
    return " ".join(f"{head} <r{relation}> {tail} ." for head, relation, tail in links)


@given(
    small_graphs(most=15),
    st.integers(0, 1000),
    st.lists(LINKS, min_size=1, max_size=5),
    st.lists(LINKS, max_size=2),
    st.sets(st.sampled_from(["?a", "?b", "?c"]), min_size=1, max_size=2),
    st.sampled_from(["FILTER NOT EXISTS", "MINUS"]),
)
@settings(max_examples=settings().max_examples * 3)
def test_any_pattern_equals_brute_force(triples, seed, links, negated, shown, word):
    """Trees, cycles and separate parts, with and without anchors, and with a negation."""
    graph, names = (
        graph_of(BASE + triples),
        sorted({t for link in links for t in link[::2] if "?" in t}),
    )
    chances, shown = FixedModel(graph, seed).chances, sorted(shown & {*names})
    negated = [link for link in negated if {t for t in link[::2] if "?" in t} <= {*names}]
    assume(shown and (word != "MINUS" or "?" in written(negated)))
    expected, stored = {}, Counter()
    for values in product(EVERYTHING, repeat=len(names)):
        at = dict(zip(names, values, strict=True)) | {f"<e{n}>": n for n in EVERYTHING}
        wanted, unwanted = (
            math.prod(float(chances[at[h], r, at[t]]) for h, r, t in part)
            for part in (links, negated)
        )
        key, score = (
            tuple(f"e{at[name]}" for name in shown),
            wanted * (1 - unwanted * bool(negated)),
        )
        if score and wanted == 1:
            stored[key, round(score, 5)] += 1
        expected[key] = max(expected.get(key, 0), score)
    text = f"SELECT {' '.join(shown)} {{ {written(links)} "
    text += f"{word} {{ {written(negated)} }} }}" if negated else "}"
    rows = answer(graph, text, FixedModel(graph, seed), 50)
    keyed = [(tuple(row[name[1:]] for name in shown), row) for row in rows]
    assert (
        Counter((k, round(row["_score"], 5)) for k, row in keyed if not row["_predicted"]) == stored
    )
    new = {k: score for k, score in expected.items() if score and k not in dict(stored.keys())}
    assert {k: row["_score"] for k, row in keyed if row["_predicted"]} == pytest.approx(new)
    for _, row in keyed:
        assert [edge["relation"] for edge in row["_evidence"]] == [f"r{r}" for _, r, _ in links]
        supported = math.prod(edge["score"] for edge in row["_evidence"])
        assert supported >= row["_score"] if negated else supported == pytest.approx(row["_score"])


@given(small_graphs(most=15), st.integers(0, 1000))
def test_optional_keeps_its_null_rows_and_adds_guesses(triples, seed):
    graph = graph_of(BASE + triples)
    p, text = FixedModel(graph, seed).chances, "SELECT * { <e0> <r0> ?x OPTIONAL { ?x <r1> ?v } }"
    expected = {(f"e{x}", None): p[0, 0, x] for x in EVERYTHING if p[x, 1].max() < 1}
    expected |= {
        (f"e{x}", f"e{v}"): p[0, 0, x] * p[x, 1, v] for x, v in product(EVERYTHING, repeat=2)
    }
    rows = answer(graph, text, FixedModel(graph, seed), 50)
    assert {(row["x"], row["v"]): row["_score"] for row in rows} == pytest.approx(expected)


@given(small_graphs(most=15), st.integers(0, 1000), st.sampled_from([None, 0, 0.3, 0.6]))
def test_aggregates_count_every_guess_above_min_score(triples, seed, least):
    graph = graph_of(BASE + triples)
    p, text = (
        FixedModel(graph, seed).chances,
        "MATCH (x)-[:r0]->()-[:r1]->(v) RETURN v, count(*) AS n",
    )
    scores = p[:, 0, :, None].astype(float) * p[None, :, 1]
    counts, facts = ((scores >= bar).sum(axis=(0, 1)) for bar in (1 if least is None else least, 1))
    rows = answer(graph, text, FixedModel(graph, seed), 1, min_score=least)
    assert {row["v"]: (row["n"], row["_predicted"], row["_score"]) for row in rows} == {
        f"e{v}": (n, n > facts[v], None if n > facts[v] else 1) for v, n in enumerate(counts) if n
    }


def test_a_negated_pattern_with_a_variable_of_its_own_is_not_predicted():
    graph = graph_of([*BASE, ("e0", "r0", "e2")])
    model, text = (
        FixedModel(graph, 0),
        "SELECT ?v { <e0> <r0> ?v FILTER NOT EXISTS { ?v <r1> [] } }",
    )
    expected = {f"e{v}": model.chances[0, 0, v] for v in EVERYTHING if v != 2}
    assert {row["v"]: row["_score"] for row in answer(graph, text, model, 9)} == expected


def test_a_beam_of_one_asks_about_the_best_guess():
    graph = graph_of(BASE)
    rows = answer(graph, "SELECT ?v { <e2> <r0>/<r2> ?v }", FixedModel(graph, 0), 6, beam=1)
    assert any(all(edge["predicted"] for edge in row["_evidence"]) for row in rows)
