"""Recognises a query's language and lowers it."""

import re
from functools import lru_cache

from kgplugin.algebra.cypher import parse_cypher
from kgplugin.algebra.nodes import Query
from kgplugin.algebra.sparql import parse_sparql
from kgplugin.algebra.variables import link_count
from kgplugin_connectors.errors import QueryError

MOST_CHARACTERS = 100_000
MOST_LINKS = 64
RESERVED = ("_score", "_predicted", "_evidence")

_SPARQL = re.compile(r"\s*(#|(PREFIX|BASE|SELECT|ASK|CONSTRUCT|DESCRIBE|INSERT|DELETE)\b)", re.I)
_CYPHER = re.compile(
    r"\s*(//|/\*|(MATCH|OPTIONAL|WITH|UNWIND|CALL|CREATE|MERGE|LOAD|USE|EXPLAIN|PROFILE)\b)", re.I
)


@lru_cache(maxsize=256)
def parse(text: str) -> Query:
    if len(text) > MOST_CHARACTERS:
        raise QueryError(f"The query is longer than {MOST_CHARACTERS:,} characters. Shorten it.")
    if _SPARQL.match(text):
        query = parse_sparql(text)
    elif _CYPHER.match(text):
        query = parse_cypher(text)
    else:
        raise QueryError(
            f"Line 1: {text.strip()[:30]!r} does not start a query. "
            "Start SPARQL with PREFIX or SELECT, and Cypher with MATCH."
        )
    if sum(link_count(select.pattern) for select in query.selects) > MOST_LINKS:
        raise QueryError(f"The query has more than {MOST_LINKS} link patterns. Split it.")
    for column in query.selects[0].columns:
        if column.name in RESERVED:
            raise QueryError(f"Every row has {column.name} already. Leave that column out.")
    return query
