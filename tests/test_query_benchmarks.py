"""The sampler and the measure of query quality, against sets worked out slowly."""

import gzip
import json

import numpy as np
import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import contents, graph_of
from kgplugin import SourceError, UsageError, WorkspaceError
from kgplugin.algebra.sampling import Sample, Sampler
from kgplugin.algebra.shapes import SHAPES
from kgplugin.evaluation.queries import filtered_ranks

DRAWN = np.random.default_rng(0).integers([30, 3, 30], size=(160, 3))
GRAPH = graph_of([(f"http://x/e{h}", f"http://x/r{r}", f"http://x/e{t}") for h, r, t in DRAWN])
KNOWN, HELD = GRAPH.links[np.arange(len(GRAPH.links)) % 5 > 0], GRAPH.links[::5]


def answers_on(links, query):
    store, parts = ox.Store(), (GRAPH.entities, GRAPH.relations, GRAPH.entities)
    store.extend(
        ox.Quad(*(ox.NamedNode(p[c]) for p, c in zip(parts, link, strict=True))) for link in links
    )
    return {GRAPH.entities.find(row[0].value) for row in store.query(query.sparql(GRAPH))}


@pytest.mark.parametrize("shape", SHAPES)
def test_sampled_answers_are_oxigraphs(shape):
    known = GRAPH.index(KNOWN)
    samples = list(
        Sampler(known, GRAPH.adjacency, np.random.default_rng(1)).samples(SHAPES[shape], 6)
    )
    assert len({sample.query for sample in samples}) == 6
    for query, easy, hard in samples:
        before, after = answers_on(KNOWN, query), answers_on(GRAPH.links, query)
        assert (set(easy), set(hard)) == (before, after - before)
        assert len(hard)
        assert bool(before - after) == ("n" in shape)
        # A missing link that two steps share counts twice.
        steps = [step for _, steps in query.branches for step in steps] + [
            query.then
        ] * query.shape.leads_on
        if "n" not in shape and (len({s // 2 for s in steps}) == len(steps)):
            by_one = set().union(*(answers_on([*KNOWN, link], query) for link in HELD)) - before
            assert set(np.flatnonzero(query.missing_links(GRAPH.adjacency, known) == 1)) == by_one


@given(
    st.lists(st.sampled_from([0, 0.2, 0.5, 1]), min_size=8, max_size=8), st.permutations(range(8))
)
def test_a_hard_answer_is_ranked_among_the_non_answers(scores, order):
    easy, hard, wrong = order[:2], order[2:4], [scores[entity] for entity in order[4:]]
    expected = [1 + sum((w > scores[h]) + (w == scores[h]) / 2 for w in wrong) for h in hard]
    sample = Sample(None, np.array(easy), np.array([*hard, -1]))
    assert filtered_ranks(np.array(scores), sample).tolist() == [*expected, np.inf]


def test_a_user_samples_queries_and_measures_them(world, cli, tmp_path):
    folder = tmp_path / "sampled"
    counts = cli.json("sample-queries", folder, "--count", 4)["queries"]
    assert [*counts] == [*SHAPES]
    report = cli.json("evaluate", "--queries", folder)
    assert {row["shape"]: row["queries"] for row in report["by_shape"]} == {
        s: n for s, n in counts.items() if n
    }
    assert report["leaked"] == 0
    assert 0.3 < report["mrr"] < report["hits_at_10"] <= 1
    assert {row["missing"] for row in report["by_missing_links"]} <= {1, 2, 3}
    assert world.evaluate(queries=folder / "queries", count=1)["queries"] == len(report["by_shape"])
    before = contents(folder)
    with pytest.raises(UsageError, match="is in use"):
        world.sample_queries(folder)
    assert contents(folder) == before
    with pytest.raises(SourceError, match="no valid_SHAPE"):
        world.evaluate(queries=folder, split="valid")
    (folder / "queries/test_2p.jsonl.gz").write_bytes(gzip.compress(b'\n{"branches": [[1, [0]]]}'))
    with pytest.raises(SourceError, match="line 2: this is no 2p query"):
        world.evaluate(queries=folder)


def test_answers_that_the_model_learnt_are_not_measured(ws, save, tmp_path):
    ws.sync(save("g.tsv", "a\tr\tb\nb\tr\tc\n"))
    ws.train("distmult", dim=4, epochs=1)
    save("set/entity_ids.tsv", "0\ta\n1\tb\n")
    save("set/relation_ids.tsv", "0\tr\n1\tr_reverse\n")
    save("set/queries/test_1p.jsonl", json.dumps({"branches": [[0, [0]]], "easy": [], "hard": [1]}))
    with pytest.raises(WorkspaceError, match="learnt every hard answer"):
        ws.evaluate(queries=tmp_path / "set")
    save("set/entity_ids.tsv", "0\tof another graph\n1\tb\n")
    with pytest.raises(WorkspaceError, match="lacks an entity or relation of every query"):
        ws.evaluate(queries=tmp_path / "set")
