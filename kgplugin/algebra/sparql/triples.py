"""SPARQL's triple patterns and property paths."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

from kgplugin.algebra.expressions import Call, Iri, Literal, Variable
from kgplugin.algebra.patterns import Filter, Goal, Is, Link, Repeat, Step, Union
from kgplugin.algebra.sparql.expressions import ExpressionReader
from kgplugin_connectors.values import RDF, RDF_TYPE

Node: TypeAlias = Variable | Iri | Literal  # a variable as written, or a blank node
Path: TypeAlias = Callable[[str, str], list[Goal]]  # the goals between two names
Triple: TypeAlias = tuple[Node, Variable | Iri | Path, Node]

_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class TripleReader(ExpressionReader):
    def triples(self) -> list[Triple]:
        """Those of one subject."""
        found: list[Triple] = []
        subject = self._node(found, "a triple pattern or '}'")
        if not found or self._sees_verb():
            self._properties(subject, found)
        return found

    def _sees_verb(self) -> bool:
        token = self.peek()
        return token.kind in ("variable", "iri", "name") or token.text in ("a", "^", "!", "(")

    def _properties(self, subject: Node, found: list[Triple]) -> None:
        while True:
            is_variable = self.peek().kind == "variable"
            verb = Variable(self.new_variable()) if is_variable else self._alternatives()
            while True:
                inner: list[Triple] = []
                found += [(subject, verb, self._node(inner, "an object")), *inner]
                if not self.take(","):
                    break
            if not self.sees(";"):
                return
            while self.take(";"):
                pass
            if not self._sees_verb():
                return

    def _node(self, found: list[Triple], wanted: str) -> Node:
        token = self.peek()
        if token.kind == "variable":
            return Variable(self.new_variable())
        if token.kind == "blank":
            return Variable(self.next().text)
        if self.take("["):
            blank = self._blank()
            if not self.sees("]"):
                self._properties(blank, found)
            self.expect("]")
            return blank
        if not self.take("("):
            if token.key == self.peek(1).key == "<" or self.text.startswith("<<", token.at):
                raise self.refusal("A triple term")
            return self.term(wanted)
        items = []
        while not self.take(")"):
            items.append(self._node(found, "an item or ')'"))
        cells: list[Node] = [*(self._blank() for _ in items), Iri(RDF + "nil", token.at)]
        for item, (cell, rest) in zip(items, pairwise(cells), strict=True):
            found.append((cell, Iri(RDF + "first", token.at), item))
            found.append((cell, Iri(RDF + "rest", token.at), rest))
        return cells[0]

    def _blank(self) -> Variable:
        return Variable(self.namer.fresh("[]"))

    def add(self, triple: Triple) -> None:
        subject, verb, target = triple
        goals, is_class = self.group.goals, verb == Iri(RDF_TYPE)
        head, tail = self._name(subject), self._name(target, is_class)
        if isinstance(verb, Variable):
            link = Link(head, tail, self.namer.edge(), (Step(None),), self._name(verb))
            goals.append(link)
        else:
            goals += self._path(verb)(head, tail)

    def _name(self, node: Node, is_class: bool = False) -> str:
        if isinstance(node, Variable):
            return self.group.binding(node.name, certain=True)
        name = self.namer.fresh(f"<{node.id}>" if isinstance(node, Iri) else repr(node.text))
        self.group.goals.append(Is(name, node, is_class))
        return name

    def _path(self, verb: Iri | Path) -> Path:
        if not isinstance(verb, Iri):
            return verb
        return lambda a, b: [Link(a, b, self.namer.edge(), (Step(verb.id, at=verb.at),))]

    def _alternatives(self) -> Iri | Path:
        options = [self._sequence()]
        while self.take("|"):
            options.append(self._sequence())

        def either(head: str, tail: str) -> list[Goal]:
            branches = [self._path(option)(head, tail) for option in options]
            links = [b[0] for b in branches if len(b) == 1 and isinstance(b[0], Link)]
            if len(links) < len(branches) or head == tail:
                return [Union(tuple(map(tuple, branches)))]
            steps = (
                Step(step.relation, step.inverse != (link.head != head), step.at)
                for link in links
                for step in link.steps
            )
            return [Link(head, tail, links[0].edge, tuple(steps))]

        return options[0] if len(options) == 1 else either

    def _sequence(self) -> Iri | Path:
        parts = [self._element()]
        while self.take("/"):
            parts.append(self._element())

        def chained(head: str, tail: str) -> list[Goal]:
            stops = pairwise([head, *(self.namer.fresh("[]") for _ in parts[1:]), tail])
            return [g for p, ends in zip(parts, stops, strict=True) for g in self._path(p)(*ends)]

        return parts[0] if len(parts) == 1 else chained

    def _element(self) -> Iri | Path:
        inverse = self.take("^")
        if self.take("("):
            inner = self._alternatives()
            self.expect(")")
        else:
            inner = self._excluded() if self.take("!") else self._predicate()
        if not self.sees_signed_number() and (sign := self.take(*_REPEATS)):
            inner = self._repeated(self._path(inner), *_REPEATS[sign])
        return (lambda head, tail: self._path(inner)(tail, head)) if inverse else inner

    def _predicate(self) -> Iri:
        if self.peek().text == "a":
            return Iri(RDF_TYPE, self.next().at)
        if not self.sees_iri():
            raise self.unexpected("a predicate")
        return self.iri()

    def _repeated(self, path: Path, least: int, most: int | None) -> Path:
        def repeated(head: str, tail: str) -> list[Goal]:
            start, end, edge = self.namer.fresh("[]"), self.namer.fresh("[]"), self.namer.edge()
            body = tuple(path(start, end))
            return [Repeat(head, tail, edge, body, start, end, least, most, trail=False)]

        return repeated

    def _excluded(self) -> Path:
        listed, sides = self.take("("), dict[bool, list[Iri]]()
        while not (listed and self.take(")")):
            inverse = bool(self.take("^"))
            sides.setdefault(inverse, []).append(self._predicate())
            if not listed:
                break
            if not self.sees(")"):
                self.expect("|")

        def any_other(head: str, tail: str) -> list[Goal]:
            branches = []
            for inverse, iris in (sides or {False: []}).items():
                name = self.namer.fresh("[]")
                link = Link(head, tail, self.namer.edge(), (Step(None, inverse),), name)
                tests = (Filter(Call("!=", (Variable(name), iri))) for iri in iris)
                branches.append((link, *tests))
            return [*branches[0]] if len(branches) == 1 else [Union(tuple(branches))]

        return any_other
