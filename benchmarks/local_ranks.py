"""Starts the ranks of a training: by torchrun, or by hand in network namespaces of their own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from local_servers import free_port

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def torchrun(ranks, workspace, *options):
    """The report of `train`."""
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "kgplugin"]
    command += ["-w", workspace, "train", "--device", "cpu", "--format", "json", *options]
    environment = os.environ | ONE_THREAD | {"GLOO_SOCKET_IFNAME": "lo"}
    ended = subprocess.run(list(map(str, command)), env=environment, **PIPES)
    assert not ended.returncode, ended.stderr
    return json.loads(ended.stdout)


@contextmanager
def two_namespaces():
    """For each of two hosts, the prefix that runs a command on it. Their only link is `wire`."""
    names = [f"kgplugin-{os.getpid()}-{side}" for side in range(2)]
    steps = [f"netns add {name}" for name in names]
    steps += [f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}"]
    for side, name in enumerate(names):
        steps += [f"-n {name} address add 192.0.2.{side + 1}/24 dev wire"]
        steps += [f"-n {name} link set {device} up" for device in ("lo", "wire")]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True, capture_output=True)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@contextmanager
def started(commands, address="127.0.0.1", interface="lo", **more):
    """A process for each rank's command, with the variables that torchrun would set."""
    shared = os.environ | ONE_THREAD | more | {"WORLD_SIZE": str(len(commands))}
    shared |= {"MASTER_ADDR": address, "MASTER_PORT": str(free_port())}
    shared |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}
    # NCCL lets two ranks share a GPU only if it takes them for two hosts.
    own = [{"RANK": str(rank), "NCCL_HOSTID": f"host-{rank}"} for rank in range(len(commands))]
    processes = [
        subprocess.Popen(list(map(str, command)), env=shared | variables, **PIPES)
        for variables, command in zip(own, commands, strict=True)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()
