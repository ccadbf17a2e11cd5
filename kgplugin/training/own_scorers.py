"""Tries a user's scorer on a few made-up rows, so that its mistakes get a message."""

import json
from typing import Any

import numpy as np
import torch

from kgplugin.models.scorers import scorer_class
from kgplugin.models.scorers.asking import Asked, Layout
from kgplugin_connectors.errors import UsageError


def check_scorer(kind: str, dim: int, scoring: dict[str, Any]) -> None:
    step = "be built"
    try:
        json.dumps(scoring)
        scorer = scorer_class(kind)(dim, **scoring)
        for name, value in vars(scorer).items():
            learns = isinstance(value, torch.nn.Module | torch.nn.Parameter)
            if learns and name != "net":
                raise ValueError(
                    f"self.{name} would not be trained or saved; return it from layers()"
                )
        layout = Layout.of(scorer, np.array([0, 1, 0]))
        shapes = (3, dim + scorer.biases), (len(layout.directed), scorer.relation_width())
        rows, relations = (torch.full(shape, 0.5, requires_grad=True) for shape in shapes)
        step = "make its `query`"
        asked = Asked(scorer, rows, relations, layout)
        if not (torch.is_tensor(asked.queries) and asked.queries.ndim > 1):
            raise ValueError("it must return a tensor, with a vector for each head")
        keys = scorer.key(rows)
        step = f"compare queries of shape {[*asked.queries.shape]} with keys of {[*keys.shape]}"
        every, own = asked.against(keys[:2]), asked.against_own(keys, np.zeros((3, 4), np.int64))
        if (every.shape, own.shape) != ((3, 2), (3, 4)):
            raise ValueError("`compare` must give [..., batch, n]")
        if not asked.queries.requires_grad:
            raise ValueError("no gradient flows through `query`")
    except Exception as error:
        raise UsageError(
            f"The scorer {kind!r} cannot {step}: {error}. Correct its class; the page on kinds of "
            "embedding says what each method takes and gives."
        ) from error
