"""Sorted, distinct strings, each known by its position."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Ints
from kgplugin_connectors.records import Column

_MOST_BYTES_LISTED = 1 << 22  # up to here, a Python list is quick to make and quicker to read
_BISECTED_PER_HASHED = 200  # what finding one text costs, in texts put into a hash table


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
        chunks = pa.chunked_array(self._dictionaries, pa.large_string())
        self._dictionaries = []
        encoded = chunks.dictionary_encode().combine_chunks()
        places, texts = encoded.indices.to_numpy(), encoded.dictionary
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
