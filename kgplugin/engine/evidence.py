"""Spells out the edges behind each row."""

from typing import Any

import numpy as np

from kgplugin.algebra.patterns import EDGE
from kgplugin.arrays import Ints
from kgplugin.engine.table import COUNTED, Table
from kgplugin.engine.values.edges import are_guesses
from kgplugin.engine.values.lexicon import Lexicon

LONGEST_PATH = 100  # edges listed for one repetition


def edges_in(lexicon: Lexicon, name: str, terms: Ints) -> tuple[Ints, Ints]:
    """Those of one column of evidence: the row, and the edge."""
    if name.startswith(COUNTED):
        return lexicon.items(lexicon.values(terms))
    return lexicon.edges.unchained(terms, LONGEST_PATH)


def evidence_of(
    lexicon: Lexicon, table: Table, negated: bool = False, nodes: bool = False
) -> list[list[dict[str, Any]]]:
    """In the order of the query's patterns. With `negated`, also the guesses against a row."""
    book, rows = lexicon.edges, [list[dict[str, Any]]() for _ in range(len(table))]
    parts = []
    for name, terms in sorted(table.evidence.items()):
        if name.startswith(EDGE):
            owners, edges = edges_in(lexicon, name, terms)
            parts.append((owners, edges, np.zeros(len(edges), bool)))
        elif negated:
            owners, edges = edges_in(lexicon, name, terms)
            guessed = are_guesses(edges)
            parts.append((owners[guessed], edges[guessed], guessed[guessed]))
    if not parts:
        return rows
    owners, edges, against = map(np.concatenate, zip(*parts, strict=True))
    listed = [
        {"head": head, "relation": relation, "tail": tail, "score": score, "predicted": score < 1}
        for head, relation, tail, score in zip(
            *book.spell(edges, nodes), book.scores(edges).tolist(), strict=True
        )
    ]
    for place in np.flatnonzero(against):
        listed[place]["negated"] = True
    for row, edge in zip(owners.tolist(), listed, strict=True):
        rows[row].append(edge)
    return rows
