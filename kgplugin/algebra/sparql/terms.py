"""SPARQL's tokens, prefixes and constants."""

import re
from typing import ClassVar

from kgplugin.algebra.expressions import Iri, Literal
from kgplugin.algebra.reader import Reader, unsupported
from kgplugin_connectors import values
from kgplugin_connectors.rdf.iris import resolve

_LETTERS = r"\w\u00b7\u0300-\u036f\u203f\u2040"
_LOCAL = rf"[{_LETTERS}:-]|%[0-9a-fA-F]{{2}}|\\[_~.!$&'()*+,;=/?#@%-]"
_TOKENS = {
    "space": r"\s+|#[^\n\r]*",
    "variable": rf"[?$][{_LETTERS}]+",
    "iri": r'<(?:[^<>"{}|^`\\\x00-\x20]|\\[uU])*+>',
    "blank": rf"_:\w(?:\.*+[{_LETTERS}-])*+",
    "name": rf"(?:[^\W\d_](?:\.?[{_LETTERS}-]){{0,200}}+)?:(?:(?![.-])(?:\.*+(?:{_LOCAL}))*+)?",
    "word": r"[^\W\d]\w*",
    "double": r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)[eE][+-]?[0-9]+",
    "decimal": r"[0-9]*+\.[0-9]+",
    "integer": r"[0-9]+",
    "string": "|".join(
        rf"{q * 3}(?:{q}{{0,2}}(?:[^{q}\\]|\\.))*+{q * 3}|{q}(?:[^{q}\\\n\r]|\\.)*+{q}"
        for q in "'\""
    ),
    "language": r"@[a-zA-Z]+(?:-[a-zA-Z0-9]+)*",
    "sign": r"\^\^|\|\||&&|[<>!]=|.",
}
NUMBERS = ("integer", "decimal", "double")
_UPDATES = "INSERT DELETE LOAD CLEAR CREATE DROP COPY MOVE ADD WITH"
_ONE_GRAPH = "The snapshot is one graph, the union of those synced, so leave it out."


class TermReader(Reader):
    language = "SPARQL"
    lexer = re.compile("|".join(f"(?P<{k}>{v})" for k, v in _TOKENS.items()), re.DOTALL)
    refused: ClassVar = {
        **{
            word: unsupported(word, "A query only reads; send updates to the store.")
            for word in _UPDATES.split()
        },
        "FROM": unsupported("FROM", _ONE_GRAPH),
        "GRAPH": unsupported("GRAPH", _ONE_GRAPH),
        "SERVICE": unsupported("SERVICE", "Sync that source too, and query it directly."),
        "DESCRIBE": unsupported("DESCRIBE", "Use SELECT with the pattern ?entity ?p ?o."),
        "LATERAL": unsupported("LATERAL"),
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.base = ""
        self._prefixes: dict[str, str] = {}

    def prologue(self) -> None:
        while word := self.take("PREFIX", "BASE"):
            name = self.peek()
            if word == "PREFIX":
                if name.kind != "name" or name.text.index(":") != len(name.text) - 1:
                    raise self.unexpected("a prefix that ends in ':'")
                self.next()
            if self.peek().kind != "iri":
                raise self.unexpected("an <IRI>")
            if word == "PREFIX":
                self._prefixes[name.text[:-1]] = self.iri().id
            else:
                self.base = self.iri().id

    def sees_iri(self) -> bool:
        return self.peek().kind in ("iri", "name")

    def iri(self) -> Iri:
        if not self.sees_iri():
            raise self.unexpected("an <IRI> or a prefixed name")
        token = self.next()
        if token.kind == "iri":
            text = self.unescape(token, token.text[1:-1])
            return Iri(resolve(text, self.base) or text if self.base else text, token.at)
        prefix, _, local = token.text.partition(":")
        if prefix not in self._prefixes:
            cause = f"the prefix '{prefix}:' is not declared. Add PREFIX {prefix}: <...> above."
            raise self.error(cause, token)
        return Iri(self._prefixes[prefix] + local.replace("\\", ""), token.at)

    def sees_signed_number(self) -> bool:
        sign, number = self.peek(), self.peek(1)
        return sign.key in ("+", "-") and number.kind in NUMBERS and number.at == sign.at + 1

    def term(self, wanted: str) -> Iri | Literal:
        if self.sees_iri():
            return self.iri()
        sign = self.next().text if self.sees_signed_number() else ""
        if self.peek().kind in NUMBERS:
            token = self.next()
            return Literal(sign + token.text, values.XSD + token.kind)
        if word := self.take("TRUE", "FALSE"):
            return Literal(word.lower(), values.BOOLEAN)
        text = self.string(wanted)
        if self.peek().kind == "language":
            return Literal(text, values.LANGUAGE_STRING, self.next().text[1:].lower())
        return Literal(text, self.iri().id if self.take("^^") else values.STRING)

    def string(self, wanted: str) -> str:
        if self.peek().kind != "string":
            raise self.unexpected(wanted)
        token = self.next()
        marks = 3 if token.text[:3] in ('"""', "'''") else 1
        return self.unescape(token, token.text[marks:-marks])
