"""SPARQL's group patterns."""

from collections.abc import Iterator
from contextlib import contextmanager

from kgplugin.algebra.expressions import Iri, Literal
from kgplugin.algebra.patterns import Bind, Data
from kgplugin.algebra.sparql.options import OptionReader
from kgplugin.algebra.sparql.scopes import Group
from kgplugin_connectors.values import NAMESPACE

_KEYWORDS = ("{", "FILTER", "OPTIONAL", "MINUS", "BIND", "VALUES")


class GroupReader(OptionReader):
    def subquery(self) -> None:
        raise NotImplementedError

    @contextmanager
    def within(self, group: Group) -> Iterator[Group]:
        outer, self.group = self.group, group
        yield group
        self.group = outer

    def braced(self, group: Group, left: Group | None = None) -> Group:
        """Reads a group. Its filters also see `left`, the group that it is optional to."""
        with self.within(group):
            self.expect("{")
            if self.sees("SELECT"):
                self.subquery()
                self.expect("}")
            else:
                while not self.take("}"):
                    self._part()
            if left:
                group.meet(left)
            for position in group.filters:
                with self.back_at(position):
                    group.goals += self.filters(self.primary())
        return group

    def unwrapped(self, group: Group) -> None:
        """Reads a query's pattern. Virtuoso puts all of a SERVICE's inside GRAPH <its FROM>."""
        end = self.closers.get(self.position)
        wraps = self.federated and self.peek(1).key == "GRAPH" and self.peek(2).kind != "variable"
        inner_end = self.closers.get(self.position + 3, 0) if wraps else 0
        if not inner_end or inner_end + 1 + (self.tokens[inner_end + 1].key == ".") != end:
            self.braced(group)
            return
        self.position += 2
        if self.iri().id.startswith(NAMESPACE):
            raise self.error("written links are not in the snapshot. Ask the store.", self.peek(-1))
        self.braced(group)
        self.position = end + 1

    def _part(self) -> None:
        group = self.group
        if not self.sees(*_KEYWORDS):
            for triple in self.triples():
                self.add(triple)
            if not self.sees(".", "}", *_KEYWORDS):
                raise self.unexpected("'.' or '}'")
        elif self.take("FILTER"):
            group.filters.append(self.position)
            self._skip_constraint()
        elif self.take("OPTIONAL"):
            group.add_optional(self.braced(group.dependent(), group))
        elif self.take("MINUS"):
            group.subtract(self.braced(group.dependent()))
        elif self.take("BIND"):
            self._bind()
        elif self.take("VALUES"):
            self.data()
        else:
            branches = [self.braced(group.nested())]
            while self.take("UNION"):
                branches.append(self.braced(group.nested()))
            if len(branches) == 1:
                group.join(branches[0])
            else:
                group.unite(branches)
        self.take(".")

    def _skip_constraint(self) -> None:
        negated = self.take("NOT")
        if negated and not self.sees("EXISTS"):
            raise self.unexpected("EXISTS")
        opener = "{" if self.take("EXISTS") else "("
        if opener == "(" and self.peek().kind in ("word", "iri", "name"):
            self.next()
        if not self.sees(opener):
            raise self.unexpected(f"'{opener}'")
        self.skip()

    def _bind(self) -> None:
        self.expect("(")
        value, group = self.expression(), self.group
        self.expect("AS")
        token, variable = self.peek(), self.new_variable()
        if variable in group.scope.keys() - group.given.keys():
            raise self.error(f"{variable} is bound already. Choose another name.", token)
        self.expect(")")
        group.goals.append(Bind(group.binding(variable, certain=False), value))

    def data(self) -> None:
        def cell() -> Iri | Literal | None:
            return None if self.take("UNDEF") else self.term("a value or UNDEF")

        variables, listed = list[str](), self.take("(")
        while not (self.take(")") if listed else variables):
            if (variable := self.new_variable()) in variables:
                raise self.error(f"{variable} is listed twice. Keep one.", self.peek(-1))
            variables.append(variable)
        self.expect("{")
        rows = []
        while not self.take("}"):
            if listed:
                self.expect("(", "'(' or '}'")
            rows.append(tuple(cell() for _ in variables))
            if listed:
                self.expect(")", f"')' after {len(variables)} values")
        names = [
            self.group.binding(variable, all(row[place] for row in rows))
            for place, variable in enumerate(variables)
        ]
        self.group.goals.append(Data(tuple(names), tuple(rows)))
