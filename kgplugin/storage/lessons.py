"""What `teach` has learnt of the way that questions are worded."""

from dataclasses import dataclass
from pathlib import Path

from kgplugin.arrays import Floats
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin.storage import formats


@dataclass(frozen=True)
class Lessons:
    encoder: str
    relations: Vocabulary
    weights: dict[str, Floats]
    wordings: list[str]
    gists: Floats  # a unit vector for each


def save_lessons(folder: Path, lessons: Lessons) -> None:
    with formats.sealing(folder) as scratch:
        fields = {"encoder": lessons.encoder, "wordings": lessons.wordings}
        formats.write_json(scratch / "lessons.json", fields)
        formats.write_vocabulary(scratch, "relations", lessons.relations)
        arrays = lessons.weights | {"gists": lessons.gists}
        formats.write_arrays(scratch / "policy.safetensors", arrays)


def load_lessons(folder: Path) -> Lessons:
    formats.verify(folder)
    fields, arrays = (
        formats.read_json(folder / "lessons.json"),
        formats.read_arrays(folder / "policy.safetensors"),
    )
    relations, gists = formats.read_vocabulary(folder, "relations"), arrays.pop("gists")
    return Lessons(fields["encoder"], relations, arrays, fields["wordings"], gists)
