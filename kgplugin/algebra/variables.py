"""Which variables a pattern binds."""

from typing import assert_never

from kgplugin.algebra.nodes import HasValue, IsEntity, Join, Link, Pattern, Same, Union, Variable


def variables(pattern: Pattern, certain: bool = False) -> list[Variable]:
    """In order of appearance. With `certain`, only those that every answer binds."""
    match pattern:
        case Link(head, _, tail):
            found = [term for term in (head, tail) if isinstance(term, Variable)]
        case IsEntity(variable) | HasValue(variable):
            found = [variable]
        case Same():
            found = []
        case Join(parts) | Union(parts):
            each = [variables(part, certain) for part in parts]
            found = [variable for part in each for variable in part]
            if certain and isinstance(pattern, Union):
                found = [variable for variable in found if all(variable in part for part in each)]
        case _:
            assert_never(pattern)
    return list(dict.fromkeys(found))


def link_count(pattern: Pattern) -> int:
    if isinstance(pattern, Join | Union):
        return sum(map(link_count, pattern.parts))
    return int(isinstance(pattern, Link))
