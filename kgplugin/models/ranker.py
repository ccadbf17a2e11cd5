"""The small network that turns the numbers about a link into the log odds that it is missing."""

from typing import NamedTuple

import numpy as np

from kgplugin.arrays import Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.models.rules.evidence import COLUMNS

INPUTS = COLUMNS + 2  # then the embedding's score from the head, and from the tail


class Ranker(NamedTuple):
    """One hidden layer beside a linear term. An input that is NaN counts as its mean."""

    means: Floats
    scales: Floats
    hidden: Floats  # [inputs, units]
    output: Floats
    biases: Floats  # [relations, units]
    linear: Floats  # [relations, inputs + 1], the last a constant

    def score(self, features: Floats, relation: int) -> Floats:
        return _forward(features, *self[:4], self.biases[relation], self.linear[relation])

    def renumbered(self, relations: Ints) -> "Ranker":
        return self._replace(biases=self.biases[relations], linear=self.linear[relations])


# Row by row, so that no score depends on what else is in the batch.
@compiled()
def _forward(
    features: Floats,
    means: Floats,
    scales: Floats,
    hidden: Floats,
    output: Floats,
    biases: Floats,
    linear: Floats,
) -> Floats:
    scores, units = np.empty(len(features), np.float32), np.empty(len(output), np.float32)
    for row in range(len(features)):
        total = linear[INPUTS]
        for unit in range(len(units)):
            units[unit] = biases[unit]
        for column in range(INPUTS):
            value = (features[row, column] - means[column]) * scales[column]
            if value == value:
                total += value * linear[column]
                for unit in range(len(units)):
                    units[unit] += value * hidden[column, unit]
        for unit in range(len(units)):
            total += max(units[unit], np.float32(0)) * output[unit]
        scores[row] = total
    return scores
