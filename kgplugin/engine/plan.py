"""Resolves a pattern's names against the snapshot, into a flat conjunction for the solver."""

from dataclasses import dataclass, field
from itertools import count
from typing import assert_never

import numpy as np

from kgplugin.algebra import nodes
from kgplugin.algebra.nodes import Entity, Literal, Pattern, Term, Variable
from kgplugin.arrays import Ints
from kgplugin.engine.facts import Facts, Pairs
from kgplugin.graph.names import Kind, nearest
from kgplugin_connectors.errors import UnknownNameError
from kgplugin_connectors.values import RDF_TYPE

_NOTHING = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Atom:
    """A link pattern. A constant is a variable of its own, restricted to one term."""

    names: tuple[str, str]
    pairs: Pairs
    slot: int  # its place in a row's evidence
    match: int | None


@dataclass(frozen=True, eq=False)
class Restriction:
    name: str
    terms: Ints  # sorted
    anchors: bool = False  # it names its entities, as a constant or a property does


@dataclass(frozen=True, eq=False)
class Comparison:
    names: tuple[str, str]
    negated: bool


@dataclass
class Conjunction:
    atoms: list[Atom] = field(default_factory=list)
    restrictions: list[Restriction] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    unions: list[list["Conjunction"]] = field(default_factory=list)

    def names(self) -> set[str]:
        found = {name for atom in self.atoms for name in atom.names}
        found |= {name for comparison in self.comparisons for name in comparison.names}
        found |= {restriction.name for restriction in self.restrictions}
        return found.union(*(branch.names() for union in self.unions for branch in union))

    def copy(self) -> "Conjunction":
        return Conjunction(self.atoms[:], self.restrictions[:], self.comparisons[:], self.unions[:])


class Planner:
    """When `strict`, an unknown name is an error. Otherwise it matches nothing, as in a store."""

    def __init__(self, facts: Facts, strict: bool) -> None:
        self._facts, self._terms, self._strict = facts, facts.terms, strict
        self._constants = count()
        self.atoms: list[Atom] = []

    def plan(self, pattern: Pattern) -> Conjunction:
        plan = Conjunction()
        self._add(pattern, plan)
        return plan

    def _add(self, pattern: Pattern, plan: Conjunction) -> None:
        match pattern:
            case nodes.Link():
                plan.atoms.append(self._atom(pattern, plan))
            case nodes.IsEntity(variable, name):
                plan.restrictions.append(Restriction(variable.name, self._members(name)))
            case nodes.HasValue(variable, key, value):
                plan.restrictions.append(Restriction(variable.name, self._having(key, value), True))
            case nodes.Same(left, right, negated):
                self._compare(left, right, negated, plan)
            case nodes.Join(parts):
                for part in parts:
                    self._add(part, plan)
            case nodes.Union(parts):
                plan.unions.append([self.plan(part) for part in parts])
            case _:
                assert_never(pattern)

    def _members(self, name: str | None) -> Ints:
        if name is None:
            return self._facts.everything
        kind = self.code("types", name)
        return _NOTHING if kind is None else self._facts.members(kind)

    def _atom(self, link: nodes.Link, plan: Conjunction) -> Atom:
        pairs, unknown = self._facts.pairs(link.steps, link.match is None)
        if unknown and self._strict:
            also: list[Kind] = ["properties"] if link.match is None else []
            raise self._terms.names.unknown(unknown[0], "relations", *also)
        is_class = link.steps == (nodes.Step(RDF_TYPE),)
        names = self._name(link.head, plan), self._name(link.tail, plan, is_class)
        self.atoms.append(Atom(names, pairs, len(self.atoms), link.match))
        return self.atoms[-1]

    def _name(self, term: Term, plan: Conjunction, is_class: bool = False) -> str:
        if isinstance(term, Variable):
            return term.name
        if isinstance(term, Literal):
            terms = self._terms.literals(term)
        else:
            terms = (
                _NOTHING if (code := self._constant(term, is_class)) is None else np.array([code])
            )
        plan.restrictions.append(Restriction(f"\0constant {next(self._constants)}", terms, True))
        return plan.restrictions[-1].name

    def _constant(self, term: Entity, is_class: bool = False) -> int | None:
        code = self._terms.constant(term, is_class)
        if code is None and self._strict:
            raise self._terms.names.unknown(term.id, "types" if is_class else "entities")
        return code

    def _compare(
        self, left: Variable | Entity, right: Variable | Entity, negated: bool, plan: Conjunction
    ) -> None:
        unknown = [t for t in (left, right) if isinstance(t, Entity) and self._constant(t) is None]
        if not unknown or (left == right) == negated:
            names = self._name(left, plan), self._name(right, plan)
            plan.comparisons.append(Comparison(names, negated))

    def _having(self, key: str, value: nodes.Value) -> Ints:
        """`id` is the entity's id, unless a property of that name holds the value."""
        terms = self._terms
        code = (
            terms.names.lookup("properties", key) if key == "id" else self.code("properties", key)
        )
        found = _NOTHING if code is None else terms.having(code, value)
        if len(found) or not isinstance(value, str):
            return found
        if key == "id":
            entity = (
                terms.graph.entities.find(value)
                if code is not None
                else self.code("entities", value)
            )
            if entity is not None:
                return np.array([entity])
        if self._strict and code is not None:
            held = terms.graph.tables["literals"]["value"][terms.graph.rows_of("literals", code)]
            remedy = "That value is stored, but not as text; if it is a number, drop the quotes."
            if value not in (texts := terms.graph.texts.spell(held)):
                remedy = nearest(value, texts, "If it is new, sync again.")
            raise UnknownNameError(f"No entity has the {key} {value!r}. {remedy}")
        return found

    def code(self, kind: Kind, name: str) -> int | None:
        names = self._terms.names
        return names.require(kind, name) if self._strict else names.lookup(kind, name)
