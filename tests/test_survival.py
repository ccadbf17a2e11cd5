"""The workspace under kills, a full disk, damage, and two commands at once."""

import json
import re
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from helpers import contents, tsv
from kgplugin import Error, Workspace, WorkspaceError
from kgplugin.storage.snapshots import load_snapshot
from local_servers import ROOT

SOME = {"relation": "language", "min_score": 0, "top": 5}


def test_after_a_kill_the_workspace_opens_and_a_rerun_ends_the_same(tmp_path):
    output = subprocess.check_output([sys.executable, ROOT / "benchmarks/kills.py", "16", tmp_path])
    assert [kill["same"] for kill in map(json.loads, output.splitlines())] == [True] * 16, output


@contextmanager
def full_disk(size):
    """No file can grow past that size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_explained_and_loses_nothing(world, world_file, tmp_path):
    world.train("complex", dim=64, epochs=1)
    before = contents(world.path)
    for command in (
        lambda: world.sync(world_file),
        lambda: world.train("complex", dim=64, epochs=1),
        lambda: world.write(**SOME, to=tmp_path / "links.tsv"),
    ):
        with pytest.raises(Error, match="free space"), full_disk(2000):
            command()
        assert {
            path: held
            for path, held in contents(world.path).items()
            if "checkpoints" not in path.parts
        } == before
    assert list(tmp_path.glob("*links*")) == []


def test_damage_to_any_file_is_named(world, tmp_path):
    run = world.write(**SOME, to=tmp_path / "links.tsv")["run"]
    files = [
        path
        for path in contents(world.path)
        if path.suffix != ".json" or "calibration" in path.name
    ]
    assert len(files) > 20
    for path in [*files, world.path / "workspace.json", world.path / f"runs/{run}/run.json"]:
        whole = path.read_bytes()
        middle = 40 if path.suffix == ".parquet" else len(whole) // 2
        flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
        for damaged in [whole[:-9], *[flipped] * (path in files and "replaced" not in path.name)]:
            path.write_bytes(damaged)
            again = Workspace(world.path)
            with pytest.raises(WorkspaceError, match=re.escape(str(path))):
                again.predict("Peru", "language"), again.runs(), again.undo(run)
        path.write_bytes(whole)


def test_syncing_again_repairs_a_damaged_snapshot(world, world_file):
    next(world.path.glob("snapshots/*/edges.arrow")).write_bytes(b"")
    again = Workspace(world.path)
    assert again.sync(world_file)["triples"] == 577
    assert again.predict("Peru", "language")


def test_a_snapshot_that_is_deleted_while_it_opens_gives_way_to_the_new_one(
    world, world_file, monkeypatch
):
    def overtaken(folder):
        monkeypatch.undo()
        for _ in range(2):
            world.sync(world_file)
        assert not folder.exists()
        return load_snapshot(folder)

    monkeypatch.setattr("kgplugin.storage.home.load_snapshot", overtaken)
    assert Workspace(world.path).graph.hash == world.graph.hash


def test_commands_at_once_all_take_effect(world, world_file, tmp_path):
    def command(*arguments):
        words = [sys.executable, "-m", "kgplugin", "-w", world.path, *arguments, "--format", "json"]
        ended = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        assert not ended.returncode, ended.stderr
        return ended.stdout

    write = "write", "--relation", "language", "--min-score", 0, "--to", tmp_path / "links.tsv"
    commands = [
        write,
        write,
        ("sync", world_file),
        ("train", "--model", "distmult", "--epochs", 1),
        ("reject", "--head", "Peru", "--relation", "borders", "--tail", "Spain"),
    ]
    with ThreadPoolExecutor(len(commands)) as pool:
        reports = [json.loads(output) for output in pool.map(lambda each: command(*each), commands)]
    assert sorted(report["written"] for report in reports[:2]) == [
        0,
        len((tmp_path / "links.tsv").read_text().splitlines()) - 1,
    ]
    assert ([row["model"] for row in world.models()], len(world.reject())) == (
        ["auto", "distmult"],
        1,
    )


def test_one_earlier_training_is_kept_and_the_rest_are_pruned(ws, save):
    for size in range(10, 15):
        ws.sync(save("g.tsv", tsv((f"e{n}", "next", f"e{n + 1}") for n in range(size))))
        ws.train("complex", dim=8, epochs=1)
    ws.models(use="complex")
    assert [len(list(ws.path.glob(f"{kind}/*"))) for kind in ("snapshots", "models")] == [1, 2]
