"""Sorted, distinct strings, each known by its position."""

from bisect import bisect_left
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Ints
from kgplugin_connectors.records import Column

_MOST_BYTES_LISTED = 1 << 22  # up to here, a Python list is quick to make and quicker to read
_BISECTED_PER_HASHED = 200  # what finding one text costs, in texts put into a hash table
_MOST_HASHED_TOGETHER, _BUCKETS = 1 << 20, 32


class Vocabulary:
    def __init__(self, texts: Column) -> None:
        self.texts = texts
        self._is_small = texts.nbytes < _MOST_BYTES_LISTED

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, code: int) -> str:
        return self.all[code] if self._is_small else str(self.texts[code].as_py())

    @cached_property
    def all(self) -> list[str]:
        return list(self.texts.to_pylist())

    def find(self, text: str) -> int | None:
        code = bisect_left(self.all if self._is_small else self, text)
        return code if code < len(self) and self[code] == text else None

    def codes(self, texts: Column) -> Ints:
        """Each text's position, or -1."""
        if len(texts) * _BISECTED_PER_HASHED < len(self):
            places = (self.find(text) for text in texts.to_pylist())
            return np.array([-1 if place is None else place for place in places], np.int64)
        found = pc.index_in(texts.cast(self.texts.type), self.texts).fill_null(-1)
        return np.asarray(found, dtype=np.int64)

    def spell(self, codes: Ints) -> list[str]:
        if self._is_small:
            return list(map(self.all.__getitem__, codes.tolist()))
        return list(self.texts.take(codes).to_pylist())


class Interner:
    """Collects columns of strings compactly, and codes them once all have come."""

    def __init__(self) -> None:
        self._dictionaries: list[Column] = []
        self._indices: list[Any] = []
        self._defines: list[bool] = []

    def add(self, texts: Column, defines: bool = True) -> int:
        """Returns the column's number. Texts that no column `defines` get the code -1."""
        encoded = texts if pa.types.is_dictionary(texts.type) else texts.dictionary_encode()
        indices = encoded.indices.to_numpy()
        used = np.zeros(len(encoded.dictionary), dtype=bool)
        used[indices] = True
        dictionary = encoded.dictionary.filter(used).cast(pa.large_string())
        self._dictionaries.append(dictionary)
        self._indices.append((np.cumsum(used, dtype=np.int32) - 1)[indices])
        self._defines.append(defines)
        return len(self._indices) - 1

    def finish(self) -> Vocabulary:
        self._starts = np.cumsum([0, *map(len, self._dictionaries)])
        places, texts = _distinct(self._dictionaries)
        self._dictionaries = []
        is_defined = np.zeros(len(texts), bool)
        is_defined[places[np.array(self._defines, bool).repeat(np.diff(self._starts))]] = True
        order = pc.array_sort_indices(texts).to_numpy()
        order, codes = order[is_defined[order]], np.full(len(texts), -1, np.int32)
        codes[order] = np.arange(len(order))
        self._codes = codes[places]
        return Vocabulary(texts.take(order))

    def coded(self, numbers: Iterable[int]) -> Ints:
        """The given columns as one array of codes, after `finish`."""
        parts = [self._codes[self._starts[number] :][self._indices[number]] for number in numbers]
        return np.concatenate([np.empty(0, np.int64), *parts])


def _distinct(columns: list[Column]) -> tuple[Any, Column]:
    """Each text's place among the distinct ones, and those. It uses the list up.

    One hash table of them all would miss the cache at every text, and use one core.
    """
    total = sum(map(len, columns))
    if total < _MOST_HASHED_TOGETHER:
        return _encoded(columns)
    buckets = [_buckets(texts) for texts in columns]
    parts: list[list[Column]] = [[] for _ in range(_BUCKETS)]
    for own in buckets:
        texts = columns.pop(0).take(np.argsort(own, kind="stable"))
        sizes = np.bincount(own, minlength=_BUCKETS)
        for part, end, size in zip(parts, sizes.cumsum(), sizes, strict=True):
            part.append(texts.slice(end - size, size))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        found, distinct = zip(*pool.map(_encoded, parts), strict=True)
    firsts, places = np.cumsum([0, *map(len, distinct[:-1])]), np.empty(total, np.int32)
    places[np.argsort(np.concatenate(buckets), kind="stable")] = np.concatenate(
        [own + int(first) for own, first in zip(found, firsts, strict=True)]
    )
    return places, pa.concat_arrays(distinct)


def _encoded(columns: list[Column]) -> tuple[Any, Column]:
    encoded = pa.chunked_array(columns, pa.large_string()).dictionary_encode().combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def _buckets(texts: Column) -> Any:
    """By the last two bytes, since ids differ most at their ends."""
    ends = pc.binary_slice(texts.cast(pa.large_binary()), -2).dictionary_encode()
    hashes = [crc32(end) % _BUCKETS for end in ends.dictionary.to_pylist()]
    return np.array(hashes, np.uint8)[ends.indices.to_numpy()]
