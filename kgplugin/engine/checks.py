"""Refuses, before any work, a query with an unknown function, parameter or name."""

import json
import re
from collections.abc import Mapping
from datetime import date, time
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kgplugin.algebra.expressions import Call, Iri, Literal, Parameter
from kgplugin.algebra.patterns import HasValue, Is, IsNode, Link
from kgplugin.algebra.reader import MOST_NESTING, located, unsupported
from kgplugin.arrays import distinct
from kgplugin.engine.relational.lookups import having
from kgplugin.engine.run import Run
from kgplugin.engine.values.columns import STRING
from kgplugin.engine.values.functions import arity
from kgplugin.graph.names import Kind, is_naming, local_name, nearest
from kgplugin.results import Node
from kgplugin_connectors.errors import UnknownNameError, UsageError, suggestion
from kgplugin_connectors.values import RDF_TYPE

MOST_PARAMETER_VALUES = 1_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")
_SPECIAL_FORMS = ("case", "coalesce")
_OPERATORS = {"and", "or", "not", "xor", "in", "row", "truth", "item", "items", "map"}
_STANDARD = "http://www.w3.org/"  # filters name such IRIs whether or not a graph uses them


def check_parameters(parameters: Mapping[str, Any]) -> None:
    level, count = list(parameters.values()), 0
    for _ in range(MOST_NESTING):
        if (count := count + len(level)) > MOST_PARAMETER_VALUES:
            break
        if not level:
            return
        level, outer = [], level
        for value in outer:
            if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
                level += [*value, *value.values()]
            elif isinstance(value, list | tuple):
                level += value
            elif isinstance(value, str) and _SURROGATE.search(value):
                raise UsageError("A parameter is not valid Unicode. Give it as UTF-8 text.")
            elif not isinstance(value, str | int | float | date | time | Node | None):
                raise UsageError(
                    f"A parameter holds a {type(value).__name__}. Give text, numbers, booleans, "
                    "dates, lists, or maps with text keys."
                )
    raise UsageError(
        f"Parameters may hold {MOST_PARAMETER_VALUES:,} values, nested {MOST_NESTING} deep. "
        "Split the query."
    )


def check_calls(run: Run) -> None:
    for part in run.query.parts:
        if isinstance(part, Parameter) and part.name not in run.parameters:
            remedy = suggestion(part.name, run.parameters, f"Give it: --param {part.name}=VALUE.")
            raise run.error(part.at, f"the parameter ${part.name} has no value. {remedy}")
        if not isinstance(part, Call) or part.function in _SPECIAL_FORMS:
            continue
        if part.function not in run.functions:
            named = run.functions.keys() - _OPERATORS
            remedy = suggestion(part.function, named, "Rewrite the query without it.")
            raise run.error(part.at, unsupported(f"The function {part.function}()", remedy))
        least, most = arity(run.functions[part.function])
        if not least <= len(part.arguments) <= most:
            wanted = least if least == most else f"{least} to {most}"
            noun = "argument" if most == 1 else "arguments"
            cause = f"{part.function}() takes {wanted} {noun} here. Correct the call."
            raise run.error(part.at, cause)


def check_names(run: Run, relations_only: bool = False) -> None:
    """A misspelt name would otherwise just match nothing."""
    terms, names = run.terms, run.terms.names

    def unknown(name: str, at: int, *kinds: Kind) -> UnknownNameError:
        return UnknownNameError(located(run.query.text, at, str(names.unknown(name, *kinds))))

    for part in run.query.parts:
        match part:
            case Link(steps=steps) if not run.pairs(part).directed or len(steps) > 1:
                for step in (step for step in steps if step.relation not in (None, RDF_TYPE)):
                    if run.facts.resolve(name := step.relation or "", run.is_rdf) == (None, None):
                        also: list[Kind] = ["properties"] if run.is_rdf else []
                        raise unknown(name, step.at, "relations", *also)
            case _ if relations_only:
                pass
            case Is(_, Iri(name, at), is_class) if terms.named(name, is_class) is None:
                raise unknown(name, at, "types" if is_class else "entities")
            case Is(_, Literal(text)):
                _check_label(run, part, text)
            case Call("=" | "!=", arguments):
                for iri in (a for a in arguments if isinstance(a, Iri)):
                    if not iri.id.startswith(_STANDARD) and terms.named(iri.id) is None:
                        raise unknown(iri.id, iri.at, "entities", "types", "relations")
            case IsNode(_, Iri(name, at)) if names.lookup("types", name) is None:
                raise unknown(name, at, "types")
            case Call("labelled", (_, Literal(name)), at):
                if names.lookup("types", name) is None and names.lookup("relations", name) is None:
                    raise unknown(name, at, "types")
            case Call("property", (_, Literal(name)), at) | HasValue(key=Iri(name, at)):
                if not _is_key(run, name):
                    raise unknown(name, at, "properties")
                if isinstance(part, HasValue) and isinstance(part.value, Literal | Parameter):
                    _check_value(run, part.key, run.constant(part.value))


def _is_key(run: Run, name: str) -> bool:
    if name == "id" or run.terms.names.lookup("properties", name) is not None:
        return True
    quoted = json.dumps(name, ensure_ascii=False) + ": "  # as in a relationship's properties
    return bool(pc.match_substring(run.facts.graph.texts.texts, quoted).true_count)


def _identifies(run: Run, key: int) -> bool:
    """Whether a property names its entities, as a status or a genre does not."""
    literals = run.facts.holders(key).ends[1]
    return is_naming(run.facts.graph.properties[key]) or len(distinct(literals)) == len(literals)


def _missing_value(run: Run, key: int, text: str, at: int, stored_as: str) -> UnknownNameError:
    graph = run.facts.graph
    held = graph.texts.texts.take(graph.tables["literals"]["value"][graph.rows_of("literals", key)])
    remedy = f"That value is stored, but {stored_as}."
    if graph.texts.find(text) is None or pc.index(held, text).as_py() < 0:
        remedy = nearest(text, held, "If it is new, sync again.")
    cause = f"No entity has the {local_name(graph.properties[key])} {text!r}. {remedy}"
    return UnknownNameError(located(run.query.text, at, cause))


def _check_value(run: Run, key: Iri, term: int) -> None:
    """A name that no node has is taken for a misspelt entity."""
    value = run.lexicon.values(np.array([term]))
    if value.kind[0] != STRING or len(having(run, key.id, value)[0]):
        return
    text, code = value.text[0].as_py(), run.terms.names.lookup("properties", key.id)
    if code is None and key.id == "id":
        cause = str(run.terms.names.unknown(text, "entities"))
        raise UnknownNameError(located(run.query.text, key.at, cause))
    if code is not None and _identifies(run, code):
        stored_as = "not as text; if it is a number, drop the quotes"
        raise _missing_value(run, code, text, key.at, stored_as)


def _check_label(run: Run, goal: Is, text: str) -> None:
    """Likewise in SPARQL."""
    for link in run.query.parts:
        if isinstance(link, Link) and link.tail == goal.name and len(link.steps) == 1:
            step = link.steps[0]
            key = run.facts.resolve(step.relation, True)[1] if step.relation else None
            if key is None or not is_naming(run.facts.graph.properties[key]):
                continue
            if not run.pairs(link).sizes(1, run.among(goal)).any():
                stored_as = "with another language or datatype, such as @en"
                raise _missing_value(run, key, text, step.at, stored_as)
