"""The options that say how sources are read, which `sync` and `serve` share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_REPEATED = [
    ("--key", "[LABEL=]PROPERTY", "What identifies Neo4j nodes; A,B for a composite key."),
    ("--include-relation", "NAME", "Only these relations."),
    ("--exclude-relation", "NAME", "Not these relations."),
    ("--include-type", "NAME", "Only entities with one of these labels or classes."),
    ("--exclude-type", "NAME", "No entity with one of these."),
    ("--include-graph", "IRI", "Only these RDF graphs; `default` is the unnamed one."),
    ("--exclude-graph", "IRI", "Not these graphs."),
    ("--where", "CONDITION", "Only edges that meet it, as in 'RATED.stars >= 4'."),
    ("--type-predicate", "NAME", "A relation that gives types, such as P31."),
    ("--skip", "KIND", "Leave out schema, blank-nodes or literals."),
]
_SINGLE = [
    ("--columns", "H,R,T", "A table's columns, by name or position from 1."),
    ("--relation", "NAME", "The relation of tables that list pairs."),
    ("--query", "TEXT", "Your own Cypher or SPARQL, which returns the triples."),
    ("--update-url", "URL", "Where a SPARQL endpoint takes updates, if elsewhere."),
]


def read_options(command: Command) -> Command:
    for flag, metavar, text in reversed(_REPEATED + _SINGLE):
        repeated = (flag, metavar, text) in _REPEATED
        command = click.option(flag, metavar=metavar, multiple=repeated, help=text)(command)
    return command
