"""What the snapshot's literals say of each entity, as numbers and as text."""

from collections.abc import Mapping, Sequence

import numpy as np

from kgplugin.arrays import Doubles, Floats, Ints
from kgplugin.graph.dates import kind_and_order
from kgplugin.graph.names import Names, local_name
from kgplugin.graph.snapshot import Snapshot

_MOST_PROPERTIES, _PROBED = 256, 50
_DESCRIBING = {"description", "comment", "definition", "abstract", "summary", "tagline", "plot"}
_LONGEST_TEXT = 500


def _values(graph: Snapshot, code: int, most: int | None = None) -> tuple[Ints, Doubles]:
    """A property's entities, and their values: a number, a date's seconds, or else NaN."""
    literals, rows = graph.tables["literals"], graph.rows_of("literals", code)
    texts, places = np.unique(literals["value"][rows][:most], return_inverse=True)
    orders = map(kind_and_order, graph.texts.spell(texts))
    values = np.array([np.nan if kind == "text" else order for kind, order in orders], float)
    return literals["entity"][rows][:most], values[places]


def numeric_properties(graph: Snapshot) -> dict[str, list[float]]:
    """The commonest of those that mostly hold numbers or dates, with their median and spread."""
    counts, found = np.bincount(graph.tables["literals"]["property"]), dict[str, list[float]]()
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        if (
            len(found) < _MOST_PROPERTIES
            and np.isnan(_values(graph, code, _PROBED)[1]).mean() < 0.5
        ):
            values = _values(graph, code)[1].clip(-1e150, 1e150)
            low, median, high = np.nanquantile(values, [0.16, 0.5, 0.84])
            if spread := (high - low) / 2 or np.nanstd(values):
                found[graph.properties[code]] = [float(median), float(spread)]
    return found


def entity_numbers(graph: Snapshot, properties: Mapping[str, Sequence[float]]) -> Floats:
    """[entities, properties]. Outliers are drawn in, and a missing value counts as the median."""
    size = len(graph.entities)
    numbers = np.zeros((size, len(properties)), np.float32)
    for column, (name, (median, spread)) in enumerate(properties.items()):
        if (code := graph.properties.find(name)) is not None:
            entities, values = _values(graph, code)
            entities, values = entities[~np.isnan(values)], values[~np.isnan(values)]
            scaled = np.arcsinh((values.clip(-1e150, 1e150) - median) / spread).clip(-10, 10)
            counts = np.bincount(entities, minlength=size)
            numbers[:, column] = np.bincount(entities, scaled, size) / counts.clip(1)
    return numbers


def entity_texts(graph: Snapshot) -> list[str]:
    """The name, or else the id's last part; and a description, in English if there is one."""
    literals, described = graph.tables["literals"], np.full(len(graph.entities), -1)
    tags = graph.vocabularies["tags"].all
    english = np.array([tag.partition("-")[0] in ("", "en") for tag in tags], bool)
    codes = [
        n for n, id_ in enumerate(graph.properties.all) if local_name(id_).lower() in _DESCRIBING
    ]
    for wanted in (False, True):
        for rows in (graph.rows_of("literals", code) for code in codes):
            chosen = english[literals["language"][rows]] == wanted
            described[literals["entity"][rows][chosen]] = literals["value"][rows][chosen]
    names = Names(graph).of_entities(np.arange(len(described)))
    return [
        (name or local_name(id_).replace("_", " "))[:_LONGEST_TEXT]
        + (f". {graph.texts[code][:_LONGEST_TEXT]}" if code >= 0 else "")
        for id_, name, code in zip(graph.entities.all, names, described.tolist(), strict=True)
    ]
