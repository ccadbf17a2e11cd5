"""The query algebra: frozen data that both SPARQL and Cypher lower to.

A pattern is a conjunction of goals, which can be met in any order that gives each its `needs`.
That holds because lowering settles all scoping: a name stands for one value, which never changes.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias
from typing import Literal as OneOf

from kgplugin.algebra.expressions import (
    Collect,
    Exists,
    Expression,
    Iri,
    Literal,
    Names,
    mentioned,
    subexpressions,
)

Goals: TypeAlias = tuple["Goal", ...]
Language: TypeAlias = OneOf["SPARQL", "Cypher"]

EDGE = "\0edge "  # starts the name of a column of evidence


class Namer:
    """Makes names that no query can spell, each with a label for people."""

    def __init__(self) -> None:
        self._numbers = count()

    def fresh(self, label: str) -> str:
        return f"{label}\0{next(self._numbers)}"

    def edge(self) -> str:
        return f"{EDGE}{next(self._numbers):06}"


def label_of(name: str) -> str:
    return name.rpartition("\0")[0] if "\0" in name else name


class Goal:
    @property
    def expressions(self) -> tuple[Expression, ...]:
        return ()

    @property
    def inner(self) -> tuple[Goals, ...]:
        return ()

    @cached_property
    def needs(self) -> Names:
        """What must be bound before it."""
        return mentioned(self.expressions)

    @cached_property
    def binds(self) -> Names:
        """What it binds or, where that is bound already, must agree with."""
        return frozenset()

    @cached_property
    def names(self) -> Names:
        return self.needs | self.binds


def names_of(goals: Iterable[Goal]) -> Names:
    return frozenset().union(*[goal.names for goal in goals])


def bound_by(goals: Iterable[Goal]) -> Names:
    return frozenset().union(*[goal.binds for goal in goals])


@dataclass(frozen=True, slots=True)
class Step:
    relation: str | None  # None is any relation, and is never predicted
    inverse: bool = False
    at: int = field(default=0, compare=False)


@dataclass(frozen=True, eq=False)
class Span(Goal):
    """Joins two ends, and binds `edge` to the evidence. It shares no edge with those `apart`."""

    head: str
    tail: str
    edge: str
    apart: Names = field(default=frozenset(), kw_only=True)

    @property
    def ends(self) -> tuple[str, str]:
        return self.head, self.tail

    @cached_property
    def binds(self) -> Names:
        return frozenset([*self.ends, self.edge])

    @cached_property
    def names(self) -> Names:
        return self.binds | self.apart


@dataclass(frozen=True, eq=False)
class Link(Span):
    """One edge by any of the steps. In SPARQL it also matches types and literals."""

    steps: tuple[Step, ...]
    predicate: str | None = None

    @cached_property
    def binds(self) -> Names:
        return frozenset([*self.ends, self.edge, self.predicate or self.edge])


@dataclass(frozen=True, eq=False)
class Repeat(Span):
    """Stored repetitions of a pattern from `start` to `end`.

    As a `trail` it has a row for each path that uses no edge twice; otherwise for each pair.
    """

    body: Goals
    start: str
    end: str
    least: int
    most: int | None
    trail: bool

    @property
    def inner(self) -> tuple[Goals, ...]:
        return (self.body,)


@dataclass(frozen=True, eq=False)
class OneName(Goal):
    name: str

    @cached_property
    def binds(self) -> Names:
        return frozenset([self.name])


@dataclass(frozen=True, eq=False)
class Is(OneName):
    constant: Iri | Literal
    is_class: bool = False


@dataclass(frozen=True, eq=False)
class IsNode(OneName):
    type: Iri | None = None


@dataclass(frozen=True, eq=False)
class Computed(OneName):
    value: Expression

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.value,)


@dataclass(frozen=True, eq=False)
class HasValue(Computed):
    """The node's property equals the value, as Cypher compares."""

    key: Iri


@dataclass(frozen=True, eq=False)
class Bind(Computed):
    """If `lenient`, a null value leaves the name as it is."""

    lenient: bool = False


@dataclass(frozen=True, eq=False)
class Unwind(Computed):
    """A row for each item of a list."""


@dataclass(frozen=True, eq=False)
class Filter(Goal):
    condition: Expression

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.condition,)


@dataclass(frozen=True, eq=False)
class Data(Goal):
    """SPARQL's VALUES."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Iri | Literal | None, ...], ...]

    @cached_property
    def binds(self) -> Names:
        return frozenset(self.columns)


@dataclass(frozen=True, eq=False)
class Union(Goal):
    branches: tuple[Goals, ...]

    @property
    def inner(self) -> tuple[Goals, ...]:
        return self.branches

    @cached_property
    def needs(self) -> Names:
        needed = ({n for g in goals for n in g.needs} - bound_by(goals) for goals in self.branches)
        return frozenset().union(*needed)

    @cached_property
    def binds(self) -> Names:
        return frozenset().union(*map(bound_by, self.branches))

    @cached_property
    def names(self) -> Names:
        return frozenset().union(*map(names_of, self.branches))


@dataclass(frozen=True, eq=False)
class Optional(Goal):
    goals: Goals
    inputs: Names

    @property
    def inner(self) -> tuple[Goals, ...]:
        return (self.goals,)

    @cached_property
    def needs(self) -> Names:
        return self.inputs

    @cached_property
    def binds(self) -> Names:
        return bound_by(self.goals) - self.inputs


@dataclass(frozen=True, slots=True)
class Aggregate:
    name: str
    function: str
    arguments: tuple[Expression, ...]  # none counts rows
    distinct: bool = False
    separator: str = " "
    at: int = 0


@dataclass(frozen=True, slots=True)
class Ordering:
    value: Expression
    descending: bool = False


@dataclass(frozen=True, eq=False)
class Select(Goal):
    """Its fields apply in their order. It takes no input, and gives only its columns."""

    goals: Goals
    scored: tuple[Expression, ...] = ()  # conditions on a row's score or evidence
    groups: tuple[Expression, ...] | None = None
    aggregates: tuple[Aggregate, ...] = ()
    columns: Mapping[str, Expression] = field(default_factory=dict)
    having: tuple[Expression, ...] = ()
    order: tuple[Ordering, ...] = ()
    distinct: bool = False
    offset: Expression | None = None
    limit: Expression | None = None
    anchors: tuple[str, ...] = ()  # each of their values gets its own best guesses

    @property
    def inner(self) -> tuple[Goals, ...]:
        return (self.goals,)

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        return (
            *self.scored,
            *(self.groups or ()),
            *(argument for aggregate in self.aggregates for argument in aggregate.arguments),
            *self.columns.values(),
            *self.having,
            *(ordering.value for ordering in self.order),
            *filter(None, (self.offset, self.limit)),
        )

    @cached_property
    def reads(self) -> Names:
        return mentioned(self.expressions)

    @cached_property
    def needs(self) -> Names:
        return frozenset()

    @cached_property
    def binds(self) -> Names:
        return frozenset(self.columns)


@dataclass(frozen=True, eq=False)
class Query:
    """`headings` gives the select's column for each column of the result."""

    text: str
    language: Language
    select: Select
    headings: Mapping[str, str]
    form: OneOf["rows", "ask", "construct"] = "rows"
    shown: tuple[str, ...] = ()  # what a SPARQL SELECT lists, in order, reserved names included
    options: Mapping[str, Any] | None = None  # None unless it has `kg:` triples

    @cached_property
    def parts(self) -> list[Goal | Expression]:
        return list(everything_in((self.select,)))


def everything_in(goals: Goals) -> Iterator[Goal | Expression]:
    """The goals and expressions at every depth."""
    for goal in goals:
        yield goal
        for inner in goal.inner:
            yield from everything_in(inner)
        for expression in goal.expressions:
            yield from _everything_under(expression)


def _everything_under(expression: Expression) -> Iterator[Goal | Expression]:
    for part in subexpressions(expression):
        yield part
        if isinstance(part, Exists | Collect):
            yield from everything_in(part.goals)
        if isinstance(part, Collect):
            yield from _everything_under(part.value)
