"""Spells a query's answers as RDF terms."""

import json
from typing import Any

import numpy as np

from kgplugin.algebra.expressions import EVIDENCE, PREDICTED, SCORE
from kgplugin.arrays import Ints
from kgplugin.engine.answers import Answers
from kgplugin.engine.evidence import evidence_of
from kgplugin.engine.values import columns
from kgplugin.engine.values.lexicon import Lexicon
from kgplugin.results import Solutions
from kgplugin_connectors import values as spelling
from kgplugin_connectors.rdf.iris import as_iri

Term = dict[str, str] | None


def solutions(answers: Answers, model: str | None) -> Solutions:
    query, table, lexicon = answers.run.query, answers.table, answers.run.lexicon
    if query.form == "ask":
        return Solutions("ask", [], [()] * min(1, len(table)), model)

    def column(name: str) -> list[Term]:
        if name == SCORE:
            scores = columns.doubles(table.scores, ~np.isnan(table.scores))
            return _terms(lexicon, lexicon.numbered(scores))
        if name == PREDICTED:
            return _terms(lexicon, lexicon.numbered(columns.booleans(table.guessed())))
        if name == EVIDENCE:
            return list(map(_json, evidence_of(lexicon, table)))
        return _terms(lexicon, table[query.headings[name]])

    names = list(query.shown if query.form == "rows" else query.headings)
    rows: list[tuple[Term, ...]] = list(zip(*map(column, names), strict=True)) or [()] * len(table)
    return Solutions(query.form, names, rows, model)


def _json(value: Any) -> Term:
    text = json.dumps(value, ensure_ascii=False)
    return {"type": "literal", "value": text, "datatype": spelling.JSON}


def _terms(lexicon: Lexicon, terms: Ints) -> list[Term]:
    unique, which = np.unique(terms, return_inverse=True)
    values = lexicon.values(unique)
    spelt = list(map(_term, values.kind.tolist(), values.text.to_pylist(), values.tag.to_pylist()))
    made = np.flatnonzero(values.are(columns.LIST | columns.MAP) & (unique >= lexicon.terms.count))
    for row, value in zip(made, lexicon.plain(unique[made]), strict=True):
        spelt[row] = _json(value)
    return [spelt[row] for row in which.tolist()]


def _term(kind: int, text: str, tag: str) -> Term:
    match kind:
        case columns.UNBOUND:
            return None
        case columns.IRI:
            return {"type": "uri", "value": as_iri(text)}
        case columns.BLANK:
            return {"type": "bnode", "value": text.removeprefix("_:")}
        case columns.STRING:
            return {"type": "literal", "value": text}
    return {
        "type": "literal",
        "value": text,
        "xml:lang" if kind == columns.TAGGED else "datatype": tag,
    }
