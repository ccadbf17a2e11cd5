"""Options as triples about `kg:query`, for callers that send nothing but a pattern."""

import re
from dataclasses import replace
from typing import Any

from kgplugin.algebra.expressions import EVIDENCE, PREDICTED, SCORE, Call, Iri, Literal, Variable
from kgplugin.algebra.patterns import Data, Filter, Is, Link, Query, Select
from kgplugin.algebra.reader import Token
from kgplugin.algebra.sparql.scopes import Binding
from kgplugin.algebra.sparql.triples import Node, Triple, TripleReader
from kgplugin_connectors import values
from kgplugin_connectors.errors import suggestion
from kgplugin_connectors.values import NAMESPACE

_SUBJECT = Iri(NAMESPACE + "query")
_RANDOM = re.compile(r"\?[0-9a-f]{24,32}")
_SETTINGS = {"top": "top", "minScore": "min_score", "model": "model", "beam": "beam"}
_MARKS = {"score": SCORE, "predicted": PREDICTED, "evidence": EVIDENCE}
_OPTIONS = [*_SETTINGS, *_MARKS, "for"]


class OptionReader(TripleReader):
    def __init__(self, text: str, federated: bool = False) -> None:
        super().__init__(text)
        self.federated, self._has_options = federated, False
        self._settings: dict[str, Any] = {}
        self._anchors: dict[str | None, Token] = {}  # None where a caller wrote the value in

    def is_visible(self, variable: str) -> bool:
        """Whether `*` shows it. Oxigraph sends a blank node, or a path's stop, as random digits."""
        return variable.startswith("?") and not (self.federated and _RANDOM.fullmatch(variable))

    def add(self, triple: Triple) -> None:
        subject, verb, target = triple
        is_ours = isinstance(verb, Iri) and verb.id.startswith(NAMESPACE)
        if subject != _SUBJECT and not is_ours:
            super().add(triple)
            return
        name = verb.id.removeprefix(NAMESPACE) if isinstance(verb, Iri) else ""
        at = verb.at if isinstance(verb, Iri) else self.peek(-1).at
        token, self._has_options = Token("name", name, at, ""), True
        if subject != _SUBJECT:
            cause = "kg: options describe kg:query. Written links are not in the snapshot, so "
            raise self.error(cause + "ask the store for those.", token)
        if not is_ours or name not in _OPTIONS:
            remedy = suggestion(name, _OPTIONS, f"Use kg:{', kg:'.join(_OPTIONS)}.")
            raise self.error(f"kg:query has no such option. {remedy}", token)
        self._option(name, target, token)

    def _option(self, name: str, target: Node, token: Token) -> None:
        variable = target.name if isinstance(target, Variable) else None
        if name == "for":
            self._anchors[variable and self.group.name(variable)] = token
        elif name in _MARKS and isinstance(target, Literal):  # as when a caller has bound it
            self.group.goals.append(Filter(Call("=", (Variable(_MARKS[name]), target))))
        elif name in _MARKS:
            if variable is None or variable in self.group.scope:
                raise self.error(f"kg:{name} binds a variable of its own. Give a new one.", token)
            self.group.merge(variable, Binding(_MARKS[name], certain=False))
        elif not isinstance(target, Literal):
            raise self.error(f"kg:{name} takes a literal. Write the value itself.", token)
        else:
            value = values.plain(target.text, target.datatype)
            if self._settings.setdefault(_SETTINGS[name], value) != value:
                raise self.error(f"kg:{name} has two values. Keep one.", token)

    def with_options(self, query: Query) -> Query:
        if not (self._has_options or self.federated):
            return query
        query = replace(query, options=self._settings if self._has_options else None)
        while inner := _wrapped(query.select):
            query = replace(query, select=inner)
        links = [part for part in query.parts if isinstance(part, Link)]
        ends = {end for link in links for end in link.ends} & query.select.reads
        for name, token in self._anchors.items():
            if name and name not in ends:
                raise self.error(
                    "kg:for takes a variable that a link binds and the result shows.", token
                )
        named = self._anchors or _roots(query, links)[:1]
        return replace(query, select=replace(query.select, anchors=tuple(filter(None, named))))


def _wrapped(select: Select) -> Select | None:
    """The subquery that it merely repeats. Stores wrap the body of a SERVICE in this way."""
    modifiers = select.scored, select.having, select.order, select.offset, select.limit
    match select.goals:
        case (Select() as inner,) if not (any(modifiers) or select.distinct):
            same = select.columns == {name: Variable(name) for name in inner.columns}
            return inner if same and select.groups is None else None
    return None


def _roots(query: Query, links: list[Link]) -> list[str]:
    """Without an anchor, the subjects: those that a store binding row by row would most often."""
    if any(isinstance(p, Data) or (isinstance(p, Is) and not p.is_class) for p in query.parts):
        return []
    heads = [link.head for link in links if link.head in query.select.reads]
    return sorted(heads, key=lambda name: any(link.tail == name for link in links))
