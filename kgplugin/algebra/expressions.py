"""The algebra's expressions. `at` is a place in the query's text, for errors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from kgplugin.algebra.patterns import Goals

Names: TypeAlias = frozenset[str]

SCORE, PREDICTED, EVIDENCE = RESERVED = ("_score", "_predicted", "_evidence")


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


@dataclass(frozen=True, slots=True)
class Iri:
    """An entity, class or predicate, by id or name."""

    id: str
    at: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Literal:
    text: str
    datatype: str
    language: str = ""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    at: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Call:
    """A function or an operator, as the query's language defines it."""

    function: str
    arguments: tuple["Expression", ...] = ()
    at: int = field(default=0, compare=False)


@dataclass(frozen=True, eq=False)
class Exists:
    goals: "Goals"
    inputs: Names


@dataclass(frozen=True, eq=False)
class Collect:
    """The list of a value for each stored match."""

    goals: "Goals"
    inputs: Names
    value: "Expression"


Expression: TypeAlias = Variable | Iri | Literal | Parameter | Call | Exists | Collect

NOTHING = Call("coalesce")


def subexpressions(expression: Expression) -> Iterator[Expression]:
    """Itself and its arguments at any depth, but not what is inside a pattern."""
    waiting = [expression]
    while waiting:
        yield (part := waiting.pop())
        if isinstance(part, Call):
            waiting += part.arguments


def mentioned(expressions: Iterable[Expression]) -> Names:
    names: set[str] = set()
    for expression in expressions:
        for part in subexpressions(expression):
            if isinstance(part, Variable):
                names.add(part.name)
            elif isinstance(part, Exists | Collect):
                names |= part.inputs
    return frozenset(names)


def operands(expression: Expression, operator: str) -> list[Expression]:
    """What a chain of one operator joins; any other expression is its own only operand."""
    if isinstance(expression, Call) and expression.function == operator:
        return [part for argument in expression.arguments for part in operands(argument, operator)]
    return [expression]


def ungrouped(expression: Expression, keys: Iterable[Expression]) -> Names:
    """The variables that it uses other than through the keys."""
    keys = list(keys)
    if expression in keys:
        return frozenset()
    if isinstance(expression, Call):
        return frozenset().union(*(ungrouped(part, keys) for part in expression.arguments))
    return frozenset(name for name in mentioned([expression]) if Variable(name) not in keys)
