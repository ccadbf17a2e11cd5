"""Cypher's patterns, and the conditions of WHERE."""

from dataclasses import dataclass, field
from itertools import pairwise

from kgplugin.algebra.cypher.expressions import ExpressionReader, text
from kgplugin.algebra.cypher.terms import Binding, unquoted
from kgplugin.algebra.expressions import (
    RESERVED,
    Call,
    Expression,
    Iri,
    Literal,
    Names,
    Variable,
    mentioned,
    operands,
)
from kgplugin.algebra.patterns import (
    Bind,
    Filter,
    Goal,
    Goals,
    HasValue,
    IsNode,
    Link,
    Repeat,
    Step,
    Union,
)
from kgplugin.algebra.reader import Token

MOST_PREDICTED_HOPS = 3  # of a variable length; longer paths are stored ones


@dataclass
class _Hop:
    """A relationship. Each of its `chains` names the edges of one length that is predicted."""

    steps: tuple[Step, ...]
    edge: str
    lengths: tuple[int, int | None] | None = None
    chains: list[list[str]] = field(default_factory=list)
    ends: tuple[str, str] = ("", "")

    def rivals(self, other: "_Hop") -> bool:
        ours, theirs = ({step.relation for step in hop.steps} for hop in (self, other))
        return other is not self and bool(ours & theirs or None in ours | theirs)

    @property
    def edges(self) -> list[str]:
        return [self.edge, *(edge for chain in self.chains for edge in chain)]


class PatternReader(ExpressionReader):
    def patterns(self, only_one: bool = False) -> None:
        """Those of one MATCH, which never use an edge twice."""
        hops = self._path()
        while not only_one and self.take(","):
            hops += self._path()
        for hop in hops:
            apart = frozenset(edge for other in hops if hop.rivals(other) for edge in other.edges)
            self.goals.append(self._span(hop, apart))

    def where(self) -> None:
        if self.take("WHERE"):
            self._require(self.expression())

    def _require(self, condition: Expression) -> None:
        self.goals += map(self._condition, operands(condition, "and"))

    def _condition(self, condition: Expression) -> Goal:
        """Labels and values of nodes become goals that can also find them."""
        match condition:
            case Call("labelled", (Variable(name) as node, Literal(label)), at):
                if self.holding(node) == "node":
                    return IsNode(name, Iri(label, at))
            case Call("=", (left, right)):
                for one, value in ((left, right), (right, left)):
                    match one:
                        case Call("property", (Variable(name) as node, Literal(key)), at):
                            apart = mentioned([value]).isdisjoint([name, *RESERVED])
                            if apart and self.holding(node) == "node":
                                return HasValue(name, value, Iri(key, at))
        return Filter(condition)

    def _path(self) -> list[_Hop]:
        named = self.next() if self.sees_name() and self.peek(1).key == "=" else None
        if named:
            self.next()
        if self.sees("SHORTESTPATH", "ALLSHORTESTPATHS", "SHORTEST", "ANY", "ALL"):
            raise self.refusal("A shortest path", "Give the relationship a length, as in *1..3.")
        stops, hops = [self._node()], []
        while self.sees("-") or (self.sees("<") and self.peek(1).key == "-"):
            hops.append(hop := self._relationship(named is not None))
            stops.append(self._node())
            hop.ends = stops[-2], stops[-1]
        if not hops:
            self.goals.append(IsNode(stops[0]))
        if named:
            name, parts = self.namer.fresh(named.text), [stops[0], *(hop.edge for hop in hops)]
            self.declare(named, Binding(name, "value"))
            self.goals.append(Bind(name, Call("path", tuple(map(Variable, parts)))))
        return hops

    def _node(self) -> str:
        self.expect("(", "a node, as in (n:Label)")
        if self.sees("("):
            raise self.refusal("A quantified path", "Give a relationship a length, as in *1..3.")
        token = self.next() if self.sees_name() and not self.sees("WHERE") else None
        variable = unquoted(token.text) if token else ""
        known = self.scope.get(variable)
        if known and known.holds == "relationship":
            raise self.error(f"{variable!r} is a relationship. Give the node another name.", token)
        name = known.name if known and known.holds == "node" else self.namer.fresh(f"({variable})")
        if known and known.holds != "node":  # it must come from where it was bound, null or not
            self.goals.append(Bind(name, Variable(known.name)))
        key = self.unreserved(variable, token) if token else name
        self.scope[key] = Binding(name, "node")
        if self.sees(":"):
            self._require(self.labelled(Variable(name)))
        self._described(Variable(name))
        if not token:
            del self.scope[key]
        self.expect(")")
        return name

    def _described(self, holder: Variable) -> None:
        def entry() -> None:
            key = self.schema_name("a property")
            self.expect(":")
            held = Call("property", (holder, text(key.id)), key.at)
            self._require(Call("=", (held, self.expression()), key.at))

        if self.peek().kind == "parameter":
            raise self.refusal("A parameter as a whole map", "List the keys, as in {id: $id}.")
        if self.take("{"):
            self.listed(entry, "}")
        self.where()

    def _relationship(self, in_path: bool) -> _Hop:
        left, edge = self.take("<"), self.namer.edge()
        self.expect("-")
        token, types, lengths = None, list[Iri](), None
        if self.take("["):
            token = self.next() if self.sees_name() and not self.sees("WHERE") else None
            while self.take("|" if types else ":"):
                self.take(":")
                if self.sees("!", "%", "("):
                    raise self.refusal("This type expression", "List types, as in [:A|B].")
                types.append(self.schema_name("a relationship type"))
            lengths = self._lengths() if self.take("*") else None
            if token:
                self._name_edge(token, edge, lengths is not None)
            if lengths and self.sees("{", "WHERE"):
                remedy = "Name the relationships, and test them with all() in WHERE."
                raise self.refusal("A condition inside a variable length", remedy)
            self._described(Variable(edge))
            self.expect("]")
        self.expect("-")
        right = self.take(">")
        if self.sees("{", "+", "*"):
            raise self.refusal("A quantified relationship", "Give it a length, as in [:R*1..3].")
        directions = (False, True) if bool(left) == bool(right) else (bool(left),)
        kinds: list[tuple[str | None, int]] = [(kind.id, kind.at) for kind in dict.fromkeys(types)]
        steps = tuple(
            Step(kind, inverse, at) for kind, at in kinds or [(None, 0)] for inverse in directions
        )
        hop = _Hop(steps, edge, lengths)
        if lengths and lengths[1] is not None and types and not (token or in_path):
            sizes = range(max(1, lengths[0]), min(lengths[1], MOST_PREDICTED_HOPS) + 1)
            hop.chains = [[self.namer.edge() for _ in range(size)] for size in sizes]
        return hop

    def _name_edge(self, token: Token, edge: str, is_list: bool) -> None:
        known = self.scope.get(unquoted(token.text))
        if is_list:
            self.declare(token, Binding(name := self.namer.fresh(token.text), "value"))
            self.goals.append(Bind(name, Call("edges", (Variable(edge),))))
        elif known and known.holds in ("relationship", "value"):
            self.goals.append(Bind(edge, Variable(known.name)))
        else:
            self.declare(token, Binding(edge, "relationship"))

    def _lengths(self) -> tuple[int, int | None]:
        def count() -> int | None:
            is_count = self.peek().text.isdecimal() and len(self.peek().text) < 10
            return int(self.next().text) if is_count else None

        least = count()
        most = count() if self.take("..") else least
        return 1 if least is None else least, most

    def _span(self, hop: _Hop, apart: Names) -> Goal:
        head, tail = hop.ends
        if hop.lengths is None:
            return Link(head, tail, hop.edge, hop.steps, apart=apart)

        def stored(least: int, most: int | None) -> Repeat:
            start, end = self.namer.fresh("()"), self.namer.fresh("()")
            body = (Link(start, end, self.namer.edge(), hop.steps),)
            return Repeat(head, tail, hop.edge, body, start, end, least, most, True, apart=apart)

        def chain(edges: list[str]) -> Goals:
            stops = pairwise([head, *(self.namer.fresh("()") for _ in edges[1:]), tail])
            return tuple(
                Link(*ends, edge, hop.steps, apart=apart.union(edges) - {edge})
                for ends, edge in zip(stops, edges, strict=True)
            )

        least, most = hop.lengths
        if not hop.chains:
            return stored(least, most)
        branches = [*map(chain, hop.chains), *[(stored(0, 0),)] * (least == 0)]
        if most and most > MOST_PREDICTED_HOPS:
            branches.append((stored(MOST_PREDICTED_HOPS + 1, most),))
        return Union(tuple(branches))
