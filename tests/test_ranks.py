import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from helpers import eventually
from kgplugin import UsageError, Workspace
from kgplugin.options import TrainOptions
from kgplugin.training.contests import Contests
from kgplugin.training.learners import learner_for
from kgplugin.training.placement import Placement
from kgplugin.training.recipe import Recipe
from kgplugin.training.settings import choose_for
from local_ranks import started, torchrun, two_namespaces
from local_servers import ROOT

# Shutting down after a lost rank aborts now and then. Here it would do so every time.
EAGER = (
    "import atexit, os; atexit.register(os.abort); "
    "from kgplugin.training import loop; loop._CHECKPOINT_SECONDS = 0; "
    "from kgplugin.cli.main import console; console()"
)
# Each rank has its own workspace, and only the leader's exists.
SCRIPT = """
import json, sys, kgplugin
ws = kgplugin.Workspace(sys.argv[1])
for kind, options in json.loads(sys.argv[2]).items():
    print(json.dumps(ws.train(kind, holdout=0.2, **options)), flush=True)
"""
ONE_STEP = """
import sys, torch, numpy as np, kgplugin
from kgplugin.options import TrainOptions
from kgplugin.training.joining import joined
from kgplugin.training.leading import Member, TeamLearner
from kgplugin.training.settings import choose_for
graph, options = kgplugin.Workspace(sys.argv[1]).graph, TrainOptions(model="complex", dim=8, negatives=8, device="cpu")
with joined(options, None) as team:
    if team.rank:
        Member(team).follow()
    else:
        saved = {name: torch.tensor(a) for name, a in np.load(sys.argv[2]).items()}
        settings, sizes = choose_for(options, graph, len(graph.links)), (len(graph.entities), len(graph.relations))
        learner = TeamLearner(Member(team), settings, graph.links, sizes, saved)
        next(learner.steps(0))
        np.savez(sys.argv[2], shard=len(learner.own.tensors["squares.entity"]), **learner.tensors)
        team.told(None)
"""


def ended(processes):
    outputs = [process.communicate(timeout=120) for process in processes]
    return [(p.returncode, *output) for p, output in zip(processes, outputs, strict=True)]


def test_a_step_of_three_ranks_is_one_step_with_the_sum_of_their_gradients(world, tmp_path):
    graph, file = world.graph, tmp_path / "tensors.npz"
    links, sizes = graph.links, (len(graph.entities), len(graph.relations))
    settings = choose_for(TrainOptions(model="complex", dim=8, negatives=8), graph, len(links))
    alone = learner_for(settings, links, sizes, {}, Placement(torch.device("cpu")))
    np.savez(file, **alone.tensors)
    with started([[sys.executable, "-c", ONE_STEP, world.path, file]] * 3) as processes:
        assert [(status, log) for status, _, log in ended(processes)] == [(0, "")] * 3

    contests, update, each = Contests(alone.recipe, links, alone.degrees, 8), alone._update, []

    def travelled(ids, rows):
        return torch.where(torch.tensor(ids % 3 == rank)[:, None], rows, rows.bfloat16().float())

    alone.placement.fetch = lambda table, ids: travelled(ids, table[ids])
    alone._update = lambda own, shared: each.append(((own[0], travelled(*own[:2]), own[2]), shared))
    for rank in range(3):
        rng = np.random.default_rng([0, 0])
        batches = np.array_split(
            rng.permutation(len(links)), 3 * -(-len(links) // (3 * settings.batch))
        )
        contests.start_epoch(rng, rank, 3)
        rng, batch = np.random.default_rng([0, 0, rank + 1]), links[batches[rank]]
        contest = contests.draw(batch, rng)
        assert set(contest.entities[-8:] % 3) == {rank}
        alone.step(batch, contest, rng)
    alone.tensors["steps"].fill_(1)  # the three batches make one step
    update(
        *(
            (
                np.concatenate([ids for ids, _, _ in parts]),
                torch.cat([gradients for _, gradients, _ in parts]),
                np.concatenate([np.pad(uses, (0, len(ids) - len(uses))) for ids, _, uses in parts]),
            )
            for parts in zip(*each, strict=True)
        )
    )
    together = np.load(file)
    assert together["shard"] == -(-sizes[0] // 3)
    for name, tensor in alone.tensors.items():
        np.testing.assert_allclose(together[name], tensor, rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("ranks", [2, 5, 40])
def test_the_ranks_negatives_together_stand_for_each_entity_once(ranks):
    rng, links, weights = np.random.default_rng(0), np.array([[0, 0, 1]]), np.zeros(120)
    contests, turns = Contests(Recipe(), links, rng.integers(30, size=120), 8), 3000 // ranks
    for rank in range(ranks):
        contests.start_epoch(rng, rank, ranks)
        for _ in range(turns):
            contest = contests.draw(links, rng)
            weights[contest.entities[2:]] += np.exp(contest.bias) / (turns * ranks)
    np.testing.assert_allclose(weights, 1, atol=0.4)
    assert weights.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "place",
    [
        {"device": "cpu"},
        pytest.param({"device": "cuda:0"}, marks=pytest.mark.cuda),
        pytest.param({"device": "cuda:0", "host_table": True}, marks=pytest.mark.cuda),
    ],
)
def test_embeddings_and_query_models_learn_on_two_ranks(world, tmp_path, place):
    jobs = {
        "tucker": {"epochs": 6, "dim": 32},
        "query2box": {"epochs": 6, "dim": 32},
        "kgtransformer": {
            "epochs": 2,
            "dim": 32,
            "settings": {"width": 16, "warm": 10, "layers": 2},
        },
    }
    given = json.dumps({kind: options | place for kind, options in jobs.items()})
    folders = world.path, tmp_path / "nothing"
    with started([[sys.executable, "-c", SCRIPT, folder, given] for folder in folders]) as ranks:
        (status, printed, log), (other, followed, _) = ended(ranks)
    assert (status, other, folders[1].exists()) == (0, 0, False), log
    assert all(json.loads(line)["steps"] > 0 for line in followed.splitlines())
    for kind, report in zip(jobs, map(json.loads, printed.splitlines()), strict=True):
        measured = world.evaluate(kind)
        assert report["ranks"] == 2
        assert report["parameters"] > 32 * len(world.graph.entities)
        assert measured["mrr"] > 0.15, kind


@pytest.mark.usefixtures("interruptible")
def test_torchrun_goes_on_from_one_process_and_prints_one_report(world):
    def interrupt(now):
        if now.stage == "Training" and now.done == 150:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        Workspace(world.path, interrupt).train(name="shared", epochs=20, dim=32, holdout=0.2)
    report = torchrun(2, world.path, "--resume")
    assert (report["model"], report["ranks"], report["epochs"]) == ("shared", 2, 20)
    assert world.evaluate("shared")["mrr"] > 0.3


@pytest.fixture
def hosts():
    with ExitStack() as stack:
        try:
            prefixes = stack.enter_context(two_namespaces())
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces need `ip`, and root")
        yield prefixes


@pytest.mark.parametrize(
    "fault",
    [
        "a follower dies",
        *(
            pytest.param(fault, marks=pytest.mark.slow)
            for fault in ("the wire is cut", "the leader dies")
        ),
    ],
)
def test_a_lost_rank_ends_the_job_and_the_checkpoint_resumes(world, hosts, fault):
    train = [sys.executable, "-c", EAGER, "-w", world.path, "train", "--device", "cpu"]
    train += ["--model", "complex", "--dim", "16", "--epochs", "100000"]
    checkpoint, commands = world._home.checkpoint("complex"), [host + train for host in hosts]

    def saved():
        return Path(checkpoint.folder, "state.safetensors").exists() and checkpoint.load()[1]

    with started(commands, "192.0.2.1", "wire", KGPLUGIN_RANK_TIMEOUT="8s") as ranks:
        ranks[0].stderr.readline()
        eventually(lambda: (state := saved()) and state["record"]["steps"] > 100)
        if fault == "the wire is cut":
            subprocess.run([*hosts[1], "ip", "link", "set", "wire", "down"], check=True)
        else:
            ranks[fault == "a follower dies"].kill()
        for status, _, log in ended(ranks):
            assert status == -signal.SIGKILL or (status == 1 and "with --resume" in log), log
            assert "Traceback" not in log
    record, steps = saved()["record"], []
    report = Workspace(world.path, steps.append).train(resume=True, epochs=record["steps"] // 4)
    assert (record["ranks"], steps[0].done) == (2, 2 * record["steps"] + 1)
    assert report["validation_mrr"] > 0.1


@pytest.mark.slow
def test_the_commands_of_the_kubernetes_jobs_train_on_two_hosts(world, hosts, tmp_path):
    jobs = list(yaml.safe_load_all((ROOT / "deploy/kubernetes-ranks.yaml").read_text()))[2:]
    changes = {"nnodes=4": "nnodes=2", "kgplugin-leader": "192.0.2.1", "6h": "20s"}
    commands = []
    for host, job, folder in zip(hosts, jobs, (world.path, tmp_path / "nothing"), strict=True):
        [container] = job["spec"]["template"]["spec"]["containers"]
        words = [*container["command"], *container["args"], "--format", "json"]
        for old, new in changes.items():
            words = [word.replace(old, new) for word in words]
        commands.append([*host, "env", f"KGPLUGIN_WORKSPACE={folder}", *words])
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with started(commands, interface="wire", JOB_COMPLETION_INDEX="0", PATH=path) as nodes:
        (status, printed, log), (other, nothing, _) = ended(nodes)
    assert (status, other, nothing) == (0, 0, ""), log
    assert json.loads(printed)["ranks"] == 2


def test_what_cannot_be_shared_out_is_refused_on_every_rank(world, monkeypatch):
    train = [sys.executable, "-m", "kgplugin", "-w", world.path, "train", "--model", "nbfnet"]
    with started([train] * 2) as ranks:
        (status, _, log), (other, _, others) = ended(ranks)
    assert (status, other) == (2, 1)
    assert "Several ranks can only train a table of entities" in log
    assert "Another rank has failed" in others
    monkeypatch.setattr(os, "environ", {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"})
    for verb in (world.run, world.tune):
        with pytest.raises(UsageError, match="Only `train` works with several ranks"):
            verb()
