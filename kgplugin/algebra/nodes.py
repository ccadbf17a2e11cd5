"""The query algebra: frozen data that both SPARQL and Cypher lower to."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


@dataclass(frozen=True, slots=True)
class Entity:
    """An entity or a class, by id or name."""

    id: str


@dataclass(frozen=True, slots=True)
class Literal:
    """An RDF literal, which matches only itself."""

    text: str
    datatype: str
    language: str = ""


Term: TypeAlias = Variable | Entity | Literal
Value: TypeAlias = str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Step:
    relation: str | None  # None is any relation, and is never predicted
    inverse: bool = False


@dataclass(frozen=True, slots=True)
class Link:
    """One edge from head to tail, by any of the steps.

    Links with the same `match` number never use the same edge, as in a Cypher MATCH. A link
    without one is an RDF triple pattern, which also matches types and literals.
    """

    head: Term
    steps: tuple[Step, ...]
    tail: Term
    match: int | None = None


@dataclass(frozen=True, slots=True)
class IsEntity:
    """The variable is an entity, of the type if one is given."""

    variable: Variable
    type: str | None = None


@dataclass(frozen=True, slots=True)
class HasValue:
    """The property equals the value, as Cypher compares: 1 equals 1.0, and null nothing."""

    variable: Variable
    property: str
    value: Value


@dataclass(frozen=True, slots=True)
class Same:
    """The two terms are the same entity or, negated, are not."""

    left: Variable | Entity
    right: Variable | Entity
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Join:
    parts: tuple["Pattern", ...]


@dataclass(frozen=True, slots=True)
class Union:
    parts: tuple["Pattern", ...]


Pattern: TypeAlias = Link | IsEntity | HasValue | Same | Join | Union


@dataclass(frozen=True, slots=True)
class Column:
    """A variable's value or, where one is named, its property."""

    name: str
    variable: Variable
    property: str | None = None


@dataclass(frozen=True, slots=True)
class Select:
    pattern: Pattern
    columns: tuple[Column, ...]
    distinct: bool = False
    offset: int = 0
    limit: int | None = None


@dataclass(frozen=True, slots=True)
class Query:
    """The rows of one or more selects with the same columns: Cypher's UNION."""

    selects: tuple[Select, ...]
    distinct: bool = False
