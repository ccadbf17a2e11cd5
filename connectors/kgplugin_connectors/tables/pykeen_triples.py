"""A PyKEEN dataset or triples factory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kgplugin_connectors import values
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.records import Batch, Column, Edges, Literals, Origin, Split, column

_PARTS: dict[Split, str] = {"train": "training", "valid": "validation", "test": "testing"}


def is_pykeens(source: Any) -> bool:
    return any(cls.__module__.startswith("pykeen.") for cls in type(source).__mro__)


def _spelt(codes: Any, labels: dict[int, str] | None) -> Column:
    """A factory without labels has its numbers for ids."""
    known, places = np.unique(codes, return_inverse=True)
    return column([str(labels[code] if labels else code) for code in known.tolist()]).take(places)


@dataclass(frozen=True)
class PykeenTriples:
    source: Any

    def read(self) -> Iterator[Batch]:
        factories: dict[Split, Any] = {"train": self.source}
        if not hasattr(self.source, "mapped_triples"):
            factories = {split: getattr(self.source, part, None) for split, part in _PARTS.items()}
        if not hasattr(factories["train"], "mapped_triples"):
            raise UsageError(
                f"Cannot sync from PyKEEN's {type(self.source).__name__}. Give a dataset, or one "
                "of its triples factories, such as `transductive_training`."
            )
        for split, factory in factories.items():
            if factory is not None:
                heads, relations, tails = factory.mapped_triples.cpu().numpy().T
                entities = getattr(factory, "entity_id_to_label", None)
                names = _spelt(relations, getattr(factory, "relation_id_to_label", None))
                yield Edges(_spelt(heads, entities), names, _spelt(tails, entities), split=split)
        yield from _numbers(factories["train"])
        yield Origin("memory", f"PyKEEN's {type(self.source).__name__}")


def _numbers(factory: Any) -> Iterator[Literals]:
    """PyKEEN has 0 where a value is missing."""
    for name, place in getattr(factory, "literals_to_id", {}).items():
        numbers = np.asarray(factory.numeric_literals)[:, place]
        (held,) = np.nonzero(np.nan_to_num(numbers))
        same = [pa.repeat(text, len(held)) for text in (str(name), values.DOUBLE, "")]
        spelt = column([str(number) for number in numbers[held]])
        yield Literals(_spelt(held, factory.entity_id_to_label), same[0], spelt, *same[1:])
