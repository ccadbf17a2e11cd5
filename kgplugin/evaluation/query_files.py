"""Benchmark queries on disk, in the layout of the Query2Box sets."""

import csv
import gzip
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kgplugin.algebra.sampling import Sample
from kgplugin.algebra.shapes import SHAPES, Grounded
from kgplugin.arrays import Ints
from kgplugin.graph.snapshot import Snapshot
from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.records import column

_ENTITIES, _RELATIONS = "entity_ids.tsv", "relation_ids.tsv"


def _found(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / f"{name}.gz", folder / name) if path.exists()), None)


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    except (ValueError, EOFError, gzip.BadGzipFile) as error:
        raise SourceError(f"{path} is damaged, or not UTF-8 text. Get it again.") from error


def _names(folder: Path, name: str) -> dict[int, str]:
    if not (path := _found(folder, name)):
        raise SourceError(
            f"{folder} has no {name}. Name a folder of benchmark queries, or make one with "
            "`kgplugin sample-queries`."
        )
    rows = csv.reader(io.StringIO(_text(path), newline=""), delimiter="\t")
    try:
        filled = ([cell for cell in row if cell.strip()] for row in rows)
        return {int(number): text for number, text in filter(None, filled)}
    except (ValueError, csv.Error) as error:
        cause = f"{path}, line {rows.line_num}: expected a number, a tab and a name. Correct it."
        raise SourceError(cause) from error


def _codes(names: Mapping[int, str], vocabulary: Any) -> dict[int, int]:
    return dict(zip(names, vocabulary.codes(column([*names.values()])).tolist(), strict=True))


def read_queries(folder: Path, split: str, graph: Snapshot) -> dict[str, list[Sample]]:
    """By shape, in the graph's codes, which are negative for what it lacks."""
    folder = folder.parent if folder.name == "queries" and not _found(folder, _ENTITIES) else folder
    entities = _codes(_names(folder, _ENTITIES), graph.entities)
    forward = _codes(
        {n: r for n, r in _names(folder, _RELATIONS).items() if n % 2 == 0}, graph.relations
    )

    def directed(number: int) -> int:
        return 2 * forward[number - number % 2] + number % 2

    def answers(numbers: Iterable[int]) -> Ints:
        return np.array([entities[number] for number in numbers], np.int64)

    def sample(name: str, line: str) -> Sample:
        fields, shape = json.loads(line), SHAPES[name]
        branches = tuple(
            (entities[a], tuple(map(directed, steps))) for a, steps in fields["branches"]
        )
        if tuple(len(steps) for _, steps in branches) != shape.lengths:
            raise ValueError(name)
        query = Grounded(shape, branches, directed(fields["then"]) if shape.leads_on else None)
        return Sample(query, answers(fields["easy"]), answers(fields["hard"]))

    found: dict[str, list[Sample]] = {}
    for name in SHAPES:
        path = _found(folder / "queries", f"{split}_{name}.jsonl")
        for number, line in enumerate(_text(path).splitlines() if path else [], 1):
            try:
                found.setdefault(name, []).extend([sample(name, line)] if line.strip() else [])
            except (ValueError, KeyError, TypeError, RecursionError) as error:
                cause = (
                    f"{path}, line {number}: this is no {name} query with listed ids. Correct it."
                )
                raise SourceError(cause) from error
    if not any(found.values()):
        raise SourceError(
            f"{folder / 'queries'} has no {split}_SHAPE.jsonl with a query. Check --split."
        )
    return {name: samples for name, samples in found.items() if samples}


def write_queries(
    folder: Path, split: str, graph: Snapshot, samples: Mapping[str, Sequence[Sample]]
) -> None:
    (folder / "queries").mkdir(parents=True, exist_ok=True)
    both = (name + ending for name in graph.relations.all for ending in ("", "_reverse"))
    for name, texts in ((_ENTITIES, graph.entities.all), (_RELATIONS, both)):
        with gzip.open(folder / f"{name}.gz", "wt", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t").writerows(enumerate(texts))
    for name, drawn in samples.items():
        with gzip.open(
            folder / "queries" / f"{split}_{name}.jsonl.gz", "wt", encoding="utf-8"
        ) as file:
            for query, easy, hard in drawn:
                then = {} if query.then is None else {"then": query.then}
                fields = {"type": name, "branches": query.branches, **then}
                print(
                    json.dumps(fields | {"easy": easy.tolist(), "hard": hard.tolist()}), file=file
                )
