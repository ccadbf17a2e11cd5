import json
from unittest.mock import patch

import numpy as np
import pandas
import pytest
import rdflib
from hypothesis import given
from hypothesis import strategies as st

from helpers import Batches, contents, edges, graph_of, small_graphs, spelled, triples_of, tsv
from kgplugin import SourceError, UnknownNameError, UsageError, Workspace, WorkspaceError
from kgplugin.arrays import row_keys
from kgplugin.graph import vocabulary
from kgplugin.graph.builder import pull
from kgplugin.graph.names import Names, local_name
from kgplugin.graph.splits import split
from kgplugin.storage import snapshots

texts = st.text(st.characters(codec="utf-8"), max_size=4)


@given(st.lists(st.tuples(texts, texts, texts), min_size=1), st.randoms(), st.integers(0, 20))
def test_the_snapshot_holds_the_set_of_triples_in_any_order_or_batching(triples, random, cut):
    shuffled = random.sample(triples * 2, 2 * len(triples))
    graph, other = (
        graph_of(triples),
        pull([Batches(edges(shuffled[:cut]), edges(shuffled[cut:]))]).graph,
    )
    assert triples_of(other) == set(triples)
    assert other.hash == graph.hash != graph_of([*triples, ("other", "r", "b")]).hash
    assert [graph.entities.find(text) for text in graph.entities.all] == list(
        range(len(graph.entities))
    )


@given(st.lists(st.tuples(texts, texts, texts), min_size=1), st.integers(0, 20))
def test_hashing_ids_in_buckets_gives_the_same_snapshot(triples, cut):
    with patch.object(vocabulary, "_MOST_HASHED_TOGETHER", 1):
        graph = pull([Batches(edges(triples[:cut]), edges(triples[cut:]))]).graph
    assert graph.hash == graph_of(triples).hash


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2**31 - 1])] * 4), min_size=1))
def test_row_keys_sort_as_rows_do_even_past_64_bits(rows):
    keys = row_keys(list(np.array(rows).T))
    assert [rows[i] for i in np.argsort(keys)] == sorted(rows)
    assert len(set(keys)) == len(set(rows))


def test_a_saved_snapshot_keeps_its_hash(ws, world_file):
    assert ws.sync(world_file)["hash"] == Workspace(ws.path).graph.hash


@given(small_graphs(entities=12, most=80))
def test_splits_partition_the_links(triples):
    graph = graph_of(triples)
    parts = vars(split(graph)).values()
    assert sorted(row for part in parts for row in part.tolist()) == graph.links.tolist()
    assert len(split(graph).train)


def random_triples(count, seed=0):
    rows = np.random.default_rng(seed).integers([count // 3, 5, count // 3], size=(count, 3))
    return [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in rows]


def held_out(triples):
    graph = graph_of(triples)
    return {
        (graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in split(graph).test
    }


def test_splits_survive_a_sync_and_leave_every_entity_in_training():
    triples = random_triples(3000)
    before, after = held_out(triples), held_out([*triples, *random_triples(60, seed=1)])
    assert 200 < len(before) < 330
    assert len(before - after) <= 3
    graph = graph_of(triples)
    assert len(np.unique(split(graph).train[:, ::2])) == len(graph.entities)


def test_a_link_and_its_mirror_image_stay_on_one_side():
    triples = random_triples(600)
    test = held_out([*triples, *((t, r, h) for h, r, t in triples)])
    assert test
    assert test == {(t, r, h) for h, r, t in test}


def test_entities_are_found_by_id_or_unambiguous_name(ws, save):
    ws.sync(
        save(
            "named.ttl",
            """@prefix : <http://x/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
            :q1 rdfs:label "Wien"@de, "Vienna"@en ; :near :q2 .
            :q2 :name "Springfield" . :q3 :name "Springfield" .""",
        )
    )
    names = Names(ws.graph)
    assert {names.require("entities", name) for name in ("http://x/q1", "q1", "Vienna")} == {0}
    with pytest.raises(UnknownNameError, match=r"name of 2 entities.*q2.*q3"):
        names.require("entities", "Springfield")
    with pytest.raises(UnknownNameError, match="Did you mean 'Vienna'"):
        names.require("entities", "vienne")


def test_data_frames_and_rdflib_graphs_give_the_files_hash(ws, save, world_file):
    assert ws.sync(rdflib.Graph().parse(world_file))["hash"] == ws.sync(world_file)["hash"]
    frame = pandas.DataFrame({"Target": ["b", "007"], "Source": ["NA", "b"], "Type": ["r", "r"]})
    assert ws.sync(frame)["hash"] == ws.sync(save("t.tsv", "NA\tr\tb\nb\tr\t007\n"))["hash"]
    ws.sync(frame.assign(weight=[2, 3]))
    assert [json.loads(row[3]) for row in spelled(ws.graph, "edges")] == [
        {"weight": 2},
        {"weight": 3},
    ]
    ws.sync(pandas.DataFrame([(1, "r", 2), (None, None, None)]))
    assert triples_of(ws.graph) == {("1", "r", "2")}
    with pytest.raises(SourceError, match="Row 2"):
        ws.sync(frame.assign(Target=["b", None]))
    with pytest.raises(UsageError, match="Cannot sync from a int"):
        ws.sync(3)


def test_a_full_disk_leaves_the_last_state(world, save, monkeypatch):
    before, source = contents(world.path), save("t.tsv", tsv(random_triples(30)))

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(snapshots, "write_table", full)
    with pytest.raises(WorkspaceError, match="No space left"):
        world.sync(source)
    assert contents(world.path) == before


def test_an_open_workspace_follows_another_and_old_snapshots_go(ws, save):
    other = Workspace(ws.path)
    for size in (1, 2, 3, 4):
        other.sync(save("t.tsv", tsv(("a", "r", f"b{n}") for n in range(size))))
        assert ws.info()["triples"] == size
    assert len(list(ws.path.glob("snapshots/*"))) == 2


def test_a_folder_of_the_users_is_not_taken_over(save, tmp_path):
    theirs = save("models/theirs.bin", "weights")
    with pytest.raises(WorkspaceError, match="not a workspace"):
        Workspace(tmp_path).sync(save("t.tsv", "a\tr\tb\n"))
    assert theirs.read_text() == "weights"


def test_a_damaged_file_is_named_and_a_sync_repairs_it(world, world_file):
    next(world.path.glob("snapshots/*/edges.arrow")).write_bytes(b"junk")
    with pytest.raises(WorkspaceError, match=r"edges\.arrow is missing or damaged"):
        world.info()
    world.sync(world_file)
    assert Workspace(world.path).predict("Colombia", "language")


@given(st.lists(st.text("a:/#%20é\n", min_size=1, max_size=9), min_size=1, max_size=8, unique=True))
def test_a_name_is_looked_up_as_the_last_part_of_one_id(parts):
    ids = sorted({*parts, *(f"x://{part}" for part in parts)})
    names = Names(graph_of([(id_, "r", id_) for id_ in ids]))
    for alias in {*map(local_name, ids)} - {*ids}:
        codes = [code for code, id_ in enumerate(ids) if local_name(id_) == alias]
        if len(codes) == 1:
            assert names.lookup("entities", alias) == codes[0]
        else:
            with pytest.raises(UnknownNameError, match=f"of {len(codes)} entities"):
                names.lookup("entities", alias)
