"""What the two front ends share: reading tokens within limits, and errors that point at them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, TypeVar

from kgplugin.algebra.expressions import (
    RESERVED,
    Call,
    Expression,
    Variable,
    mentioned,
    operands,
)
from kgplugin.algebra.patterns import Aggregate, Filter, Goal, Goals, Language, Namer
from kgplugin_connectors.errors import QueryError

Item = TypeVar("Item")

MOST_NESTING = 40
MOST_TOKENS = 100_000
MOST_OPERATORS = 100  # in one chain, other than of AND or OR

_CLOSING = {"(": ")", "[": "]", "{": "}"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.DOTALL)
_ESCAPED = dict(zip("tbnrf\"'\\", "\t\b\n\r\f\"'\\", strict=True))
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Token(NamedTuple):
    kind: str
    text: str
    at: int
    key: str  # a sign, or a word in capitals


def located(text: str, at: int, cause: str) -> str:
    start, number = text.rfind("\n", 0, at) + 1, text.count("\n", 0, at) + 1
    shown = max(start, at - 50)
    excerpt = _CONTROLS.sub(" ", text[shown : at + 30].split("\n")[0]).rstrip()
    return f"Line {number}, column {at - start + 1}: {cause}\n  {excerpt}\n  {' ' * (at - shown)}^"


def unsupported(construct: str, remedy: str = "Rewrite the query without it.") -> str:
    return f"{construct} is not supported. {remedy}"


def parted(goals: Sequence[Goal]) -> tuple[Goals, tuple[Expression, ...]]:
    """The pattern, and the conditions in it that must wait for a row's score."""
    late = [g for g in goals if isinstance(g, Filter) and not g.needs.isdisjoint(RESERVED)]
    return tuple(g for g in goals if g not in late), tuple(g.condition for g in late)


class Reader:
    """A cursor for recursive descent. Brackets are matched first, so a part can be skipped."""

    language: ClassVar[Language]
    lexer: ClassVar[re.Pattern[str]]  # a group for each kind of token, and one for `space`
    refused: ClassVar[Mapping[str, str]]  # the causes, by a construct's first word

    def __init__(self, text: str) -> None:
        self.text, self.position, self.namer = text, 0, Namer()
        self.tokens: list[Token] = []
        self.closers: dict[int, int] = {}
        self.aggregates: list[Aggregate] | None = None  # None where there may be none
        opened: list[int] = []
        for found in self.lexer.finditer(text):
            if (kind := found.lastgroup or "") == "space":
                continue
            word = found[0]
            key = word.upper() if kind in ("word", "sign") else ""
            self.tokens.append(token := Token(kind, word, found.start(), key))
            if key in _CLOSING:
                opened.append(len(self.tokens) - 1)
            elif opened and key == _CLOSING[self.tokens[opened[-1]].key]:
                self.closers[opened.pop()] = len(self.tokens) - 1
            if len(opened) > MOST_NESTING or len(self.tokens) > MOST_TOKENS:
                limits = f"{MOST_TOKENS:,} words and signs, nested {MOST_NESTING} deep"
                raise self.error(f"the limit is {limits}. Simplify the query.", token)
        self.tokens += [Token("end", "", len(text.rstrip()), "")] * 4

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[self.position + ahead]

    def next(self) -> Token:
        token = self.tokens[self.position]
        self.position += token.kind != "end"
        return token

    def sees(self, *keys: str) -> bool:
        return self.tokens[self.position].key in keys

    def take(self, *keys: str) -> str:
        """Passes over the next token if it is one of these, and says which."""
        return self.next().key if self.tokens[self.position].key in keys else ""

    def expect(self, key: str, wanted: str = "") -> None:
        if not self.take(key):
            raise self.unexpected(wanted or (key if key.isalpha() else f"'{key}'"))

    def listed(self, item: Callable[[], Item], closer: str = "") -> list[Item]:
        """Items between commas. With a closer there may be none."""
        items = [] if closer and self.sees(closer) else [item()]
        while items and self.take(","):
            items.append(item())
        if closer:
            self.expect(closer, f"',' or '{closer}'")
        return items

    def skip(self) -> None:
        """Passes over one token, or all within its brackets."""
        if self.peek().key in _CLOSING and self.position not in self.closers:
            raise self.error(f"this bracket is not closed. Add '{_CLOSING[self.peek().key]}'.")
        self.position = self.closers.get(self.position, self.position)
        self.next()

    @contextmanager
    def back_at(self, position: int) -> Iterator[None]:
        later, self.position = self.position, position
        yield
        self.position = later

    @contextmanager
    def aggregating(self, into: list[Aggregate] | None) -> Iterator[None]:
        before, self.aggregates = self.aggregates, into
        yield
        self.aggregates = before

    def aggregate(
        self, token: Token, arguments: Sequence[Expression], distinct: bool, separator: str = " "
    ) -> Variable:
        if self.aggregates is None:
            raise self.error(f"{token.text}() cannot aggregate here. Move it to the result.", token)
        name, function = self.namer.fresh(token.text), token.text.lower()
        self.aggregates.append(
            Aggregate(name, function, tuple(arguments), distinct, separator, token.at)
        )
        return Variable(name)

    def logical(self, sign: str, function: str, operand: Callable[[], Expression]) -> Expression:
        at, parts = self.peek().at, [operand()]
        while self.take(sign):
            parts.append(operand())
        return parts[0] if len(parts) == 1 else Call(function, tuple(parts), at)

    def chain(self, signs: tuple[str, ...], operand: Callable[[], Expression]) -> Expression:
        """Operators that group to the left."""
        left = operand()
        for _ in range(MOST_OPERATORS):
            if not self.sees(*signs):
                return left
            sign = self.next()
            left = Call(sign.key.lower(), (left, operand()), sign.at)
        raise self.error(f"the limit is {MOST_OPERATORS} operators in a row. Simplify the query.")

    def filters(self, condition: Expression) -> list[Goal]:
        return [Filter(part) for part in operands(condition, "and")]

    def unreserved(self, name: str, token: Token) -> str:
        if name in RESERVED:
            raise self.error(f"every row has {name} already. Choose another name.", token)
        return name

    def constant(self, value: Expression, token: Token) -> Expression:
        if mentioned([value]):
            raise self.error("this cannot use a variable. Give a number or a parameter.", token)
        return value

    def unescape(self, token: Token, body: str, keep_unknown: bool = False) -> str:
        def character(match: re.Match[str]) -> str:
            if len(match[1]) > 1:
                return chr(int(match[1][1:], 16))
            return _ESCAPED.get(match[1], match[0]) if keep_unknown else _ESCAPED[match[1]]

        try:
            return _ESCAPE.sub(character, body).encode("utf-16", "surrogatepass").decode("utf-16")
        except (KeyError, ValueError) as error:
            raise self.error("bad escape. Write a backslash as \\\\.", token) from error

    def error(self, cause: str, token: Token | None = None) -> QueryError:
        return QueryError(located(self.text, (token or self.peek()).at, cause))

    def refusal(self, construct: str, *remedy: str, token: Token | None = None) -> QueryError:
        return self.error(unsupported(construct, *remedy), token)

    def unexpected(self, wanted: str) -> QueryError:
        token = self.peek()
        if token.key in self.refused:
            return self.error(self.refused[token.key])
        if token.text in ("'", '"', "`"):
            return self.error(f"this quotation is not closed. Add {token.text}.")
        cause = f"{token.text[:40]!r} is not {self.language} here"
        cause = "the query ends too soon" if token.kind == "end" else cause
        return self.error(f"{cause}. Expected {wanted}.")
