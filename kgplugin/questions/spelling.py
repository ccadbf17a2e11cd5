"""Writes a trace out as SPARQL or Cypher."""

from itertools import count

from kgplugin.questions.growing import OTHERS, Trace, chains_of, turns_back
from kgplugin.tasks.phrases import Chain, Phrases


def spelt(phrases: Phrases, anchors: tuple[int, ...], trace: Trace, language: str) -> str:
    steps, names = chains_of(trace)[:-1], (f"via{number}" for number in count(1))
    onward = steps[len(anchors)] if len(anchors) > 1 else ()
    met, chains, unlike = "shared" if onward else "answer", [], []
    for anchor, own in zip(anchors, steps, strict=False):
        stops = [*(next(names) for _ in own[1:]), met]
        chains.append(Chain(anchor, own, stops))
        unlike += [(stops[1], anchor)] if turns_back(own[:2]) else []
    chains += [Chain(met, onward, ["answer"])] if onward else []
    unlike += [("answer", anchor) for anchor in anchors if trace[-1] == OTHERS]
    return phrases.query(chains, unlike)[language]
