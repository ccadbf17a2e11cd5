"""Each verb that changes something, through each interface that has it."""

import json
import shutil

import numpy as np

from bench import seconds
from kgplugin import Workspace
from measure_blend import command
from measure_scale import LARGE, MIDDLE, workspace_of
from measure_sweep import HEADING, procedures, words
from overlapping import overlapping
from planted import BASE, planted
from planted_neo4j import SEED, deployed

SIZES = {"small": 10_000, "middle": MIDDLE, "large": LARGE}
LINK = {"head": "Company:company1", "relation": "based_in", "tail": "Place:place9"}
JOBS = {
    "sync": {},
    "train": {"model": "complex", "name": "timed", "epochs": 1, "dim": 32, "negatives": 64},
    "evaluate": {},
    "write": {"relation": "based_in", "top": 1, "min_score": 0},
    "undo": {},
    "reject": LINK,
    "accept": LINK,
}
_ENDS = "MATCH (a:Company {id: 'company1'}), (b:Place {id: 'place9'})"


def interfaces(bench, database, workspace, running):
    """Each takes a verb with its keywords, and gives the run that it wrote, if any."""

    def by_cli(verb, keywords):
        command(workspace, *words(verb, keywords), "--format", "json", out=bench.scratch / "out")
        return json.loads((bench.scratch / "out").read_text()).get("run")

    def by_python(verb, keywords):
        return getattr(Workspace(workspace.path), verb)(**keywords).get("run")

    def by_http(verb, keywords):
        return running.job(verb, **keywords).get("run")

    def by_procedure(verb, keywords):
        config = {name.replace("_s", "S"): value for name, value in keywords.items()}
        if keywords == LINK:
            text = f"{_ENDS} CALL kg.{verb}(a, 'based_in', b) YIELD state RETURN state, null"
        else:
            given, run = "$config.run" if verb == "undo" else "$config", verb == "write"
            text = f"CALL kg.{verb}({given}) YIELD state{', run' * run} RETURN state, "
            text += "run" if run else "null"
        ((state, run),) = database.run(text, config=config)
        assert state == "done"
        return run

    return by_cli, by_python, by_http, by_procedure


def jobs(bench, size):
    triples, spent = SIZES[size], {verb: [] for verb in JOBS}
    with deployed(bench, triples) as (database, workspace, running):
        for name, figures in procedures(database, workspace.graph).items():
            yield f"{triples:,}: {name}; {HEADING}", figures, "", ""
        for way in interfaces(bench, database, workspace, running):
            runs = []
            for verb, keywords in JOBS.items():
                if verb == "evaluate" and way.__name__ == "by_procedure":
                    continue
                given = {"run": runs[-1]} if verb == "undo" else keywords
                spent[verb].append(seconds(lambda *a, w=way, r=runs: r.append(w(*a)), verb, given))
                if verb == "reject":
                    workspace.reject(**LINK, clear=True)
            database.run(f"{_ENDS} MATCH (a)-[r:based_in]->(b) DELETE r")
    for verb, times in spent.items():
        what = f"{triples:,} in Neo4j: seconds of {verb}, by the CLI, Python, HTTP and a procedure"
        yield what, ", ".join(f"{each:.3g}" for each in times), "", ""


def two_sides(folder, triples):
    """Files with about that many links in all, and one of known pairs."""
    graph = planted(round(0.88 * triples), SEED)
    files = [folder / f"{name}.tsv" for name in ("left", "right", "pairs")]
    for file, rows in zip(files, overlapping(graph.links.tolist()), strict=False):
        file.write_text("".join("\t".join(row) + "\n" for row in rows))
    return files


def lessons(file, graph):
    code, spell = graph.relations.find(f"{BASE}lives_in"), graph.entities.spell
    links = np.random.default_rng(0).permutation(graph.links[graph.links[:, 1] == code])[:100]
    pairs = zip(spell(links[:, 0]), spell(links[:, 2]), strict=True)
    lines = (f"where is [{head.removeprefix(BASE)}] at home?\t{tail}\n" for head, tail in pairs)
    file.write_text("question\tanswers\n" + "".join(lines))
    return file


def tools(bench, size):
    """The verbs that only the CLI and Python have. They work on a copy of the workspace."""
    triples, folder = SIZES[size], bench.scratch / "tools"
    shutil.rmtree(folder, ignore_errors=True)
    workspace = Workspace(shutil.copytree(workspace_of(bench, triples).path, folder / "workspace"))
    taught = lessons(folder / "taught.tsv", workspace.graph)
    once = {"trials": 1, "trial_time": "20s", "device": "cpu"}
    verbs = {
        "export": lambda way: ([folder / f"{way}.parquet"], {}),
        "sample_queries": lambda way: ([folder / f"queries-{way}"], {}),
        "split_inductive": lambda way: ([folder / f"split-{way}"], {}),
        "teach": lambda way: ([taught], {}),
        "tune": lambda way: ([], once | {"name": way}),
    }
    return by_cli_and_python(workspace, verbs, triples)


def aligning(bench, size):
    shutil.rmtree(folder := bench.scratch / "aligning", ignore_errors=True)
    folder.mkdir()
    left, right, pairs = two_sides(folder, SIZES[size])
    verbs = {"align": lambda _: ([left, right], {"pairs": pairs})}
    return by_cli_and_python(Workspace(folder / "workspace"), verbs, SIZES[size])


def by_cli_and_python(workspace, verbs, triples):
    for verb, given in verbs.items():
        (named, keywords), peaks = given("cli"), []
        line = [*words(verb, keywords), *named]
        line = ["models", "export", "auto", "--to", *named] if verb == "export" else line
        cold = seconds(lambda *a, p=peaks: p.append(command(workspace, *a)), *line)
        named, keywords = given("python")
        warm = seconds(getattr(Workspace(workspace.path), verb), *named, **keywords)
        what = f"{triples:,}: seconds of {verb} by the CLI, and by Python; GiB"
        yield what, f"{cold:.3g}", f"{warm:.3g}", f"{peaks[0]:.2f}"
