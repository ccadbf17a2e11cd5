"""Grows the likeliest query for a question, in a beam."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.arrays import Doubles, Ints, distinct, top_columns
from kgplugin.graph.names import Names
from kgplugin.graph.neighbours import neighbours
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.probability import LinkModel
from kgplugin.models.sentences import chosen_encoder
from kgplugin.questions.encoding import encodings_by
from kgplugin.questions.growing import ENDS, OTHERS, Partial, Trace, onward
from kgplugin.questions.limits import check_wording
from kgplugin.questions.linking import Linker, Reading
from kgplugin.questions.minilm import gist
from kgplugin.questions.words import PLACEHOLDER, Alignment, Cursor, Schema
from kgplugin.storage.lessons import Lessons
from kgplugin_connectors.errors import QueryError

_BEAM, _MARGIN = 12, 8  # partial queries kept, and how far behind the best one may be
_GUESSES, _GUESSED_FROM, _WIDEST = 8, 4, 2_000  # entities, in running a partial query
_UNHEARD_OF = 0.002  # a relation is pruned if fewer of the entities like these have it
_WORDS = 10  # log odds for each unit of likeness between a word and a name
_NOT_STORED, _EMPTY, _AN_ANCHOR = 0.7, 2.0, 0.5  # log odds
_STRANGE, _FAMILIAR = 0.7, 0.9  # likeness to the nearest question taught


@dataclass(frozen=True)
class Interpretation:
    reading: Reading
    trace: Trace
    score: float
    is_grounded: bool  # whether a lesson or a word speaks for it, or there is no other way


@dataclass(frozen=True)
class _Candidate:
    partial: Partial
    cursor: Cursor
    score: float
    is_grounded: bool = False


class Interpreter:
    def __init__(self, graph: Snapshot, names: Names, lessons: Lessons | None) -> None:
        self.graph, self.lessons = graph, lessons
        self.encoder = encodings_by(lessons.encoder if lessons else chosen_encoder())
        self.neighbours = around = neighbours(graph.domains)
        self.schema = Schema(names, self.encoder)
        self.linker = Linker(names, graph, np.diff(around.starts[around.groups]), self.schema.words)
        self._wordings = set(lessons.wordings if lessons else ())
        self._taught_words = {word for wording in self._wordings for word in wording.split()}
        self._anchor_counts = {wording.split().count(PLACEHOLDER) for wording in self._wordings}
        if lessons:
            from kgplugin.questions.policy import taught_policy  # which imports torch

            self._policy = taught_policy(lessons)
            taught = lessons.relations.codes(graph.relations.texts).repeat(2)
            ours = np.where(taught < 0, -1, ENDS + 2 * taught + np.arange(len(taught)) % 2)
            self._actions = np.append(np.arange(ENDS), ours)

    def interpret(self, question: str, model: LinkModel | None) -> Interpretation:
        readings = self.linker.readings(question)
        if readings[0].wording not in self._wordings:
            check_wording(readings[0].wording, self.schema.words)
        searches = [_Search(self, reading, model) for reading in readings]
        found = [search.best() for search in [s for s in searches if s.trust == 1] or searches]
        if not (grounded := [each for each in found if each and each.is_grounded]):
            raise QueryError(
                "No word of the question fits a relation that leads on from what it names. Use the "
                "words of the relations that `kgplugin info` lists, or `kgplugin teach` it others."
            )
        return max(grounded, key=lambda each: each.score + _AN_ANCHOR * len(each.reading.anchors))

    def trust(self, reading: Reading, words: Alignment) -> float:
        """In the lessons, from 0 to 1. They know nothing of a relation's name that they lacked."""
        wording, is_new = reading.wording, not self._taught_words.issuperset(words.naming)
        if not self.lessons or is_new or len(reading.anchors) not in self._anchor_counts:
            return 0
        nearest = (self.lessons.gists @ gist(self.encoder.tokens(wording))).max()
        return float(np.interp(nearest, [_STRANGE, _FAMILIAR], [0, 1]))

    def taught(self, wording: str, traces: list[Trace]) -> Doubles:
        """After each of some traces of one length, the log chance of each action + ENDS."""
        before = self._actions[np.array(traces, np.int64) + ENDS].clip(0)
        known = self._policy.next_actions(self.encoder.tokens(wording), before)
        return np.where(self._actions < 0, known.min(), known[:, self._actions])


class _Search:
    def __init__(self, interpreter: Interpreter, reading: Reading, model: LinkModel | None) -> None:
        self._interpreter, self._reading, self._model = interpreter, reading, model
        self._graph, self._words = interpreter.graph, Alignment(interpreter.schema, reading.wording)
        self.trust = interpreter.trust(reading, self._words)
        self._weight = _WORDS * (1 - 0.95 * self.trust)
        self._sources: dict[Trace, Ints] = {}  # from which each trace took its last step

    def best(self) -> Interpretation | None:
        reading, whole = self._reading, list[_Candidate]()
        beam = [_Candidate(Partial.start(reading.anchors), Cursor(), 0, self.trust >= 0.5)]
        while beam:
            grown = [list(self._grown(candidate)) for candidate in beam]
            if self.trust:
                taught = self._interpreter.taught(reading.wording, [c.partial.trace for c in beam])
                grown = [
                    [_gaining(c, self.trust * logs[c.partial.trace[-1] + ENDS]) for c in own]
                    for own, logs in zip(grown, taught, strict=True)
                ]
            ranked = sorted((c for own in grown for c in own), key=self._hope, reverse=True)
            whole += [candidate for candidate in ranked if candidate.partial.is_whole]
            least = max(map(self._hope, (*whole, *ranked[:1])), default=0) - _MARGIN
            beam = [c for c in ranked if not c.partial.is_whole and self._hope(c) >= least][:_BEAM]
        if not whole:
            return None
        best = max(whole, key=lambda candidate: candidate.score)
        return Interpretation(reading, best.partial.trace, best.score, best.is_grounded)

    def _hope(self, candidate: _Candidate) -> float:
        promise = 0 if candidate.partial.is_whole else self._words.promise(candidate.cursor)
        return candidate.score + self._weight * promise

    def _grown(self, candidate: _Candidate) -> Iterator[_Candidate]:
        partial, words = candidate.partial, self._words
        for ended in partial.endings():
            is_lost = len(ended.anchors) > 1 and not len(ended.reached)
            gain = -_EMPTY * is_lost - _NOT_STORED * (ended.trace[-1] == OTHERS) * (1 - self.trust)
            if ended.is_whole:
                last = next(action for action in reversed(ended.trace) if action >= 0)
                like = ended.reached if len(ended.reached) else self._commonest(last)
                gain += self._weight * words.typed(self._graph.domains.type_shares(like))
            if is_lost and self._reading.is_doubtful:
                continue
            if is_lost and ended.branch == len(ended.anchors):
                # A link is missing, so any of these may be what they share.
                any_of = np.concatenate([*ended.ended, self._commonest(partial.trace[-1])])
                ended = replace(ended, reached=distinct(any_of))
            is_next, read = ended.branch < len(ended.anchors), candidate.cursor
            cursor = read.for_next_anchor() if is_next else read.after_anchors()
            yield replace(_gaining(candidate, gain), partial=ended, cursor=cursor)
        if not partial.may_step:
            return
        reached = partial.reached[:: len(partial.reached) // _WIDEST + 1]
        reached = reached if len(reached) else self._guessed(partial)
        stored = onward(self._interpreter.neighbours, reached)
        usual = self._graph.domains.usual_for(reached[:: len(reached) // _GUESSES + 1])
        for directed in sorted({*stored, *np.flatnonzero(usual > _UNHEARD_OF).tolist()}):
            gain, cursor = words.step(candidate.cursor, partial.branch, directed)
            if partial.trace[-1:] == (directed ^ 1,):
                gain, cursor = words.turning_back(candidate.cursor) or (gain, cursor)
            doubt = 0 if directed in stored else min(_EMPTY, _NOT_STORED - np.log(usual[directed]))
            grown = partial.stepped(directed, stored.get(directed, reached[:0]))
            score = candidate.score + self._weight * gain - doubt * (1 - 0.8 * self.trust)
            self._sources[grown.trace] = reached
            is_only_way = not partial.trace and stored.keys() == {directed}
            is_grounded = candidate.is_grounded or is_only_way or bool(cursor.used)
            yield _Candidate(grown, cursor, score, is_grounded)

    def _guessed(self, partial: Partial) -> Ints:
        """Where the last step would lead if its link were not missing."""
        sources, directed = self._sources[partial.trace][:_GUESSED_FROM], partial.trace[-1]
        if self._model and len(
            guesses := self._model.best(sources, directed, _GUESSES, quick=True)[1]
        ):
            return distinct(guesses)
        return self._commonest(directed)

    def _commonest(self, directed: int) -> Ints:
        popularity = self._graph.adjacency.popularity(directed)
        commonest = top_columns(popularity[None].astype(float), _GUESSES)[0]
        return np.sort(commonest[popularity[commonest] > 0])


def _gaining(candidate: _Candidate, gain: float) -> _Candidate:
    return replace(candidate, score=candidate.score + gain)
