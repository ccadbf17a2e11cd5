"""`query` on a trained model, as its users meet it."""

import time
from datetime import date

import pytest

from helpers import WORLD, contents, tsv
from kgplugin import QueryError, UnknownNameError, UsageError
from kgplugin.models.blend import BlendLinks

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


def test_exact_conditions_apply_before_the_cut(ws, save):
    turtle = " ".join(f":p{n} :likes :f{n % 7}, :f{n % 5} ." for n in range(40))
    ws.sync(
        save("g.ttl", f"@prefix : <http://x/> . {turtle} :rare :year 1999 . :p1 :likes :rare .")
    )
    ws.train(epochs=5, dim=16)
    rows = ws.query("SELECT ?film ?year { <p0> <likes> ?film . ?film <year> ?year }", top=1, beam=1)
    assert [(row["film"], row["year"], row["_predicted"]) for row in rows] == [
        ("http://x/rare", 1999, True)
    ]


def test_a_misspelt_name_is_an_error_unless_top_is_0(world):
    for text, meant in [
        ("SELECT ?x { <Peru> <bordres> ?x }", "borders"),
        ("SELECT ?x { <Preu> <borders> ?x }", "Peru"),
        ("MATCH (x:Countri) RETURN x", "Country"),
        ("MATCH (x {id: 'Preu'}) RETURN x", "Peru"),
    ]:
        assert world.query(text, top=0) == []
        with pytest.raises(UnknownNameError, match=f"Did you mean '{meant}'"):
            world.query(text)


def test_an_unknown_name_in_values_just_matches_nothing(world):
    assert world.query("SELECT ?x { VALUES ?c { <Preu> } ?c <borders> ?x }") == []
    assert world.query("UNWIND ['Preu'] AS n MATCH ({id: n})-[:borders]->(x) RETURN x") == []


def guesses(rows, *names):
    return [(*(row[n] for n in names), row["_score"]) for row in rows if row["_predicted"]]


def test_top_counts_for_each_anchor_however_they_are_batched(world):
    text, countries = (
        "SELECT ?c ?x {{ VALUES ?c {{ {} }} ?c <borders>/<language> ?x }}",
        ["Peru", "Poland", "Chile"],
    )
    apart = [
        g for c in countries for g in guesses(world.query(text.format(f"<{c}>"), top=2), "c", "x")
    ]
    together = world.query(text.format(" ".join(f"<{c}>" for c in countries)), top=2)
    cypher = "UNWIND $names AS n MATCH (c {id: n})-[:borders]->()-[:language]->(x) RETURN c, x"
    unwound = world.query(cypher, top=2, parameters={"names": countries})
    assert len(apart) == 6
    assert (
        sorted(apart) == sorted(guesses(together, "c", "x")) == sorted(guesses(unwound, "c", "x"))
    )


def test_the_score_can_be_filtered_on_and_ordered_by(world):
    rows, body = world.query(SPANISH, top=5), SPANISH.removesuffix("}")
    assert world.query(body + "FILTER(?_predicted) }", top=5) == rows[16:]
    assert world.query(body + f"FILTER(?_score < {rows[17]['_score']:e} - 1e-6) }}", top=1) == [
        rows[18]
    ]
    assert world.query(SPANISH + " ORDER BY ?_score LIMIT 2", top=5) == rows[:-3:-1]
    cypher = (
        "MATCH ({id: 'Spanish'})<-[:language]-()-[:capital]->(city) "
        "WHERE any(e IN _evidence WHERE e.predicted) RETURN city, _score AS p, _score"
    )
    assert guesses(world.query(cypher, top=5), "city") == guesses(rows, "city")
    assert [row["p"] for row in world.query(cypher, top=5)] == [row["_score"] for row in rows[16:]]
    by_name = world.query(SPANISH + " ORDER BY ?city", top=5)
    assert by_name == sorted(rows, key=lambda row: row["city"])


def test_ask_and_construct_have_guesses_only_when_asked(world):
    ask = "ASK { <Colombia> <language> <Spanish> }"
    assert [(row["boolean"], row["_predicted"]) for row in world.query(ask)] == [(False, False)]
    (row,) = world.query(ask, min_score=0.1)
    assert (row["boolean"], row["_predicted"], len(row["_evidence"])) == (True, True, 1)
    construct = "CONSTRUCT { ?c <urn:speaks> [] } { ?c <language> <Spanish> }"
    stored, more = world.query(construct), world.query(construct, min_score=0.1)
    assert len({row["object"] for row in stored}) == len(stored) < len(more)
    assert WORLD + "Colombia" in [row["subject"] for row in more if row["_predicted"]]


def test_a_negation_lowers_a_stored_row_and_says_why(world, cli):
    text = (
        "MATCH (c)-[:borders]->({id: 'Peru'}) WHERE NOT (c)-[:language]->({id: 'Spanish'}) RETURN c"
    )
    rows = {row["c"]: row for row in world.query(text) if not row["_predicted"]}
    assert [*rows] == [row["c"] for row in world.query(text, top=0)]
    chance = world.predict("Colombia", "language", "Spanish")[0]["score"]
    assert rows[WORLD + "Colombia"]["_score"] == pytest.approx(1 - chance, abs=1e-4)
    assert "against it: predicted" in cli("query", text, "--explain").stdout


def test_evidence_is_drawn_as_a_tree_from_the_answer(world, cli):
    lines = cli("query", SPANISH, "--top", 1).stdout.replace(WORLD, "").splitlines()
    city = lines[-3].split()[0]
    assert lines[-2].startswith("  └─ ")
    assert lines[-2].endswith(f"-[capital]-> {city}  (stored)")
    assert lines[-1].startswith("     └─ ")
    assert "-[language]-> Spanish  (predicted, 0." in lines[-1]


def test_a_plan_asks_the_model_nothing_and_a_costly_query_is_refused_first(world, monkeypatch, cli):
    for method in ("best", "of", "probabilities"):
        monkeypatch.delattr(BlendLinks, method)
    text = "MATCH (a)-[:borders]->(b)-[:language]->(l) WHERE a.id <> 'x' RETURN a, l"
    plan = cli.json("query", text, "--plan")
    assert "(a) -[borders]-> (b)" in [step["step"] for step in plan["steps"]]
    assert plan["cost"] == sum(step["cost"] for step in plan["steps"]) > 0
    assert not plan["refused"]
    monkeypatch.setattr("kgplugin.engine.search.guesser._CHEAP", 0)
    with pytest.raises(QueryError, match=r"links scored.*Narrow it"):
        world.query(text, max_cost=plan["cost"] - 1)


def test_huge_joins_are_refused_but_distinct_ones_need_no_rows(world):
    with pytest.raises(QueryError, match="limit is 10,000,000"):
        world.query("MATCH (a)-->(b), (c)-->(d), (e)-->(f) RETURN a", top=0)
    far = "SELECT DISTINCT ?x { <Peru> " + "/".join(["<borders>"] * 40) + " ?x }"
    assert len(world.query(far, top=0)) > 10


def test_a_deadline_stops_a_running_query(world, monkeypatch):
    best = BlendLinks.best
    monkeypatch.setattr(BlendLinks, "best", lambda *a: time.sleep(0.3) or best(*a))
    with pytest.raises(QueryError, match=r"stopped after 0.2 s.*--timeout"):
        world.query(SPANISH, timeout=0.2)


def test_write_takes_the_guesses_of_the_rows_returned(world, world_store, cli):
    before, rows = contents(world.path), world.query(SPANISH, top=5)
    edges = [edge for row in rows for edge in row["_evidence"] if edge["predicted"]]
    least = sorted(edge["score"] for edge in edges)[-2]
    listed = cli.json("query", SPANISH, "--top", 5, "--write", "--dry-run", "--min-score", least)
    assert listed == [{k: v for k, v in edge.items() if k != "predicted"} for edge in edges[:2]]
    assert not world.query(SPANISH, write=True, dry_run=True, min_score=0, relation="borders")
    assert contents(world.path) == before
    report = world.query(SPANISH, top=5, write=True, min_score=least)
    assert (report["written"], world.undo(report["run"])["removed"]) == (2, 2)
    with pytest.raises(UsageError, match="Add --write"):
        world.query(SPANISH, dry_run=True)


def test_a_retrained_model_replaces_only_the_same_querys_links(world, world_store):
    other = "SELECT ?x { <Peru> <borders> ?x }"
    assert world.query(other, top=2, write=True, min_score=0)["written"] == 2
    world.train("distmult", name="auto", dim=8, epochs=1)
    assert world.query(SPANISH, top=2, write=True, min_score=0)["replaced"] == 0


def test_parameters_are_values_and_never_query_text(ws, save, cli):
    hostile = "x'}) RETURN 1 //"
    ws.sync(save("g.tsv", tsv([(hostile, "r", "007"), ("a", "r", "b")])))
    text = "MATCH ({id: $who})-[:r]->(x) RETURN x, $n + 1 AS n LIMIT $n"
    rows = cli.json("query", text, "--top", 0, "--param", f"who={hostile}", "--param", "n=3")
    assert [(row["x"], row["n"]) for row in rows] == [("007", 4)]
    assert "--param who=VALUE" in cli("query", text, "--top", 0, status=1).stderr
    given = {"m": {"d": date(2020, 1, 2), "l": [1, None]}}
    (row,) = ws.query("RETURN $m.d.year AS y, $m AS m", top=0, parameters=given)
    assert (row["y"], row["m"]) == (2020, {"d": "2020-01-02", "l": [1, None]})
    with pytest.raises(UsageError, match="holds a set"):
        ws.query("RETURN $m", top=0, parameters={"m": [{1}]})


def test_a_graph_without_links_can_be_queried_but_not_learnt(ws, save, cli):
    assert "no links" in ws.sync(save("g.nt", '<http://x/a> <http://x/p> "1" .'))["notes"][0]
    assert [row["v"] for row in ws.query("SELECT ?v { ?s ?p ?v }", top=0)] == ["1"]
    assert "nothing to learn" in cli("train", status=1).stderr


SPEAKERS = "MATCH ({id: 'Spanish'})<-[:language]-(c) "


def test_an_inner_limit_keeps_its_stored_rows_and_is_never_exceeded(world):
    stored = len(world.query(SPEAKERS + "RETURN c", top=0))
    for limit in (3, stored + 2):
        text = SPEAKERS + f"WITH c ORDER BY c.id LIMIT {limit} RETURN c"
        rows = world.query(text)
        assert len(rows) == limit
        assert [row for row in rows if not row["_predicted"]] == world.query(text, top=0)


def test_the_last_limit_says_when_guesses_displace_stored_rows(world):
    rows = world.query(SPEAKERS + "RETURN c ORDER BY _score LIMIT 3", top=5)
    assert "LIMIT hid 3 stored rows" in rows.notes[1]


def test_top_is_not_cut_inside_a_subquery(world):
    endings = ("", "WITH c LIMIT 999 ", "WITH c, _score AS s ")
    counts = [
        world.query(SPEAKERS + e + "RETURN count(*) AS n", top=1, min_score=0.001) for e in endings
    ]
    assert counts[0] == counts[1] == counts[2]
    assert len(counts[0][0]["_evidence"]) > 1
    far = world.query(
        SPEAKERS + "WITH c, _score AS s WHERE c.id ENDS WITH 'Poland' RETURN c", top=1
    )
    assert [row["c"] for row in far] == [WORLD + "Poland"]


def test_a_count_of_counts_keeps_its_guesses(world):
    text = "MATCH (c {id: 'Colombia'})-[:language]->(l) WITH c, count(l) AS n RETURN count(*)"
    links = world.query(text, min_score=0.3, write=True, dry_run=True)
    assert [link["tail"] for link in links] == [WORLD + "Spanish"]


def test_a_list_from_with_is_a_list_of_anchors(world):
    text = (
        "WITH ['Peru', 'Chile'] AS all UNWIND all AS n MATCH ({id: n})-[:borders]->(x) RETURN n, x"
    )
    assert sorted(guess[0] for guess in guesses(world.query(text, top=1), "n")) == ["Chile", "Peru"]


def test_a_misspelt_name_is_an_error_but_another_absent_value_is_not(ws, save):
    people = (f":p{n} :name 'Person {n}'@en ; :mood 'calm' ; :knows :p{n // 2} ." for n in range(9))
    ws.sync(save("g.ttl", f"@prefix : <http://x/> . {' '.join(people)}"))
    ws.train("distmult", dim=4, epochs=1)
    for text, remedy in [
        ("SELECT * { ?p <name> 'Persn 3'@en }", "Did you mean 'Person 3'"),
        ("SELECT * { ?p <name> 'Person 3' }", "such as @en"),
        ("MATCH (p {name: 'Persn 3'}) RETURN p", "Did you mean 'Person 3'"),
    ]:
        with pytest.raises(UnknownNameError, match=remedy):
            ws.query(text)
    assert ws.query("MATCH (p {mood: 'cross'}) RETURN p") == []
    assert ws.query("SELECT * { ?p <mood> 'cross' }") == []
