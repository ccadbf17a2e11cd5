"""The steps behind the verbs that ask: `predict`, `query` and `sparql`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Event
from typing import TYPE_CHECKING, Any

from kgplugin.options import QueryOptions, RowOptions, check
from kgplugin.results import Report, Rows, Solutions
from kgplugin.storage.home import Home, OpenGraph, OpenModel
from kgplugin.tasks import predict as predicting
from kgplugin.tasks.proposals import Proposals
from kgplugin.writing import Writer
from kgplugin_connectors.errors import QueryError, UnknownNameError

if TYPE_CHECKING:
    from kgplugin.engine.answers import Answers

_WHOLE = "The query is scored whole. A search like this one then only finds the answers' evidence."


def explain(
    links: list[dict[str, Any]], opened: OpenGraph, chosen: OpenModel, stored: bool = False
) -> None:
    from kgplugin.tasks.explain import Explainer

    model = chosen.bound
    Explainer(model, opened.names, (stored and model.auditor) or model.predictor).annotate(links)


def link_rows(
    rows: list[dict[str, Any]], chosen: OpenModel, explained: bool, notes: Sequence[str] = ()
) -> Rows:
    columns = predicting.COLUMNS + ["explanation"] * explained
    return Rows(rows, columns, chosen.name, [*chosen.notes, *notes])


class Predicting:
    def __init__(
        self, home: Home, model: str | None, limits: Mapping[str, Any], kind: str | None, why: bool
    ) -> None:
        wanted, self._opened, self._why = check(RowOptions, limits), home.open_graph(), why
        self._chosen = home.open_model(self._opened, model)
        self._graph, self._links = self._opened.graph, self._chosen.links
        self._limits = wanted.top, wanted.min_score or 0, self._opened.names.of_type(kind)

    def one(self, head: str | None, relation: str | None, tail: str | None) -> Rows:
        codes = self._opened.names.of_link(head, relation, tail)
        rows = predicting.predict(self._graph, self._links, *codes, *self._limits)
        if self._why:
            explain(rows, self._opened, self._chosen)
        return self._noted(rows, *codes)

    def each(
        self, entities: Sequence[str], are_tails: bool, relation: str | None, skip_unknown: bool
    ) -> list[Rows]:
        graph, names, scope = self._graph, self._opened.names, self._links.predictor
        code, known = names.of_link(None, relation, None)[1], dict[str, int]()
        predicting.require_learnt(graph, scope, [], [code])
        for name in dict.fromkeys(entities):
            if not skip_unknown:
                known[name] = names.require("entities", name)
            elif (entity := names.lookup("entities", name)) is not None and scope.entities[entity]:
                known[name] = entity
        anchors = list(known.values())
        predicting.require_learnt(graph, scope, anchors, [])
        found = predicting.best_of_each(graph, self._links, anchors, are_tails, code, *self._limits)
        if self._why:
            explain([row for rows in found for row in rows], self._opened, self._chosen)
        by_name = dict(zip(known, found, strict=True))

        def rows_of(name: str) -> Rows:
            head, tail = (None, known.get(name)) if are_tails else (known.get(name), None)
            return self._noted(by_name.get(name, []), head, code, tail)

        return list(map(rows_of, entities))

    def _noted(self, rows: list[dict[str, Any]], *codes: int | None) -> Rows:
        notes = (
            []
            if rows and rows[0]["score"]
            else predicting.misfits(self._graph, self._links, *codes)
        )
        return link_rows(rows, self._chosen, self._why, notes)


class Querying:
    def __init__(
        self,
        home: Home,
        text: str,
        given: Mapping[str, Any],
        stop: Event | None,
        federated: bool = False,
    ) -> None:
        from kgplugin.tasks.query import request

        wanted, self._home, self._opened = check(QueryOptions, given), home, home.open_graph()
        self.asked = asked = request(self._opened.facts, text, wanted, stop, federated)
        self._run = asked.checked(strict=asked.wishes.top > 0, federated=federated)

    def _model(self) -> OpenModel | None:
        return (
            self._home.open_model(self._opened, self.asked.model) if self.asked.predicts else None
        )

    def _answers(self, chosen: OpenModel | None) -> "Answers":
        if not chosen:
            return self.asked.answer(self._run, None)
        trees = chosen.bound.trees(chosen.links, self.asked.wishes.cqd, self.asked.wishes.beam)
        return self.asked.answer(self._run, chosen.links, trees)

    def rows(self, why: bool, nodes: bool) -> Rows:
        from kgplugin.tasks.query import guesses_in

        chosen = self._model()
        answers = self._answers(chosen)
        rows = answers.rows(negated=why, nodes=nodes)
        if why and chosen:
            explain(guesses_in(rows), self._opened, chosen)
        notes = answers.notes + (chosen.notes if chosen else [])
        return Rows(rows, answers.columns, chosen.name if chosen else None, notes)

    def solutions(self) -> Solutions:
        from kgplugin.engine.solutions import solutions

        chosen = self._model()
        answers = self._answers(chosen)
        return solutions(answers, chosen.name if chosen else None)

    def plan(self) -> Report:
        from kgplugin.tasks.query import plan

        chosen = self._model()
        report = plan(self.asked, chosen.links if chosen else None)
        is_whole = chosen and (self.asked.wishes.cqd or chosen.bound.trained.tree_calibration)
        return Report(report, notes=[_WHOLE]) if is_whole else report

    def write(self, writing: Mapping[str, Any]) -> Report | Rows:
        from kgplugin.tasks.query import links_to_write

        asked, chosen = self.asked, self._model()
        assert chosen
        given = {**writing, "min_score": asked.wishes.min_score}
        selection = asked.query.text, sorted(asked.parameters.items())
        writer = Writer(self._home, self._opened, chosen, given, selection)
        rows = self.rows(why=False, nodes=False)
        links = links_to_write(rows, writer.relations, writer.min_score)
        return writer.write(Proposals.of_rows(self._opened.graph, links))


def warm_up(home: Home, models: Sequence[str]) -> None:
    """Loads the models, their indexes and the compiled kernels, which the first question would."""
    from kgplugin.tasks.phrases import Phrases

    opened = home.open_graph()
    for name in models:
        links = home.open_model(opened, name).links
        for example in list(Phrases(opened.graph, opened.names, {}).examples(links))[:1]:
            with suppress(QueryError, UnknownNameError):
                Querying(home, example["sparql"], {"model": name}, None).rows(True, False)
