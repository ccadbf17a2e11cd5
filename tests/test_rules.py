"""Rules and their evidence, against the definitions written slowly."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import graph_of, small_graphs, tsv
from kgplugin import UsageError
from kgplugin.graph.adjacency import both_directions
from kgplugin.graph.neighbours import neighbours
from kgplugin.models.rules.constants import DOUBT
from kgplugin.models.rules.counting import mine_constants
from kgplugin.models.rules.evidence import END, LIKEST_ROLE, MEAN_ROLE, PAIR, SURPRISE
from kgplugin.models.rules.paths import LONGEST, RAREST, PathRules, fire_paths
from kgplugin.models.rules.ruleset import BoundRules, RuleSet
from kgplugin.training.mining.paths import mine_paths


def every_path_rule(relations, seed=0):
    steps = range(2 * relations)
    bodies = [body for length in (1, 2, 3) for body in product(steps, repeat=length)]
    rules = [(r, body) for r in range(relations) for body in bodies if body != (2 * r,)]
    rng = np.random.default_rng(seed)
    return PathRules(
        np.array([relation for relation, _ in rules]),
        np.array([[*body, *[-1] * (LONGEST - len(body))] for _, body in rules]),
        np.ones(len(rules), np.int64),
        rng.random((len(rules), 2), np.float32),
        rng.normal(size=(len(rules), 4)).astype(np.float32),
    )


def bound(graph, links, paths):
    domains = graph.domains_of(graph.index(links))
    walkable = neighbours(domains)
    constants = mine_constants(walkable, len(graph.relations))
    return BoundRules(RuleSet(paths, constants), domains, walkable)


def answers_by_question(links):
    answers = {}
    for entity, directed, answer in both_directions(links).tolist():
        answers.setdefault((entity, directed), set()).add(answer)
    return answers


def slow_paths(answers, path, body):
    if not body:
        return [path]
    onward = answers.get((path[-1], body[0]), set()) - set(path)
    return [found for node in onward for found in slow_paths(answers, [*path, node], body[1:])]


def features(rules, entity, directed, answer):
    given_, everything = (np.array([0, 1]), np.array([answer])), np.ones(rules.graph.entities, bool)
    none = np.zeros(1, np.int64)
    return rules.describe(np.array([entity]), directed, given_, everything, none).features[0]


@given(small_graphs(relations=2))
def test_a_path_rule_fires_for_each_simple_path(triples):
    graph = graph_of(triples)
    paths, answers = every_path_rule(len(graph.relations)), answers_by_question(graph.links)
    rules, expected = bound(graph, graph.links, paths), {}
    for rule in np.flatnonzero(paths.relations == 0).tolist():
        body = [step for step in paths.bodies[rule].tolist() if step >= 0]
        for path in slow_paths(answers, [0], body):
            onward = math.prod(len(answers[pair]) for pair in zip(path, body, strict=False))
            back = math.prod(len(answers[n, s ^ 1]) for n, s in zip(path[1:], body, strict=True))
            if min(onward, back) <= RAREST:
                sums = expected.setdefault((rule, path[-1]), np.zeros(3))
                sums += 1, 1 / onward, 1 / back
    count = fire_paths(rules.graph, rules.index.trie, rules.walk, 0, 0, np.empty(0, int))
    fired = dict(
        zip(map(tuple, rules.walk.fired[:count].tolist()), rules.walk.strengths, strict=False)
    )
    assert (count, fired.keys()) == (len(expected), expected.keys())
    for key, (number, onward, back) in expected.items():
        wanted = [1, 2 * number**0.25 - 2, 2 * onward**0.5, 2 * back**0.5]
        assert fired[key] == pytest.approx(wanted, abs=1e-5)


@given(small_graphs(relations=2, most=40))
def test_rules_with_constants_are_all_found_and_counted(triples):
    graph = graph_of(triples)
    answers = answers_by_question(graph.links)
    rules = bound(graph, graph.links, every_path_rule(1)).rules.constants
    atoms = [tuple(atom) for atom in rules.atoms.tolist()]
    mined = zip(rules.heads, rules.bodies, rules.support, strict=True)
    assert {(atoms[head][:2], atoms[body], support) for head, body, support in mined} == {
        (head, (*body, len(answers[body])), len(answers[head] & answers[body]))
        for head, body in product(answers, repeat=2)
        if head != body and len(answers[head] & answers[body]) >= 2
    }


@given(small_graphs(relations=2, most=40), st.data())
def test_evidence_is_the_same_from_either_end_and_with_the_link_or_without(triples, data):
    graph = graph_of([*triples, ("x", "r0", "y")])
    paths = every_path_rule(len(graph.relations))
    position = data.draw(st.integers(0, len(graph.links) - 2))
    head, relation, tail = graph.links[position].tolist()
    both = (
        bound(graph, links, paths) for links in (graph.links, np.delete(graph.links, position, 0))
    )
    questions = (head, 2 * relation, tail), (tail, 2 * relation + 1, head)
    first, *others = (features(rules, *question) for rules in both for question in questions)
    assert others[0] == pytest.approx(first, abs=2e-4)
    # These columns read tallies over the whole graph, in which the link still counts once.
    tallies = [
        PAIR + end + column for end in (0, END) for column in (SURPRISE, LIKEST_ROLE, MEAN_ROLE)
    ]
    for other in others[1:] if head != tail else ():  # a loop is a path's first step and its last
        assert np.delete(other, tallies) == pytest.approx(np.delete(first, tallies), abs=2e-4)


@given(small_graphs(relations=2, most=40), st.data())
def test_evidence_for_chosen_answers_is_what_a_whole_walk_gives_them(triples, data):
    graph = graph_of([*triples, ("x", "r0", "y")])
    rules = bound(graph, graph.links, every_path_rule(len(graph.relations)))
    entity, directed, _ = data.draw(st.sampled_from(both_directions(graph.links).tolist()))
    answers = np.array(sorted(data.draw(st.sets(st.integers(0, len(graph.entities) - 1)))), int)
    asked = np.array([entity]), directed, (np.array([0, len(answers)]), answers)
    everything = np.ones(len(graph.entities), bool)
    chosen, whole = (rules.describe(*asked, everything, np.array([more])) for more in (0, 1))
    np.testing.assert_allclose(chosen.features, whole.features[: len(answers)], atol=1e-5)


def family(size=60):
    rng, triples = np.random.default_rng(0), []
    for n in range(size):
        triples += [(f"child{n}", "parent", f"mother{n}"), (f"mother{n}", "parent", f"gran{n}")]
        triples += [(f"child{n}", "grandparent", f"gran{n}")] * (n % 4 > 0)
        triples.append((f"child{n}", "likes", f"thing{rng.integers(9)}"))
    return triples


def test_a_planted_rule_is_listed_used_and_shown(ws, save, cli):
    ws.sync(save("family.tsv", tsv(family())))
    assert ws.train("rules")["uses"] == ["rules"]
    best = ws.rules("grandparent", kind="paths")[0]
    assert best["rule"] == "grandparent(X, Y) <- parent(X, A), parent(A, Y)"
    assert 0.8 < best["confidence"] < 1
    row = ws.predict("child4", "grandparent", explain=True)[0]
    assert (row["tail"], row["explanation"]["basis"]) == ("gran4", "rules")
    shown = cli("predict", "--head", "child4", "--relation", "grandparent", "--explain").stdout
    assert best["rule"] in shown
    assert "child4 -[parent]-> mother4; mother4 -[parent]-> gran4" in shown
    assert best in cli.json("rules", "--top", 1000)


def test_a_rule_with_a_constant_reads_by_name(world):
    rules = {row["rule"]: row for row in world.rules("language", kind="constants", top=10_000)}
    rule = rules['language(X, "Spanish") <- region(X, "CentralAmerica")']
    members = len(world.query("MATCH (x)-[:region]->({id: 'CentralAmerica'}) RETURN x", top=0))
    assert rule["support"] / (members + DOUBT) <= rule["confidence"] < 1


def test_a_sparse_graph_gets_longer_rules():
    chains = [(f"n{c}-{k}", f"step{k}", f"n{c}-{k + 1}") for c in range(30) for k in range(5)]
    graph = graph_of([*chains, *((f"n{c}-0", "reaches", f"n{c}-5") for c in range(30))])
    pairs = graph.links[graph.links[:, 1] == 0, ::2]
    rules = mine_paths(neighbours(graph.domains), pairs, 0, len(graph.relations), 1, 0)
    assert rules.bodies.tolist() == [[2, 4, 6, 8, 10, -1]]


def test_no_walk_goes_in_and_out_of_a_hub():
    people = [f"p{n}" for n in range(20_000)]
    triples = [(person, "in", "hub") for person in people] + [("hub", "in", "world")]
    graph = graph_of(triples)
    rules = bound(graph, graph.links, every_path_rule(1))
    work = np.zeros(len(rules.index.trie.steps), np.int64)
    walk = rules.walk._replace(work=work)
    count = fire_paths(
        rules.graph, rules.index.trie, walk, graph.entities.find("p7"), 0, np.empty(0, int)
    )
    assert graph.entities.spell(walk.fired[:count, 1]) == ["world"]
    assert work.sum() < 100


def test_an_embedding_has_no_rules_and_rules_no_embedding(ws, world_file):
    ws.sync(world_file)
    ws.train("distmult", dim=8, epochs=1)
    with pytest.raises(UsageError, match="train --model rules"):
        ws.rules()
    with pytest.raises(UsageError, match="Leave out --dim"):
        ws.train("rules", dim=8)
    ws.train("rules")
    assert ws.audit().model == "rules"
    with pytest.raises(UsageError, match="Use --model rules"):
        ws.audit(model="distmult")
