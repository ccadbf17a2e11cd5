"""torch's meta device holds no values, so a step that reads one back, or that mixes devices, fails
on it. That checks the GPU's route on any machine; the tests marked `cuda` run it."""

import gc
import subprocess
import sys
from itertools import islice

import pytest
import torch

import gpu
from kgplugin import UsageError
from kgplugin.models.networks.encoded import Encoded
from kgplugin.models.networks.kinds import NETWORKS
from kgplugin.models.scorers import SCORERS
from kgplugin.options import TrainOptions
from kgplugin.training import needs
from kgplugin.training.learners import learner_for
from kgplugin.training.placement import Placement
from kgplugin.training.settings import choose_for

REPLAYED = "complex distmult cp simple hole quate autosf distma transf transe rotate mure"
KINDS = [(kind, {}) for kind in (*SCORERS, *NETWORKS)] + [("kgtransformer", {"warm": 0})]
KINDS += [("kgtransformer", {"warm": 0.001, "dense": 0, "small": small}) for small in (0, 1)]
KINDS += [("distmult", {"regime": regime, "loss": "softplus"}) for regime in ("slcwa", "lcwa")]


def learner_on(device, graph, kind, given):
    settings = choose_for(TrainOptions(model=kind, dim=24, settings=given), graph, len(graph.links))
    sizes, placement = (len(graph.entities), len(graph.relations)), Placement(torch.device(device))
    return learner_for(settings, graph.links, sizes, {}, placement, graph)


@pytest.mark.parametrize(("kind", "given"), KINDS)
def test_a_step_reads_nothing_back_from_the_device(world, kind, given, monkeypatch):
    monkeypatch.setenv("KGPLUGIN_MESSAGES", "torch")
    if kind in ("nodepiece", "text"):  # these read their inputs back once, before the first step
        learner = learner_on("cpu", world.graph, kind, given)
        view = learner.network.view(learner._reading)
        monkeypatch.setattr(Encoded, "prepare", lambda *_: None)
        monkeypatch.setattr(Encoded, "view", lambda *_: view)
    assert min(islice(learner_on("meta", world.graph, kind, given).steps(0), 3)) > 0


@pytest.mark.cuda
@pytest.mark.parametrize(("kind", "given"), KINDS)
def test_a_step_never_waits_for_the_gpu(world, kind, given):
    steps = learner_on("cuda", world.graph, kind, given).steps(0)
    next(steps)
    assert gpu.waits_in_a_step(steps) == 0


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("kind", "given"),
    [*((kind, {}) for kind in REPLAYED.split()), ("complex", {"relation_weight": 1})],
)
def test_replayed_steps_are_exactly_those_launched_one_by_one(world, kind, given):
    replayed, launched = (learner_on("cuda", world.graph, kind, given) for _ in range(2))
    launched._replays = None
    for learner in (replayed, launched):
        list(islice(learner.steps(0), 2 * learner.steps_per_epoch))
    assert len(replayed._replays._recorded) == 2  # batches differ in size by one
    for name, tensor in launched.tensors.items():
        assert torch.equal(replayed.tensors[name], tensor), name


@pytest.mark.cuda
def test_recordings_do_not_pile_up_and_need_room(world, monkeypatch):
    reserved = []
    for _ in range(12):
        list(islice(learner_on("cuda", world.graph, "complex", {}).steps(0), 8))
        gc.collect()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= 1.5 * reserved[1]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (10**6, 10**10))
    assert learner_on("cuda", world.graph, "complex", {})._replays is None


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["complex", "conve", "query2box"])
def test_a_table_on_the_host_learns_as_one_on_the_gpu(world, kind):
    for name, on_host in (("gpu", False), ("host", True)):
        assert world.train(kind, name=name, epochs=30, host_table=on_host)["device"] == "cuda"
    assert world.evaluate("host")["mrr"] == pytest.approx(world.evaluate("gpu")["mrr"], abs=0.1)


def test_a_table_stays_on_the_host_if_the_gpu_is_too_small(world, monkeypatch):
    settings = choose_for(TrainOptions(model="complex"), world.graph, len(world.graph.links))
    wanted, placement = (
        needs.needs_of(settings, world.graph, False),
        Placement(torch.device("cuda")),
    )
    for room, on_host in ((wanted.rest + wanted.table, False), (wanted.rest, True)):
        monkeypatch.setattr(needs, "gpu_limit", lambda _, room=room: room)
        assert needs.placed(settings, world.graph, False, placement).host_table == on_host
    monkeypatch.setattr(needs, "gpu_limit", lambda _: wanted.rest + 1)
    with pytest.raises(UsageError, match=r"GB of the GPU.*--host-table"):
        needs.placed(settings, world.graph, False, Placement(placement.device, size=2))
    with pytest.raises(UsageError, match="--host-table can only train a table"):
        world.train("nbfnet", host_table=True)


def test_the_gpu_benchmark_needs_only_five_libraries():
    absent = (
        "pydantic click rich yaml safetensors filelock threadpoolctl pyoxigraph neo4j httpx dgl"
    )
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); import gpu; "
        "gpu.main(3000, 'complex', 'gqe')"
    )
    folder = gpu.Path(gpu.__file__).parent
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    rates = [line.split("|")[2].replace(",", "") for line in printed.splitlines()[-2:]]
    assert min(map(float, rates)) > 0
