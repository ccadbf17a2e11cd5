"""Runs the examples of the README and the docs, with less time for training."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from kgplugin import Workspace
from kgplugin.cli.main import main
from local_servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text())


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    wanted = (
        line for line in lines if line.startswith(("kgplugin ", "curl ", "python ", "torchrun "))
    )
    return [shlex.split(line.replace("\\$", "$"), comments=True) for line in wanted]


class Reader:
    """Does what a page says, in a folder of its own. `changes` fit it to the test's servers."""

    def __init__(self, changes, on_block=lambda language, block: None):
        self.changes, self.on_block, self.results, self._run = changes, on_block, {}, ""

    def follow(self, page, skipped=("serve",)):
        for language, block in blocks(page):
            for old, new in self.changes.items():
                block = re.sub(old, new, block)
            if language:
                self.results[language] = self.on_block(language, block)
            for words in commands(block) if not language else ():
                if not {*words} & {*skipped}:
                    self._do(words)
        return self.results

    def _do(self, words):
        program, *arguments = words
        if program != "kgplugin":
            subprocess.run(
                [sys.executable if program == "python" else program, *arguments], check=True
            )
            return
        arguments[-1] = self._run if arguments[0] == "undo" else arguments[-1]
        result = CliRunner().invoke(main, [*arguments, "--format", "json"], catch_exceptions=False)
        assert result.exit_code == 0, (words, result.output)
        self.results[arguments[0]] = printed = json.loads(result.stdout)
        self._run = printed.get("run", self._run) if isinstance(printed, dict) else self._run


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KGPLUGIN_WORKSPACE", raising=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_parses_and_every_link_leads_somewhere(page, save):
    save("capitals.rq", "")
    for words in (words for _, block in blocks(page) for words in commands(block)):
        if "kgplugin" in words:
            words = words[words.index("kgplugin") + 1 :]
            verb, *arguments = words[2:] if words[0] == "-w" else words
            assert main.commands[verb].make_context(verb, arguments).args == []
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for place, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / place if place else page
        assert target.exists(), place
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], place


def test_the_guide_to_drug_repurposing(neo4j):
    def run(_, block):
        return [neo4j.run(statement) for statement in block.split(";\n")[:-1]][-1]

    changes = {"bolt://localhost:7687": neo4j.url, "--time 10m": "--epochs 10 --dim 16"}
    found = Reader(changes, run).follow("docs/guides/drug-repurposing.md")
    assert found["evaluate"]["mrr"] > 5 * found["evaluate"]["baseline_mrr"]
    assert found["predict"][0]["head"] == "Drug:drug 5"
    assert ["drug 5", "disease 5"] in [row[:2] for row in found["cypher"]]
    accepted = "MATCH ({name: 'drug 5'})-[r]->({name: 'disease 5'}) RETURN type(r)"
    assert neo4j.run(accepted) == [["TREATS"]]


def test_the_guide_to_completing_a_store(empty_store):
    store = empty_store("oxigraph")
    address = str(httpx.URL(store.url).copy_with(path=""))
    changes = {"http://localhost:7878": address.rstrip("/"), "@kgplugin": f"@{ROOT}/kgplugin"}
    reader = Reader(changes | {"--time 10m": "--epochs 30 --dim 32"}, lambda _, q: store.select(q))
    found = reader.follow("docs/guides/completing-rdf.md")
    assert len(found["sparql"]) == found["write"]["written"] > 0
    assert store.select("SELECT * { GRAPH ?g { ?s ?p ?o } }") == []


def test_the_guide_to_nightly_recommendations():
    def save(language, block):
        return language == "yaml" and Path("kgplugin.yaml").write_text(block)

    changes = {"benchmarks/": f"{ROOT}/benchmarks/", "time: 10m": "epochs: 4\n  dim: 16"}
    first = Reader(changes | {" 5000 ": " 2500 "}, save).follow(
        "docs/guides/nightly-recommendations.md"
    )

    def offers():
        with Path("recommendations.csv").open() as file:
            return [(row["head"], row["tail"]) for row in csv.DictReader(file)]

    assert len(offers()) == first["run"]["write"]["written"] == 5 * 125
    again = Workspace().run()
    assert (again["train"]["skipped"], again["write"]["written"]) == (True, 0)
    customer, product = offers()[0]
    with Path("shop.nt").open("a") as file:
        file.write(f"<{customer}> <http://example.org/bought> <{product}> .\n")
    assert Workspace().run()["train"]["updated"] == {"added": 1, "removed": 0}
    assert (len(offers()), (customer, product) in offers()) == (5 * 125, False)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README", "docs/queries", "docs/write-back", "docs/questions"])
def test_the_pages_on_the_movies(neo4j, data, save, page):
    neo4j.load_script(data / "neo4j/movies/movies.cypher")
    Workspace().sync(neo4j.url)
    Workspace().train(epochs=20, dim=32)
    save("capitals.rq", "SELECT ?film { <Person:Tom%20Hanks> <ACTED_IN> ?film }")
    save("questions.tsv", blocks("docs/questions.md")[-1][1])
    changes = {"bolt://localhost:7687": neo4j.url, "--time 5m": "--epochs 20", "KNOWS": "FOLLOWS"}
    changes |= {"who=Ann": "'who=Paul Blythe'", "n language": "n ACTED_IN", "t 200": "t 2"}
    assert Reader(changes).follow(f"{page}.md")


@pytest.mark.slow
@pytest.mark.parametrize("page", ["models", "engines", "inductive", "kinds", "training", "recipes"])
def test_the_pages_on_the_example_graph(world, monkeypatch, page):
    monkeypatch.setenv("KGPLUGIN_WORKSPACE", str(world.path))
    changes = {
        r"(?m)^(kgplugin (-w trial )?train(?! --update)[^#\n]*?)( --time \w+)? *(#.*)?$": r"\1 --epochs 1"
    }
    changes |= {
        "--time 20m": "--trials 2 --trial-time 2s",
        "train --update": "train --update --epochs 1 --seed 1",
    }
    assert Reader(changes).follow(f"docs/{page}.md", ["bolt://localhost:7687", "search.yaml"])
