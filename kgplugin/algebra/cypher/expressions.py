"""Cypher's expressions."""

from collections.abc import Callable

from kgplugin.algebra.cypher.terms import Binding, TermReader, unquoted
from kgplugin.algebra.expressions import (
    NOTHING,
    Call,
    Collect,
    Exists,
    Expression,
    Iri,
    Literal,
    Parameter,
    Variable,
    mentioned,
)
from kgplugin.algebra.patterns import Unwind, names_of
from kgplugin.algebra.reader import Token
from kgplugin_connectors import values

_AGGREGATES = ("COUNT", "SUM", "AVG", "MIN", "MAX", "COLLECT", "STDEV", "STDEVP")
_QUANTIFIERS = ("ALL", "ANY", "NONE", "SINGLE")
_COMPARISONS = {"=": "=", "<>": "!=", "!=": "!=", "<": "<", ">": ">", "<=": "<=", ">=": ">="}
TRUE = Literal("true", values.BOOLEAN)


def text(value: str) -> Literal:
    return Literal(value, values.STRING)


class ExpressionReader(TermReader):
    def patterns(self, only_one: bool = False) -> None:
        raise NotImplementedError

    def reading_clauses(self) -> None:
        raise NotImplementedError

    def where(self) -> None:
        raise NotImplementedError

    def expression(self) -> Expression:
        def conjunction() -> Expression:
            return self.logical("AND", "and", self._negation)

        return self.logical("OR", "or", lambda: self.chain(("XOR",), conjunction))

    def _negation(self) -> Expression:
        at = self.peek().at
        return Call("not", (self._negation(),), at) if self.take("NOT") else self._comparison()

    def _comparison(self) -> Expression:
        left, tests = self._predicate(), []
        while self.sees(*_COMPARISONS):
            sign, right = self.next(), self._predicate()
            tests.append(Call(_COMPARISONS[sign.key], (left, right), sign.at))
            left = right
        return Call("and", tuple(tests)) if len(tests) > 1 else tests[0] if tests else left

    def _predicate(self) -> Expression:
        left, sign = self._sum(), self.peek()
        if self.take("IS"):
            bound, negated = Call("bound", (left,)), self.take("NOT")
            if self.sees(":", "TYPED"):
                raise self.refusal("A type predicate")
            self.expect("NULL")
            return bound if negated else Call("not", (bound,))
        if self.take("STARTS", "ENDS"):
            self.expect("WITH")
        elif not self.take("IN", "CONTAINS", "=~"):
            return left
        return Call(sign.key.lower(), (left, self._sum()), sign.at)

    def _sum(self) -> Expression:
        def product() -> Expression:
            return self.chain(("*", "/", "%"), lambda: self.chain(("^",), self._signed))

        return self.chain(("+", "-"), product)

    def _signed(self) -> Expression:
        sign = self.peek()
        if not self.take("-", "+"):
            return self._postfixed()
        return Call("negative" if sign.key == "-" else "positive", (self._signed(),), sign.at)

    def _postfixed(self) -> Expression:
        value = self._atom()
        while sign := self.take(".", "["):
            at = self.peek().at
            if sign == ".":
                value = self.property(value, self.schema_name("a property"))
                continue
            start = Literal("0", values.INTEGER) if self.sees("..") else self.expression()
            if self.take(".."):
                stop = () if self.sees("]") else (self.expression(),)
                value = Call("slice", (value, start, *stop), at)
            else:
                value = Call("item", (value, start), at)
            self.expect("]")
        return self.labelled(value) if self.sees(":") else value

    def property(self, holder: Expression, key: Iri) -> Expression:
        """Only the keys of nodes and relationships can be checked against the graph."""
        function = "item" if self.holding(holder) == "value" else "property"
        return Call(function, (holder, text(key.id)), key.at)

    def labelled(self, node: Expression) -> Expression:
        """The condition that a label expression states."""

        def factor() -> Expression:
            if self.take("!"):
                return Call("not", (factor(),))
            if self.take("("):
                inner = either()
                self.expect(")")
                return inner
            label = self.schema_name("a label")
            return Call("labelled", (node, text(label.id)), label.at)

        def either() -> Expression:
            parts = [self.logical("&", "and", factor)]
            # In a comprehension, a bar before a variable starts the value.
            while self.sees("|") and unquoted(self.peek(1).text) not in self.scope:
                self.next()
                parts.append(self.logical("&", "and", factor))
            return parts[0] if len(parts) == 1 else Call("or", tuple(parts))

        self.expect(":")
        return self.logical(":", "and", either)

    def _atom(self) -> Expression:
        token, following = self.peek(), self.peek(1).key
        if token.kind in ("integer", "double", "string", "parameter"):
            return self._constant(self.next())
        if self._sees_pattern(0):
            return self._exists(lambda: self.patterns(only_one=True))
        if self.take("("):
            inner = self.expression()
            self.expect(")", "an operator or ')'")
            return inner
        if self.take("["):
            return self._list()
        if self.sees("{"):
            return self._map(None)
        if word := self.take("TRUE", "FALSE", "NULL"):
            return NOTHING if word == "NULL" else Literal(word.lower(), values.BOOLEAN)
        if self.take("CASE"):
            return self._case(token)
        if following == "{" and self.take("EXISTS", "COUNT"):
            found = self._exists(self._subquery)
            counted = Call("size", (Collect(found.goals, found.inputs, TRUE),))
            return found if token.key == "EXISTS" else counted
        if following == "{" and self.sees("COLLECT"):
            raise self.refusal("A COLLECT subquery", "Use a pattern comprehension.")
        name = self.name("an expression")
        while self.sees(".") and self.sees_name(1) and name not in self.scope:
            self.next()
            name += "." + self.name()
        if self.take("("):
            return self._call(token, name.lower())
        return self._map(self.lookup(token)) if self.sees("{") else self.lookup(token)

    def _constant(self, token: Token) -> Expression:
        if token.kind == "parameter":
            return Parameter(unquoted(token.text[1:]), token.at)
        if token.kind == "string":
            return text(self.unescape(token, token.text[1:-1], keep_unknown=True))
        if token.kind == "double":
            return Literal(token.text, values.DOUBLE)
        if len(token.text) > 1 and token.text[0] == "0" and token.text[1] != "x":
            raise self.error("a number cannot start with 0. Remove it, or add quotes.", token)
        if len(token.text) > 19 or int(token.text, 0) >= 2**63:
            raise self.error("this integer is too large. Write it as a float.", token)
        return Literal(str(int(token.text, 0)), values.INTEGER)

    def _sees_pattern(self, ahead: int) -> bool:
        """Whether a node and a relationship follow, rather than a value in brackets."""
        end = self.closers.get(self.position + ahead)
        if end is None or self.peek(ahead).key != "(":
            return False
        keys = [token.key for token in self.tokens[end + 1 : end + 5]]
        keys = keys[keys[0] == "<" :]
        return keys[:2] == ["-", "["] or keys[:3] in (["-", "-", "("], ["-", "-", ">"])

    def _exists(self, read: Callable[[], None]) -> Exists:
        with self.nested() as outer:
            read()
            return Exists(tuple(self.goals), names_of(self.goals) & outer)

    def _subquery(self) -> None:
        self.expect("{")
        if self.sees("MATCH", "OPTIONAL", "UNWIND"):
            self.reading_clauses()
        else:
            self.patterns()
            self.where()
        if self.take("RETURN") and not self.take("*"):
            self.listed(self._returned)
        if self.sees("WITH", "UNION", "ORDER", "SKIP", "LIMIT"):
            raise self.refusal(f"{self.peek().key} in a subquery")
        self.expect("}")

    def _returned(self) -> None:
        if self.sees("DISTINCT"):
            raise self.refusal("DISTINCT in a subquery")
        self.expression()
        if self.take("AS"):
            self.name()

    def _list(self) -> Expression:
        if self.sees_name() and self.peek(1).key == "IN" and self.peek().text not in self.scope:
            return self._comprehension("]", None)
        if not self._sees_pattern(2 * (self.peek(1).key == "=")):
            return Call("list", tuple(self.listed(self.expression, "]")))
        with self.nested() as outer:
            self.patterns(only_one=True)
            self.where()
            self.expect("|")
            goals, value = tuple(self.goals), self.expression()
        self.expect("]")
        return Collect(goals, (names_of(goals) | mentioned([value])) & outer, value)

    def _comprehension(self, closer: str, quantifier: Token | None) -> Expression:
        token, variable = self.peek(), self.name()
        self.expect("IN")
        items, name = self.expression(), self.namer.fresh(variable)
        with self.nested():
            self.scope.pop(variable, None)
            self.declare(token, Binding(name, "value"))
            self.goals.append(Unwind(name, Call("items", (items,), token.at)))
            if quantifier:
                self.expect("WHERE")
                value = self.expression()
            else:
                self.where()
                value = self.expression() if self.take("|") else Variable(name)
            goals = tuple(self.goals)
        self.expect(closer)
        found: Expression = Collect(goals, (names_of(goals) | mentioned([value])) - {name}, value)
        if quantifier:
            found = Call(quantifier.text.lower(), (found,), quantifier.at)
        return Call("case", (Call("bound", (items,)), found, NOTHING))

    def _map(self, holder: Variable | None) -> Expression:
        """A map, or a projection of a variable's properties."""

        def entry() -> tuple[Expression, Expression]:
            if holder and self.take("."):
                if self.sees("*"):
                    raise self.refusal("The projection .*", "Use properties(), or list the keys.")
                key = self.schema_name("a property")
                return text(key.id), self.property(holder, key)
            token, name = self.peek(), self.name("a key")
            if holder and not self.sees(":"):
                return text(name), self.lookup(token)
            self.expect(":")
            return text(name), self.expression()

        self.expect("{")
        built = Call("map", tuple(part for pair in self.listed(entry, "}") for part in pair))
        return Call("case", (Call("bound", (holder,)), built, NOTHING)) if holder else built

    def _case(self, token: Token) -> Expression:
        subject, parts = None if self.sees("WHEN") else self.expression(), list[Expression]()
        while not parts or self.sees("WHEN"):
            self.expect("WHEN")
            test = self.expression()
            self.expect("THEN")
            parts += [Call("=", (subject, test)) if subject else test, self.expression()]
        parts.append(self.expression() if self.take("ELSE") else NOTHING)
        self.expect("END", "WHEN, ELSE or END")
        return Call("case", tuple(parts), token.at)

    def _call(self, token: Token, name: str) -> Expression:
        if name.upper() in _QUANTIFIERS:
            return self._comprehension(")", token)
        if name in ("reduce", "shortestpath", "allshortestpaths"):
            raise self.refusal(f"The function {token.text}()", token=token)
        if name.upper() in _AGGREGATES:
            distinct = bool(self.take("DISTINCT"))
            with self.aggregating(None):
                arguments = [] if name == "count" and self.take("*") else [self.expression()]
            self.expect(")")
            return self.aggregate(token, arguments, distinct)
        arguments = self.listed(self.expression, ")")
        if name == "size" and any(isinstance(argument, Exists) for argument in arguments):
            raise self.refusal("size() of a pattern", "Use COUNT { pattern }.", token=token)
        if name == "exists" and len(arguments) == 1:
            is_pattern = isinstance(arguments[0], Exists)
            return arguments[0] if is_pattern else Call("bound", tuple(arguments))
        return Call(name, tuple(arguments), token.at)
