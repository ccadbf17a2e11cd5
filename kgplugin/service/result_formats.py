"""SPARQL results as JSON, XML, CSV and TSV, graphs as RDF, and the choice among them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeAlias
from xml.sax.saxutils import escape, quoteattr

import pyoxigraph as ox
from pydantic_core import to_json

from kgplugin import Solutions
from kgplugin.service.replies import Refusal
from kgplugin_connectors.tables.link_file import as_text
from kgplugin_connectors.values import plain

Term: TypeAlias = Mapping[str, str]
Writers: TypeAlias = Mapping[str, Callable[[Solutions], bytes]]

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ALIASES = {
    "application/json": "application/sparql-results+json",
    "application/xml": "application/sparql-results+xml",
    "text/xml": "application/sparql-results+xml",
    "application/turtle": "text/turtle",
}


def _bindings(found: Solutions) -> Iterable[dict[str, Term]]:
    names = found.variables
    return ({n: term for n, term in zip(names, row, strict=True) if term} for row in found.rows)


def _json(found: Solutions) -> bytes:
    if found.form == "ask":
        return to_json({"head": {}, "boolean": bool(found.rows)})
    return to_json(
        {"head": {"vars": found.variables}, "results": {"bindings": [*_bindings(found)]}}
    )


def _xml_term(name: str, term: Term) -> str:
    tags = "".join(f" {k}={quoteattr(term[k])}" for k in ("datatype", "xml:lang") if k in term)
    kind, text = term["type"], escape(term["value"], {"\r": "&#13;"})
    return f'<binding name="{name}"><{kind}{tags}>{text}</{kind}></binding>'


def _xml(found: Solutions) -> bytes:
    head = "".join(f'<variable name="{name}"/>' for name in found.variables)
    if found.form == "ask":
        body = f"<boolean>{json.dumps(bool(found.rows))}</boolean>"
    else:
        rows = ("".join(map(_xml_term, row, row.values())) for row in _bindings(found))
        body = "<results>\n" + "".join(f"<result>{row}</result>\n" for row in rows) + "</results>"
    return _checked_xml(
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<sparql xmlns="http://www.w3.org/2005/sparql-results#"><head>{head}</head>{body}</sparql>'
    )


def _checked_xml(text: str) -> bytes:
    if _NOT_XML.search(text):
        raise Refusal(
            406, "The result has a control character, which XML cannot hold. Ask for JSON."
        )
    return text.encode()


def _csv_cell(term: Term | None) -> str:
    if term is None:
        return ""
    text = "_:" * (term["type"] == "bnode") + term["value"]
    return text if isinstance(plain(text, term.get("datatype", "")), int | float) else as_text(text)


def _csv(found: Solutions) -> bytes:
    if found.form == "ask":
        return f"{json.dumps(bool(found.rows))}\r\n".encode()
    text = io.StringIO()
    csv.writer(text).writerows([found.variables, *(map(_csv_cell, row) for row in found.rows)])
    return text.getvalue().encode()


def _n_triples_term(term: Term | None) -> str:
    match term:
        case None:
            return ""
        case {"type": "uri", "value": iri}:
            return f"<{iri}>"
        case {"type": "bnode", "value": label}:
            return "_:" + re.sub("[^A-Za-z0-9]", lambda other: f"_{ord(other[0]):x}_", label)
    text = json.dumps(term["value"], ensure_ascii=False)
    if "xml:lang" in term:
        return f"{text}@{term['xml:lang']}"
    return f"{text}^^<{term['datatype']}>" if "datatype" in term else text


def _tsv(found: Solutions) -> bytes:
    if found.form == "ask":
        return f"{json.dumps(bool(found.rows))}\n".encode()
    rows = [
        [f"?{name}" for name in found.variables],
        *(map(_n_triples_term, r) for r in found.rows),
    ]
    return "".join("\t".join(row) + "\n" for row in rows).encode()


def _n_triples(found: Solutions) -> bytes:
    return "".join(" ".join(map(_n_triples_term, row)) + " .\n" for row in found.rows).encode()


def _converted(syntax: ox.RdfFormat, found: Solutions) -> bytes:
    triples = ox.parse(_n_triples(found), ox.RdfFormat.N_TRIPLES, lenient=True)
    try:
        written = ox.serialize(triples, format=syntax) or b""
    except (SyntaxError, ValueError, OSError) as error:
        raise Refusal(
            406, f"{syntax.name} cannot hold the result: {error}. Ask for Turtle."
        ) from error
    return _checked_xml(written.decode()) if syntax == ox.RdfFormat.RDF_XML else written


_TABLES: Writers = {
    "application/sparql-results+json": _json,
    "application/sparql-results+xml": _xml,
    "text/csv": _csv,
    "text/tab-separated-values": _tsv,
}
_GRAPHS: Writers = {
    "text/turtle": _n_triples,
    "application/n-triples": _n_triples,
    "application/rdf+xml": partial(_converted, ox.RdfFormat.RDF_XML),
    "application/ld+json": partial(_converted, ox.RdfFormat.JSON_LD),
}


def written(found: Solutions, accept: str) -> tuple[bytes, str]:
    """In the format that the Accept header likes best, and its media type."""
    writers, liking = _GRAPHS if found.form == "construct" else _TABLES, dict[str, float]()
    for entry in (accept or "*/*").lower().split(","):
        kind, weight = entry.partition(";")[0].strip(), re.search(r";\s*q=([01](\.[0-9]*)?)", entry)
        liking.setdefault(_ALIASES.get(kind, kind), float(weight[1]) if weight else 1)

    def merit(kind: str) -> tuple[float, bool]:
        ranges = kind, f"{kind.partition('/')[0]}/*", "*/*"
        return next((liking[r] for r in ranges if r in liking), 0), kind in liking

    if not merit(best := max(writers, key=merit))[0]:
        raise Refusal(406, f"This result has no such format. Accept one of {', '.join(writers)}.")
    return writers[best](found), best
