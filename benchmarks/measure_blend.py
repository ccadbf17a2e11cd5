"""The default model: accuracy, calibration, classification, audit and speed."""

import gzip
import os
import subprocess
import sys
from pathlib import Path
from time import monotonic

import numpy as np
from scipy.stats import rankdata

from bench import DIM
from kgplugin import Workspace
from kgplugin.models.probability import odds_factor

GRAPHS = ("fb15k-237", "wn18rr", "codex-m", "codex-s", "umls")
HOLDOUT_SPLITS = {"codex-s": 5, "codex-m": 2}
BANDS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]


def row(what, figure):
    return what, figure, "", ""


def triples(bench, graph, split):
    with gzip.open(bench.data.parent / graph / f"{split}.tsv.gz", "rt", encoding="utf-8") as lines:
        return [tuple(line.rstrip("\n").split("\t")) for line in lines]


def command(workspace, *arguments, out=os.devnull):
    """Runs kgplugin in a process of its own, and returns its peak memory in GiB."""
    # GNU time, since a child of this process would count this one's peak as its own.
    line = ["time", "--format", "%M", sys.executable, "-m", "kgplugin", "-w", workspace.path]
    with Path(out).open("w") as output:
        ended = subprocess.run([*line, *map(str, arguments)], stdout=output, stderr=subprocess.PIPE)
    if ended.returncode:
        sys.exit(f"{' '.join(map(str, arguments))} failed: {ended.stderr.decode()}")
    return int(ended.stderr.split()[-1]) / 2**20


def trained(bench, graph):
    """The workspace that `accuracy` left for this graph, or else one with the default training."""
    workspace = Workspace(bench.scratch / graph)
    if not (workspace.path / "models").exists():
        workspace.sync(bench.data.parent / graph)
        workspace.train(device="cpu")
    return workspace


def timed_training(bench, graph, folder, *options):
    workspace = Workspace(bench.scratch / folder)
    workspace.sync(bench.data.parent / graph)
    started = monotonic()
    memory = command(workspace, "train", "--device", "cpu", *options)
    return workspace, monotonic() - started, memory


def accuracy(bench, graph):
    workspace, spent, memory = timed_training(bench, graph, graph, "--time", "20m")
    report = workspace.evaluate(parts=True)
    parts = ", ".join(f"{name} {mrr:.3f}" for name, mrr in report["parts"].items())
    yield row(
        f"{graph}: test MRR of `train --time 20m`",
        f"{report['mrr']:.3f} ({parts}, popularity {report['baseline_mrr']:.3f}; "
        f"Hits@1 {report['hits_at_1']:.3f}, Hits@10 {report['hits_at_10']:.3f}) "
        f"in {spent:.0f} s and {memory:.1f} GiB",
    )


def plain_training(bench):
    workspace, spent, memory = timed_training(bench, "fb15k-237", "plain")
    out = bench.scratch / "biggraph"
    peer = bench.peer("biggraph", bench.scratch / "train.tsv", out, bench.threads, DIM, 1000, 8, 50)
    yield (
        "Test MRR of plain `train`; BigGraph's 8 epochs with its example's settings",
        f"{workspace.evaluate()['mrr']:.3f} in {spent:.0f} s and {memory:.1f} GiB",
        f"{peer['seconds']:.0f} s",
        f"{spent / peer['seconds']:.2f} of its time",
    )


def calibration_error(expected, found, scores):
    bands = np.digitize(scores, BANDS)
    return np.abs(np.bincount(bands, expected - found)).sum() / len(scores)


def calibration(bench, graph):
    train, valid, test = (set(triples(bench, graph, split)) for split in ("train", "valid", "test"))
    rows = trained(bench, graph).write(dry_run=True, min_score=0.1)
    links = [(link["head"], link["relation"], link["tail"]) for link in rows]
    scores = np.array([link["score"] for link in rows])
    in_valid, in_test = (np.array([link in part for link in links]) for part in (valid, test))
    held, rest = len(valid) + len(test), ~in_valid
    errors = []
    for factor in (odds_factor(held, len(train)), 1):
        odds = scores / (1 - scores) * factor
        expected = odds * len(test) / (odds * len(test) + held)
        errors.append(calibration_error(expected[rest], in_test[rest], scores[rest]))
    direct = calibration_error(scores, in_valid | in_test, scores)
    yield row(
        f"{graph}: calibration error of the {rest.sum():,} links above .1 outside `valid`",
        f"{errors[0]:.3f} ({errors[1]:.3f} if the splits are taken for all that is missing; "
        f"{direct:.3f} with `valid` left in and counted as true)",
    )
    sure = scores >= 0.5
    yield row(
        f"{graph}: links of the default `write`, and their share in `valid` or `test`",
        f"{sure.sum():,}, {(in_valid | in_test)[sure].mean():.2f}",
    )


def holdouts(bench, graph):
    """Links are chosen by a further model, which favours neither share."""
    links = triples(bench, graph, "train")

    def model(salt, share):
        """Splits hash ids, so another prefix gives another split."""
        file, workspace = bench.scratch / "salted.tsv", Workspace(bench.scratch / "holdouts")
        file.write_text("".join(f"{salt}{h}\t{r}\t{salt}{t}\n" for h, r, t in links))
        workspace.sync(file)
        workspace.train(holdout=share, device="cpu")
        return workspace

    likely = [[*link.values()][:3] for link in model("", 0.075).write(dry_run=True, min_score=0.1)]

    def mean_score(salt, share):
        predict = model(salt, share).predict
        return np.mean([predict(salt + h, r, salt + t)[0]["score"] for h, r, t in likely])

    salts = "abcde"[: HOLDOUT_SPLITS[graph]]
    means = np.array([[mean_score(salt, share) for share in (0.05, 0.1)] for salt in salts])
    gaps = means[:, 1] - means[:, 0]
    yield row(
        f"{graph}: mean score of {len(likely):,} likely links with 5% and 10% held out, "
        f"over {len(salts)} splits",
        f"{means[:, 0].mean():.3f}, {means[:, 1].mean():.3f}: a gap of {gaps.mean():.3f} with a "
        f"standard error of {gaps.std(ddof=1) / len(gaps) ** 0.5:.3f} "
        f"(each split: {means.round(3).tolist()})",
    )


def best_threshold(scores, true):
    cuts = np.append(np.unique(scores), np.inf)
    below = [np.sort(scores[true == side]).searchsorted(cuts) for side in (False, True)]
    return cuts[np.argmax(below[0] - below[1])]


def classification(bench, graph):
    """As in the CoDEx paper: a threshold for each relation, chosen on the validation triples."""
    workspace, sets = trained(bench, graph), []
    for split in ("valid", "test"):
        true, false = (triples(bench, graph, name) for name in (split, f"{split}_negatives"))
        scores = np.array([workspace.predict(*link)[0]["score"] for link in true + false])
        relations = np.array([link[1] for link in true + false])
        sets.append((scores, relations, np.arange(len(scores)) < len(true)))
    (scores, relations, true), (tested, asked, right) = sets
    cuts = {r: best_threshold(scores[relations == r], true[relations == r]) for r in set(relations)}
    general = best_threshold(scores, true)
    said = tested >= np.array([cuts.get(relation, general) for relation in asked])
    f1 = 2 * (said & right).sum() / (said.sum() + right.sum())
    yield row(
        f"{graph}: accuracy and F1 on hard negatives", f"{(said == right).mean():.3f}, {f1:.3f}"
    )


def corrupted(links, types, forbidden, rng):
    """Gives 2% of the links another head or tail, which shares a type with the one it replaces."""
    members, kinds = {}, {}
    for entity, kind in types:
        members.setdefault(kind, []).append(entity)
        kinds.setdefault(entity, []).append(kind)
    links, false = list(links), set()
    for position in rng.permutation(len(links)):
        link, side = list(links[position]), rng.choice([0, 2])
        link[side] = str(rng.choice(members[rng.choice(kinds[link[side]])]))
        if tuple(link) not in forbidden and link[0] != link[2]:
            links[position] = tuple(link)
            false.add(tuple(link))
        if len(false) >= 0.02 * len(links):
            return links, false
    raise ValueError("too few links can be corrupted")


def audit(bench):
    links, types = (triples(bench, "codex-s", name) for name in ("train", "entity_types"))
    true = {*links, *triples(bench, "codex-s", "valid"), *triples(bench, "codex-s", "test")}
    links, false = corrupted(links, types, true, np.random.default_rng(7))
    folder = bench.scratch / "corrupted"
    folder.mkdir(exist_ok=True)
    for name, rows in (("train", links), ("entity_types", types)):
        (folder / f"{name}.tsv").write_text("".join("\t".join(cells) + "\n" for cells in rows))
    workspace = Workspace(bench.scratch / "audit")
    workspace.sync(folder)
    workspace.train(device="cpu")
    rows = workspace.audit(top=len(links))
    wrong = np.array([(link["head"], link["relation"], link["tail"]) in false for link in rows])
    ranks = rankdata([-link["score"] for link in rows])
    area = (ranks[wrong].mean() - (wrong.sum() + 1) / 2) / (~wrong).sum()
    yield row(
        "codex-s with 2% corrupted: `audit`'s area under the ROC curve",
        f"{area:.3f} ({wrong[:100].sum()} of its first 100 are corrupted)",
    )


def random_links(bench):
    entities, file = 1000, bench.scratch / "random.tsv"
    links = np.random.default_rng(1).integers([entities, 10, entities], size=(30_000, 3))
    file.write_text("".join(f"e{h}\tr{r}\te{t}\n" for h, r, t in links))
    workspace = Workspace(bench.scratch / "random")
    workspace.sync(file)
    workspace.train(device="cpu")
    chance = (1 / np.arange(1, entities + 1)).mean()
    yield row(
        "30,000 random links: test MRR, chance, and links of the default `write`",
        f"{workspace.evaluate()['mrr']:.4f}, {chance:.4f}, {len(workspace.write(dry_run=True))}",
    )
