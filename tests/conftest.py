import json
import os
import shutil
import signal
from contextlib import ExitStack
from functools import cache
from importlib.resources import files
from pathlib import Path

import pyoxigraph as ox
import pytest
import torch
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from kgplugin import Workspace
from kgplugin.cli.main import main
from local_servers import neo4j_server, rdf_store, service

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("KGPLUGIN_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("KGPLUGIN_DATA"):
        pytest.skip("KGPLUGIN_DATA does not name the folder of public data sets")
    return Path(os.environ["KGPLUGIN_DATA"])


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def interruptible():
    """A background job inherits no handler for Ctrl-C."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def world_file():
    return Path(str(files("kgplugin.demo") / "world.ttl"))


@pytest.fixture(scope="session")
def _trained_world(tmp_path_factory, world_file):
    workspace = Workspace(tmp_path_factory.mktemp("world"))
    workspace.sync(world_file)
    workspace.train(dim=64)
    return workspace.path


@pytest.fixture
def world(_trained_world, tmp_path):
    """A workspace of its own with the demo's graph, synced from a file and trained."""
    return Workspace(shutil.copytree(_trained_world, tmp_path / "workspace"))


@pytest.fixture
def world_store(world, world_file, tmp_path):
    """The folder of an Oxigraph store with the same graph, from which `world` is now synced."""
    ox.Store(tmp_path / "store").load(path=world_file)
    world.sync(f"oxigraph:{tmp_path / 'store'}")
    return tmp_path / "store"


@pytest.fixture(scope="session")
def api(_trained_world, tmp_path_factory):
    """A service on the trained world, with no tokens, for tests that change nothing."""
    folder = shutil.copytree(_trained_world, tmp_path_factory.mktemp("served") / "workspace")
    with service(folder) as running:
        running.workspace = Workspace(folder)
        yield running


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, status=0):
        result = CliRunner().invoke(
            main, ["-w", str(tmp_path / "workspace"), *map(str, arguments)], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    run.json = lambda *arguments: json.loads(run(*arguments, "--format", "json").stdout)
    return run


@pytest.fixture(scope="session")
def java():
    if not os.environ.get("CI") and not (shutil.which("java") and shutil.which("mvn")):
        pytest.skip("Neo4j and Fuseki need a JDK (17 or 21) and Maven")


@pytest.fixture(scope="session")
def _neo4j(java, tmp_path_factory):
    with neo4j_server(tmp_path_factory.mktemp("neo4j") / "home") as database:
        yield database


@pytest.fixture
def neo4j(_neo4j, monkeypatch):
    """An empty database."""
    monkeypatch.setenv("NEO4J_USERNAME", "neo4j")
    monkeypatch.setenv("NEO4J_PASSWORD", _neo4j.password)
    _neo4j.clear()
    return _neo4j


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Gives the real RDF server of that name, emptied."""

    @cache
    def started(name):
        program = {"fuseki": "mvn", "virtuoso": "virtuoso-t"}.get(name)
        if program and not os.environ.get("CI") and not shutil.which(program):
            pytest.skip(f"{program} is not on the PATH")
        return servers.enter_context(rdf_store(name, tmp_path_factory.mktemp(name) / "home"))

    def emptied(name):
        started(name).clear()
        return started(name)

    with ExitStack() as servers:
        yield emptied
