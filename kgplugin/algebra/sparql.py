"""Lowers SPARQL SELECT to the algebra."""

import re
from collections.abc import Iterator
from itertools import count, pairwise

from lark import Token

from kgplugin.algebra.nodes import (
    Column,
    Entity,
    Join,
    Link,
    Literal,
    Pattern,
    Query,
    Same,
    Select,
    Step,
    Term,
    Union,
    Variable,
)
from kgplugin.algebra.syntax import Grammar, Node, branches, error_at, tokens, unescape, unsupported
from kgplugin.algebra.variables import variables
from kgplugin_connectors import values

_KEYWORDS = (
    "ASK BASE BIND CLEAR CONSTRUCT COPY CREATE DELETE DESCRIBE DROP EXISTS FROM GRAPH HAVING IN "
    "INSERT LOAD MINUS MOVE NOT OPTIONAL SERVICE VALUES WITH"
)
GRAMMAR = Grammar(
    "SPARQL",
    refused={
        **{word: word for word in _KEYWORDS.split()},
        **{word: f"{word} BY" for word in ("GROUP", "ORDER")},
        **{
            sign: f"The operator {sign}"
            for sign in ("<", ">", "<=", ">=", "||", "!", "*", "+", "?")
        },
        "SELECT": "A subquery",
        "(": "An expression or a collection",
    },
    descriptions={
        "VAR": "a variable",
        "IRI": "an <IRI>",
        "PNAME": "a prefixed name",
        "A": "'a'",
        "COMPARATOR": "'=' or '!='",
        "LANGUAGE": "a language tag",
        **dict.fromkeys(("BLANK", "ANONYMOUS"), "a blank node"),
        **dict.fromkeys(("INTEGER", "DECIMAL", "DOUBLE"), "a number"),
        **dict.fromkeys(("BOOLEAN", "STRING"), "a literal"),
    },
)

_HIDDEN = "_:"  # starts the names of blank nodes, and of the middles of paths


def parse_sparql(text: str) -> Query:
    return _Lowering(text).query(GRAMMAR.parse(text))


class _Lowering:
    def __init__(self, text: str) -> None:
        self._text = text
        self._prefixes: dict[str, str] = {}
        self._numbers = count()

    def query(self, root: Node) -> Query:
        pattern: Pattern = Join(())
        cuts = {}
        for node in branches(root):
            if node.data == "group":
                pattern = self._group(node)
                continue
            token = tokens(node)[0]
            if node.data == "prefix" and token.index(":") == len(token) - 1:
                self._prefixes[token[:-1]] = tokens(node)[1][1:-1]
            elif token.isdecimal() and len(token) < 19:
                cuts[str(node.data)] = int(token)
            else:
                wanted = "a prefix that ends in ':'" if node.data == "prefix" else "a count from 0"
                raise error_at(self._text, token, f"expected {wanted}.")
        projected = [Variable(token[1:]) for token in tokens(root, "VAR")] or [
            variable for variable in variables(pattern) if not variable.name.startswith(_HIDDEN)
        ]
        columns = tuple(Column(variable.name, variable) for variable in dict.fromkeys(projected))
        distinct = bool(tokens(root, "DISTINCT"))
        return Query(
            (Select(pattern, columns, distinct, cuts.get("offset", 0), cuts.get("limit")),)
        )

    def _group(self, group: Node) -> Join:
        parts: list[Pattern] = []
        for node in branches(group):
            if node.data == "triples":
                subject = self._node(node.children[0], parts)
                for properties in node.children[1:]:
                    self._properties(subject, properties, parts)
            elif node.data == "union":
                groups = tuple(self._group(branch) for branch in branches(node))
                parts.append(groups[0] if len(groups) == 1 else Union(groups))
        bound = variables(Join(tuple(parts)), certain=True)
        for node in branches(group):
            if node.data == "filter":
                parts += (self._comparison(branch, bound) for branch in branches(node))
        return Join(tuple(parts))

    def _comparison(self, node: Node, bound: list[Variable]) -> Same:
        sides: list[Variable | Entity] = []
        for child in node.children[::2]:
            term = self._term(child)
            if isinstance(term, Literal):
                remedy = "Put the value in the triple pattern."
                raise error_at(self._text, child, unsupported("FILTER on a literal", remedy))
            if isinstance(term, Variable) and term not in bound:
                construct = "FILTER on a variable that its group does not always bind"
                raise error_at(self._text, child, unsupported(construct, "Move the FILTER."))
            sides.append(term)
        return Same(sides[0], sides[1], negated=node.children[1] == "!=")

    def _properties(self, subject: Term, properties: Node | Token, parts: list[Pattern]) -> None:
        assert not isinstance(properties, Token)
        for node in branches(properties):
            path, *objects = node.children
            if isinstance(path, Token):
                raise error_at(self._text, path, unsupported("A variable predicate", "Name it."))
            for child in objects:
                inner: list[Pattern] = []
                parts += [self._path(subject, path, self._node(child, inner)), *inner]

    def _node(self, child: Node | Token, parts: list[Pattern]) -> Term:
        if isinstance(child, Token) or child.data == "string":
            return self._term(child)
        blank = self._hidden()
        self._properties(blank, child.children[0], parts)
        return blank

    def _path(self, head: Term, path: Node, tail: Term) -> Pattern:
        options = [self._sequence(head, sequence, tail) for sequence in branches(path)]
        if len(options) == 1:
            return options[0]
        links = [option for option in options if isinstance(option, Link)]
        if len(links) < len(options):
            return Union(tuple(options))
        return Link(head, tuple(step for link in links for step in link.steps), tail)

    def _sequence(self, head: Term, sequence: Node, tail: Term) -> Pattern:
        steps = branches(sequence)
        stops = [head, *(self._hidden() for _ in steps[1:]), tail]
        parts = tuple(self._steps(steps, stops))
        return parts[0] if len(parts) == 1 else Join(parts)

    def _steps(self, steps: list[Node], stops: list[Term]) -> Iterator[Pattern]:
        for step, (head, tail) in zip(steps, pairwise(stops), strict=True):
            inverse, inner = bool(tokens(step, "INVERSE")), step.children[-1]
            if isinstance(inner, Token):
                relation = values.RDF_TYPE if inner.type == "A" else self._iri(inner)
                yield Link(head, (Step(relation, inverse),), tail)
                continue
            part = self._path(tail, inner, head) if inverse else self._path(head, inner, tail)
            if inverse and isinstance(part, Link):  # keeps every link facing along the path
                part = Link(head, tuple(Step(s.relation, not s.inverse) for s in part.steps), tail)
            yield part

    def _term(self, child: Node | Token) -> Term:
        if not isinstance(child, Token):
            return self._string(child)
        match child.type:
            case "VAR":
                return Variable(child[1:])
            case "BLANK":
                return Variable(str(child))
            case "ANONYMOUS":
                return self._hidden()
            case "IRI" | "PNAME":
                return Entity(self._iri(child))
            case "BOOLEAN":
                return Literal(child.lower(), values.BOOLEAN)
        return Literal(str(child), values.XSD + child.type.lower())

    def _string(self, node: Node) -> Literal:
        quoted, *suffix = tokens(node)
        marks = 3 if quoted[:3] in ('"""', "'''") else 1
        text = unescape(self._text, quoted, quoted[marks:-marks])
        if not suffix:
            return Literal(text, values.STRING)
        if suffix[0].type == "LANGUAGE":
            return Literal(text, values.LANGUAGE_STRING, suffix[0][1:].lower())
        return Literal(text, self._iri(suffix[0]))

    def _iri(self, token: Token) -> str:
        if token.type == "IRI":
            return token[1:-1]
        prefix, _, local = token.partition(":")
        if prefix not in self._prefixes:
            cause = f"the prefix '{prefix}:' is not declared. Add PREFIX {prefix}: <...> above."
            raise error_at(self._text, token, cause)
        return self._prefixes[prefix] + re.sub(r"\\(.)", r"\1", local)

    def _hidden(self) -> Variable:
        return Variable(f"{_HIDDEN}#{next(self._numbers)}")
