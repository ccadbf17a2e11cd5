"""Finds entities, relations, types and properties by id or by an unambiguous name."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Bools, Ints, distinct, top_columns
from kgplugin.graph.aliases import Aliases
from kgplugin.graph.snapshot import Snapshot
from kgplugin_connectors.errors import UnknownNameError, suggestion
from kgplugin_connectors.records import Column

Kind: TypeAlias = Literal["entities", "relations", "types", "properties"]

_SINGULAR: dict[Kind, str] = {
    "entities": "entity",
    "relations": "relation",
    "types": "type",
    "properties": "property",
}
_NAME_PROPERTIES = ["label", "preflabel", "name", "title"]  # the first wins
_MOST_COMPARED, _PARTS = 2_000, 4


def local_name(identifier: str) -> str:
    """What follows an IRI's namespace, or a Neo4j id's label."""
    if "://" in identifier:
        return unquote(re.split("[/#]", identifier)[-1])
    return identifier.split(":", 1)[-1]


def is_naming(key: str) -> bool:
    return local_name(key).casefold() in _NAME_PROPERTIES


class Names:
    def __init__(self, graph: Snapshot) -> None:
        self._graph = graph
        self._aliases: dict[Kind, Aliases] = {}
        self._searched: dict[Kind, tuple[Column, Ints]] = {}

    @cached_property
    def _entity_names(self) -> Ints:
        """The code of each entity's name among the texts, or -1. English beats other languages."""
        graph, literals = self._graph, self._graph.tables["literals"]
        tags = graph.vocabularies["tags"].all
        english = np.array([tag.partition("-")[0] in ("", "en") for tag in tags], dtype=bool)
        bare = [local_name(name).casefold() for name in graph.properties.all]
        naming = [c for word in _NAME_PROPERTIES for c, name in enumerate(bare) if name == word]
        names = np.full(len(graph.entities), -1)
        for wanted in (False, True):
            for code in reversed(naming):
                rows = graph.rows_of("literals", code)
                chosen = english[literals["language"][rows]] == wanted
                names[literals["entity"][rows][chosen]] = literals["value"][rows][chosen]
        return names

    def of_entities(self, entities: Ints) -> list[str | None]:
        texts = self._graph.texts
        return [
            texts[code] if code >= 0 else None for code in self._entity_names[entities].tolist()
        ]

    def count(self, kind: Kind) -> int:
        return len(self._graph.vocabularies[kind])

    def given(self, ids: Sequence[str]) -> dict[str, str]:
        codes = {
            text: code for text in ids if (code := self._graph.entities.find(text)) is not None
        }
        names = self.of_entities(np.array([*codes.values()], np.int64))
        return {text: name for text, name in zip(codes, names, strict=True) if name}

    def readable(self, ids: Sequence[str]) -> dict[str, str]:
        return {
            id_: self.shown(kind, code)
            for kind in reversed(_SINGULAR)
            for id_ in ids
            if (code := self._graph.vocabularies[kind].find(id_)) is not None
        }

    def shown(self, kind: Kind, code: int) -> str:
        """The most readable thing to call it."""
        id_ = self._graph.vocabularies[kind][code]
        is_entity = kind == "entities"
        name = self.of_entities(np.array([code]))[0] if is_entity else self._given_names.get(id_)
        return name or local_name(id_) or id_

    @cached_property
    def _given_names(self) -> dict[str, str]:
        table, texts = self._graph.tables["names"], self._graph.texts
        return dict(zip(texts.spell(table["id"]), texts.spell(table["name"]), strict=True))

    def containing(self, kind: Kind, text: str) -> Ints:
        """Those whose name, or id after any namespace, has the text in it, in any case."""
        if kind not in self._searched:
            ids, (names, codes) = self._graph.vocabularies[kind].texts, self._given(kind)
            texts = pa.concat_arrays([pc.replace_substring_regex(ids, "^.*://.*[/#]", ""), names])
            self._searched[kind] = pc.utf8_lower(texts), np.append(np.arange(len(ids)), codes)
        texts, codes = self._searched[kind]
        return distinct(codes[np.asarray(pc.match_substring(texts, pc.utf8_lower(text).as_py()))])

    def lookup(self, kind: Kind, name: str) -> int | None:
        """None if nothing goes by the name; an error if several do."""
        vocabulary = self._graph.vocabularies[kind]
        if (code := vocabulary.find(name)) is not None:
            return code
        codes = self._aliases_of(kind).codes(name)
        if len(codes) > 1:
            ids = ", ".join(vocabulary[code] for code in codes[:5])
            raise UnknownNameError(
                f"{name!r} is the name of {len(codes)} {kind}, among them {ids}. Use an id."
            )
        return codes[0] if codes else None

    def require(self, kind: Kind, name: str) -> int:
        code = self.lookup(kind, name)
        if code is None:
            raise self.unknown(name, kind)
        return code

    def of_link(
        self, head: str | None, relation: str | None, tail: str | None
    ) -> tuple[int | None, int | None, int | None]:
        def code(kind: Kind, name: str | None) -> int | None:
            return None if name is None else self.require(kind, str(name))

        return code("entities", head), code("relations", relation), code("entities", tail)

    def of_relations(self, names: Sequence[str]) -> list[int]:
        return sorted({self.require("relations", name) for name in names})

    def of_type(self, name: str | None) -> Bools | None:
        """Marks the entities that have the type."""
        return None if name is None else self._graph.of_type(self.require("types", str(name)))

    def unknown(self, name: str, *kinds: Kind) -> UnknownNameError:
        spelt = ((self._graph.vocabularies[kind], self._aliases_of(kind).known) for kind in kinds)
        known = pa.concat_arrays([vocabulary.texts for both in spelt for vocabulary in both])
        remedy = nearest(name, known, "Check it with `kgplugin info`; if it is new, sync again.")
        return UnknownNameError(
            f"The graph has no {_SINGULAR[kinds[0]]} {name!r}. {remedy}", kinds[0]
        )

    def _aliases_of(self, kind: Kind) -> Aliases:
        if kind not in self._aliases:
            name = f"{kind} by alias"
            self._aliases[kind] = Aliases(self._graph.keep, name, lambda: self.aliases(kind))
        return self._aliases[kind]

    def _given(self, kind: Kind) -> tuple[Column, Ints]:
        """The names that the source gives, and the code of what each names."""
        graph = self._graph
        if kind == "entities":
            codes = np.flatnonzero(self._entity_names >= 0)
            return graph.texts.texts.take(self._entity_names[codes]), codes
        table = graph.tables["names"]
        codes = graph.vocabularies[kind].codes(graph.texts.texts.take(table["id"]))
        return graph.texts.texts.take(table["name"][codes >= 0]), codes[codes >= 0]

    def aliases(self, kind: Kind) -> tuple[Column, Ints]:
        """The last parts of ids, and names, each with its code."""
        ids, (names, codes) = self._graph.vocabularies[kind].texts, self._given(kind)
        return pa.concat_arrays([_local_names(ids), names]), np.append(np.arange(len(ids)), codes)


def _local_names(ids: Column) -> Column:
    """As `local_name`, which those with an escape are left to."""
    namespaces = pc.replace_substring_regex(ids, "(?s)^.*[/#]", "", max_replacements=1)
    labels = pc.replace_substring_regex(ids, "^[^:]*:", "", max_replacements=1)
    names, escaped = (
        pc.if_else(pc.match_substring(ids, "://"), namespaces, labels),
        pc.match_substring(ids, "%"),
    )
    return pc.replace_with_mask(
        names, escaped, pa.array(map(local_name, ids.filter(escaped).to_pylist()), ids.type)
    )


def nearest(name: str, known: Column, otherwise: str) -> str:
    """A suggestion, quick on any graph: among many names, only those that share parts of it."""
    if len(known) > _MOST_COMPARED or "://" in name:
        word, lower = local_name(name).lower(), pc.utf8_lower(known)
        starts = np.linspace(0, max(0, len(word) - 3), _PARTS).astype(int)
        parts = {word[start : start + 3].encode(errors="replace") for start in starts}
        shared = np.sum([np.asarray(pc.match_substring(lower, part)) for part in parts], axis=0)
        gaps = abs(np.asarray(pc.utf8_length(known)) - len(name))
        alike = np.flatnonzero(shared)
        merits = shared[alike] - gaps[alike] / 2
        known = known.take(alike[top_columns(merits[None], _MOST_COMPARED)[0]])
    return suggestion(name, known.to_pylist(), otherwise)
