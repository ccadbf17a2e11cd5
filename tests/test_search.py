"""Predicted answers against brute force over all assignments."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import WORLD, graph_of, small_graphs
from kgplugin import QueryError, UnknownNameError, UsageError, arrays
from kgplugin.algebra.parse import parse
from kgplugin.engine import answers, search
from kgplugin.engine.answers import Answerer
from kgplugin.engine.facts import Facts
from kgplugin.engine.terms import Terms
from kgplugin.graph.names import Names

BASE = [("e0", "r0", "e1"), ("e2", "r1", "e3"), ("e4", "r2", "e5")]
EVERYTHING = range(6)


class FixedModel:
    """One probability for each link, whichever end it is asked from."""

    def __init__(self, graph, seed):
        self.chances = np.random.default_rng(seed).uniform(0.01, 0.9, (6, 3, 6)).astype(np.float32)
        self.chances[tuple(graph.links.T)] = 1
        self.domains, self.rows_are_exact = graph.domains, bool(seed % 2)

    def probabilities(self, entities, directed):
        table = self.chances[:, directed // 2]
        return (table.T if directed % 2 else table)[entities]

    def of(self, entities, directed, answers):
        return self.probabilities(entities, directed)[np.arange(len(entities)), answers]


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
}


def answer(graph, text, model, top):
    return Answerer(Facts(Terms(graph, Names(graph))), parse(text), True).answer(model, top, 0).rows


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
        if not any(sign in shape for sign in ("UNION", "|", "]-(v")):
            assert math.prod(edge["score"] for edge in row["_evidence"]) == pytest.approx(
                row["_score"]
            )


@given(small_graphs(), st.integers(0, 1000))
def test_several_projected_variables_and_a_narrow_beam(monkeypatch, triples, seed):
    graph, text = graph_of(BASE + triples), "SELECT ?x ?v { <e0> <r0> ?x . ?x <r1> ?v }"
    model = FixedModel(graph, seed)
    scores = [
        float(model.chances[0, 0, x]) * model.chances[x, 1, v]
        for x, v in product(EVERYTHING, repeat=2)
    ]
    guesses = [row["_score"] for row in answer(graph, text, model, 5) if row["_predicted"]]
    assert guesses == pytest.approx(sorted((s for s in scores if s < 1), reverse=True)[:5])
    monkeypatch.setattr(answers, "BEAM", 1)
    assert answer(graph, text, model, 1)[:-1] == answer(graph, text, None, 0)
    monkeypatch.undo()


SPANISH = f"PREFIX : <{WORLD}> SELECT ?city {{ ?country :language :Spanish ; :capital ?city }}"


def test_missing_answers_are_found_in_both_languages(world):
    rows = world.query(SPANISH, top=5)
    assert [row["_predicted"] for row in rows] == [False] * 16 + [True] * 5
    assert {WORLD + city for city in ("Bogota", "Montevideo", "Tegucigalpa")} <= {
        r["city"] for r in rows
    }
    cypher = (
        "MATCH (:Language {id: 'Spanish'})<-[:language]-(:Country)-[:capital]->(city) RETURN city"
    )
    assert [(r["city"], r["_score"]) for r in world.query(cypher, top=5)] == [
        (r["city"], r["_score"]) for r in rows
    ]
    assert list(rows.to_pandas().columns) == ["city", "_score", "_predicted", "_evidence"]


def test_min_score_and_limit(world):
    rows = world.query(SPANISH, top=5)
    assert world.query(SPANISH, min_score=1) == rows[:16] == world.query(SPANISH, top=0)
    assert world.query(SPANISH, min_score=rows[17]["_score"]) == rows[:18]
    limited = world.query(SPANISH + " LIMIT 4 OFFSET 14", top=5)
    assert (limited, limited.notes) == (rows[14:18], ["LIMIT hid 3 predicted rows."])


def test_exact_conditions_apply_before_the_cut(ws, save, monkeypatch):
    turtle = " ".join(f":p{n} :likes :f{n % 7}, :f{n % 5} ." for n in range(40))
    ws.sync(
        save("g.ttl", f"@prefix : <http://x/> . {turtle} :rare :year 1999 . :p1 :likes :rare .")
    )
    ws.train(epochs=5, dim=16)
    monkeypatch.setattr(answers, "BEAM", 1)
    rows = ws.query("SELECT ?film ?year { <p0> <likes> ?film . ?film <year> ?year }", top=1)
    assert [(row["film"], row["year"], row["_predicted"]) for row in rows] == [
        ("http://x/rare", 1999, True)
    ]


def test_a_misspelt_name_is_an_error_unless_top_is_0(world):
    for text, meant in [
        ("SELECT ?x { <Peru> <bordres> ?x }", "borders"),
        ("SELECT ?x { <Preu> <borders> ?x }", "Peru"),
        ("MATCH (x:Countri) RETURN x", "Country"),
    ]:
        assert world.query(text, top=0) == []
        with pytest.raises(UnknownNameError, match=f"Did you mean '{meant}'"):
            world.query(text)


def test_costly_queries_are_refused(world, monkeypatch):
    with pytest.raises(QueryError, match="limit is 5,000,000"):
        world.query("MATCH (a)-->(b), (c)-->(d), (e)-->(f) RETURN a", top=0)
    monkeypatch.setattr(search, "MOST_SCORES", 1000)
    with pytest.raises(QueryError, match="Narrow it"):
        world.query("MATCH (a)-[:borders]->(b) RETURN a, b")


def test_predict_offers_new_links_of_the_right_type(world):
    stored = {row["x"] for row in world.query("SELECT ?x { <Peru> <borders> ?x }", top=0)}
    countries = {row["x"] for row in world.query("MATCH (x:Country) RETURN x", top=0)}
    rows = world.predict(head="Peru", relation="borders", top=1000)
    assert {row["tail"] for row in rows} == countries - stored - {WORLD + "Peru"}
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert 0 < rows[-1]["score"] < rows[0]["score"] < 1
    assert world.predict("Peru", "borders", top=3) == rows[:3]
    assert world.predict("Peru", "borders", rows[0]["tail"])[0]["score"] == pytest.approx(
        rows[0]["score"], rel=1e-4
    )
    guess = world.query("SELECT ?x { <Peru> <borders> ?x }", top=1)[-1]
    assert (guess["x"], guess["_score"]) == (
        rows[0]["tail"],
        pytest.approx(rows[0]["score"], rel=1e-4),
    )


def test_predict_fills_in_whatever_is_left_out(world):
    assert world.predict(head="Colombia", tail="Spanish")[0]["relation"] == WORLD + "language"
    assert world.predict(head="Colombia", top=1)[0]["tail"] == WORLD + "Spanish"
    assert WORLD + "Colombia" in [
        r["head"] for r in world.predict(relation="language", tail="Spanish", top=5)
    ]
    assert world.predict("Peru", "language", "Spanish")[0]["score"] == 1
    with pytest.raises(UsageError, match="head or a tail"):
        world.predict(relation="language")
