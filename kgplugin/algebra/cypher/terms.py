"""Cypher's tokens, names and variables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, NamedTuple
from typing import Literal as OneOf

from kgplugin.algebra.expressions import RESERVED, Iri, Names, Variable
from kgplugin.algebra.patterns import Goal
from kgplugin.algebra.reader import Reader, Token, unsupported
from kgplugin_connectors.errors import suggestion

_QUOTED = r"`(?:[^`]|``)++`"
_TOKENS = {
    "space": r"\s+|//[^\n\r]*|/\*.*?(?:\*/|\Z)",
    "word": r"[^\W\d]\w*",
    "quoted": _QUOTED,
    "parameter": rf"\$(?:\w+|{_QUOTED})",
    "double": r"[0-9]*+\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]++[eE][+-]?[0-9]+",
    "integer": r"0x[0-9a-fA-F]+|[0-9]+",
    "string": "|".join(rf"{q}(?:[^{q}\\]|\\.)*+{q}" for q in "'\""),
    "sign": r"<>|[<>!]=|=~|\.\.|.",
}
_UPDATES = "CREATE MERGE SET DELETE DETACH REMOVE FOREACH INSERT DROP ALTER GRANT DENY REVOKE"


class Binding(NamedTuple):
    name: str
    holds: OneOf["node", "node or null", "relationship", "value"]


class TermReader(Reader):
    """Clauses add to `goals`, and find their variables in `scope`."""

    language = "Cypher"
    lexer = re.compile("|".join(f"(?P<{k}>{v})" for k, v in _TOKENS.items()), re.DOTALL)
    refused: ClassVar = {
        **{
            word: unsupported(word, "A query only reads; send updates to the database.")
            for word in _UPDATES.split()
        },
        **{word: unsupported(word) for word in ("CALL", "USE", "SHOW", "CYPHER", "USING")},
        **{word: unsupported(word, "Use `query --plan`.") for word in ("EXPLAIN", "PROFILE")},
        "LOAD": unsupported("LOAD CSV", "Sync the file, or pass its rows as a parameter."),
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.goals: list[Goal] = []
        self.scope: dict[str, Binding] = {}

    @contextmanager
    def nested(self) -> Iterator[Names]:
        """New goals and variables last only for the block, which gets the names from outside."""
        goals, scope = self.goals, self.scope
        self.goals, self.scope = [], dict(scope)
        with self.aggregating(None):
            yield frozenset([*RESERVED, *(binding.name for binding in scope.values())])
        self.goals, self.scope = goals, scope

    def sees_name(self, ahead: int = 0) -> bool:
        return self.peek(ahead).kind in ("word", "quoted")

    def name(self, wanted: str = "a name") -> str:
        if not self.sees_name():
            raise self.unexpected(wanted)
        return unquoted(self.next().text)

    def schema_name(self, wanted: str) -> Iri:
        at = self.peek().at
        return Iri(self.name(wanted), at)

    def lookup(self, token: Token) -> Variable:
        name = unquoted(token.text)
        if name in self.scope:
            return Variable(self.scope[name].name)
        if name in RESERVED:
            return Variable(name)
        if token.key in self.refused:
            raise self.error(self.refused[token.key], token)
        remedy = suggestion(name, self.scope, "Bind it in a MATCH, and keep it in each WITH.")
        raise self.error(f"the variable {name!r} is not defined. {remedy}", token)

    def declare(self, token: Token, binding: Binding) -> None:
        name = self.unreserved(unquoted(token.text), token)
        if name in self.scope:
            raise self.error(f"the variable {name!r} is already in use. Rename it.", token)
        self.scope[name] = binding

    def holding(self, value: object) -> str:
        """What an expression is known to hold."""
        held = (b.holds for b in self.scope.values() if Variable(b.name) == value)
        return next(held, "value")


def unquoted(text: str) -> str:
    return text[1:-1].replace("``", "`") if text.startswith("`") else text
