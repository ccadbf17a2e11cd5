import pytest
import yaml

from helpers import contents
from kgplugin import UsageError, Workspace, WorkspaceError

QUICK = {"dim": 8, "epochs": 12}


@pytest.fixture
def synced(ws, world_file):
    ws.sync(world_file)
    return ws


def test_tune_prunes_and_saves_the_best_with_a_yaml_that_repeats_it(synced, tmp_path):
    space = {"rate": {"low": 1e-3, "high": 0.5, "log": True}, "transe.norm": [1, 2]}
    report = synced.tune(models=["complex", "transe"], trials=10, space=space, fixed=QUICK)
    trials = report["trials"]
    assert {trial["state"] for trial in trials} == {"done", "pruned"}
    assert all(("norm" in t["settings"]) == (t["settings"]["model"] == "transe") for t in trials)
    assert (report["validation_mrr"], report["best"]) == (trials[0]["mrr"], trials[0]["settings"])

    again = Workspace(tmp_path / "again")
    assert again.run(report["yaml"])["evaluate"]["mrr"] == synced.evaluate("tuned")["mrr"]


def test_an_interrupted_tuning_goes_on_from_its_trials(synced):
    starts = []

    def interrupt(progress):
        starts.extend([1] * (progress.stage.startswith("Trying") and progress.done == 1))
        if len(starts) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Workspace(synced.path, interrupt).tune(trials=4, fixed=QUICK)
    with pytest.raises(UsageError, match="another models"):
        synced.tune(models="transe", trials=4, fixed=QUICK, resume=True)
    report = synced.tune(trials=4, fixed=QUICK, resume=True)
    assert sorted(trial["trial"] for trial in report["trials"]) == [0, 1, 3, 4]
    version = synced.version
    assert synced.tune(trials=4, fixed=QUICK, resume=True)["best"] == report["best"]
    assert synced.version == version


def test_a_grid_in_the_file_gives_an_ablation_table(cli, world_file, save):
    grid = {"loss": ["crossentropy", "mse"], "regime": ["shared", "lcwa"]}
    file = save(
        "job.yaml",
        yaml.safe_dump(
            {"sync": str(world_file), "tune": {"grid": grid, "fixed": {"dim": 8, "epochs": 3}}}
        ),
    )
    cli("sync", world_file)
    report = cli.json("tune", file, "--name", "best")
    assert [(row["loss"], row["regime"]) for row in report["grid"]] == [
        (a, b) for a in grid["loss"] for b in grid["regime"]
    ]
    assert report["validation_mrr"] == max(row["mrr"] for row in report["grid"])
    assert len({row["mrr"] for row in report["grid"]}) == 4
    assert "hits_at_10" in cli("tune", file, "--name", "best", "--resume").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "auto"}, "tunes itself"),
        ({"models": "compex"}, "Did you mean 'complex'"),
        ({"space": {"dim": [8, 9]}}, "must be even"),
        ({"space": {"rat": [0.1]}}, "Did you mean 'rate'"),
        ({"space": {"rate": {"low": 1, "high": 0.1}}}, "at most high"),
        ({"grid": {"loss": ["crossentropy", "nssa"], "smoothing": [0.1]}}, "has no smoothing"),
        ({"grid": {name: [*range(1, 8)] for name in ("dim", "seed", "epochs")}}, "over 256 cells"),
    ],
    ids=str,
)
def test_a_wrong_choice_is_refused_before_any_trial(synced, options, message):
    before = contents(synced.path)
    with pytest.raises(UsageError, match=message):
        synced.tune(**options)
    assert contents(synced.path) == before


def test_there_is_nothing_to_resume_at_first(synced):
    with pytest.raises(WorkspaceError, match="Leave out --resume"):
        synced.tune(resume=True)


def test_a_senseless_combination_is_listed_and_the_best_is_still_saved(ws, world_file, save):
    tune = {
        "space": {"loss": ["mse", "marginranking"]},
        "grid": {"smoothing": [None, 0.1]},
        "fixed": {"dim": 8},
    }
    tune["space"] |= {"regime": ["slcwa", "shared"], "sampler": ["uniform", "typed"]}
    file = save("job.yaml", yaml.safe_dump({"sync": str(world_file), "tune": tune}))
    report = ws.tune(file, trials=8, fixed=["epochs=1"])
    assert "refused" in {trial["state"] for trial in report["trials"]}
    assert "regime=slcwa" in report["notes"][0]
    assert (report["best"]["dim"], report["best"]["epochs"]) == (8, 1)
    ws.train("transe", name="tuned", dim=8, epochs=1)
    ws.tune(file, trials=8, fixed=["epochs=1"], resume=True)
    assert ws.models()[0]["kind"] == "complex"
