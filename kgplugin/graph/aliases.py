"""An index from texts to the codes that go by them, which a large graph keeps on disk."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Arrays, Ints, Keeper, distinct
from kgplugin.graph.vocabulary import Interner, Vocabulary
from kgplugin_connectors.records import Column


class Aliases:
    def __init__(self, keep: Keeper, name: str, pairs: Callable[[], tuple[Column, Ints]]) -> None:
        kept = keep(name, lambda: _indexed(*pairs()))
        buffers = map(pa.py_buffer, (kept["offsets"], kept["bytes"]))
        self.known = Vocabulary(
            pa.LargeStringArray.from_buffers(len(kept["offsets"]) - 1, *buffers)
        )
        self._aliases: Ints = kept["aliases"]  # of each pair, sorted
        self._codes: Ints = kept["codes"]

    def codes(self, text: str) -> list[int]:
        if (alias := self.known.find(text)) is None:
            return []
        return list(self._codes[slice(*self._aliases.searchsorted([alias, alias + 1]))].tolist())


def _indexed(texts: Column, codes: Ints) -> Arrays:
    interner, count = Interner(), int(codes.max(initial=0)) + 1
    interner.add(texts)
    known = interner.finish().texts
    aliases, codes = np.divmod(distinct(interner.coded([0]) * count + codes), count)
    offsets = np.append(0, np.cumsum(pc.binary_length(known), dtype=np.int64))
    content = np.frombuffer(known.buffers()[2] or b"", np.uint8)[: offsets[-1]]
    return {"offsets": offsets, "bytes": content, "aliases": aliases, "codes": codes}
