"""The vectors of a question's words, remembered."""

from collections.abc import Sequence
from functools import cache, lru_cache
from threading import Lock

import numpy as np

from kgplugin.arrays import Floats
from kgplugin.models.sentences import DEFAULT, open_encoder
from kgplugin.questions.minilm import MiniLm

_CACHED_PHRASES, _CACHED_SENTENCES = 50_000, 1_000
_LOADING = Lock()


class Encodings:
    def __init__(self, name: str) -> None:
        self.name, self._phrases, self._lock = name, dict[str, Floats](), Lock()
        self._encoder = (name == DEFAULT and MiniLm.downloaded()) or open_encoder(name)
        self.tokens_of = self._encoder.tokens_of
        self.tokens = lru_cache(_CACHED_SENTENCES)(lambda text: self.tokens_of([text])[0])

    def phrases(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each of some short texts."""
        with self._lock:
            if len(self._phrases) > _CACHED_PHRASES:
                self._phrases.clear()
            if new := sorted(set(texts) - self._phrases.keys()):
                self._phrases.update(zip(new, self._encoder.vectors_of(new), strict=True))
            return np.stack([self._phrases[text] for text in texts])


_loaded = cache(Encodings)


def encodings_by(name: str) -> Encodings:
    with _LOADING:
        return _loaded(name)
