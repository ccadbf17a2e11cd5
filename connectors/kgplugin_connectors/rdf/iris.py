"""Relative IRIs, and ids that are none."""

import re
from urllib.parse import quote

import pyoxigraph as ox

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_FORBIDDEN = re.compile(r'[<>"{}|^`\\\x00-\x20]')
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def resolve(reference: str, base: str) -> str | None:
    """By RFC 3986, which urllib follows only for the schemes that it knows. None if invalid."""
    if _FORBIDDEN.search(reference):
        return None
    if _SCHEME.match(reference):
        return reference
    try:
        statement = f"<{reference}> a <urn:a> ."
        return str(next(ox.parse(statement, ox.RdfFormat.TURTLE, base_iri=base or None)).subject)[
            1:-1
        ]
    except (SyntaxError, ValueError):
        return None


def as_iri(id_: str) -> str:
    """An id as SPARQL writes it between brackets: percent-encoded, if it is no IRI as it is."""
    if _FORBIDDEN.search(id_) or _STRAY_PERCENT.search(id_):
        return quote(id_, safe="/:?#&=@+,;!$'()*")
    return id_
