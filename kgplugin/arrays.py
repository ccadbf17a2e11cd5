"""Array types, and the vectorised idioms that several layers share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Columns = TypeVar("Columns")
Arrays: TypeAlias = dict[str, Any]
# Gives the index of a name as it was kept, or else makes it. It may keep what it has made.
Keeper: TypeAlias = Callable[[str, Callable[[], Arrays]], Arrays]

SCORES_PER_CHUNK = 8_000_000  # 32 MB of scores at a time
_WIDE, _SPARSE = 4096, 32  # columns; and those for each that is wanted


def expand(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """For ranges [start, stop): the range that each position belongs to, and the positions."""
    counts = stops - starts
    if len(counts) == 1:
        return np.zeros(counts[0], np.int64), np.arange(starts[0], stops[0])
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (stops - counts.cumsum())[owners]


def matches(ordered: NDArray[Any], wanted: NDArray[Any]) -> tuple[Ints, Ints]:
    """Each place in a sorted array that holds a wanted value: which value, and the place."""
    return expand(ordered.searchsorted(wanted), ordered.searchsorted(wanted, "right"))


def run_starts(ordered: Ints) -> Bools:
    """Marks the first of each run of equal values."""
    first = np.empty(len(ordered), dtype=bool)
    first[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def distinct(values: Ints) -> Ints:
    """Sorted distinct values; sorting is several times as fast as np.unique's hashing."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def contains(ordered: Ints, values: Ints) -> Bools:
    """Whether each value is in a sorted array."""
    if not len(ordered):
        return np.zeros(len(values), dtype=bool)
    found: Bools = ordered.take(np.searchsorted(ordered, values), mode="clip") == values
    return found


def chunks(rows: int, width: int, most: int = sys.maxsize) -> Iterator[slice]:
    """Slices of rows such that a [rows, width] block of scores stays small."""
    size = max(1, min(most, SCORES_PER_CHUNK // max(1, width)))
    return (slice(start, min(rows, start + size)) for start in range(0, rows, size))


def stacked(parts: Sequence[Columns]) -> Columns:
    """Joins dataclasses whose fields are arrays."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*map(np.concatenate, columns))


def stack_onto(whole: Columns | None, parts: Sequence[Columns]) -> Columns | None:
    """Likewise, growing an earlier result in place, so that it is never held twice."""
    if whole is None or not parts:
        return stacked(parts) if parts else whole
    for name, array in vars(whole).items():
        more, start = [vars(part)[name] for part in parts], len(array)
        array.resize((start + sum(map(len, more)), *array.shape[1:]), refcheck=False)
        np.concatenate(more, out=array[start:])
    return whole


def top_columns(scores: Floats | Doubles, count: int) -> Ints:
    """The columns of each row's `count` highest scores, in no order."""
    width = scores.shape[1]
    if not (count and width):
        return np.empty((len(scores), 0), np.int64)
    if width < _WIDE or width < _SPARSE * count:
        cut = width - min(count, width)
        return np.argpartition(scores, cut, axis=1)[:, cut:]
    # The best lie in the groups with the best maxima. Those are quick to find, while partitioning
    # is slow, and many times slower among ties such as -inf.
    size = int((width / count) ** 0.5)
    groups, rows = width // size, np.arange(len(scores))[:, None]
    peaks = scores[:, : size * groups].reshape(len(scores), size, groups).max(axis=1)
    members = top_columns(peaks, count)[:, :, None] + groups * np.arange(size)
    columns = np.empty((len(scores), count * size + width % size), np.int64)
    columns[:, : count * size] = members.reshape(len(scores), count * size)
    columns[:, count * size :] = np.arange(size * groups, width)
    return columns[rows, top_columns(scores[rows, columns], count)]


def row_keys(columns: Sequence[Ints]) -> Ints:
    """One integer a row, which sorts and compares as the rows of non-negative columns do."""
    keys, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if span * size >= 2**63:
            keys, span = np.searchsorted(distinct(keys), keys), len(keys)
        keys, span = keys * size + column, span * size
    return keys


def distinct_rows(columns: Sequence[Ints]) -> Bools:
    """Marks the first of each run of equal rows."""
    return run_starts(row_keys(columns))


def afresh(name: str, make: Callable[[], Arrays]) -> Arrays:
    """The Keeper that keeps nothing."""
    return make()
