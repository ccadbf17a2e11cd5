"""The networks as users meet them, and entities that training never saw."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import WORLD, TablePredictor, triples_of, tsv
from kgplugin import UnknownNameError, UsageError, Workspace
from kgplugin.evaluation.sampled import average_precision, sampled_metrics
from kgplugin.graph.adjacency import Adjacency
from kgplugin.models.catalogue import INDUCTIVE
from kgplugin.models.networks import kinds
from local_servers import service

NETWORKS = [kind for kind, its in kinds.NETWORKS.items() if its.family == "graph network"]
QUICK = {
    "nbfnet": {"epochs": 4, "settings": {"nodes": 48, "layers": 3}},
    "cbgnn": {"epochs": 8, "dim": 8, "settings": {"bases": 4, "length": 4}},
}
TINY = {"epochs": 1, "dim": 4}
NEWCOMER = f"@prefix : <{WORLD}> . :Andinia a :Country ; :region :SouthAmerica ; :borders :Peru, :Bolivia ."


@pytest.fixture(scope="module")
def networks(_trained_world, tmp_path_factory):
    workspace = Workspace(shutil.copytree(_trained_world, tmp_path_factory.mktemp("nets") / "ws"))
    for kind in NETWORKS:
        workspace.train(kind, **QUICK.get(kind, {"epochs": 15, "dim": 32}))
    return workspace.path


@pytest.fixture
def trained(networks, tmp_path):
    return Workspace(shutil.copytree(networks, tmp_path / "workspace"))


def renamed(triples):
    return tsv((f"{head}-2", relation, f"{tail}-2") for head, relation, tail in triples)


@pytest.mark.parametrize("kind", NETWORKS)
def test_each_kind_learns_and_goes_through_every_verb(trained, kind, tmp_path):
    assert trained.evaluate(kind)["mrr"] > 0.12  # chance is 0.035
    rows = trained.predict("Colombia", "language", model=kind, explain=True)
    assert all(0 < row["score"] < 1 and row["explanation"]["summary"] for row in rows)
    alone = trained.predict("Colombia", "language", rows[3]["tail"], model=kind)
    assert alone[0]["score"] == pytest.approx(rows[3]["score"], rel=1e-3)
    text = f"SELECT ?l {{ <{WORLD}Colombia> <{WORLD}language> ?l }}"
    scores = [row["_score"] for row in trained.query(text, model=kind, top=3)]
    assert scores == pytest.approx([row["score"] for row in rows[:3]], rel=1e-3)
    assert len(trained.similar("Peru", model=kind)) == 10
    assert trained.write(
        model=kind, relation="language", min_score=0.001, top=1, to=tmp_path / "l.tsv"
    )["written"]


@pytest.mark.parametrize("kind", ["auto", *NETWORKS])
def test_a_new_entity_is_answered_at_once_or_the_error_says_by_which_kinds(
    trained, world_file, save, kind
):
    before = trained.predict("Colombia", "language", model=kind)
    extra = f"{NEWCOMER} :AAA a :Language . :Atlantis :aNewRelation :Peru ."
    trained.sync(world_file, save("extra.ttl", extra))
    if kind not in INDUCTIVE:
        with pytest.raises(UnknownNameError, match="at once: auto, rules, nbfnet"):
            trained.predict("Andinia", "language", model=kind)
        after = trained.predict("Colombia", "language", model=kind)
        assert [row["score"] for row in after] == pytest.approx(
            [row["score"] for row in before], rel=1e-3
        )
        return
    rows = trained.predict("Andinia", "language", model=kind, top=5)
    assert kind == "inductivenodepiece" or WORLD + "Spanish" in [row["tail"] for row in rows]
    text = "MATCH ({id: $id})-[:language]->(l) RETURN l"
    best = trained.query(text, parameters={"id": WORLD + "Andinia"}, model=kind)[0]
    assert best["_score"] == pytest.approx(rows[0]["score"], rel=1e-3)
    if kind != "auto":
        for name, cause in {"AAA": "has no link", "Atlantis": "relations are all new"}.items():
            with pytest.raises(UnknownNameError, match=cause):
                trained.predict(name, "borders", model=kind)


@pytest.mark.parametrize("kind", ["auto", "nbfnet", "inductivenodepiecegnn", "compgcn"])
def test_a_copy_with_every_entity_new_is_ranked_as_well(trained, save, kind):
    model, graph = trained._home.load(kind), trained.graph
    for name, links in vars(model.splits).items():
        rows = ((graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in links)
        folder = save(f"copy/{name}.tsv", renamed(rows)).parent
    report = trained.evaluate(kind, on=folder, sampled=True)
    if kind not in INDUCTIVE:
        assert (report["mrr"], report["hits_at_10_of_50"], report["unseen"]) == (
            0,
            0,
            report["triples"],
        )
        assert "nbfnet" in report["notes"][0]
        return
    assert report["mrr"] > 0.8 * trained.evaluate(kind)["mrr"]
    assert report["auc_pr"] > 0.7
    assert report["hits_at_10_of_50"] >= report["hits_at_10"]


def test_cbgnn_never_sees_a_label_and_explains_by_a_stored_cycle(trained, save):
    rows = trained.predict("Colombia", "language", model="cbgnn", top=30, explain=True)
    explained = [row for row in rows if row["explanation"]["basis"] == "cycle"]
    assert explained
    for row in explained:
        (rule,) = row["explanation"]["rules"]
        edges = [tuple(edge.values()) for edge in rule["paths"][0]["edges"]]
        assert set(edges) <= triples_of(trained.graph)
        assert (row["head"] in edges[0], row["tail"] in edges[-1]) == (True, True)
        assert rule["rule"].startswith("language(X, Y) <- ")
        assert rule["rule"].count("(") == 1 + len(edges)
    facts, scores = triples_of(trained.graph), []
    for row in rows[:2]:  # each is the true test link in turn
        save("split/train.tsv", tsv(facts))
        trained.sync(
            save("split/test.tsv", tsv([(row["head"], row["relation"], row["tail"])])).parent
        )
        scores.append([r["score"] for r in trained.predict("Colombia", "language", model="cbgnn")])
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *(("nodepiece", {"scorer": scorer}) for scorer in ("rotate", "tucker")),
        *(
            pytest.param("nodepiece", {"scorer": scorer}, marks=pytest.mark.slow)
            for scorer in ("complex", "distmult", "transe", "pairre")
        ),
        (
            "nodepiece",
            {"aggregator": "mlp", "selection": "random", "searcher": "bfs", "anchors": 9},
        ),
        ("inductivenodepiecegnn", {"aggregator": "transformer", "fanout": 3}),
        ("rgcn", {"fanout": 2, "layers": 2}),
        ("cbgnn", {"gnn": False, "roots": "random", "bases": 1, "encoder": "bag"}),
    ],
    ids=str,
)
def test_settings_are_used_and_reported(world, cli, kind, settings):
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    report = cli.json("train", "--model", kind, "--epochs", 8, "--dim", 16, *flags)
    assert settings.items() <= report["settings"].items()
    assert world.evaluate(kind, sampled=True)["auc_pr"] > 0.6


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("nbfnet", "layer=3", "Did you mean 'layers'"),
        ("nbfnet", "layers=99", "layers: input should be less than"),
        ("nbfnet", "layers", "NAME=VALUE"),
        ("nbfnet", {"dim": 8}, "Use --dim"),
        ("nodepiece", {"scorer": "nope"}, "models --kinds"),
        ("complex", {"layers": 1}, "has no setting 'layers'"),
    ],
)
def test_a_wrong_setting_is_refused(world, kind, settings, cause):
    with pytest.raises(UsageError, match=cause):
        world.train(kind, settings=settings)


@pytest.mark.parametrize("kind", ["nbfnet", "cbgnn", "nodepiece", "inductivenodepiecegnn", "rgcn"])
@pytest.mark.parametrize(
    "triples",
    [
        [("a", "r", "a")],
        [("a", "r", "b")],
        [(f"a{n}", "r", f"b{n}") for n in range(9)],
        [("hub", "r", f"b{n}") for n in range(30)],
    ],
    ids=["one loop", "one link", "matching", "star"],
)
def test_any_graph_trains(ws, save, kind, triples):
    ws.sync(save("sparse.tsv", tsv(triples)))
    assert not ws.train(kind, **TINY)["calibrated"]
    assert all(0 < row["score"] < 1 for row in ws.predict(*triples[0][:2]))


@pytest.mark.parametrize("kind", ["nbfnet", "nodepiece"])
def test_an_interrupted_network_resumes_to_the_same_model(world, kind, monkeypatch):
    def interrupt(progress):
        if progress.stage == "Training" and progress.done == 19:
            raise KeyboardInterrupt

    options, state = {"epochs": 2, "dim": 4, "settings": {"dropout": 0.3}}, torch.get_rng_state()
    world.train(kind, name="whole", **options)
    assert torch.equal(state, torch.get_rng_state())
    monkeypatch.setattr("kgplugin.training.loop._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("kgplugin.training.loop._CHECKPOINT_SHARE", 1e9)
    with pytest.raises(KeyboardInterrupt):
        Workspace(world.path, interrupt).train(kind, **options)
    world.train(resume=True)
    assert world.predict("Peru", "language", model=kind) == world.predict(
        "Peru", "language", model="whole"
    )


def test_an_update_trains_a_network_afresh(world, world_file, save):
    world.train("nodepiece", **TINY, settings={"anchors": 7})
    world.sync(world_file, save("extra.ttl", NEWCOMER))
    report = world.train("nodepiece", update=True)
    assert "cannot be updated" in report["notes"][-1]
    assert report["settings"]["anchors"] == 7


@pytest.mark.skipif(not find_spec("dgl"), reason="DGL is not installed")
@pytest.mark.parametrize("kind", ["nodepiece", pytest.param("cbgnn", marks=pytest.mark.slow)])
def test_a_users_dgl_graph_trains(world, tmp_path, kind):
    (other := Workspace(tmp_path / "other")).sync(world.graph.to_dgl())
    other.train(kind, **QUICK.get(kind, {"epochs": 10, "dim": 32}))
    assert other.evaluate()["mrr"] > 0.12


@pytest.mark.cuda
@pytest.mark.parametrize("kind", NETWORKS)
def test_cuda_is_used_when_present(world, kind):
    assert world.train(kind, **QUICK.get(kind, {"epochs": 15}))["device"] == "cuda"
    assert world.evaluate(kind)["mrr"] > 0.12


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=12).map(np.array)] * 2)
def test_auc_pr_is_the_sum_of_steps(true, false):
    steps = (
        (true == least).mean()
        * (true >= least).sum()
        / ((true >= least).sum() + (false >= least).sum())
        for least in set(true)
    )
    assert average_precision(true, false) == pytest.approx(sum(steps))


def test_the_sampled_measures_are_at_chance_for_noise_and_full_for_the_truth():
    rng = np.random.default_rng(0)
    links = np.unique(rng.integers([200, 1, 200], size=(2000, 3)), axis=0)
    predictor, known = TablePredictor(rng.random((200, 2, 200))), Adjacency(links, 200, 1)
    chance = {"auc_pr": 0.5, "hits_at_10_of_50": 0.2}
    assert sampled_metrics(predictor, links, known) == pytest.approx(chance, abs=0.025)
    predictor.table[links[:, 0], 0, links[:, 2]] = predictor.table[links[:, 2], 1, links[:, 0]] = 2
    assert sampled_metrics(predictor, links, known) == dict.fromkeys(chance, 1)


def test_a_graph_is_cut_into_a_benchmark_of_its_own(world, cli, tmp_path):
    report = cli.json("split-inductive", folder := tmp_path / "cut", "--share", 0.4)
    parts = {
        side: [
            {
                tuple(row.values())
                for row in pq.read_table(folder / side / f"{name}.parquet").to_pylist()
            }
            for name in ("train", "valid", "test")
        ]
        for side in ("training", "inference")
    }
    ends = {
        side: [{end for link in part for end in link[::2]} for part in each]
        for side, each in parts.items()
    }
    assert ends["training"][0].isdisjoint(ends["inference"][0])
    assert all(valid | test <= train and valid and test for train, valid, test in ends.values())
    links = [link for each in parts.values() for part in each for link in part]
    assert len(set(links) & triples_of(world.graph)) == len(links) == 577 - report["links_cut"]
    other = Workspace(tmp_path / "other")
    assert (
        other.sync(folder / "training")["entities_by_type"].keys()
        <= world.info()["entities_by_type"].keys()
    )
    other.train("rules")
    measured = other.evaluate(on=folder / "inference")
    assert (measured["unseen"], measured["triples"]) == (0, report["inference"]["test"])
    assert measured["mrr"] > 0.2
    assert world.split_inductive(tmp_path / "again", share=0.4)["inference"] == report["inference"]
    with pytest.raises(UsageError, match="in use"):
        world.split_inductive(folder)


def test_a_link_that_cannot_be_scored_or_is_observed_distorts_no_measure(trained, save):
    model, graph = trained._home.load("nbfnet"), trained.graph
    train, _, test = (
        renamed((graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in links)
        for links in vars(model.splits).values()
    )
    folder = save("copy/train.tsv", train).parent
    strangers = tsv((f"new{n}", WORLD + "language", WORLD + "Spanish-2") for n in range(5))
    reports = []
    for more in ("", strangers, "".join(train.splitlines(keepends=True)[:7])):
        save("copy/test.tsv", test + more)
        reports.append(trained.evaluate("nbfnet", on=folder, sampled=True))
    plain, with_strangers, overlapping = reports
    share = plain["triples"] / with_strangers["triples"]
    assert with_strangers["auc_pr"] == pytest.approx(plain["auc_pr"] * share, abs=0.01)
    assert (overlapping["leaked"], overlapping["mrr"]) == (7, plain["mrr"])


def test_nodepiece_tokenises_entities_that_only_held_out_links_have(ws, save):
    rows = [f"p{n},{'likes' if n % 2 else 'owns'},f{n % 7},{2000 + n // 10}" for n in range(200)]
    ws.sync(save("dated.csv", "\n".join(["head,relation,tail,year", *rows])))
    ws.train("nodepiece", split_by="year", **TINY)
    alike = {row["entity"] for row in ws.similar("p199", top=300) if row["similarity"] > 0.99999}
    assert alike.isdisjoint({"p198", "p196", "p194"})


def test_auto_answers_for_new_entities_although_it_uses_its_embedding_alone(
    world, world_file, save, monkeypatch
):
    monkeypatch.setattr(
        "kgplugin.training.blending._choose", lambda *_: ("embedding", {"embedding": 1.0})
    )
    assert world.train(dim=16, epochs=20)["uses"] == ["embedding"]
    before = world.predict("Colombia", "language", top=3)
    world.sync(world_file, save("extra.ttl", NEWCOMER))
    after = world.predict("Colombia", "language", top=3)
    assert [row["score"] for row in after] == pytest.approx(
        [row["score"] for row in before], rel=1e-3
    )
    (best,) = world.predict("Andinia", "language", top=1, explain=True)
    assert (best["tail"], best["explanation"]["basis"]) == (WORLD + "Spanish", "rules")
    speakers = world.predict(tail="Spanish", relation="language", top=20)
    assert best["score"] == pytest.approx(
        next(r["score"] for r in speakers if "Andinia" in r["head"])
    )
    assert world.evaluate()["mrr"] > 0.2


def test_the_service_trains_a_network_and_answers_with_it_from_many_threads(world):
    with service(world.path) as api, ThreadPoolExecutor(4) as pool:
        report = api.job("train", model="nbfnet", settings={"layers": 2}, **TINY)
        assert report["settings"]["layers"] == 2
        asked = {"head": "Peru", "relation": "language", "model": "nbfnet"}
        replies = list(pool.map(lambda _: api.ask("predict", **asked)["rows"], range(12)))
    expected = [row["score"] for row in world.predict(**asked)]
    assert all(
        [row["score"] for row in rows] == pytest.approx(expected, rel=1e-4) for rows in replies
    )
