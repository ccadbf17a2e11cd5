"""The service's background jobs, from an empty workspace to its shutdown."""

import json
import os
import signal
import subprocess

import pyoxigraph as ox
import pytest

from helpers import WORLD, eventually
from kgplugin import UsageError, Workspace
from local_servers import service

ENDLESS = {"model": "complex", "epochs": 10**6, "dim": 16}
SPANISH = [WORLD + "Colombia", WORLD + "language", WORLD + "Spanish"]


def training(running):
    """Starts a job that never ends, and gives its id and its process once it is at work."""
    job = running.ask("train", 202, **ENDLESS)["job"]
    eventually(lambda: (running.get(f"/v1/jobs/{job}").json()["progress"] or {}).get("done"))
    return job, newest_child(running)


def newest_child(running):
    return int(subprocess.check_output(["pgrep", "--newest", "-P", str(running.process.pid)]))


def is_running(process):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True).stdout[
        :1
    ] not in (b"", b"Z")


def test_the_whole_job_from_an_empty_workspace(tmp_path, world_file):
    ox.Store(tmp_path / "store").load(path=world_file)
    with service(tmp_path / "workspace", f"oxigraph:{tmp_path / 'store'}") as running:
        assert "holds no graph" in running.ask("query", 409, text="RETURN 1")["error"]
        assert running.get("/health").json()["ready"] is False
        running.ask("sync", 202)
        assert running.job("train", model="complex", dim=32, epochs=20)["model"] == "complex"
        assert running.ask("predict", head="Peru", relation="language")["model"] == "complex"
        assert 0 < running.job("evaluate")["mrr"] < 1

        stored = [WORLD + "Peru", *SPANISH[1:]]
        report = running.job("write", links=[SPANISH, stored])
        assert (report["written"], "Left out 1" in report["notes"][0]) == (1, True)
        assert [(run["run"], run["links"]) for run in running.get("/v1/runs").json()["rows"]] == [
            (report["run"], 1)
        ]

        job, _ = training(running)
        queued = running.ask("sync", 202)
        assert running.job("undo", run=report["run"])["removed"] == 1
        assert running.ask("predict", head="Peru", relation="language")["rows"]
        assert running.delete(f"/v1/jobs/{queued['job']}").json()["state"] == "cancelled"
        assert running.delete(f"/v1/jobs/{job}?wait=60").json()["state"] == "cancelled"
        assert (tmp_path / "workspace/checkpoints/complex").exists()
        assert "no run 'x'" in running.job("undo", "failed", run="x")

        job, process = training(running)
        os.kill(process, signal.SIGKILL)
        assert "without a result" in running.get(f"/v1/jobs/{job}?wait=60").json()["error"]

        _, process = training(running)
        running.process.terminate()
        assert running.process.wait(60) == 0
        assert not is_running(process)
        assert [line["event"] for line in running.log()][-2:] == ["job ended", "stopped"]


def test_brief_jobs_share_a_process_which_can_be_cancelled_and_replaced(world):
    link = dict(zip(("head", "relation", "tail"), SPANISH, strict=True))
    with service(world.path) as running:
        assert running.job("reject", **link)["rejected"] == 1
        first = newest_child(running)
        world.reject(clear=True)
        assert "no run 'x'" in running.job("undo", "failed", run="x")
        assert (running.job("reject", **link)["rejected"], newest_child(running)) == (1, first)

        with world._home.catalog.lock("write"):
            job = running.ask("reject?wait=0.3", 202, **link)["job"]
            assert running.delete(f"/v1/jobs/{job}?wait=60").json()["state"] == "cancelled"
        assert not is_running(first)
        assert running.job("reject", **link, clear=True)["cleared"] == 1
        os.kill(second := newest_child(running), signal.SIGSTOP)
        job = running.ask("reject?wait=0.3", 202, **link)["job"]
        os.kill(second, signal.SIGKILL)  # before it has begun
        assert running.get(f"/v1/jobs/{job}?wait=60").json()["result"]["rejected"] == 1
        last = newest_child(running)
        running.process.kill()
        eventually(lambda: not is_running(last))


def test_a_damaged_version_is_not_swapped_in_and_no_job_outlives_a_killed_service(world):
    with service(world.path) as running:
        before = running.ask("predict", head="Peru", relation="language")
        catalog = json.loads((file := world.path / "workspace.json").read_text())
        file.write_text(json.dumps(catalog | {"models": {"auto": "lost"}}))
        assert "missing or damaged" in eventually(
            lambda: (
                running.get("/v1/status").json()["fault"] or ""
                if "lost" in str(running.log())
                else ""
            )
        )
        assert running.ask("predict", head="Peru", relation="language") == before
        file.write_text(json.dumps(catalog))
        eventually(lambda: not running.get("/v1/status").json()["fault"])

        _, process = training(running)
        running.process.kill()
        eventually(lambda: not is_running(process))


def test_sync_without_a_source_repeats_the_last(ws, save):
    with pytest.raises(UsageError, match="nothing to sync"):
        ws.sync()
    file = save("links.csv", "to,by,since,from\nb,r,1,a\n")
    ws.sync(file, columns="from,by,to")
    file.write_text("to,by,since,from\nb,r,1,a\nc,r,2,a\n")
    assert Workspace(ws.path).sync()["triples"] == 2
    assert ws.query("MATCH (x)-->() RETURN DISTINCT x", top=0)[0]["x"] == "a"


def test_a_pinned_workspace_stays_as_it_was(world, save):
    pinned = world.pinned()
    before = pinned.predict("Peru", "language")
    for text in ("a\tr\tb\n", "a\tr\tc\n", "a\tr\td\n"):
        world.sync(save("other.tsv", text))
    assert pinned.predict("Peru", "language") == before
    assert pinned.version != pinned.pinned().version == world.version


def test_a_caller_cannot_name_an_encoder(api):
    reply = api.post("/v1/train", json={"model": "text", "settings": ["encoder=some/folder"]})
    assert (reply.status_code, "KGPLUGIN_ENCODER" in reply.json()["error"]) == (400, True)
