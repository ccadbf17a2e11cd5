"""Relative IRIs."""

import re

import pyoxigraph as ox

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_FORBIDDEN = re.compile(r'[<>"{}|^`\\\x00-\x20]')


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
