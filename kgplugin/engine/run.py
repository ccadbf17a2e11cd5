"""One run of a query: its constants and parameters as terms, its limits, and its log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kgplugin.algebra.expressions import Iri, Literal, Parameter
from kgplugin.algebra.patterns import Goal, Is, IsNode, Link, Query
from kgplugin.algebra.reader import located
from kgplugin.arrays import Ints, distinct
from kgplugin.engine.facts import Facts, Pairs
from kgplugin.engine.limits import Limits
from kgplugin.engine.values import cypher_functions, sparql_functions
from kgplugin.engine.values.lexicon import Lexicon
from kgplugin_connectors.errors import QueryError

_FUNCTIONS = {"SPARQL": sparql_functions.FUNCTIONS, "Cypher": cypher_functions.FUNCTIONS}
_NO_TERMS = np.empty(0, np.int64)


@dataclass
class Effort:
    rows: int = 0
    questions: int = 0


@dataclass
class Run:
    facts: Facts
    query: Query
    parameters: Mapping[str, Any]
    limits: Limits
    log: dict[tuple[str, Goal | str], Effort] = field(default_factory=dict)  # by stage and step

    def __post_init__(self) -> None:
        self.terms, self.lexicon = self.facts.terms, Lexicon(self.facts.terms)
        self.language, self.is_rdf = self.query.language, self.query.language == "SPARQL"
        self.functions = _FUNCTIONS[self.language]
        self._constants: dict[Iri | Literal | Parameter, int] = {}
        self._among: dict[Goal, Ints] = {}

    def error(self, at: int, cause: str) -> QueryError:
        return QueryError(located(self.query.text, at, cause))

    def note(self, stage: str, step: Goal | str, rows: int, questions: int = 0) -> None:
        self.limits.check_time()
        effort = self.log.setdefault((stage, step), Effort())
        effort.rows += rows
        effort.questions += questions

    def constant(self, constant: Iri | Literal | Parameter) -> int:
        if constant not in self._constants:
            if isinstance(constant, Parameter):
                terms = self.lexicon.of_python([self.parameters[constant.name]])
            else:
                terms = self.lexicon.constants([constant])
            self._constants[constant] = int(terms[0])
        return self._constants[constant]

    @cached_property
    def constant_names(self) -> set[str]:
        return {part.name for part in self.query.parts if isinstance(part, Is)}

    def pairs(self, link: Link) -> Pairs:
        return self.facts.pairs(link.steps, self.is_rdf)

    def among(self, goal: Is | IsNode) -> Ints:
        """The terms that it allows, sorted."""
        if goal not in self._among:
            self._among[goal] = (
                self._members(goal) if isinstance(goal, IsNode) else self._same(goal)
            )
        return self._among[goal]

    def _members(self, goal: IsNode) -> Ints:
        if goal.type is None:
            return self.facts.entities
        code = self.terms.names.lookup("types", goal.type.id)
        return _NO_TERMS if code is None else self.facts.members(code)

    def _same(self, goal: Is) -> Ints:
        constant = goal.constant
        if isinstance(constant, Literal):
            stored = distinct(self.terms.same(self.lexicon.literals([constant]))[1])
            return stored if len(stored) else np.array([self.constant(constant)])
        term = self.terms.named(constant.id, goal.is_class)
        return np.array([self.constant(constant) if term is None else term])
