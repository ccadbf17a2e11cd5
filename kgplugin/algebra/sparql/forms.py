"""SPARQL's SELECT, ASK and CONSTRUCT, with their modifiers."""

from dataclasses import replace

from kgplugin.algebra.expressions import (
    NOTHING,
    RESERVED,
    Call,
    Expression,
    Iri,
    Literal,
    Variable,
    ungrouped,
)
from kgplugin.algebra.patterns import (
    Aggregate,
    Bind,
    Filter,
    Ordering,
    Query,
    Select,
    Union,
    label_of,
)
from kgplugin.algebra.reader import Token, parted
from kgplugin.algebra.sparql.groups import GroupReader
from kgplugin.algebra.sparql.scopes import Binding, Group, Scope
from kgplugin.algebra.sparql.triples import Node, Triple
from kgplugin_connectors import values

_MODIFIERS = ("HAVING", "ORDER", "LIMIT", "OFFSET", "VALUES")
_STATEMENT = ("subject", "predicate", "object")


class SparqlReader(GroupReader):
    def query(self) -> Query:
        self.prologue()
        if self.sees("SELECT"):
            select, scope, shown = self._select(self.group)
            headings = {variable[1:]: binding.name for variable, binding in scope.items()}
            query = Query(self.text, self.language, select, headings, shown=shown)
        elif self.take("ASK"):
            select = Select((self._solutions(self.group, None, True)[0],), distinct=True)
            query = Query(self.text, self.language, select, {}, "ask")
        else:
            self.expect("CONSTRUCT", "SELECT, ASK or CONSTRUCT")
            query = self._construct()
        if self.peek().kind != "end":
            raise self.unexpected("the end")
        return self.with_options(query)

    def subquery(self) -> None:
        select, scope, _ = self._select(self.group)
        self.group.goals.append(select)
        for variable, binding in scope.items():
            self.group.merge(variable, binding)

    def _select(self, outer: Group) -> tuple[Select, Scope, tuple[str, ...]]:
        """Also the names that it lists, with the reserved ones."""
        self.expect("SELECT")
        distinct, start = self.take("DISTINCT", "REDUCED") == "DISTINCT", self.position
        if self.take("*"):
            select, scope = self._solutions(Group(self.namer, outer.shared), None, distinct)
            return select, scope, tuple(variable[1:] for variable in scope)
        shared, listed = {}, []
        if self.peek().kind != "variable" and not self.sees("("):
            raise self.unexpected("a variable, an (expression AS ?name) or *")
        while self.peek().kind == "variable" or self.sees("("):
            if self.sees("("):
                self.skip()
                listed.append(self.peek(-2).text[1:])
            else:
                variable = self.variable()
                shared[variable] = outer.name(variable)
                listed.append(variable[1:])
        solutions = self._solutions(Group(self.namer, shared), start, distinct)
        return *solutions, tuple(dict.fromkeys(listed))

    def _solutions(self, group: Group, items: int | None, distinct: bool) -> tuple[Select, Scope]:
        """Reads from WHERE to the end. The projection is at `items`, or is every variable."""
        self.take("WHERE")
        self.unwrapped(group)
        aggregates: list[Aggregate] = []
        with self.within(group):
            groups = self._groups()
            with self.aggregating(aggregates):
                having = self._conditions() if self.take("HAVING") else []
                trailing = self._trailing_values(groups is not None or bool(aggregates))
                columns, scope, places = self._projection(items)
                order = self._order()
            offset, limit = self._slice()
            self.position = trailing or self.position
        if aggregates and groups is None:
            groups = ()
        if groups is not None:
            known = {*RESERVED, *(aggregate.name for aggregate in aggregates)}
            for name, value in columns.items():
                for loose in ungrouped(value, groups) - known:
                    cause = (
                        f"{label_of(loose)} is not grouped. Add it to GROUP BY, or aggregate it."
                    )
                    raise self.error(cause, places[name])
                known.add(name)
        select = Select(
            *parted(group.goals),
            groups,
            tuple(aggregates),
            columns,
            tuple(having),
            order,
            distinct,
            offset,
            limit,
        )
        return select, scope

    def _trailing_values(self, grouped: bool) -> int | None:
        """Joins a VALUES that follows the modifiers, and says where it ends."""
        with self.back_at(self.position):
            while not self.sees("VALUES", "}") and self.peek().kind != "end":
                self.skip()
            if not self.sees("VALUES"):
                return None
            if grouped:
                raise self.refusal("VALUES after grouping", "Move it inside the braces.")
            self.next()
            self.data()
            return self.position

    def _sees_condition(self) -> bool:
        starts = self.sees("(", "NOT", "EXISTS") or self.peek().kind == "variable"
        return starts or (self.peek(1).key == "(" and not self.sees("}", *_MODIFIERS))

    def _conditions(self) -> list[Expression]:
        conditions = [self.primary()]
        while self._sees_condition():
            conditions.append(self.primary())
        return conditions

    def _groups(self) -> tuple[Expression, ...] | None:
        if not self.take("GROUP"):
            return None
        self.expect("BY")
        keys: list[Expression] = []
        while not keys or self._sees_condition():
            if not self.take("("):
                keys.append(self.primary())
                continue
            keys.append(self.expression())
            if self.take("AS"):
                name = self.group.binding(self._alias(), certain=False)
                self.group.goals.append(Bind(name, keys.pop()))
                keys.append(Variable(name))
            self.expect(")")
        return tuple(keys)

    def _alias(self) -> str:
        token, variable = self.peek(), self.new_variable()
        if variable in self.group.scope:
            raise self.error(f"{variable} is bound already. Choose another name.", token)
        return variable

    def _projection(
        self, items: int | None
    ) -> tuple[dict[str, Expression], Scope, dict[str, Token]]:
        group, columns, places = self.group, dict[str, Expression](), dict[str, Token]()
        scope: Scope = {}

        def project(variable: str, value: Expression, token: Token) -> None:
            binding = group.scope.get(variable)
            if binding is None or binding.name in RESERVED:
                binding = Binding(self.namer.fresh(variable), False)
            scope[variable], columns[binding.name], places[binding.name] = binding, value, token

        if items is None:
            for variable in filter(self.is_visible, group.scope):
                project(variable, group.value(variable), self.peek())
            return columns, scope, places
        with self.back_at(items):
            while (token := self.peek()).kind == "variable" or self.sees("("):
                if self.take("("):
                    value = self.expression()
                    self.expect("AS")
                    variable = self._alias()
                    self.expect(")")
                    group.binding(variable, certain=False)
                else:
                    value = group.value(variable := self.variable())
                    if variable[1:] in RESERVED or variable in scope:
                        continue
                project(variable, value, token)
        return columns, scope, places

    def _order(self) -> tuple[Ordering, ...]:
        orderings: list[Ordering] = []
        if self.take("ORDER"):
            self.expect("BY")
            while not orderings or self._sees_condition():
                descending = self.take("ASC", "DESC") == "DESC"
                orderings.append(Ordering(self.primary(), descending))
        return tuple(orderings)

    def _slice(self) -> tuple[Literal | None, Literal | None]:
        counts: dict[str, Literal] = {}
        while word := self.take(*{"LIMIT", "OFFSET"} - counts.keys()):
            if self.peek().kind != "integer":
                raise self.unexpected("a count from 0")
            counts[word] = Literal(self.next().text, values.INTEGER)
        return counts.get("OFFSET"), counts.get("LIMIT")

    def _construct(self) -> Query:
        with self.back_at(self.position):
            short = self.take("WHERE")
            template, after = self._template(), self.position
        self.position = self.position if short else after
        solutions, scope = self._solutions(self.group, None, False)
        made: dict[str, Expression] = {}  # a blank node is new for each solution
        names = {variable: binding.name for variable, binding in scope.items()}

        def value(node: Node) -> Expression:
            if not isinstance(node, Variable):
                return node
            if node.name not in names:
                names[node.name] = name = self.namer.fresh(node.name)
                made[name] = NOTHING if node.name[0] == "?" else Call("bnode")
            return Variable(names[node.name])

        columns = {self.namer.fresh(heading): heading for heading in _STATEMENT}
        branches = []
        for subject, verb, target in template:
            assert isinstance(verb, Variable | Iri)
            branches.append(tuple(map(Bind, columns, map(value, (subject, verb, target)))))
        solutions = replace(solutions, columns={**solutions.columns, **made})
        parts = tuple(map(Variable, columns))
        select = Select(
            (solutions, Union(tuple(branches)), Filter(Call("statement", parts))),
            columns={part.name: part for part in parts},
            distinct=True,
        )
        headings = {heading: name for name, heading in columns.items()}
        return Query(self.text, self.language, select, headings, "construct")

    def _template(self) -> list[Triple]:
        self.expect("{")
        template: list[Triple] = []
        while not self.take("}"):
            token, triples = self.peek(), self.triples()
            if any(callable(verb) for _, verb, _ in triples):
                raise self.error("a template cannot hold a path. Name one predicate.", token)
            template += triples
            if not self.sees("}"):
                self.expect(".", "'.' or '}'")
        return template
