"""The engine's door: checks a query, answers it or plans it, and spells out the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kgplugin.algebra.expressions import RESERVED
from kgplugin.algebra.parse import TOO_DEEP
from kgplugin.algebra.patterns import Query
from kgplugin.engine.checks import check_calls, check_names, check_parameters
from kgplugin.engine.evidence import evidence_of
from kgplugin.engine.facts import Facts
from kgplugin.engine.limits import Limits
from kgplugin.engine.run import Run
from kgplugin.engine.search.guesser import Guesser
from kgplugin.engine.search.stand_in import StandIn
from kgplugin.engine.selector import Hidden, Selector, Wishes
from kgplugin.engine.table import Table
from kgplugin.models.probability import LinkModel, TreeModel
from kgplugin_connectors.errors import QueryError

ASKED = "boolean"


@dataclass(frozen=True)
class Answers:
    run: Run
    table: Table
    hidden: Hidden

    @property
    def columns(self) -> list[str]:
        query = self.run.query
        return [*([ASKED] if query.form == "ask" else query.headings), *RESERVED]

    @property
    def notes(self) -> list[str]:
        guesses, stored = self.hidden.predicted, self.hidden.stored
        notes = {
            f"LIMIT hid {guesses} predicted rows.": guesses,
            f"LIMIT hid {stored} stored rows, because predicted ones sort before them. To keep "
            "those, order by _predicted first.": stored,
        }
        return [note for note, count in notes.items() if count]

    def rows(self, negated: bool = False, nodes: bool = False) -> list[dict[str, Any]]:
        """With `negated`, the evidence also has the guesses against each row."""
        run, table, names = self.run, self.table, self.columns
        cells = [run.lexicon.plain(table[name], nodes) for name in run.query.headings.values()]
        if run.query.form == "ask":
            cells, table = [[bool(len(table))]], table if len(table) else Table.of({}, 1)
        scores: list[Any] = table.scores.tolist()
        for row in np.flatnonzero(np.isnan(table.scores)):
            scores[row] = None
        cells += [scores, table.guessed().tolist(), evidence_of(run.lexicon, table, negated, nodes)]
        return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


@dataclass(frozen=True)
class Request:
    facts: Facts
    query: Query
    wishes: Wishes
    parameters: Mapping[str, Any]
    limits: Limits
    model: str | None = None  # its name

    @property
    def predicts(self) -> bool:
        """A result that cannot mark its guesses has none, unless a threshold asks for them."""
        wishes = self.wishes
        return wishes.top > 0 and (self.query.form == "rows" or wishes.min_score is not None)

    def checked(self, strict: bool, federated: bool = False) -> Run:
        """When `strict`, an unknown name is an error. Otherwise it just matches nothing.

        A store writes its own values into a `federated` query, so only relations count there.
        """
        check_parameters(self.parameters)
        run = Run(self.facts, self.query, self.parameters, self.limits)
        check_calls(run)
        if strict:
            check_names(run, relations_only=federated)
        return run

    def answer(self, run: Run, model: LinkModel | None, trees: TreeModel | None = None) -> Answers:
        estimate = partial(self.rehearse, model, limited=True)
        guesser = Guesser(run, model, estimate, trees=trees) if model else None
        answers = self._select(run, guesser, sample=False)
        self.limits.check_result(len(answers.table) if self.query.form != "ask" else 1)
        return answers

    def rehearse(self, model: LinkModel | None, limited: bool) -> Run:
        """A run that asks the model nothing. Its log shows what the real one would cost."""
        run = Run(self.facts, self.query, self.parameters, self.limits)
        self._select(
            run, Guesser(run, StandIn(model), None, limited) if model else None, sample=True
        )
        return run

    def _select(self, run: Run, guesser: Guesser | None, sample: bool) -> Answers:
        wishes = replace(self.wishes, top=1) if self.query.form == "ask" else self.wishes
        selector = Selector(run, guesser, wishes, sample)
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                return Answers(run, selector.rows(self.query.select), selector.hidden)
        except RecursionError:
            raise QueryError(TOO_DEEP) from None
