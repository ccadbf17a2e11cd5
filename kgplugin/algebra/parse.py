"""Recognises a query's language and lowers it."""

import re
from functools import lru_cache

from kgplugin.algebra.cypher.clauses import CypherReader
from kgplugin.algebra.expressions import RESERVED
from kgplugin.algebra.patterns import Goal, Query, Select, Span
from kgplugin.algebra.reader import located, unsupported
from kgplugin.algebra.sparql.forms import SparqlReader
from kgplugin_connectors.errors import QueryError

MOST_CHARACTERS, _MOST_CACHED = 2_000_000, 10_000
MOST_LINKS = 256
TOO_DEEP = "The query's parts are nested or chained too deeply. Simplify it."

_SPARQL = re.compile(
    r"\s*(#|(PREFIX|BASE|SELECT|ASK|CONSTRUCT|DESCRIBE|CLEAR|COPY|MOVE|ADD)\b"
    r"|(INSERT|DELETE)\s*(DATA|WHERE|\{)|(LOAD|WITH|CREATE|DROP)\s*(<|SILENT\b|GRAPH\b))",
    re.I,
)


def parse(text: str, federated: bool = False) -> Query:
    """If `federated`, the text is SPARQL, and may be what a store sends for a SERVICE."""
    return (_cached if len(text) <= _MOST_CACHED else _parse)(text, federated)


def _parse(text: str, federated: bool) -> Query:
    if len(text) > MOST_CHARACTERS:
        raise QueryError(f"The query is longer than {MOST_CHARACTERS:,} characters. Shorten it.")
    try:
        text.encode()
        is_sparql = federated or _SPARQL.match(text)
        query = (SparqlReader(text, federated) if is_sparql else CypherReader(text)).query()
        goals = [part for part in query.parts if isinstance(part, Goal)]
    except UnicodeEncodeError:
        raise QueryError("The query is not valid Unicode. Give it as UTF-8 text.") from None
    except RecursionError:
        raise QueryError(TOO_DEEP) from None
    if sum(isinstance(goal, Span) for goal in goals) > MOST_LINKS:
        raise QueryError(f"The query has more than {MOST_LINKS} link patterns. Split it.")
    patterns = (goal for select in goals if isinstance(select, Select) for goal in select.goals)
    for name in (name for goal in patterns for name in RESERVED if name in goal.needs):
        remedy = "Use it in the result, in ORDER BY, or in a filter outside any other pattern."
        cause = unsupported(f"{name} inside a pattern", remedy)
        raise QueryError(located(text, max(0, text.find(name)), cause))
    return query


_cached = lru_cache(maxsize=256)(_parse)
