"""The deployment files: their schemas, and the commands in them. No container is built or run."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from helpers import eventually
from kgplugin import Workspace
from kgplugin.cli.main import main
from local_servers import ROOT, service

DEPLOY = ROOT / "deploy"
TOKEN = "a-token-of-sufficient-length"


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def values_of(key, tree):
    if isinstance(tree, dict):
        yield from [tree[key]] if key in tree else []
    for branch in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else []
    ):
        yield from values_of(key, branch)


def commands():
    """The arguments that each file gives to kgplugin."""
    units = "".join(path.read_text() for path in sorted((DEPLOY / "systemd").glob("*.service")))
    return {
        "Dockerfile": [
            json.loads(re.findall(r"(?m)^CMD (.*)", (DEPLOY / "Dockerfile").read_text())[0])
        ],
        "compose": [
            documents(f"compose.{name}.yaml")[0]["services"]["kgplugin"]["command"]
            for name in ("neo4j", "rdf")
        ],
        "kubernetes": list(values_of("args", documents("kubernetes.yaml"))),
        "ranks": list(values_of("args", documents("kubernetes-ranks.yaml"))),
        "systemd": [shlex.split(line)[1:] for line in re.findall(r"(?m)^ExecStart=(.*)", units)],
    }


def test_every_command_parses():
    for verb, *arguments in (command for listed in commands().values() for command in listed):
        assert main.commands[verb].make_context(verb, arguments).args == []


def test_a_running_service_takes_up_the_nightly_job(cli, save, tmp_path):
    source = save("graph.tsv", "".join(f"e{n}\tnext\te{(n + 1) % 12}\n" for n in range(12)))

    def filled(command):
        return [re.sub(r"\$\(?SOURCE\)?", str(source), word) for word in command]

    serving, *nightly = map(filled, commands()["kubernetes"])
    assert nightly == list(map(filled, commands()["systemd"]))[:2]
    with service(tmp_path / "workspace", *serving[1:], KGPLUGIN_READ_TOKEN=TOKEN) as running:
        running.base_url = running.url.replace("0.0.0.0", "127.0.0.1")
        [check] = re.findall(r"HEALTHCHECK .* CMD (.*)", (DEPLOY / "Dockerfile").read_text())
        script = json.loads(check)[-1].replace("7433", str(running.base_url.port))
        subprocess.run([sys.executable, "-c", script], check=True, env={})
        for command in nightly:
            cli(*command)
        running.headers.update({"Authorization": f"Bearer {TOKEN}", "Host": "kgplugin:7433"})
        eventually(lambda: running.get("/health").json()["ready"])
        assert (
            running.ask("predict", head="e1", relation="next")["version"]
            == Workspace(tmp_path / "workspace").version
        )


def test_the_manifests_fit_kubernetes_schemas():
    import kubernetes_validate

    kinds = [
        kubernetes_validate.validate(each, "1.33", strict=True) and each["kind"]
        for each in documents("kubernetes.yaml") + documents("kubernetes-ranks.yaml")
    ]
    assert kinds[:4] == ["PersistentVolumeClaim", "Service", "Deployment", "CronJob"]
    assert kinds[4:] == ["Service", "NetworkPolicy", "Job", "Job"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/kgplugin/bin/kgplugin", sys.executable)
        (tmp_path / unit.name).write_text(text)
    checked = subprocess.run(
        ["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert (checked.returncode, re.findall(".*kgplugin.*", checked.stderr)) == (0, [])


def test_what_the_image_copies_builds_a_wheel_with_the_console(tmp_path):
    stage = (DEPLOY / "Dockerfile").read_text().split("AS installed")[1].split("\nFROM")[0]
    for name in (
        word for line in re.findall(r"(?m)^COPY (.*) \S+$", stage) for word in line.split()
    ):
        assert f"!{name}\n" in (ROOT / ".dockerignore").read_text()
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        pages = {
            str(path.relative_to(ROOT)) for path in (ROOT / "kgplugin/service/console").iterdir()
        }
        assert pages < set(wheel.namelist())
