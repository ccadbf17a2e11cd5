"""Refuses questions that no path or intersection can mean, rather than answering another."""

import re

from kgplugin_connectors.errors import QueryError

_BEYOND = {
    "negation": r"\b(not|no|never|without|except|neither|nor|\w+n t)\b",
    "alternatives": r"\b(or|either)\b",
    "a count": r"\b(how many|number of|count|average|total)\b",
    "a comparison": r"\b(than|before|after|between|most|least|fewest|best|worst|first|last|"
    r"(larg|bigg|small|old|young|new|lat|earli|high|low|long|short)est)\b",
    "a yes or a no": r"^(is|are|was|were|do|does|did|has|have)\b",
}


def check_wording(wording: str, schema_words: set[str]) -> None:
    for what, pattern in _BEYOND.items():
        for found in re.finditer(pattern, wording):
            if not schema_words.issuperset(found[0].split()) or found.start() == 0:
                word = found[0].replace("n t", "n't")
                raise QueryError(
                    f"{word!r} asks for {what}, which a question in words cannot have. Ask "
                    "without it, and add it to the query that is printed."
                )
