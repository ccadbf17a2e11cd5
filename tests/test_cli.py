import csv
import json
import os
import subprocess
import sys

import pytest

from helpers import WORLD, contents
from local_servers import ROOT

QUERY = "MATCH ({id: 'Colombia'})-[:language]->(language) RETURN language"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kgplugin", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "numpy", "pyarrow"}


def test_json_holds_the_public_keys(cli, world_file, tmp_path):
    assert cli.json("sync", world_file).keys() >= {
        "entities",
        "relations",
        "triples",
        "hash",
        "skipped",
    }
    assert cli.json("train", "--epochs", 3).keys() >= {
        "model",
        "epochs",
        "seconds",
        "triples_per_second",
    }
    assert cli.json("evaluate").keys() >= {
        "mrr",
        "mr",
        "hits_at_1",
        "hits_at_3",
        "hits_at_10",
        "triples",
    }
    assert list(cli.json("predict", "--head", "Peru")[0]) == ["head", "relation", "tail", "score"]
    assert list(cli.json("query", QUERY)[0]) == ["language", "_score", "_predicted", "_evidence"]
    written = cli.json("write", "--min-score", 0, "--to", tmp_path / "links.tsv")
    assert cli.json("undo", written["run"])["removed"] == written["written"] > 0


def test_tables_and_csv(cli, world, save):
    assert "triples              577" in cli("info").stdout
    assert "auto   yes" in cli("models").stdout
    result = cli("query", "--file", save("q.cypher", "\ufeff" + QUERY), "--explain", "--top", 1)
    assert "Colombia -[language]-> Spanish  (predicted" in result.stdout
    assert result.stderr == "Model: auto\n"
    row = next(csv.DictReader(cli("query", QUERY, "--format", "csv").stdout.splitlines()))
    assert (row["language"], row["_predicted"]) == (WORLD + "Spanish", "true")
    assert json.loads(row["_evidence"])[0]["score"] == pytest.approx(float(row["_score"]))


def test_the_graphs_text_stays_text(cli, save):
    cli("sync", save("g.tsv", "=cmd()\tr\t[bold]\x1b[2J\n"))
    query = ["query", "MATCH (a)-->(b) RETURN a, b", "--top", 0]
    assert "[bold]\\x1b[2J" in cli(*query).stdout
    assert cli(*query, "--format", "csv").stdout.splitlines()[1].startswith("'=cmd(),")


@pytest.mark.parametrize(
    "command",
    [["info"], ["train"], ["evaluate"], ["predict", "--head", "a"], ["query", QUERY], ["write"]],
)
def test_commands_before_sync_or_train_say_what_comes_first(cli, command, world_file, tmp_path):
    assert "kgplugin sync" in cli(*command, status=1).stderr
    assert not (tmp_path / "workspace").exists()
    if command[0] not in ("info", "train"):
        cli("sync", world_file)
        assert "kgplugin train" in cli(*command, status=1).stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["sync", "absent.tsv"], 1, "no file or folder"),
        (["sync", "ftp://127.0.0.1/graph"], 2, "bolt://"),
        (["sync", "bolt://127.0.0.1:7x"], 2, "not a Neo4j address"),
        (["sync", "~nobody-at-all/g.tsv"], 1, "no file or folder"),
        (["sync", "g.tsv", "--columns", "1,1,1"], 2, "three different"),
        (["write", "--to", "bolt://me:secret@127.0.0.1:1"], 2, "NEO4J_PASSWORD instead"),
        (["write", "--to", "x.tsv", "--materialize", "--dry-run"], 2, "named graphs"),
        (["predict", "--head", "Colombya"], 1, "Did you mean 'Colombia'"),
        (["predict", "--head", "Peru", "--relation", "Borders"], 1, "Did you mean 'borders'"),
        (["predict", "--head", "Peru", "--top", -1], 2, "top"),
        (["evaluate", "--model", "autp"], 1, "Did you mean 'auto'"),
        (["query", "MATCH (a"], 1, "Line 1, column 9"),
        (["query"], 2, "--file"),
        (["write", "--min-score", 50, "--dry-run"], 2, "min_score"),
        (["write", "--to", "links.xlsx"], 2, ".csv"),
        (["undo", "nothing"], 1, "no run"),
        (["run", "absent.yaml"], 2, "Cannot read"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(cli, world, command, status, message):
    before, result = contents(world.path), cli(*command, status=status)
    assert message in result.stderr
    assert (result.stderr.count("Error:"), result.stdout) == (1, "")
    assert contents(world.path) == before


def test_run_does_the_whole_job_from_the_files_folder(cli, save, world_file):
    save("job/world.ttl", world_file.read_bytes())
    job = save(
        "job/kgplugin.yaml",
        "sync: world.ttl\ntrain: {model: distmult, epochs: 5, time: 10m}\nevaluate:\n"
        "write: {relation: language, min-score: 0, top: 1, to: links.csv}\n",
    )
    report = cli.json("run", job)
    assert list(report) == ["sync", "train", "evaluate", "write"]
    assert (report["train"]["epochs"], report["evaluate"]["model"]) == (5, "distmult")
    assert (
        len((job.parent / "links.csv").read_text().splitlines())
        == report["write"]["written"] + 1
        > 1
    )
    short = save("job/short.yaml", "sync: [world.ttl]\ntrain: false")
    assert list(cli.json("run", short)) == ["sync", "evaluate"]
    assert "  mrr" in cli("run", short).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sync: g.tsv\ntrian: {}", "unknown key 'trian'. Did you mean 'train'?"),
        (
            "sync: g.tsv\nwrite: {minscore: 0.9}",
            "write: unknown key 'minscore'. Did you mean 'min_score'?",
        ),
        ("sync: g.tsv\ntrain: {epochs: many}", "train.epochs"),
        ("sync: g.tsv\ntrain: {model: rotat}", "Did you mean 'rotate'"),
        ("sync: g.tsv\nwrite:", "--to"),
        ("sync: g.tsv\nsync: h.tsv", "line 2: 'sync' appears twice"),
        ("sync: g.tsv\ntrain: {name: 2027-13-45}", "not valid YAML"),
        ("sync: [g.tsv", "not valid YAML"),
        ("", "sync: this key is needed"),
        ("- a list", "keys and values"),
    ],
)
def test_a_bad_job_is_refused_before_any_step(cli, save, tmp_path, text, message):
    save("g.tsv", "a\tr\tb\n")
    assert message in cli("run", save("job.yaml", text), status=2).stderr
    assert not (tmp_path / "workspace").exists()


def test_the_demo_finds_what_was_left_out(cli):
    steps = cli.json("demo")
    left_out = {tuple(link) for link in steps["left_out"]}
    found = {row["capital"] for row in steps["query"]} - {row["capital"] for row in steps["stored"]}
    assert {WORLD + city for city in ("Bogota", "Montevideo", "Tegucigalpa")} <= found
    assert {(link["head"], link["relation"], link["tail"]) for link in steps["in_store"]} & left_out
    assert steps["undo"]["removed"] == steps["write"]["written"] == len(steps["in_store"])


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_the_demo_outside_the_checkout(tmp_path, route):
    """The dependencies are this environment's; both packages must come from the install."""
    if route == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    package = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run([*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
        package = next(tmp_path.glob("*.whl"))
    site = tmp_path / "site"
    subprocess.run(
        [*uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, package],
        check=True,
    )
    assert {p.name for p in site.iterdir() if (p / "__init__.py").exists()} == {
        "kgplugin",
        "kgplugin_connectors",
    }
    environment = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output(
        [site / "bin/kgplugin", "demo"], cwd=tmp_path, env=environment, text=True
    )
    assert "true, and left out" in output
    assert list(site.glob("kgplugin/training/__pycache__/*.nbi"))  # the kernels were compiled there
