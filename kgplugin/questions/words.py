"""Matches a question's words to the names of relations and types."""

import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.arrays import Doubles
from kgplugin.graph.names import Names
from kgplugin.questions.encoding import Encodings

WORD = re.compile(r"[^\W_]+")
PLACEHOLDER = "xx"
SMALL_WORDS = set(
    """a about all also an and any are as at be been both by can could did do does for from give
    had has have how i in is it its list me name of on one ones or s show some tell that the their
    them there these they this those to was were what which who whom whose with would you""".split()  # noqa: SIM905
)
_STANDS_FOR = {"when": "year or date", "where": "place or location"}
_MUTUAL = {"co", "same", "share", "shares", "sharing", "fellow"}
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TELLING, _FAINT = 0.4, 0.1  # the likeness from which a word gains; how much less it may have
_PLAIN = 0.3  # the gain of a word that is all but the name itself
_AKIN = 0.85  # the least likeness of words with one stem
_BACKGROUND = 0.5  # the share of a word's mean likeness to all relations that is taken off
_UNSPOKEN, _AGAINST_ORDER, _AGAINST_DIRECTION = 0.2, 0.15, 0.03  # likeness that a step forfeits
_PHRASE = 2  # words on each side that may belong to the same name


def folded(text: str) -> str:
    """Its words, without letter case or accents."""
    bare = unicodedata.normalize("NFKD", text.casefold())
    return " ".join(WORD.findall(re.sub("[\u0300-\u036f]", "", bare)))


def spoken(name: str) -> str:
    return folded(_CAMEL.sub(" ", name)) or name


def _share_a_stem(one: str, other: str) -> bool:
    """As "acted" and "actors" do, which the encoder finds only faintly alike."""
    size = max(3, (2 * min(len(one), len(other)) + 1) // 3)
    return " " not in other and len(one) >= size and one[:size] == other[:size]


class Schema:
    """The relations and types, in words."""

    def __init__(self, names: Names, encoder: Encodings) -> None:
        relations, types = (
            [spoken(names.shown(kind, code)) for code in range(names.count(kind))]
            for kind in ("relations", "types")
        )
        self.words = {word for name in (*relations, *types) for word in name.split()}
        self.words |= {f"{word}s" for word in self.words}
        self._encoder, self._relations = encoder, relations
        parts = [[n, *(w for w in n.split() if w not in SMALL_WORDS)] for n in (*relations, *types)]
        self._parts = [part for own in parts for part in own]
        self._firsts = np.cumsum([0, *map(len, parts[:-1])])

    def likeness(self, words: list[str]) -> tuple[Doubles, Doubles]:
        """[words, relations] and [words, types]: to the whole name, or to its nearest word."""
        asked = self._encoder.phrases([_STANDS_FOR.get(word, word) for word in words])
        alike = asked @ self._encoder.phrases(self._parts).T
        akin = np.array([[_share_a_stem(word, part) for part in self._parts] for word in words])
        alike = (alike[:, self._firsts] + np.maximum.reduceat(alike, self._firsts, axis=1)) / 2
        alike = np.maximum(alike, _AKIN * np.maximum.reduceat(akin, self._firsts, axis=1))
        alike[[word in SMALL_WORDS or word == PLACEHOLDER for word in words]] = 0
        return alike[:, : len(self._relations)], alike[:, len(self._relations) :]


@dataclass(frozen=True)
class Cursor:
    """How far the words have been read."""

    used: frozenset[int] = frozenset()
    distance: int = 0  # of the last word read, from the anchor
    earlier: frozenset[int] = frozenset()  # used for other anchors

    def for_next_anchor(self) -> "Cursor":
        """A word may serve again, as in "who acted in X and Y", but gains nothing."""
        return Cursor(earlier=self.earlier | self.used)

    def after_anchors(self) -> "Cursor":
        return Cursor(self.earlier | self.used)


class Alignment:
    """Each step of a query uses up a word, the nearest to its anchor first."""

    def __init__(self, schema: Schema, wording: str) -> None:
        self._words = words = wording.split()
        self._anchors = [n for n, word in enumerate(words) if word == PLACEHOLDER]
        relations, self._types = schema.likeness(words)
        background = relations.mean(axis=1, keepdims=True) if relations.shape[1] > 2 else 0.3
        self._gains = relations - _BACKGROUND * background - (1 - _BACKGROUND / 2) * _TELLING
        # A word that fits no relation well, such as "film" among films, is no reason for a step.
        self._gains[self._gains.max(axis=1) < _FAINT] -= _FAINT
        # A word that names a type says little of the relations.
        self._gains -= (self._types.max(axis=1, initial=0, keepdims=True) - relations).clip(0)

    @property
    def naming(self) -> list[str]:
        """The words that plainly name a relation."""
        return [self._words[n] for n in np.flatnonzero(self._gains.max(axis=1) > _PLAIN)]

    def step(self, cursor: Cursor, branch: int, directed: int) -> tuple[float, Cursor]:
        anchor = self._anchors[min(branch, len(self._anchors) - 1)]
        distances, gains = (
            np.abs(np.arange(len(self._words)) - anchor),
            self._gains[:, directed // 2],
        )
        offers = gains - _AGAINST_ORDER * (distances < cursor.distance) - 1e-3 * distances
        offers[list(cursor.earlier)] = offers[list(cursor.earlier)].clip(
            max=-2 * _AGAINST_DIRECTION
        )
        offers[list(cursor.used)] = -_TELLING
        if gains[word := int(offers.argmax())] <= -_FAINT or word in cursor.used:
            return float(offers[word]) - _UNSPOKEN - _AGAINST_DIRECTION * (directed % 2), cursor
        is_near = np.abs(np.arange(len(gains)) - word) <= _PHRASE
        is_near |= [each in _STANDS_FOR for each in self._words]
        used = cursor.used.union([word], np.flatnonzero((gains > -_FAINT) & is_near).tolist())
        is_object = word == anchor - 1  # as in "who follows X"
        gain = float(offers[word]) - _AGAINST_DIRECTION * (directed % 2 != is_object)
        return gain, Cursor(used, int(distances[word]), cursor.earlier)

    def turning_back(self, cursor: Cursor) -> tuple[float, Cursor] | None:
        """A word such as "same" speaks for the step that undoes the one before."""
        cues = [n for n, word in enumerate(self._words) if word in _MUTUAL and n not in cursor.used]
        return (
            (_TELLING, replace(cursor, used=cursor.used.union(cues)))
            if cues and cursor.used
            else None
        )

    def promise(self, cursor: Cursor) -> float:
        """The most that one more word could gain."""
        unread = np.delete(self._gains, [*cursor.used, *cursor.earlier], axis=0)
        return float(unread.max(initial=0))

    def typed(self, shares: Doubles) -> float:
        """The gain if the answers have these shares of each type, and the first word names one."""
        first = next((n for n, word in enumerate(self._words) if word not in SMALL_WORDS), 0)
        return float(
            (self._types[first] * shares)[self._types[first] > 2 * _TELLING].max(initial=0)
        )
