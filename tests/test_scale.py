import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from kgplugin import UsageError, Workspace, WorkspaceError
from kgplugin.arrays import matches
from kgplugin.evaluation import report
from kgplugin.graph import neighbours
from kgplugin.models import first_look
from kgplugin.models.nearest import NearestIndex
from kgplugin.options import TrainOptions
from kgplugin.storage import formats, indexes, models
from kgplugin.training import indexing, needs
from kgplugin.training.placement import Placement
from kgplugin.training.settings import choose, choose_for
from planted import BASE, PLANTED, RELATIONS, planted

PEOPLE = [f"{BASE}person{n}" for n in range(60)]


@pytest.fixture(scope="module", autouse=True)
def _as_if_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(first_look, "MANY_ENTITIES", 100)
        patch.setattr(first_look, "_FEW_ENTITIES", 130)
        patch.setattr(indexes, "FEWEST_EDGES", 100)
        patch.setattr(formats, "LARGE_BYTES", 1000)
        yield


@pytest.fixture(scope="module")
def _shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    planted(12_000).write(folder / "shop.nt")
    workspace = Workspace(folder / "workspace")
    workspace.sync(folder / "shop.nt")
    workspace.train(epochs=8, dim=32, negatives=128, time="12s")
    return folder


@pytest.fixture
def shop(_shop, tmp_path):
    return Workspace(shutil.copytree(_shop, tmp_path / "shop") / "workspace")


def answers(workspace, **options):
    found = Workspace(workspace.path).predict_each(PEOPLE, "customer_of", **options)
    return {(row["head"], row["tail"]): row["score"] for rows in found for row in rows}


def test_the_generator_repeats_and_has_hubs_and_its_rules():
    graph = planted(50_000)
    assert np.array_equal(graph.links, planted(50_000).links)
    assert not np.array_equal(graph.links, planted(50_000, seed=1).links)
    assert len(np.unique(graph.links, axis=0)) == 50_000
    degrees = np.bincount(graph.links[:, ::2].ravel())
    assert degrees.max() > 15 * np.median(degrees)
    first, second, implied = (
        np.unique(graph.links[graph.links[:, 1] == RELATIONS.index(name), ::2], axis=0)
        for name in ("works_for", "based_in", "works_in")
    )
    owners, places = matches(second[:, 0], first[:, 1])
    paths = set(zip(first[owners, 0], second[places, 1], strict=True))
    assert set(map(tuple, implied)) < paths
    assert len(implied) / len(paths) == pytest.approx(PLANTED["works_in"][1], abs=0.03)


KINDS = st.sampled_from(["<f2", "<f4", "<f8", "i1", "<i4", "<i8", "u1", "<u8", "?"])
ARRAYS = arrays(KINDS, array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=70))


@given(st.dictionaries(st.text("ab.é", min_size=1), ARRAYS, max_size=6))
def test_arrays_read_back_and_changing_them_leaves_the_file(tmp_path_factory, saved):
    formats.write_arrays(file := tmp_path_factory.mktemp("arrays") / "some.safetensors", saved)
    for array in formats.read_arrays(file).values():
        array.fill(1)
    found, expected = (
        {name: (array.dtype, array.shape, array.tobytes()) for name, array in each.items()}
        for each in (formats.read_arrays(file), saved)
    )
    assert found == expected


def test_planted_links_are_recovered(shop):
    found = shop.evaluate(relation=list(PLANTED))
    assert found["mrr"] > max(0.35, 2 * found["baseline_mrr"])


def test_the_index_only_proposes_and_finds_what_a_scan_does(shop, monkeypatch):
    assert shop._home.card("auto")["index"]["recall"] >= 0.95
    quick, typed = answers(shop), answers(shop, type="Company", top=16)
    monkeypatch.setattr(models, "has_faiss", lambda: False)
    for ours, exact in ((quick, answers(shop)), (typed, answers(shop, type="Company", top=16))):
        shared = ours.keys() & exact.keys()
        assert len(shared) > 0.95 * len(exact) > 0
        assert all(ours[link] == exact[link] for link in shared)


def test_an_index_saved_without_radii_finds_what_it_did():
    rng = np.random.default_rng(0)
    table, queries = (rng.standard_normal((rows, 16), np.float32) for rows in (3000, 40))
    saved = replace(NearestIndex.of_table(table, queries, rng), probes=5).arrays()
    index = NearestIndex.of({name: saved[name] for name in ("lists", "shrink", "settings")})
    found = index.candidates(queries, 10, index.selector(np.ones(len(table), bool)), False)
    index.lists.nprobe = 5
    assert np.array_equal(found, index.lists.search(queries @ index.shrink, 10)[1])


def test_the_index_follows_a_sync_and_an_update(shop):
    before, file = answers(shop, top=3), shop.path.parent / "shop.nt"
    with file.open("a") as lines:
        lines.write(f"<{BASE}a> <{BASE}knows> <{BASE}person900> .\n")
    shop.sync(file)
    assert len(answers(shop, top=3).keys() & before.keys()) > 0.95 * len(before)
    assert shop.predict("a", "knows")
    assert shop.train(update=True)["index"]["recall"] >= 0.95


def test_without_faiss_training_says_what_would_be_quicker(world, monkeypatch):
    monkeypatch.setattr(indexing, "has_faiss", lambda: False)
    embedding = world._home.load("auto").serving.embedding
    assert "kgplugin[ann]" in indexing.index_notes(embedding, None)[0]
    assert indexing.build_index(embedding, world.graph.domains, None, 0) is None


def test_a_second_start_builds_and_reads_nothing_whole(shop, monkeypatch):
    first = answers(shop)  # after the copy, this checks every file once
    checked = []
    monkeypatch.setattr(neighbours, "_indexed", None)
    monkeypatch.setattr(
        formats, "_checksum", lambda p, real=formats._checksum: checked.append(p) or real(p)
    )
    assert answers(shop) == first
    assert max(path.stat().st_size for path in checked if path.suffix != ".json") < 1000
    assert not shop._home.load("auto").serving.embedding.entity_table.flags.owndata


def test_damage_is_noticed_and_an_index_is_built_again(shop):
    def damage(path):
        status, content = path.stat(), bytearray(path.read_bytes())
        content[-100] ^= 1
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    first = answers(shop)
    large = [p for p in shop.path.glob("*/*/indexes/*/*.safetensors") if p.stat().st_size > 1000]
    assert len(large) > 4
    for path in large:
        damage(path)
    assert answers(shop) == first
    damage(next(shop.path.glob("models/*/serving.safetensors")))
    with pytest.raises(WorkspaceError, match=r"serving\.safetensors is missing or damaged"):
        answers(shop)


def test_a_large_graph_is_evaluated_on_a_sample(shop, monkeypatch):
    whole = shop.evaluate()
    monkeypatch.setattr(report, "_MOST_SCORES", 0)
    monkeypatch.setattr(report, "_FEWEST_ASKED", 300)
    sampled = shop.evaluate(metrics=True, sampled=True)
    assert (sampled["triples"], sampled["sampled_from"]) == (300, whole["triples"])
    assert sampled["mrr"] == pytest.approx(whole["mrr"], abs=0.07)
    assert f"--count {whole['triples']}" in sampled["notes"][0]
    assert shop.evaluate(count=whole["triples"]) == whole


@pytest.mark.parametrize("kind", ["auto", "rules", "query2box", "compgcn"])
def test_an_estimate_trains_nothing(cli, world, kind):
    before = world.models()
    found = json.loads(cli("train", "--model", kind, "--estimate", "--format", "json").stdout)
    assert (found["fits"], world.models(), world._home.interrupted()) == (True, before, [])
    assert 0 < found["memory_gb"] < found["memory_limit_gb"]
    assert found["seconds"] > 0


def test_a_job_that_cannot_fit_is_refused_with_settings_that_do(shop, monkeypatch):
    monkeypatch.setenv("KGPLUGIN_MEMORY", "1 GB")
    before = shop.models()
    with pytest.raises(
        UsageError, match=r"there are 1.00 GB. It would fit with --dim \d+"
    ) as error:
        shop.train(dim=16_384)
    dim = int(str(error.value).split("--dim ")[1].split(",")[0])
    assert shop.train(dim=dim, estimate=True)["fits"]
    assert not shop.train(dim=2 * dim, estimate=True)["fits"]
    assert (shop.models(), shop._home.interrupted()) == (before, [])
    monkeypatch.setenv("KGPLUGIN_MEMORY", "plenty")
    with pytest.raises(UsageError, match="such as 16GB"):
        shop.train()


def test_ranks_on_one_machine_and_updates_are_held_to_its_memory(shop, monkeypatch):
    settings = choose_for(TrainOptions(model="complex", dim=4096), shop.graph, 12_000)
    wanted, cpu = needs.needs_of(settings, shop.graph, False), torch.device("cpu")
    alone, apart, together = (
        wanted.on_host(Placement(cpu, size=size, neighbours=near))
        for size, near in ((1, 0), (4, 0), (4, 3))
    )
    assert apart < alone < together
    with (file := shop.path.parent / "shop.nt").open("a") as lines:
        lines.write(f"<{BASE}a> <{BASE}knows> <{BASE}person1> .\n")
    shop.sync(file)
    monkeypatch.setenv("KGPLUGIN_MEMORY", "1MB")
    with pytest.raises(UsageError, match="No settings would fit"):
        shop.train(update=True)


def test_batches_grow_with_the_graph_under_the_default_recipe_alone():
    def batch(links, **settings):
        return choose(TrainOptions(model="complex", settings=settings), links, 10**6, 20).batch

    assert [batch(millions * 10**6) for millions in (1, 4, 8, 300)] == [1024, 2048, 4096, 4096]
    assert batch(10**7, regime="slcwa") == 1024
