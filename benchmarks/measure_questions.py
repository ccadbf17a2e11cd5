"""Questions in words, on MetaQA (Zhang et al., 2018). The question types are never read."""

import gzip
import random
import shutil
import statistics
from time import perf_counter

from kgplugin import QueryError, UnknownNameError, Workspace
from kgplugin_connectors.tables.questions import read_questions
from measure_blend import row

HOPS, ASKED, ASKED_UNTAUGHT = (1, 2, 3), 1500, 300


def first_answers(workspace, question, predicts):
    """By traversal, and with guesses. Stored rows come first, so those only matter without any."""
    try:
        stored = workspace.ask(question, top=0)
        rows = stored or (workspace.ask(question, top=1) if predicts else [])
    except (QueryError, UnknownNameError):
        return None, None
    return [found[0]["answer"] if found else None for found in (stored, rows)]


def hits(bench, workspace, what, count, predicts=False, spell=str):
    traversed, predicted, times = [], [], []
    for hops in HOPS:
        pairs = read_questions(bench.data.parent / f"metaqa/qa_{hops}hop_test.tsv.gz")
        right = []
        for question, answers in random.Random(0).sample(pairs, count):
            start = perf_counter()
            right.append(
                [a in answers for a in first_answers(workspace, spell(question), predicts)]
            )
            times.append(1000 * (perf_counter() - start))
        for means, column in zip((traversed, predicted), zip(*right, strict=True), strict=True):
            means.append(statistics.mean(column))
    ours, plain = (
        ", ".join(f"{mean:.3f}" for mean in means) + f"; mean {statistics.mean(means):.3f}"
        for means in (predicted, traversed)
    )
    what = f"MetaQA Hits@1 at 1, 2 and 3 hops, {what}; {statistics.median(times):.0f} ms each"
    return (what, ours, f"traversal {plain}", "") if predicts else row(what, ours)


def taught(bench, workspace):
    report = workspace.teach(*(bench.data.parent / f"metaqa/qa_{n}hop_valid.tsv.gz" for n in HOPS))
    used = (
        f"{report['learnt']:,} pairs of {report['wordings']} wordings in {report['seconds']:.0f} s"
    )
    return row("Taught from the validation questions", used)


def metaqa(bench, graph):
    lines = gzip.decompress((bench.data.parent / "metaqa/kb.tsv.gz").read_bytes()).splitlines(True)
    lines = random.Random(0).sample(lines, len(lines) // 2) if graph == "half" else lines
    (file := bench.scratch / f"metaqa-{graph}.tsv").write_bytes(b"".join(lines))
    shutil.rmtree(place := bench.scratch / f"metaqa-{graph}", ignore_errors=True)
    (workspace := Workspace(place)).sync(file)
    if graph == "whole":
        yield hits(bench, workspace, "from relation names alone", ASKED_UNTAUGHT)
    yield taught(bench, workspace)
    if graph == "half":
        workspace.train(device="cpu")
    yield hits(bench, workspace, f"{graph} graph", ASKED, predicts=graph == "half")
    if graph == "whole":
        unmarked = str.maketrans("", "", "[]")
        yield hits(
            bench,
            workspace,
            "without brackets",
            ASKED_UNTAUGHT,
            spell=lambda q: q.translate(unmarked),
        )
