"""Finds the entities that a question names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Ints
from kgplugin.graph.aliases import Aliases
from kgplugin.graph.names import Names, local_name
from kgplugin.graph.snapshot import Snapshot
from kgplugin.questions.words import PLACEHOLDER, SMALL_WORDS, WORD, folded
from kgplugin_connectors.errors import QueryError
from kgplugin_connectors.records import Column

MOST_CHARACTERS, MOST_MENTIONS = 500, 3
_LONGEST_NAME = 16  # words
_MOST_DOUBTED, _MOST_NAMESAKES, _MOST_READINGS = 2, 4, 12
_JOINED, _PROPER = re.compile(r",? and |, ", re.I), re.compile(r"\b[A-Z]\w+")
_MARKED = re.compile(r"\[(.+?)\](?![^\[]*\])")


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    entities: tuple[int, ...]  # the best linked first
    is_sure: bool  # or it may be an ordinary word


@dataclass(frozen=True)
class Reading:
    wording: str  # the question, with a placeholder for each anchor
    anchors: tuple[int, ...]
    namesakes: tuple[int, ...]  # others that go by an anchor's name
    ignored: tuple[str, ...]  # what may be names, but is not taken so
    is_doubtful: bool  # one of several anchors may be an ordinary word


class Linker:
    def __init__(
        self, names: Names, graph: Snapshot, degrees: Ints, schema_words: set[str]
    ) -> None:
        self._names, self._ids = names, graph.entities
        self._degrees, self._schema_words = degrees, schema_words
        self._by_letters = Aliases(
            graph.keep, "entities by letters", lambda: _keyed(*names.aliases("entities"))
        )

    def _alike(self, text: str) -> list[tuple[str, int]]:
        """The aliases with the same letters and digits, each with its entity."""
        entities = np.array(self._by_letters.codes(key := _key(text)), np.int64)
        spelt = map(local_name, self._ids.spell(entities)), self._names.of_entities(entities)
        return [
            (alias, entity)
            for entity, *aliases in zip(entities.tolist(), *spelt, strict=True)
            for alias in aliases
            if alias is not None and _key(alias) == key
        ]

    def entities(self, text: str) -> tuple[int, ...]:
        """Those spelt just so, or else with the same letters and digits."""
        alike = self._alike(text)
        if (code := self._ids.find(text)) is not None:
            alike = [(text, code), *alike]
        found = {e for alias, e in alike if alias == text} or {entity for _, entity in alike}
        return tuple(sorted(found, key=lambda entity: (-self._degrees[entity], entity)))

    def readings(self, question: str) -> list[Reading]:
        """First the one with only the surest mentions."""
        if len(question) > MOST_CHARACTERS:
            raise QueryError(f"A question may have {MOST_CHARACTERS} characters. Shorten it.")
        mentions = self._marked(question) or self._unmarked(question)
        sure = [mention for mention in mentions if mention.is_sure]
        doubted = [mention for mention in mentions if not mention.is_sure][:_MOST_DOUBTED]
        if not mentions:
            raise QueryError(
                "The question names no entity of the graph. Write a name as it is stored, or put "
                "it in [square brackets] to be told the nearest."
            )
        if len(sure) > MOST_MENTIONS:
            raise QueryError(
                f"The question names {len(sure)} entities, and the limit is {MOST_MENTIONS}. Put "
                "those that matter in [square brackets], or write a query."
            )
        sizes = range(not sure, 1 + MOST_MENTIONS - len(sure))
        choices = ([*sure, *more] for size in sizes for more in combinations(doubted, size))
        found = (
            reading for chosen in choices for reading in self._readings(question, chosen, mentions)
        )
        return list(islice(found, _MOST_READINGS))

    def _marked(self, question: str) -> list[Mention]:
        mentions = []
        for found in _MARKED.finditer(question):
            if not (entities := self.entities(found[1].strip())):
                raise self._names.unknown(found[1], "entities")
            mentions.append(Mention(*found.span(), entities, is_sure=True))
        return mentions

    def _unmarked(self, question: str) -> list[Mention]:
        """The longest first, and none within another."""
        words, mentions = list(WORD.finditer(question)), list[Mention]()
        for size in range(min(_LONGEST_NAME, len(words)), 0, -1):
            for first, last in zip(words, words[size - 1 :], strict=False):
                start, end = first.start(), last.end()
                if any(start < other.end and other.start < end for other in mentions):
                    continue
                end = self._with_its_signs(question, start, end)
                text = question[start:end]
                stands_out = text[start == 0 :] != text[start == 0 :].lower() or text.isdigit()
                is_ordinary = set(folded(text).split()) <= SMALL_WORDS | self._schema_words
                if (stands_out or not is_ordinary) and (entities := self.entities(text)):
                    mentions.append(Mention(start, end, entities, stands_out and not is_ordinary))
        for found in _JOINED.finditer(question):
            if joined := [m for m in mentions if found.start() == m.end or found.end() == m.start]:
                if len(joined) == 2:  # two names in a list are both meant, in any letter case
                    mentions = [replace(m, is_sure=m.is_sure or m in joined) for m in mentions]
                elif joined[0].end == found.start() and (
                    word := _PROPER.match(question, found.end())
                ):
                    raise self._names.unknown(word[0], "entities")
        return mentions

    def _with_its_signs(self, question: str, start: int, end: int) -> int:
        """The end of a name such as C++."""
        aliases = dict(self._alike(question[start:end]))
        return start + max(
            (len(alias) for alias in aliases if question[start:].lower().startswith(alias.lower())),
            default=end - start,
        )

    def _readings(
        self, question: str, chosen: list[Mention], every: list[Mention]
    ) -> Iterator[Reading]:
        chosen = sorted(chosen, key=lambda mention: mention.start)
        left = [question[m.start : m.end] for m in every if m not in chosen]
        for mention in reversed(chosen):
            question = f"{question[: mention.start]} {PLACEHOLDER} {question[mention.end :]}"
        proper = (found[0] for found in _PROPER.finditer(question, 1))
        left += [word for word in proper if folded(word) not in SMALL_WORDS | self._schema_words]
        choices = [mention.entities[:_MOST_NAMESAKES] for mention in chosen]
        is_doubtful = len(chosen) > 1 and not all(mention.is_sure for mention in chosen)
        for anchors in product(*choices):
            others = tuple(entity for each in choices for entity in each if entity not in anchors)
            yield Reading(
                folded(question), anchors, others, tuple(dict.fromkeys(left)), is_doubtful
            )


def _key(text: str) -> str:
    """Its letters and digits, if it has any."""
    return folded(text).replace(" ", "") or text


def _keyed(texts: Column, codes: Ints) -> tuple[Column, Ints]:
    """As `_key`, which is left only the texts that Arrow would fold differently."""
    keys = pc.replace_substring_regex(pc.ascii_lower(texts), "[^a-z0-9]+", "")
    others = pc.or_(pc.invert(pc.string_is_ascii(texts)), pc.equal(keys, ""))
    theirs = pa.array(map(_key, texts.filter(others).to_pylist()), texts.type)
    return pc.replace_with_mask(keys, others, theirs), codes
