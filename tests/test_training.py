import signal
import subprocess
import sys

import pytest

from helpers import WORLD, contents, tsv
from kgplugin import UnknownNameError, UsageError, Workspace, WorkspaceError
from kgplugin.models.scorers import SCORERS


def weights(workspace, name="auto"):
    folder = workspace._home.catalog.current().models[name]
    files = (workspace.path / "models" / folder).glob("*.safetensors")
    return {file.name: file.read_bytes() for file in files}


@pytest.mark.parametrize("kind", ["complex", "distmult", "transe", "rotate"])
def test_each_kind_learns_saves_and_answers(world, kind):
    report = world.train(kind)
    assert report["stopped"] == "converged"
    reopened = Workspace(world.path)
    assert reopened.evaluate(kind)["mrr"] > 0.3  # chance is 0.035
    assert reopened.predict("Colombia", "language", model=kind)[0]["tail"] == WORLD + "Spanish"


@pytest.mark.parametrize(
    ("name", "kind", "least"),
    [
        pytest.param("umls", "auto", 0.94, marks=pytest.mark.slow),
        ("kinships", "complex", 0.83),
        ("nations", "complex", 0.7),
    ],
)
def test_defaults_are_good_on_small_benchmarks(ws, data, name, kind, least):
    ws.sync(data / name)
    ws.train(kind)
    assert ws.evaluate()["mrr"] > least


@pytest.mark.parametrize(
    "triples",
    [
        [("a", "r", "b")],
        [("a", "r", "a")],
        [(f"a{n}", "r", f"b{n}") for n in range(100)],
        [("hub", "r", f"b{n}") for n in range(100)],
        [(f"a{n}", f"r{n}", f"a{n + 1}") for n in range(30)],
        [(f"a{n // 2}", "r", f"a{n}") for n in range(1, 200)],
    ],
    ids=["one link", "one loop", "matching", "star", "unique relations", "tree"],
)
def test_any_graph_trains_however_sparse(ws, save, triples):
    ws.sync(save("sparse.tsv", tsv(triples)))
    ws.train(dim=16)
    assert all(0 < row["score"] < 1 for row in ws.predict(*triples[0][:2]))
    if len(triples) > 1:
        assert ws.evaluate()["triples"] > 0
    else:
        with pytest.raises(WorkspaceError, match="at least 5 links"):
            ws.evaluate()


def test_the_seed_fixes_the_model(world):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert world.train(name=name, seed=seed, epochs=4, negatives=20, holdout=0.2)["epochs"] == 4
    assert weights(world, "a") == weights(world, "b") != weights(world, "c")


def test_the_first_model_stays_the_default(world):
    world.train("transe", epochs=1)
    assert world.predict("Peru", "borders").model == "auto"
    world.models(use="transe")
    assert world.evaluate()["model"] == "transe"


def test_time_stops_training(world):
    assert world.train(epochs=10**6, time="1.5s")["stopped"] == "time"
    assert world.evaluate()["mrr"] > 0.1  # though the margin alone would use up that time


def test_a_folder_without_a_test_file_gets_one_from_us(ws, save):
    save("split/valid.tsv", "e0\tr\te1\n")
    ws.sync(save("split/train.tsv", tsv((f"e{n % 9}", "r", f"f{n % 7}") for n in range(50))).parent)
    ws.train(epochs=1)
    assert ws.evaluate()["triples"] > 0


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_then_resume_gives_the_undisturbed_model(world):
    world.train("rotate", name="whole", epochs=12, dim=16, seed=3)

    def interrupt(progress):
        if progress.stage == "Training" and progress.done == 70:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        Workspace(world.path, interrupt).train("rotate", epochs=12, dim=16, seed=3)
    with pytest.raises(UsageError, match="has dim 16, not 32"):
        world.train(resume=True, dim=32)
    steps = []
    report = Workspace(world.path, steps.append).train(resume=True)
    assert (report["model"], steps[0].done) == ("rotate", 71)
    assert weights(world, "rotate") == weights(world, "whole")
    with pytest.raises(WorkspaceError, match="no interrupted training"):
        world.train("rotate", resume=True)


def test_a_kill_then_resume_gives_the_undisturbed_model(world):
    script = (
        "from kgplugin.training import loop; loop._CHECKPOINT_SECONDS = 0; "
        "from kgplugin.cli.main import main; main()"
    )
    options = ["-w", world.path, "train", "--name", "killed", "--epochs", "40", "--dim", "16"]
    options += ["--holdout", "0.2"]  # enough to need no folds
    process = subprocess.Popen([sys.executable, "-c", script, *options], stderr=subprocess.PIPE)
    process.stderr.readline()  # the first validation
    with pytest.raises(WorkspaceError, match="being trained already"):
        world.train(name="killed")
    process.kill()
    process.communicate()
    steps = []
    Workspace(world.path, steps.append).train(name="killed", resume=True)
    world.train(name="whole", epochs=40, dim=16, holdout=0.2)
    assert steps[0].done > 1
    assert weights(world, "killed") == weights(world, "whole")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "complx"}, "Did you mean 'complex'"),
        ({"dim": 7}, "even"),
        ({"epochs": 0}, "epochs"),
        ({"time": "soon"}, "90s"),
        ({"name": "../up"}, "letters"),
        ({"device": "gpu"}, "cuda"),
        ({"device": "cuda:99"}, "no CUDA device"),
    ],
)
def test_bad_options_change_nothing(world, options, message):
    before = contents(world.path)
    with pytest.raises(UsageError, match=message):
        world.train(**options)
    assert contents(world.path) == before


def test_an_older_model_follows_a_new_snapshot_by_id(world, world_file, save):
    world.train("complex", name="auto", dim=32)
    before = world.predict("Colombia", "language")
    extra = save("extra.ttl", f"@prefix : <{WORLD}> . :AAA a :Language ; :aKindOf :Spanish .")
    world.sync(world_file, extra)
    after = world.predict("Colombia", "language")
    assert [row["tail"] for row in after] == [row["tail"] for row in before]
    assert "1 of the graph's 578 links" in after.notes[0]
    with pytest.raises(UnknownNameError, match="whose relations are all new to it"):
        world.predict("AAA", "language")
    world.sync(world_file, save("extra.ttl", f"@prefix : <{WORLD}> . :AAA :borders :Peru ."))
    with pytest.raises(UnknownNameError, match="new entities at once: auto, rules, nbfnet"):
        world.predict("AAA", "language")


@pytest.mark.cuda
@pytest.mark.parametrize("kind", SCORERS)
def test_cuda_is_used_when_present_and_repeats(world, kind):
    for name in "ab":
        assert world.train(kind, name=name, epochs=20)["device"] == "cuda"
    assert world.evaluate("a")["mrr"] > 0
    if SCORERS[kind].in_numpy:  # the others' gradients are summed in no fixed order
        assert weights(world, "a") == weights(world, "b")
        assert world.evaluate("a")["mrr"] > 0.3
