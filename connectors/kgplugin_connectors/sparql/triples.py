"""Turns rows of ?s ?p ?o into batches."""

from collections.abc import Iterable, Iterator

from kgplugin_connectors import values
from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.rdf.statements import OUR_LINKS, OUR_WRITES, TRIPLE_TERMS
from kgplugin_connectors.records import (
    Batch,
    Column,
    Edges,
    Entities,
    Literals,
    Skipped,
    Types,
    column,
)
from kgplugin_connectors.sparql.results import Row


class Triples:
    """Those of one response, within which a blank node's label holds."""

    def __init__(self, scope: str, predicate: str = "") -> None:
        self._scope, self._predicate, self._blanks = scope, predicate, dict[str, str]()
        self.batches: list[Batch] = []
        self.rows = 0

    def add(self, rows: list[Row]) -> None:
        try:
            self.batches += self._batches(rows)
        except (KeyError, TypeError, AttributeError):
            raise SourceError("a row of its result lacks a subject, predicate or object") from None
        self.rows += len(rows)

    def _id(self, term: dict[str, str]) -> str:
        if term["type"] == "bnode":
            return self._blanks.setdefault(term["value"], f"_:{self._scope}b{len(self._blanks)}")
        if term["type"] != "uri":
            raise SourceError(f"the literal {term['value']!r:.80} cannot be a subject")
        return term["value"]

    def _batches(self, rows: list[Row]) -> Iterator[Batch]:
        links, types, literals = (list[tuple[str, ...]]() for _ in range(3))
        subjects, ours, quoted = [], 0, 0
        for row in rows:
            subject, target = row["s"], row["o"]
            if "triple" in (subject["type"], kind := target["type"]):
                quoted += 1
                subjects += [self._id(subject)] if subject["type"] != "triple" else []
                continue
            head = subject["value"] if subject["type"] == "uri" else self._id(subject)
            predicate = self._predicate or row["p"]["value"]
            if head.startswith(OUR_LINKS):
                ours += 1
            elif kind in ("uri", "bnode"):
                tail = target["value"] if kind == "uri" else self._id(target)
                (types if predicate == values.RDF_TYPE else links).append((head, predicate, tail))
            elif language := target.get("xml:lang"):
                literals.append(
                    (head, predicate, target["value"], values.LANGUAGE_STRING, language.lower())
                )
            else:
                datatype = target.get("datatype", values.STRING)
                literals.append((head, predicate, target["value"], datatype, ""))
        yield from (Skipped(OUR_WRITES, ours), Skipped(TRIPLE_TERMS, quoted))
        yield Entities(column(subjects + [row[0] for row in (*types, *literals)]).unique())
        if links:
            yield Edges(*_columns(links))
        if types:
            yield Types(*_columns(types)[::2])
        if literals:
            yield Literals(*_columns(literals))


def _columns(rows: Iterable[tuple[str, ...]]) -> list[Column]:
    return [column(texts).dictionary_encode() for texts in zip(*rows, strict=True)]
