"""The scoring formulas, by kind. Importing a family registers its members."""

from kgplugin.models.scorers import bilinear, distances, neural
from kgplugin.models.scorers.base import SCORERS, Scorer, register, scorer_class
from kgplugin.models.scorers.comparisons import Array, dot, euclidean, manhattan

__all__ = [
    "SCORERS",
    "Array",
    "Scorer",
    "bilinear",
    "distances",
    "dot",
    "euclidean",
    "manhattan",
    "neural",
    "register",
    "scorer_class",
]
