"""What the rules and the neighbourhood say about a link, as numbers for the ranker.

A link's numbers are the same from whichever end it is asked, and a stored link's are those that
it would have if it were not stored.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from kgplugin.arrays import Bools, Doubles, Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.rules.constants import ConstantIndex, check_constants, fire_constants
from kgplugin.models.rules.paths import STRENGTHS, Trie, Walk, answers_of, fire_paths, targets

_FEW = 32  # questions. For more, marking each one's targets among all the nodes does not pay.

# Columns about the pair. Lengths are 1, 2, 3 and more.
WEIGHT, AGAINST, RULES, ANY, BEST, SECOND, LINKED, LOOP = range(8)
WEIGHT_BY_LENGTH, BEST_BY_LENGTH, PAIR = 8, 12, 16
# Columns about one end, after those: first the head's, then the tail's.
CONFIDENCE, REACH, CONSTANT, RUNNER_UP, CONSTANTS, CONSTANT_SUM, CONSTANT_SUPPORT = range(7)
ANSWERS, UNANSWERED, SURPRISE, DEGREE, LIKEST_ROLE, MEAN_ROLE, LIKEST_TYPE, END = range(7, 15)
COLUMNS = PAIR + 2 * END
SURPRISE_SCALE = 0.1  # the surprise is minus the log of how usual one more answer is

# A column is arcsinh(scale * value): in proportion while small, and logarithmic beyond.
_SCALES = np.ones(COLUMNS, np.float32)
_SCALES[[WEIGHT, AGAINST, *range(WEIGHT_BY_LENGTH, BEST_BY_LENGTH)]] = 0.1
_SCALES[[ANY, BEST, SECOND, *range(BEST_BY_LENGTH, PAIR)]] = 50
_SCALES[PAIR:].reshape(2, END)[:, [REACH, SURPRISE]] = 500, SURPRISE_SCALE
_SCALES[PAIR:].reshape(2, END)[
    :, [CONFIDENCE, CONSTANT, RUNNER_UP, CONSTANT_SUM, LIKEST_ROLE, MEAN_ROLE, LIKEST_TYPE]
] = 15


# From `Domains`: the roles' sizes, then a directed relation's `shares` and `continuing`.
Habits: TypeAlias = tuple[Doubles, Doubles, Doubles]


class RuleIndex(NamedTuple):
    trie: Trie
    lengths: Ints
    overall: Floats
    confidences: Floats
    weights: Floats
    constants: ConstantIndex


@compiled(inline="always")
def _weight(weights: Floats, rule: int, strengths: Floats, firing: int) -> float:
    total = np.float32(0)
    for k in range(STRENGTHS):
        total += weights[rule, k] * strengths[firing, k]
    return float(total)


@compiled()
def _propose(
    rules: RuleIndex, walk: Walk, ends: tuple[int, int, int], allowed: Bools, most: int
) -> Ints:
    """The new answers with the heaviest paths, and those with the surest rules with constants."""
    stored, slots, _, _, fired, strengths, _, _ = walk
    weights, size = rules.weights, min(ends[2], len(allowed))
    answers, merits, found = np.empty(size, np.int64), np.zeros((2, size), np.float32), 0
    for n in range(ends[2]):
        answer = fired[n, 1]
        if answer >= len(allowed) or stored[answer] or not allowed[answer]:
            continue
        if slots[answer] < 0:
            slots[answer], answers[found] = found, answer
            found += 1
        if n < ends[0]:
            merits[0, slots[answer]] += _weight(weights, fired[n, 0], strengths, n)
        else:
            merits[1, slots[answer]] += strengths[n, 0] * strengths[n, 0]
    slots[answers[:found]] = -1
    if found <= most:
        return answers[:found]
    chosen = np.zeros(found, np.bool_)
    for kind, count in enumerate((most, most // 2)):
        merit = merits[kind, :found]
        chosen |= merit > max(0, np.partition(merit, found - count - 1)[found - count - 1])
    return answers[:found][chosen]


@compiled(inline="always")
def _rank_in(rows: Floats, row: int, best: int, second: int, value: float) -> None:
    rows[row, second] = max(rows[row, second], min(rows[row, best], value))
    rows[row, best] = max(rows[row, best], value)


@compiled()
def _sum_up(
    rules: RuleIndex, walk: Walk, ends: tuple[int, int, int], side: int, rows: Floats
) -> None:
    """Folds the firings into the rows that `walk.slots` gives their answers."""
    _, slots, _, _, fired, strengths, _, _ = walk
    _, lengths, overall, confidences, weights, _ = rules
    for n in range(ends[0]):
        rule, row = fired[n, 0], slots[fired[n, 1]]
        if row < 0:
            continue
        weight, length = _weight(weights, rule, strengths, n), min(lengths[rule], 4) - 1
        confidence = overall[rule]
        rows[row, WEIGHT] += weight
        rows[row, AGAINST] += min(weight, 0)
        rows[row, WEIGHT_BY_LENGTH + length] += weight
        rows[row, RULES] += 1
        rows[row, ANY] += confidence
        _rank_in(rows, row, BEST, SECOND, confidence)
        rows[row, BEST_BY_LENGTH + length] = max(rows[row, BEST_BY_LENGTH + length], confidence)
        for end in range(2):
            first = PAIR + end * END
            rows[row, first + CONFIDENCE] = max(
                rows[row, first + CONFIDENCE], confidences[rule, end]
            )
            rows[row, first + REACH] += confidences[rule, end] * strengths[n, 2 + end] ** 2
    for n in range(ends[0], ends[2]):
        row, first = slots[fired[n, 1]], PAIR + END * (side if n < ends[1] else 1 - side)
        if row < 0:
            continue
        if strengths[n, 0] > rows[row, first + CONSTANT]:
            rows[row, first + CONSTANT_SUPPORT] = strengths[n, 1]
        elif strengths[n, 0] == rows[row, first + CONSTANT]:
            rows[row, first + CONSTANT_SUPPORT] = max(
                rows[row, first + CONSTANT_SUPPORT], strengths[n, 1]
            )
        _rank_in(rows, row, first + CONSTANT, first + RUNNER_UP, strengths[n, 0])
        rows[row, first + CONSTANTS] += 1
        rows[row, first + CONSTANT_SUM] += strengths[n, 0]


@compiled()
def _describe_end(
    graph: Neighbours,
    entity: int,
    directed: int,
    habits: Habits,
    less: int,
    membership: int,
    row: Floats,
) -> None:
    """The entity, with `less` answers than it has."""
    sizes, shares, continuing = habits
    count = len(answers_of(graph, entity, directed)) - less
    lost = less * (count == 0)
    row[ANSWERS], row[UNANSWERED], row[DEGREE] = count, count == 0, -less
    row[SURPRISE] = -np.log(continuing[min(count, len(continuing) - 1)]) if count else 0
    row[LIKEST_ROLE] = row[MEAN_ROLE] = row[LIKEST_TYPE] = 0
    _, groups, steps, starts, members, _, _, _ = graph
    roles = 0
    for group in range(groups[entity], groups[entity + 1]):
        size = starts[group + 1] - starts[group]
        if steps[group] == membership:
            for node in members[starts[group] : starts[group + 1]]:
                role = membership + node - graph.entities
                row[LIKEST_TYPE] = max(row[LIKEST_TYPE], shares[role] - lost / sizes[role])
            continue
        row[DEGREE] += size
        if steps[group] != directed:
            share = shares[steps[group]] - lost / sizes[steps[group]]
            row[LIKEST_ROLE] = max(row[LIKEST_ROLE], share)
            row[MEAN_ROLE] += share
            roles += 1
    row[MEAN_ROLE] /= max(1, roles)


@compiled()
def fire(
    graph: Neighbours, rules: RuleIndex, walk: Walk, entity: int, directed: int, only: Ints
) -> tuple[int, int, int]:
    """Lists the firings in `walk`. Returns where those of paths end, then those of constants.

    Unless `only` is empty, it has the distinct answers to list.
    """
    marks = targets(graph, only) if len(only) else only
    paths = fire_paths(graph, rules.trie, walk, entity, directed, marks)
    if len(only):
        own, others = check_constants(graph, rules.constants, walk, entity, directed, paths, only)
    else:
        own, others = fire_constants(graph, rules.constants, walk, entity, directed, paths)
    return paths, own, others


@compiled()
def describe(
    graph: Neighbours,
    rules: RuleIndex,
    walk: Walk,
    habits: tuple[Habits, Habits],
    entities: Ints,
    directed: int,
    given: tuple[Ints, Ints],
    allowed: Bools,
    proposals: Ints,
    last: Ints,
) -> tuple[Ints, Ints, Floats]:
    """Each question's given answers, then about its number of `proposals` more from the rules.

    `given` is where each question's distinct answers start, and the answers. The same comes
    back, with a row of COLUMNS for each. `habits` are for this direction, and the other.
    `last` is the question whose firings `walk` holds, and where they end; it is kept up to date.
    """
    stored, slots = walk.stored, walk.slots
    membership, side = len(rules.trie.roots) - 1, directed % 2
    room = len(given[1]) + 2 * proposals.sum()
    bounds, answers = np.zeros(len(entities) + 1, np.int64), np.empty(room, np.int64)
    rows, own = np.zeros((room, COLUMNS), np.float32), np.empty((2, END), np.float32)
    near, far = PAIR + side * END, PAIR + (1 - side) * END
    for question, entity in enumerate(entities):
        known = answers_of(graph, entity, directed)
        stored[known] = True
        wanted = given[1][given[0][question] : given[0][question + 1]]
        if last[0] != entity or last[1] != directed:
            whole = proposals[question] > 0 or len(entities) > _FEW
            last[0], last[1] = entity if whole else -1, directed
            only = wanted[:0] if whole else wanted
            last[2], last[3], last[4] = fire(graph, rules, walk, entity, directed, only)
        ends = last[2], last[3], last[4]
        if proposals[question]:
            wanted = np.append(wanted, _propose(rules, walk, ends, allowed, proposals[question]))
        first = size = bounds[question]
        for answer in wanted:
            if slots[answer] < 0:
                slots[answer], answers[size] = size, answer
                size += 1
        bounds[question + 1] = size
        _sum_up(rules, walk, ends, side, rows)
        for node in graph.members[
            graph.starts[graph.groups[entity]] : graph.starts[graph.groups[entity + 1]]
        ]:
            if slots[node] >= 0:
                rows[slots[node], LINKED] += 1
        for less in range(2):
            _describe_end(graph, entity, directed, habits[0], less, membership, own[less])
        for row in range(first, size):
            answer, less = answers[row], int(stored[answers[row]])
            for column in range(ANSWERS, END):
                rows[row, near + column] = own[less, column]
            _describe_end(graph, answer, directed ^ 1, habits[1], less, membership, rows[row, far:])
            rows[row, LOOP] = answer == entity
            rows[row, LINKED] = 0 if answer == entity else rows[row, LINKED] - less
            if answer == entity:  # a loop is two of its entity's links
                rows[row, near + DEGREE] -= less
                rows[row, far + DEGREE] -= less
            for column in range(COLUMNS):
                value = rows[row, column] * _SCALES[column]
                if value:
                    rows[row, column] = np.log(value + np.sqrt(value * value + np.float32(1)))
            slots[answer] = -1
        stored[known] = False
    return bounds, answers[: bounds[-1]], rows[: bounds[-1]]
