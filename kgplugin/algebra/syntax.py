"""What the two front ends share: parsing within limits, and errors that point at the text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import TypeAlias

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from kgplugin_connectors.errors import QueryError

MOST_NESTING = 32
MOST_TOKENS = 2_000

Node: TypeAlias = Tree[Token]

_WORD = re.compile(r"[A-Za-z_]+|<=|>=|<>|!=|=~|\|\||\S")
_LAST_WORD = re.compile(r"(?<![\w?$.:])([A-Za-z_]\w*)\s*$")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.DOTALL)
_ESCAPED = dict(zip("tbnrf\"'\\", "\t\b\n\r\f\"'\\", strict=True))


def error_at(text: str, place: int | Token | Node, cause: str) -> QueryError:
    if isinstance(place, Tree):
        place = place.meta.start_pos
    offset = (place.start_pos or 0) if isinstance(place, Token) else place
    start, number = text.rfind("\n", 0, offset) + 1, text.count("\n", 0, offset) + 1
    shown = max(start, offset - 50)
    excerpt = text[shown : offset + 30].split("\n")[0].replace("\t", " ")
    return QueryError(
        f"Line {number}, column {offset - start + 1}: {cause}\n"
        f"  {excerpt}\n  {' ' * (offset - shown)}^"
    )


def unsupported(construct: str, remedy: str = "Rewrite the query without it.") -> str:
    return f"{construct} is not supported. {remedy}"


def unescape(text: str, token: Token, body: str) -> str:
    def character(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPED[match[1]]

    try:
        return _ESCAPE.sub(character, body).encode("utf-16", "surrogatepass").decode("utf-16")
    except (KeyError, ValueError) as error:
        raise error_at(text, token, "bad escape. Write a backslash as \\\\.") from error


def branches(node: Node) -> list[Node]:
    return [child for child in node.children if isinstance(child, Tree)]


def tokens(node: Node, *kinds: str) -> list[Token]:
    return [c for c in node.children if isinstance(c, Token) and (not kinds or c.type in kinds)]


@dataclass
class Grammar:
    """`refused` names the constructs, by their first word or sign, that the grammar leaves out."""

    language: str
    refused: Mapping[str, str]
    descriptions: Mapping[str, str]  # of the terminals that are not fixed text

    @cached_property
    def _parser(self) -> Lark:
        grammar = files(__package__).joinpath(f"{self.language.lower()}.lark").read_text("utf-8")
        return Lark(grammar, parser="lalr", propagate_positions=True, maybe_placeholders=False)

    def parse(self, text: str) -> Node:
        try:
            run, depth = self._parser.parse_interactive(text), 0
            for count, token in enumerate(run.iter_parse()):
                depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
                if depth > MOST_NESTING or count >= MOST_TOKENS:
                    limits = f"{MOST_TOKENS:,} words and signs, nested {MOST_NESTING} deep"
                    raise error_at(text, token, f"the limit is {limits}. Simplify the query.")
            tree: Node = run.resume_parse()
        except UnexpectedInput as error:
            raise self._explain(text, error) from None
        return tree

    def _explain(self, text: str, error: UnexpectedInput) -> QueryError:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        offset = len(text.rstrip()) if ended else error.pos_in_stream or 0
        word = found[0] if (found := _WORD.match(text, offset)) else ""
        before = _LAST_WORD.search(text, max(0, offset - 60), offset)
        if before and before[1].upper() in self.refused.keys() - {"SELECT"}:
            offset, word = before.start(), before[1]
        if word.upper() in self.refused:
            return error_at(text, offset, unsupported(self.refused[word.upper()]))
        if word == "(" and before and before.end(1) == offset:
            return error_at(text, before.start(), unsupported(f"The function {before[1]}()"))
        if word.isidentifier() and text.startswith("(", offset + len(word)):
            return error_at(text, offset, unsupported(f"The function {word}()"))
        allowed = error.allowed if isinstance(error, UnexpectedCharacters) else None
        names = allowed or getattr(error, "accepts", None) or getattr(error, "expected", ())
        expected = ", ".join(sorted({self._describe(name) for name in names}))
        cause = "the query ends too soon" if ended else f"{word!r} is not {self.language} here"
        return error_at(text, offset, f"{cause}. Expected: {expected}.")

    def _describe(self, name: str) -> str:
        if name in ("$END", "<END-OF-FILE>"):
            return "the end"
        pattern = self._parser.get_terminal(name).pattern
        if pattern.type == "str":
            return f"'{pattern.value}'"
        return self.descriptions.get(name, name.lstrip("_"))
