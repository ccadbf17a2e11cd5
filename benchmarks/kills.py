"""Kills `sync`, `train` and `write` at seeded points, and checks what a rerun ends in.

Usage: python kills.py COUNT FOLDER. Each command runs in a fork, so no thread may be running.
"""

import json
import os
import random
import shutil
import signal
import sys
from importlib.resources import files
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1", NUMBA_THREADING_LAYER="workqueue")

import pyoxigraph as ox

from kgplugin import Workspace

WORLD = Path(str(files("kgplugin.demo") / "world.ttl"))
TRAINING = {"model": "complex", "dim": 16, "epochs": 3}
WRITING = {"relation": "language", "min_score": 0, "top": 2}
SAVING = ("/storage/", "/files.py", "link_file.py", "oxigraph.py", "writeback.py")
COMMANDS = {
    "sync": lambda ws, folder: ws.sync(WORLD, folder / "more.tsv"),
    "train": lambda ws, _: ws.train(**TRAINING, seed=2),
    "write to a store": lambda ws, _: ws.write(**WRITING, materialize=True),
    "write to a file": lambda ws, folder: ws.write(**WRITING, to=folder / "links.tsv"),
}


def forked(work):
    """Its result, or None if it was killed."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.write(writing, json.dumps(work()).encode())
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        result = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status not in (0, -signal.SIGKILL):
        sys.exit("A command failed.")
    return json.loads(result) if result else None


def perform(name, folder, places, fatal=None):
    """Counts calls and returns in our files of those places, and dies at the `fatal` one."""
    events = 0

    def count(frame, *_):
        nonlocal events
        file = frame.f_code.co_filename
        if "kgplugin" in file and any(place in file for place in places):
            if events == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            events += 1

    sys.setprofile(count)
    COMMANDS[name](Workspace(folder / "workspace"), folder)
    sys.setprofile(None)
    return events


def opens(folder):
    ws = Workspace(folder / "workspace")
    return [ws.info()["hash"], ws.predict("Peru", "language"), len(ws.runs())][:2]


def state(folder):
    """With what undoing the latest run leaves, which shows that its record is right too."""
    ws, seen = Workspace(folder / "workspace"), [opens(folder)]
    latest = max(
        (run for run in ws.runs() if run["links"]), key=lambda run: run["run"] not in EARLIER
    )
    for _ in range(2):
        text = "\n".join(sorted(map(str, ox.Store(folder / "store"))))
        text += "\n".join(sorted((folder / "links.tsv").read_text().splitlines()))
        seen.append(text if latest["run"] in EARLIER else text.replace(latest["run"], "RUN"))
        if latest["run"] not in EARLIER:
            ws.undo(latest["run"])
    return [
        *seen,
        all(run["finished"] for run in ws.runs()),
        sorted(p.name for p in folder.rglob("*.partial")),
    ]


def prepare(folder):
    """A store and a file with links that the newer model will replace."""
    folder.mkdir()
    ox.Store(folder / "store").load(path=WORLD)
    (folder / "more.tsv").write_text("a\tr\tb\n")
    ws = Workspace(folder / "workspace")
    ws.sync(f"oxigraph:{folder / 'store'}")
    ws.train(**TRAINING)
    runs = [COMMANDS[name](ws, folder)["run"] for name in COMMANDS if name.startswith("write")]
    ws.train(**TRAINING, seed=1)
    return runs


def main(count, scratch):
    warm = Workspace(scratch / "warm")  # loads what each fork would otherwise
    warm.sync(WORLD)
    warm.train(**TRAINING)
    warm.write(**WRITING, to=scratch / "warm.tsv")
    folder, start, rng, undisturbed = scratch / "live", scratch / "start", random.Random(0), {}
    EARLIER.extend(forked(lambda: prepare(folder)))
    shutil.copytree(folder, start)

    def attempt(name, places, fatal=None):
        shutil.rmtree(folder)
        shutil.copytree(start, folder)
        return forked(lambda: perform(name, folder, places, fatal))

    for turn in range(count):
        # Half of the kills fall where files are being saved, which is little of the time.
        name, places = [*COMMANDS][turn % 4], ("",) if turn // 4 % 2 else SAVING
        if (name, places) not in undisturbed:
            undisturbed[name, places] = attempt(name, places), forked(lambda: state(folder))
        events, expected = undisturbed[name, places]
        while attempt(name, places, fatal := rng.randrange(events)) is not None:
            pass  # this run had fewer events
        forked(lambda: opens(folder))
        forked(lambda name=name: perform(name, folder, ()))
        same = forked(lambda: state(folder)) == expected
        print(json.dumps({"command": name, "event": fatal, "of": events, "same": same}), flush=True)


EARLIER = []

if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
