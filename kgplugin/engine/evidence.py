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
    for name, terms in sorted(table.evidence.items()):
        against = not name.startswith(EDGE)
        if against and not negated:
            continue
        owners, edges = edges_in(lexicon, name, terms)
        if against:
            owners, edges = owners[are_guesses(edges)], edges[are_guesses(edges)]
        scores = book.scores(edges)
        columns = (
            owners.tolist(),
            *book.spell(edges, nodes),
            scores.tolist(),
            np.less(scores, 1).tolist(),
        )
        for row, head, relation, tail, score, predicted in zip(*columns, strict=True):
            rows[row].append(
                {
                    "head": head,
                    "relation": relation,
                    "tail": tail,
                    "score": score,
                    "predicted": predicted,
                }
            )
            if against:
                rows[row][-1]["negated"] = True
    return rows
