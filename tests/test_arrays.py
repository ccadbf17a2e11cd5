"""The shared array idioms, against sorting."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kgplugin.arrays import top_columns


@given(st.integers(0, 3), st.integers(0, 20_000), st.integers(0, 200), st.floats(0, 1))
def test_top_columns_are_distinct_and_hold_the_highest_scores(rows, width, count, ruled_out):
    rng = np.random.default_rng(width)
    scores = rng.integers(3000, size=(rows, width)).astype(np.float32)
    scores[rng.random(scores.shape) < ruled_out] = -np.inf
    scores[::2, -1:] = 3000  # past the last whole group
    columns = top_columns(scores, count)
    assert (np.diff(np.sort(columns)) > 0).all()
    found = np.sort(np.take_along_axis(scores, columns, axis=1))
    assert np.array_equal(found, np.sort(scores)[:, max(0, width - count) :])
