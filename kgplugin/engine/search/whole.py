"""Answers by scoring the whole query at once. The search then only finds each answer's evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kgplugin.algebra import trees
from kgplugin.algebra.expressions import Call, Exists, Expression, Names
from kgplugin.algebra.patterns import Filter, Goal, Link, Union, everything_in, label_of
from kgplugin.algebra.trees import Anchor, And, Hop, Not, Or, Tree, joined
from kgplugin.arrays import Ints, distinct, top_columns
from kgplugin.engine.search.goals import domain, flattened, is_closed, is_exact
from kgplugin.engine.search.searcher import Searcher
from kgplugin.engine.table import Table
from kgplugin.models.probability import TreeModel
from kgplugin_connectors.errors import QueryError

_MOST_NAMED = 8  # entities that an anchor's name may fit
_MOST_CONJUNCTIONS = 64
_MOST_FILLED = 3  # hidden variables, since every combination of their fillers is tried


def refusal(
    cause: str, able: str = "a model that searches link by link, such as auto"
) -> QueryError:
    return QueryError(f"This model scores a whole query as a tree, and {cause}. Use {able}.")


def needs_a_tree(searcher: Searcher, goals: Sequence[Goal]) -> bool:
    """One link is the same question either way."""
    parts, run = everything_in(tuple(goals)), searcher.joiner.run
    return sum(isinstance(part, Link) and not is_exact(run, part) for part in parts) > 1


def solve_whole(
    searcher: Searcher, model: TreeModel, goals: list[Goal], known: Table, wanted: Names
) -> Table:
    """The guessed rows for one row of anchors."""
    growth, reach, guesser = _Growth(searcher, known), searcher.reach, searcher.guesser
    name = growth.target(goals, wanted)
    tree = growth.whole(name, goals)
    if trees.negates(tree) and not model.abilities.negates:
        raise refusal("has no negation", "betae, or auto")
    if (depth := trees.depth_of(tree)) > model.abilities.depth:
        raise refusal(f"sees {model.abilities.depth} hops, not {depth}", "query2box, or auto")
    if (count := trees.count_conjunctions(tree)) > _MOST_CONJUNCTIONS:
        raise refusal(
            f"the query has {count:,} alternatives, where the limit is {_MOST_CONJUNCTIONS}"
        )
    if growth.is_empty:
        return known.take(slice(0))
    chances = model.probabilities(tree)
    possible = (chances > 0) & (chances >= reach.floor)
    if (allowed := growth.allowed(name, goals)) is not None:
        possible &= searcher.joiner.run.facts.marked(allowed)
    stored = searcher.joiner.solve(tuple(goals), known, frozenset([name]))[name]
    possible[stored[(stored >= 0) & (stored < len(possible))]] = False
    # A filter on the way may rule out the stored path to an answer. The search then scores it.
    barred, answers = (np.flatnonzero(possible & each) for each in (chances == 1, chances < 1))
    answers = answers[top_columns(chances[None, answers], reach.width)[0]]
    answers = np.union1d(answers, barred[: reach.width])
    finding = replace(searcher, reach=replace(reach, floor=0))
    found, left = [], answers
    if fillers := model.fillers(tree, answers):
        given = Table.of({name: answers})
        for node in [node for node in fillers if node in growth.names][:_MOST_FILLED]:
            owners = answers.repeat(fillers[node].shape[1])
            given = given.join(Table.of({name: owners, growth.names[node]: fillers[node].ravel()}))
        found.append(finding.solve(goals, known.join(given), wanted | {name}))
        left = np.setdiff1d(answers, found[0][name])
    if len(left) or not found:
        found.append(finding.solve(goals, known.join(Table.of({name: left})), wanted | {name}))
    rows = Table.stack(found).best(wanted.union([name], known.columns))
    guesser.truncated = len(answers) < int(possible.sum())
    guesser.lost = len(distinct(rows[name])) < len(answers)
    scores = np.where(chances[rows[name]] < 1, chances[rows[name]], rows.scores)
    return Table(rows.columns, scores).where(scores >= reach.floor)


@dataclass
class _Growth:
    """Grows the tree from its root. Exact goals name its anchors, and otherwise only filter."""

    searcher: Searcher
    known: Table
    used: set[Goal] = field(default_factory=set)
    names: dict[Tree, str] = field(default_factory=dict)  # of the hidden nodes
    is_empty: bool = False  # whether an anchor names no entity

    def _guessed(self, goals: Sequence[Goal]) -> list[Goal]:
        return [goal for goal in goals if not is_exact(self.searcher.joiner.run, goal)]

    def _exact(self, goals: Sequence[Goal]) -> list[Goal]:
        return [goal for goal in goals if is_exact(self.searcher.joiner.run, goal)]

    def allowed(self, name: str, goals: Sequence[Goal]) -> Ints | None:
        if name in self.known.columns:
            return self.known[name]
        exact = self._exact(goals)
        found = domain(self.searcher.joiner, name, goals, exact, self.known, frozenset())
        return None if found is None else distinct(found)

    def _is_given(self, name: str, goals: Sequence[Goal]) -> bool:
        allowed = self.allowed(name, goals)
        return allowed is not None and len(allowed) <= 1

    def target(self, goals: list[Goal], wanted: Names) -> str:
        """The one end of a guessed link that the result depends on."""
        guessed, exact = self._guessed(goals), self._exact(goals)
        links = [part for part in everything_in(tuple(guessed)) if isinstance(part, Link)]
        ends, shown = {name for link in links for name in link.ends}, set(wanted)
        while (
            more := {n for g in exact if not g.names.isdisjoint(shown - ends) for n in g.names}
            - shown
        ):
            shown |= more
        shown &= ends
        free = {name for name in shown if not self._is_given(name, goals)}
        if len(targets := sorted(free or shown - self.known.columns.keys() or shown)) != 1:
            listed = " and ".join(map(label_of, targets)) or "none at all"
            raise refusal(f"the result must depend on one predicted variable, not on {listed}")
        return targets[0]

    def whole(self, name: str, goals: list[Goal]) -> Tree:
        tree = self._tree(name, goals, frozenset())
        self._require_used(goals)
        return tree

    def _require_used(self, goals: Sequence[Goal]) -> None:
        if not self.used.issuperset(self._guessed(goals)):
            raise refusal("a part of this one is optional, nested, or not on a way to the answer")

    def _tree(self, name: str, goals: list[Goal], above: Names) -> Tree:
        if name in above:
            raise refusal(f"this one has a cycle through {label_of(name)}")
        is_given, used, branches = above and self._is_given(name, goals), set(self.used), []
        try:  # a filter may leave one entity for a variable that is still on the way to an anchor
            if not (is_given and name in self.known.columns):
                branches = self._branches(name, goals, above)
        except QueryError:
            if not is_given:
                raise
            self.used = used
        if any(not isinstance(branch, Not) for branch in branches):
            self.names[node := joined(And, branches)] = name
            return node
        named = self.allowed(name, goals)
        if branches or named is None or len(named) > _MOST_NAMED:
            raise refusal(f"no named entity leads to {label_of(name) or 'one of its variables'}")
        named = named[(named >= 0) & (named < self.searcher.joiner.run.terms.entities)]
        self.is_empty |= not len(named)
        return joined(Or, [Anchor(np.array([entity])) for entity in named.tolist() or [0]])

    def _branches(self, name: str, goals: list[Goal], above: Names) -> list[Tree]:
        branches: list[Tree] = []
        for goal in self._guessed(goals):
            if goal in self.used or name not in goal.names:
                continue
            if isinstance(goal, Link):
                self.used.add(goal)
                branches.append(self._hop(goal, name, goals, above))
            elif isinstance(goal, Union):
                self.used.add(goal)
                branches.append(
                    joined(Or, [self._inner(b, name, goals, above) for b in goal.branches])
                )
            elif isinstance(goal, Filter):
                self.used.add(goal)
                branches.append(self._condition(goal.condition, name, goals, above))
        return branches

    def _hop(self, link: Link, name: str, goals: list[Goal], above: Names) -> Tree:
        side = int(link.head == name)
        source = self._tree(link.ends[side], goals, above | {name})
        ways = self.searcher.joiner.run.pairs(link).directed
        return joined(Or, [Hop(source, np.array([directed ^ side])) for directed in ways])

    def _inner(self, inner: Sequence[Goal], name: str, goals: list[Goal], above: Names) -> Tree:
        """Of a nested pattern, which sees the exact goals around it."""
        own = flattened(inner)
        tree = self._tree(name, [*own, *self._exact(goals)], above)
        self._require_used(own)
        return tree

    def _condition(self, condition: Expression, name: str, goals: list[Goal], above: Names) -> Tree:
        match condition:
            case Exists(inner):
                return self._inner(inner, name, goals, above)
            case Call("not", (Exists(inner) as exists,)) if is_closed(exists):
                was_empty = self.is_empty
                tree, is_void = Not(self._inner(inner, name, goals, above)), self.is_empty
                if is_void and not was_empty:
                    raise refusal("a negated anchor names no entity")
                return tree
            case Call("and" | "or" as word, operands):
                parts = [self._condition(operand, name, goals, above) for operand in operands]
                return joined(And if word == "and" else Or, parts)
        raise refusal("a condition of this one mixes predicted links with other tests")
