"""The default model, as its users meet it."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import WORLD, triples_of, tsv
from kgplugin import UnknownNameError, UsageError, Workspace
from kgplugin.models.coarse import CoarseTable
from kgplugin.training import blending, folds


def link(row):
    return row["head"], row["relation"], row["tail"]


def test_a_link_has_one_score_however_it_is_asked(world, cli):
    written = {link(row): row["score"] for row in world.write(min_score=0, top=50, dry_run=True)}
    rows = world.predict("Peru", "borders", top=40)
    assert rows[:3] == world.predict("Peru", "borders", top=3)
    assert rows[:3] == cli.json("predict", "--head", "Peru", "--relation", "borders", "--top", 3)

    def answers(pattern):
        found = world.query(f"PREFIX : <{WORLD}> SELECT ?x {{ {pattern} }}", top=500)
        return {row["x"]: row["_score"] for row in found}

    for row in rows[::6]:
        head, relation, tail = link(row)
        backwards = {r["head"]: r["score"] for r in world.predict(None, relation, tail, top=500)}
        scores = [
            written[link(row)],
            world.predict(head, relation, tail)[0]["score"],
            backwards[head],
            answers(":Peru :borders ?x")[tail],
            answers(f"?x :borders <{tail}>")[head],
            answers(f"?x :capital :Lima ; :borders <{tail}>")[head],
        ]
        assert scores == pytest.approx([row["score"]] * len(scores), rel=1e-4)


def test_the_blend_beats_its_embedding_and_popularity(ws, data):
    ws.sync(data / "grail/fb237_v1")
    ws.train(dim=64, epochs=10)
    report = ws.evaluate(parts=True)
    assert report["mrr"] > report["parts"]["embedding"] + 0.03
    assert report["parts"]["rules"] > report["baseline_mrr"] + 0.15
    assert report["mrr"] > report["parts"]["rules"] - 0.01


@pytest.mark.parametrize(("spoilt", "uses"), [("tuning", ["rules"]), ("rules", ["embedding"])])
def test_a_part_that_validates_clearly_better_is_used_alone(world, monkeypatch, spoilt, uses):
    def faulty(start, *_):
        return replace(start, weights={name: 0 * tensor for name, tensor in start.weights.items()})

    for module in (blending, folds) if spoilt == "rules" else (blending,):
        monkeypatch.setattr(module, "fit", faulty)
    assert world.train(dim=64, epochs=1 if spoilt == "tuning" else None)["uses"] == uses
    assert Workspace(world.path).predict("Colombia", "language")[0]["tail"] == WORLD + "Spanish"
    assert len(Workspace(world.path).audit(top=3)) == 3


CLINIC = """@prefix : <http://x/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
:lonely a :Disease, :Rare, owl:Thing . :untreated a :Disease, owl:Thing ; :gene :g1 .
:d0 :treats :d1 .
""" + "".join(
    f":d{n} a :Drug, owl:Thing ; :treats :s{n % 20} ; :targets :g{n % 20} . "
    f":s{n % 20} a :Disease, owl:Thing ; :gene :g{n % 20} . :g{n % 20} a :Gene, owl:Thing .\n"
    for n in range(120)
)


def test_candidates_come_from_the_types_that_a_relation_joins(ws, save):
    ws.sync(save("clinic.ttl", CLINIC))
    ws.train(dim=16, epochs=5)
    tails = [row["tail"].removeprefix("http://x/") for row in ws.predict("d21", "treats", top=999)]
    # One stray link makes its own tail a candidate, but not every drug.
    assert set(tails) == {"lonely", "untreated", "d1", *(f"s{n}" for n in range(20) if n != 1)}
    assert tails[0] == "untreated"
    assert [row["tail"] for row in ws.predict("d21", "treats", type="Rare")] == ["http://x/lonely"]
    assert len(ws.predict(relation="treats", tail="lonely")) == 10
    with pytest.raises(UnknownNameError, match="Did you mean 'Disease'"):
        ws.predict("d21", "treats", type="Desease")
    with pytest.raises(UsageError, match="--type narrows"):
        ws.predict("d21", "treats", "s2", type="Disease")


def test_no_stored_link_and_no_loop_is_offered(world):
    offered = {link(row) for row in world.write(min_score=0, top=200, dry_run=True)}
    assert len(offered) > 5000
    assert not offered & triples_of(world.graph)
    assert all(head != tail for head, _, tail in offered)


def test_an_entity_that_is_new_since_training_is_scored_by_the_rules(world, world_file, save):
    extra = ":Atlantis a :Country ; :region :SouthAmerica ; :borders :Peru, :Chile, :Bolivia ."
    world.sync(world_file, save("extra.ttl", f"@prefix : <{WORLD}> . :A a :AType . {extra}"))
    row = world.predict("Atlantis", "language", explain=True)[0]
    assert (row["tail"], row["explanation"]["basis"]) == (WORLD + "Spanish", "rules")


def test_every_explanation_rests_on_stored_facts(world):
    stored, bases = triples_of(world.graph), set()
    for row in world.predict("Colombia", top=150, explain=True):
        explanation = row["explanation"]
        bases.add(explanation["basis"])
        assert bool(explanation["rules"]) == (explanation["basis"] in ("rules", "both"))
        for rule in explanation["rules"]:
            assert rule["paths"]
            edges = [edge for path in rule["paths"] for edge in path["edges"] if "tail" in edge]
            assert set(map(link, edges)) <= stored
        for peer in explanation["similar"]:
            assert tuple(peer["entity"] if p == peer["like"] else p for p in link(row)) in stored
    assert {"rules", "embedding"} <= bases


def test_an_embedding_says_that_it_is_alone_and_names_similar_entities(world, cli):
    world.train("complex", dim=32)
    arguments = "--head", "Colombia", "--relation", "language", "--top", 1, "--explain"
    shown = cli("predict", *arguments, "--model", "complex").stdout
    assert "The embedding alone carries this score" in shown
    assert "-[language]-> Spanish, and" in shown


def test_a_query_explains_its_guesses(world, cli):
    text = "MATCH ({id: 'Bogota'})<-[:capital]-()-[:language]->(l) RETURN l"
    edges = world.query(text, top=1, explain=True)[-1]["_evidence"]
    assert [("explanation" in edge) for edge in edges] == [edge["predicted"] for edge in edges]
    assert "language(X, " in cli("query", text, "--explain").stdout


def test_audit_finds_planted_errors(ws, world_file, save):
    errors = [("Peru", "borders", "Poland"), ("Chile", "language", "German")]
    text = " ".join(f":{h} :{r} :{t} ." for h, r, t in errors)
    ws.sync(world_file, save("errors.ttl", f"@prefix : <{WORLD}> . {text}"))
    ws.train(dim=32)
    for error in errors:
        doubted = [link(row) for row in ws.audit(relation=error[1], top=10)]
        assert (
            tuple(WORLD + part for part in error) in doubted[: 2 if error[1] == "borders" else 10]
        )
    own = ws.audit("Peru", top=100, explain=True)
    assert len(own) == sum(WORLD + "Peru" in triple for triple in triples_of(ws.graph))
    assert [row["score"] for row in own] == sorted((row["score"] for row in own), reverse=True)
    assert link(own[-1]) == link(ws.audit("Peru", order="least")[0])
    paths = [path for row in own for rule in row["explanation"]["rules"] for path in rule["paths"]]
    assert paths
    for row in own:
        used = (
            e for rule in row["explanation"]["rules"] for p in rule["paths"] for e in p["edges"]
        )
        assert link(row) not in [link(edge) for edge in used if "tail" in edge]


@pytest.mark.parametrize("kind", ["auto", "rules"])
def test_similar_entities_are_of_one_group(ws, save, cli, kind):
    rng = np.random.default_rng(0)
    triples = [
        (f"{g}{n}", "has", f"of-{g}{k}") for g in "ab" for n in range(15) for k in rng.choice(8, 5)
    ]
    ws.sync(save("groups.tsv", tsv(triples)))
    ws.train(kind)
    rows = cli.json("similar", "a3", "--top", 5)
    assert [row["entity"][0] for row in rows] == ["a"] * 5
    assert "a3" not in [row["entity"] for row in rows]
    assert 1 >= rows[0]["similarity"] >= rows[-1]["similarity"] > 0


@pytest.mark.parametrize(("width", "error"), [(64, 0.3), (200, 0.6)])
def test_the_coarse_scan_is_close_to_the_products(width, error):
    table = np.random.default_rng(0).normal(size=(300, width)).astype(np.float32)
    table[5] = 0
    assert CoarseTable.of(table).products(table[:3]) == pytest.approx(
        table[:3] @ table.T, abs=error
    )


def test_similar_keeps_to_a_type(world):
    assert {row["entity"] for row in world.similar("Peru", type="Language", top=3)} <= {
        row["l"] for row in world.query("MATCH (l:Language) RETURN l", top=0)
    }
    assert len(world.similar("Peru", type="Language", top=3)) == 3


def test_a_superclass_does_not_bring_in_its_other_subclasses(ws, save):
    people = (
        f":p{n} a :Person, :Agent ; :worksAt :o{n % 9} ; :knows :p{n // 2}, [] ." for n in range(60)
    )
    firms = (f":o{n} a :Firm, :Agent ; :in :town . :town a :Place ." for n in range(12))
    ws.sync(save("g.ttl", f"@prefix : <http://x/> . :who a :Agent . {' '.join([*people, *firms])}"))
    ws.train(dim=8, epochs=2)
    tails = {row["tail"].removeprefix("http://x/") for row in ws.predict("p1", "worksAt", top=99)}
    assert tails - {"who"} == {f"o{n}" for n in range(12) if n != 1}
    wrong_way = ws.predict("o1", "worksAt")
    assert not wrong_way
    assert "not of a type that http://x/worksAt has as its head" in wrong_way.notes[0]
    (row,) = ws.predict("p1", "worksAt", "p2", explain=True)
    assert (row["score"], row["explanation"]["basis"]) == (0, "types")
    assert all(row["entity"].startswith("http") for row in ws.similar("p3", top=200))


def test_a_score_does_not_depend_on_what_was_asked_before(world):
    """Firings are remembered for a question, and narrowed to the answers wanted."""
    rows = world.predict("Peru", "borders", top=8)
    again = [world.predict(*link(row))[0]["score"] for row in rows]
    afresh = [Workspace(world.path).predict(*link(row))[0]["score"] for row in rows]
    assert again == afresh == pytest.approx([row["score"] for row in rows], rel=1e-5)
