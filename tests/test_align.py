from itertools import pairwise

import numpy as np
import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from helpers import tsv
from kgplugin import UnknownNameError, UsageError
from kgplugin.alignment.matching import Scored
from overlapping import overlapping

LINKS = np.random.default_rng(0).integers([500, 4, 500], size=(2500, 3))
LEFT, RIGHT, KNOWN, WANTED = overlapping([tuple(map(str, link)) for link in LINKS])
SAME_AS = "http://www.w3.org/2002/07/owl#sameAs"


@pytest.fixture
def sides(save):
    return save("left.tsv", tsv(LEFT)), save("right.tsv", tsv(RIGHT))


def found(rows):
    return {(row["head"], row["tail"]) for row in rows}


def test_align_finds_the_pairs_one_to_one_with_honest_scores(cli, sides, save):
    rows = cli.json(
        "align", *sides, "--pairs", save("pairs.csv", "".join(f"{b},{a}\n" for a, b in KNOWN))
    )
    assert len({row["head"] for row in rows}) == len({row["tail"] for row in rows}) == len(rows)
    assert {end for pair in found(rows) for end in pair}.isdisjoint(
        end for pair in KNOWN for end in pair
    )
    assert len(found(rows) & set(WANTED)) > 0.85 * len(WANTED)
    sure = found(row for row in rows if row["score"] >= 0.5)
    assert len(sure & set(WANTED)) > 0.95 * len(sure) > 0.7 * len(WANTED)


def test_wrong_pairs_give_nothing_to_write(ws, sides, tmp_path):
    wrong = [(a, b) for (a, _), (_, b) in pairwise(KNOWN)]
    rows = ws.align(*sides, pairs=wrong)
    assert sum(row["score"] >= 0.5 for row in rows) < 10 or "no probabilities" in rows.notes[0]


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 9]))
def test_the_matching_has_the_highest_sum(seed, height, width, digits):
    rng = np.random.default_rng(seed)
    scores = rng.random((height, width)).round(digits) * (
        rng.random((height, width)) < rng.random()
    )
    matched = Scored(*np.nonzero(scores), scores[scores > 0]).one_to_one()
    assert len(set(matched.left)) == len(set(matched.right)) == len(matched.scores)
    assert matched.scores.sum() == pytest.approx(
        scores[linear_sum_assignment(-scores)].sum(), abs=1e-5
    )


def test_a_matching_among_many_alike_is_one_to_one_and_nearly_the_best():
    rng = np.random.default_rng(0)
    scores = (0.5 + rng.random((2100, 2000)) / 100) * (rng.random((2100, 2000)) < 0.005)
    matched = Scored(*np.nonzero(scores), scores[scores > 0]).one_to_one()
    assert len(set(matched.left)) == len(set(matched.right)) == len(matched.scores)
    assert matched.scores.sum() > 0.99 * scores[linear_sum_assignment(-scores)].sum()


def test_pairs_are_written_to_rdf_as_same_as_and_undone(ws, save, tmp_path):
    def triples(rows):
        return "".join(
            " ".join(f"<{t if '://' in t else 'http://x/' + t}>" for t in row) + " .\n"
            for row in rows
        )

    stated = [(a, SAME_AS, b) for a, b in KNOWN]
    ox.Store(tmp_path / "store").load(triples([*LEFT, *stated]), ox.RdfFormat.N_TRIPLES)
    both = f"oxigraph:{tmp_path / 'store'}", save("right.nt", triples(RIGHT))
    report = ws.align(*both, write=True, materialize=True)
    asked = f"SELECT ?a ?b {{ GRAPH <urn:kgplugin:materialized> {{ ?a <{SAME_AS}> ?b }} }}"
    written = {
        (row[0].value[9:], row[1].value[9:]) for row in ox.Store(tmp_path / "store").query(asked)
    }
    assert len(written) == report["written"]
    assert len(written & set(WANTED)) > 0.95 * len(written) > 100
    assert ws.align(*both, write=True, materialize=True)["written"] == 0
    assert ws.undo(report["run"])["removed"] == len(written)


def test_two_labels_of_one_neo4j_database_are_aligned(ws, neo4j):
    for label, rows in (("Old", LEFT), ("New", RIGHT)):
        neo4j.run(
            f"UNWIND $ids AS id CREATE (:{label} {{id: id}})",
            ids=sorted({end for row in rows for end in row[::2]}),
        )
        for relation in {row[1] for row in rows}:
            pairs = [row[::2] for row in rows if row[1] == relation]
            neo4j.run(
                f"UNWIND $pairs AS p MATCH (a:{label} {{id: p[0]}}), (b:{label} {{id: p[1]}}) CREATE (a)-[:`{relation}`]->(b)",
                pairs=pairs,
            )
    ws.sync(neo4j.url)
    report = ws.align("type:Old", "type:New", pairs=KNOWN, write=True)
    written = neo4j.run(
        "MATCH (a:Old)-[:PREDICTED {relation: 'SAME_AS'}]->(b:New) RETURN a.id, b.id"
    )
    assert len(set(map(tuple, written)) & set(WANTED)) > 0.95 * report["written"] > 100


def test_equal_names_are_evidence(ws, save):
    def side(name):
        return save(
            f"{name}.ttl",
            "".join(
                f'<http://{name}/{n}> <http://{name}/in> <http://{name}/all> ; <http://{name}/called> "{f"Thing {n}" if name == "a" else f"thing {n} "}" .'
                for n in range(9)
            ),
        )

    rows = ws.align(side("a"), side("b"), pairs=[("http://a/all", "http://b/all")])
    assert found(rows) == {(f"http://a/{n}", f"http://b/{n}") for n in range(9)}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, UsageError, "No pair is known"),
        ({"pairs": [("a", "b")]}, UnknownNameError, "names two entities"),
        ({"pairs": [KNOWN[0], (KNOWN[0][0], KNOWN[1][1])]}, UsageError, "only one"),
        ({"pairs": ["ab"]}, UsageError, "a list of"),
        ({"pairs": KNOWN, "write": True}, UsageError, "--to links.tsv"),
        ({"pairs": KNOWN[:20], "write": True, "to": "out.tsv"}, UsageError, "give a --min-score"),
        ({"pairs": KNOWN, "write": True, "to": "right.tsv"}, UsageError, "input file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_align_refuses_with_a_remedy(ws, sides, options, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        ws.align(*sides, **options)
    assert not (tmp_path / "out.tsv").exists()


def turtle(side, *more):
    """A chain of twelve things, each with a name that the other side has too."""
    lines = [
        f'<http://{side}/{n}x> <http://{side}/next> <http://{side}/{n + 1}x> ; <http://x/name> "T{n}" .'
        for n in range(12)
    ]
    return "\n".join([*lines, *(f"<http://{a}x> <{SAME_AS}> <http://{b}x> ." for a, b in more)])


@pytest.mark.parametrize(
    ("left", "right", "pairs"),
    [
        ([("a/0", "b/0")], [], None),
        ([("a/0", "b/0")], [("b/0", "a/0")], None),
        ([("a/0", "third/0")], [("b/0", "third/0")], None),
        ([], [], "T0\tT0\n"),
        ([], [], "Known pairs\n\nnumber;theirs;ours;remark\n1;<http://b/0x>;<http://a/0x>;sure\n"),
        ([], [], np.array([["http://a/0x", "http://b/0x"]])),
    ],
    ids=["one way", "both ways", "by a third", "by name", "as saved", "an array"],
)
def test_a_known_pair_may_be_told_in_many_ways(ws, save, left, right, pairs):
    pairs = save("pairs.csv", pairs) if isinstance(pairs, str) else pairs
    rows = ws.align(
        save("a.ttl", turtle("a", *left)), save("b.ttl", turtle("b", *right)), pairs=pairs
    )
    assert found(rows) == {(f"http://a/{n}x", f"http://b/{n}x") for n in range(1, 13)}
    assert len(rows.notes) == 1


def test_pairs_that_cannot_be_used_are_counted_or_refused(ws, sides, save):
    notes = ws.align(
        *sides, pairs=[*KNOWN, (KNOWN[0][0], KNOWN[1][0]), (KNOWN[0][0], "gone")]
    ).notes
    assert ("opposite sides" in notes[0], "no entity" in notes[1]) == (True, True)
    with pytest.raises(UsageError, match="a prefix"):
        ws.align(
            save("p.tsv", "1\tr\t2\n2\tr\t3\n"), save("q.tsv", "3\tr\t4\n4\tr\t5\n"), pairs=[(2, 3)]
        )
