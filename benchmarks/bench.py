"""What the measurements share: the data, a workspace, and the peers' environment."""

import gzip
import json
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path

import torch

from kgplugin import Workspace
from kgplugin.training.placement import Placement

HERE = Path(__file__).resolve().parent
DIM = 256  # real numbers per entity
TURNS = 3
CPU = Placement(torch.device("cpu"))


class Bench:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.threads = data, scratch, torch.get_num_threads()
        scratch.mkdir(parents=True, exist_ok=True)
        for split in ("train", "valid", "test"):
            text = gzip.decompress((data / f"{split}.tsv.gz").read_bytes())
            (scratch / f"{split}.tsv").write_bytes(text)
        self.workspace = Workspace(scratch / "workspace")
        self.workspace.sync(data)

    @cached_property
    def model(self):
        """The name of a ComplEx model of the peers' size."""
        return self.train("complex", name="timed", dim=DIM, epochs=2)["model"]

    def train(self, kind, **options):
        return self.workspace.train(kind, device="cpu", **options)

    @cached_property
    def peers_python(self):
        environment, uv = HERE / ".peers", [sys.executable, "-m", "uv", "--quiet"]
        if not environment.exists():
            subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
        python = environment / "bin/python"
        wanted = [
            "-r",
            HERE / "peers/requirements.txt",
            f"torch=={torch.__version__.split('+')[0]}",
        ]
        subprocess.run([*uv, "pip", "install", "--python", python, *wanted], check=True)
        return python

    def peer(self, name, *arguments):
        command = [self.peers_python, HERE / f"peers/with_{name}.py", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"{name} failed:\n{result.stderr}")
        return json.loads(result.stdout.splitlines()[-1])


def beside_pykeen(bench, work):
    """`work` gives seconds by name, for a turn. Returns the least of three turns, and PyKEEN's.

    Speed on a shared machine drifts, so the turns alternate.
    """
    ours, theirs = [], []
    for turn in range(TURNS):
        theirs.append(bench.peer("pykeen", "predict", bench.scratch, bench.threads, DIM)["seconds"])
        ours.append(work(turn))
    return {name: min(each[name] for each in ours) for name in ours[0]}, min(theirs)


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def rate_row(what, ours, theirs):
    return what, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x"


def time_row(what, ours, theirs):
    return what, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.3g}x"
