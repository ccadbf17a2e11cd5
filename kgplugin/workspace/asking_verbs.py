"""The verbs that ask."""

import os
from collections.abc import Mapping, Sequence
from threading import Event
from typing import Any

from kgplugin import asking, options
from kgplugin.options import check
from kgplugin.results import Report, Rows, Solutions
from kgplugin.workspace.base import Base, Place, Several, present, verb
from kgplugin_connectors.errors import UsageError


class AskingVerbs(Base):
    @verb
    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        min_score: float | None = None,
        type: str | None = None,
        explain: bool = False,
        model: str | None = None,
    ) -> Rows:
        """New links that fit the parts given, best first. `type` narrows the end predicted."""
        limits = {"top": top, "min_score": min_score}
        return asking.Predicting(self._home, model, limits, type, explain).one(head, relation, tail)

    @verb
    def predict_each(
        self,
        heads: Sequence[str] | None = None,
        relation: str | None = None,
        tails: Sequence[str] | None = None,
        *,
        top: int = 10,
        min_score: float | None = None,
        type: str | None = None,
        explain: bool = False,
        model: str | None = None,
        skip_unknown: bool = False,
    ) -> list[Rows]:
        """What `predict` gives for each of the heads, or of the tails, in less time."""
        entities = tails if heads is None else heads
        if entities is None or isinstance(entities, str) or (heads is None) == (tails is None):
            raise UsageError("Give a list of heads or a list of tails, and leave out the other.")
        limits = {"top": top, "min_score": min_score}
        asked = asking.Predicting(self._home, model, limits, type, explain)
        return asked.each(list(map(str, entities)), heads is None, relation, skip_unknown)

    @verb
    def query(
        self,
        text: str,
        *,
        top: int = 10,
        min_score: float | None = None,
        parameters: Mapping[str, Any] | None = None,
        explain: bool = False,
        beam: int | None = None,
        cqd: str | None = None,
        timeout: str | float | None = None,
        plan: bool = False,
        write: bool = False,
        relation: Several = None,
        dry_run: bool = False,
        materialize: bool = False,
        to: Place | None = None,
        model: str | None = None,
        nodes: bool = False,
        max_cost: int | None = None,
        max_rows: int | None = None,
        stop: Event | None = None,
    ) -> Rows | Report:
        """Every stored answer to a SPARQL or Cypher query, then the `top` predicted ones.

        With `plan`, its steps and cost. With `write`, as `write` does for the rows' guesses.
        With `nodes`, entities come as Node. Setting `stop` ends it from another thread.
        """
        from kgplugin.tasks.query import check_writing

        given = present(min_score=min_score, parameters=parameters, beam=beam, timeout=timeout)
        given |= present(model=model, max_cost=max_cost, max_rows=max_rows, cqd=cqd)
        querying = asking.Querying(self._home, text, given | {"top": top}, stop)
        writing = present(relation=relation or None, to=to and os.fspath(to))
        writing |= present(dry_run=dry_run or None, materialize=materialize or None)
        check_writing(querying.asked, write, plan, writing)
        if plan:
            return querying.plan()
        return querying.write(writing) if write else querying.rows(explain, nodes)

    @verb
    def ask(
        self,
        question: str,
        *,
        top: int = 10,
        min_score: float | None = None,
        explain: bool = False,
        language: str | None = None,
        timeout: str | float | None = None,
        model: str | None = None,
        nodes: bool = False,
        max_cost: int | None = None,
        max_rows: int | None = None,
        stop: Event | None = None,
    ) -> Rows:
        """Answers a question in words, as `query` does. The rows' `query` is the one it built."""
        from kgplugin.questioning import ask

        given = present(top=top, min_score=min_score, explain=explain, language=language)
        given |= present(timeout=timeout, model=model, max_cost=max_cost, max_rows=max_rows)
        return ask(self._home, given | {"question": question}, nodes, stop)

    @verb
    def sparql(
        self,
        text: str,
        *,
        top: int | None = None,
        min_score: float | None = None,
        model: str | None = None,
        timeout: str | float | None = None,
        max_cost: int | None = None,
        max_rows: int | None = None,
        stop: Event | None = None,
    ) -> Solutions:
        """Answers as the SPARQL endpoint does: in RDF terms, and with guesses only on request."""
        given = present(top=top, min_score=min_score, model=model, timeout=timeout)
        given |= present(max_cost=max_cost, max_rows=max_rows)
        return asking.Querying(self._home, text, given, stop, federated=True).solutions()

    @verb
    def rules(
        self,
        relation: Several = None,
        *,
        top: int = 20,
        kind: str = "all",
        model: str | None = None,
    ) -> Rows:
        """The model's surest rules: `paths`, those with `constants`, or `all`."""
        from kgplugin.tasks.rules import COLUMNS, RuleSpeller, list_rules

        limits = check(options.ListOptions, present(relation=relation, top=top, kind=kind))
        opened = self._home.open_graph()
        chosen = self._home.open_rules(opened, model)
        assert chosen.bound.rules
        speller, codes = (
            RuleSpeller(opened.names, opened.graph, chosen.bound.rules),
            opened.names.of_relations(limits.relation),
        )
        return Rows(list_rules(speller, codes, limits.kind, limits.top), COLUMNS, chosen.name)

    @verb
    def audit(
        self,
        entity: str | None = None,
        *,
        relation: Several = None,
        top: int = 20,
        order: str | None = None,
        explain: bool = False,
        model: str | None = None,
    ) -> Rows:
        """Stored facts, `least` plausible first; those of one entity, `most` plausible first."""
        from kgplugin.tasks.audit import audit

        limits = check(options.ListOptions, present(relation=relation, top=top, order=order))
        opened = self._home.open_graph()
        chosen = self._home.open_rules(opened, model)
        auditor, code = chosen.bound.auditor, opened.names.of_link(entity, None, None)[0]
        assert auditor
        most_first = limits.order == "most" if limits.order else entity is not None
        relations = opened.names.of_relations(limits.relation)
        rows = audit(
            opened.graph, auditor, code, relations, most_first, limits.top, self._on_progress
        )
        if explain:
            asking.explain(rows, opened, chosen, stored=True)
        return asking.link_rows(rows, chosen, explain)

    @verb
    def similar(
        self, entity: str, *, top: int = 10, type: str | None = None, model: str | None = None
    ) -> Rows:
        """The entities most like one, with the cosine between them."""
        from kgplugin.tasks.similar import COLUMNS, similar

        limits, opened = check(options.ListOptions, {"top": top}), self._home.open_graph()
        chosen, code = (
            self._home.open_model(opened, model),
            opened.names.require("entities", str(entity)),
        )
        rows = similar(chosen.bound, code, limits.top, opened.names.of_type(type))
        return Rows(rows, COLUMNS, chosen.name)
