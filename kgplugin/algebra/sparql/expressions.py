"""SPARQL's expressions."""

from kgplugin.algebra.expressions import RESERVED, Call, Expression, Literal, Variable
from kgplugin.algebra.sparql.scopes import Group
from kgplugin.algebra.sparql.terms import TermReader
from kgplugin_connectors import values

_AGGREGATES = ("COUNT", "SUM", "AVG", "MIN", "MAX", "SAMPLE", "GROUP_CONCAT")
_SYNONYMS = {"isuri": "isiri", "uri": "iri", "if": "case"}


class ExpressionReader(TermReader):
    """Variables are looked up in `group`."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.group = Group(self.namer)

    def braced(self, group: Group) -> Group:
        raise NotImplementedError

    def variable(self) -> str:
        if self.peek().kind != "variable":
            raise self.unexpected("a variable")
        return "?" + self.next().text[1:]

    def new_variable(self) -> str:
        token, variable = self.peek(), self.variable()
        self.unreserved(variable[1:], token)
        return variable

    def expression(self) -> Expression:
        return self.logical("||", "or", lambda: self.logical("&&", "and", self._comparison))

    def _comparison(self) -> Expression:
        left, sign = self._sum(), self.peek()
        if self.take("=", "!=", "<", ">", "<=", ">="):
            return Call(sign.key, (left, self._sum()), sign.at)
        if not self.take("IN", "NOT"):
            return left
        if sign.key == "NOT":
            self.expect("IN")
        self.expect("(")
        options = self.listed(self.expression, ")")
        found = Call("or", tuple(Call("=", (left, option), sign.at) for option in options))
        return Call("not", (found,)) if sign.key == "NOT" else found

    def _sum(self) -> Expression:
        return self.chain(("+", "-"), lambda: self.chain(("*", "/"), self._signed))

    def _signed(self) -> Expression:
        sign = self.peek()
        if self.sees_signed_number() or not self.take("!", "-", "+"):
            return self.primary()
        function = {"!": "not", "-": "negative", "+": "positive"}[sign.key]
        return Call(function, (self._signed(),), sign.at)

    def primary(self) -> Expression:
        token = self.peek()
        if self.take("("):
            inner = self.expression()
            self.expect(")", "an operator or ')'")
            return inner
        if token.kind == "variable":
            variable = self.variable()
            return (
                Variable(variable[1:]) if variable[1:] in RESERVED else self.group.value(variable)
            )
        if self.take("NOT", "EXISTS"):
            if token.key == "NOT":
                self.expect("EXISTS")
            with self.aggregating(None):
                found = self.group.exists(self.braced(self.group.dependent(sees_all=True)))
            return Call("not", (found,)) if token.key == "NOT" else found
        if self.peek(1).key != "(" or token.key in ("TRUE", "FALSE"):
            return self.term("an expression")
        if token.key in _AGGREGATES:
            return self._aggregate()
        if token.kind == "word":
            name = _SYNONYMS.get(name := self.next().text.lower(), name)
        else:
            name = f"<{self.iri().id}>"
        self.expect("(")
        arguments = self.listed(self.expression, ")")
        if token.key == "IF" and len(arguments) != 3:
            raise self.error("IF takes 3 arguments. Give a condition and two values.", token)
        if name == "iri":
            arguments.append(Literal(self.base, values.STRING))
        return Call(name, tuple(arguments), token.at)

    def _aggregate(self) -> Expression:
        token, separator = self.next(), " "
        self.expect("(")
        distinct = bool(self.take("DISTINCT"))
        if token.key == "COUNT" and self.take("*"):
            named = (variable for variable in self.group.scope if variable.startswith("?"))
            row = Call("row", tuple(map(self.group.value, named)))
            arguments: list[Expression] = [row] if distinct else []
        else:
            with self.aggregating(None):
                arguments = [self.expression()]
        if token.key == "GROUP_CONCAT" and self.take(";"):
            self.expect("SEPARATOR")
            self.expect("=")
            separator = self.string("a string")
        self.expect(")")
        return self.aggregate(token, arguments, distinct, separator)
