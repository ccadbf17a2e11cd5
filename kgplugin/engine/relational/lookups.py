"""Finds nodes by the value of a property."""

from functools import partial

import numpy as np

from kgplugin.arrays import Ints, distinct, expand
from kgplugin.engine.limits import check_rows
from kgplugin.engine.run import Run
from kgplugin.engine.values.columns import TEXT, Values
from kgplugin.engine.values.comparing import equal


def having(run: Run, key: str, values: Values) -> tuple[Ints, Ints]:
    """The entities whose property equals each value: its position, and the entity. Sorted.

    `id` is the entity's id or name, unless a property of that name holds the value.
    """
    terms, code = run.terms, run.terms.names.lookup("properties", key)
    owners = entities = np.empty(0, np.int64)
    if code is not None:
        pairs, (owners, literals) = run.facts.holders(code), terms.alike(values)
        same = equal(run.lexicon, values.take(owners), terms.values(literals), "Cypher").true
        order, starts, stops = pairs.ranges(1, literals[same])
        check_rows(int((stops - starts).sum()))
        rows, places = expand(starts, stops)
        owners, entities = owners[same][rows], pairs.ends[0][order[places]]
    if key == "id":
        rows = np.flatnonzero(values.are(TEXT) & (np.bincount(owners, minlength=len(values)) == 0))
        find = (
            terms.graph.entities.find
            if code is not None
            else partial(terms.names.lookup, "entities")
        )
        found = np.array(
            [-1 if (e := find(t)) is None else e for t in values.text.take(rows).to_pylist()],
            np.int64,
        )
        owners, entities = (
            np.append(owners, rows[found >= 0]),
            np.append(entities, found[found >= 0]),
        )
    return np.divmod(distinct(owners * terms.entities + entities), terms.entities)
