"""The default sentence encoder in NumPy. Importing its own libraries takes several seconds."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.special import ndtr, softmax

from kgplugin.arrays import Floats, Ints, chunks
from kgplugin.models.sentences import DEFAULT

_LAYERS, _HEADS, _MOST_TOKENS, _EPSILON = 6, 12, 256, 1e-12
_TOKENS_A_PASS = 1024
_FILES = "model.safetensors", "tokenizer.json"


def gist(tokens: Floats) -> Floats:
    mean: Floats = tokens.mean(axis=0)
    return mean / np.linalg.norm(mean)


class MiniLm:
    """BERT (Devlin et al., 2019), with the mean of its tokens for a sentence."""

    def __init__(self, weights: dict[str, Floats], tokeniser: Any) -> None:
        self._weights, self._tokeniser = weights, tokeniser
        tokeniser.no_padding()
        tokeniser.enable_truncation(_MOST_TOKENS)

    @classmethod
    def downloaded(cls) -> "MiniLm | None":
        """From the files that sentence-transformers has left in the model hub's cache."""
        folder = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
        with suppress(Exception):  # that library then fetches them, or says what is wrong
            from huggingface_hub import try_to_load_from_cache
            from tokenizers import Tokenizer

            weights, words = (try_to_load_from_cache(DEFAULT, name, folder) for name in _FILES)
            return cls(load_file(weights), Tokenizer.from_file(words))
        return None

    def vectors_of(self, texts: Sequence[str]) -> Floats:
        return np.stack([*map(gist, self.tokens_of(texts))])

    def tokens_of(self, texts: Sequence[str]) -> list[Floats]:
        ids = [self._tokeniser.encode(text).ids for text in texts]
        lengths, found = np.array([*map(len, ids)]), dict[int, Floats]()
        for length in set(lengths.tolist()):  # texts of one length need no padding
            alike = np.flatnonzero(lengths == length)
            for part in chunks(len(alike), 1, _TOKENS_A_PASS // length):
                vectors = self._read(np.array([ids[place] for place in alike[part]]))
                found.update(zip(alike[part].tolist(), vectors, strict=True))
        return [found[place] for place in range(len(ids))]

    def _read(self, ids: Ints) -> Floats:
        """[texts, tokens, width]"""
        words, places, segments = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        starts = words[ids] + places[: ids.shape[1]] + segments[0]
        states = self._normalised("embeddings", starts.reshape(ids.size, -1))
        for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
            heard = self._attended(f"{layer}.attention.self", states, len(ids))
            states = self._added(f"{layer}.attention.output", states, heard)
            inner = self._linear(f"{layer}.intermediate.dense", states)
            states = self._added(f"{layer}.output", states, inner * ndtr(inner))
        return states.reshape(*ids.shape, -1)

    def _attended(self, name: str, states: Floats, texts: int) -> Floats:
        shape = texts, -1, _HEADS, states.shape[1] // _HEADS
        queries, keys, values = (
            self._linear(f"{name}.{role}", states).reshape(shape).swapaxes(1, 2)
            for role in ("query", "key", "value")
        )
        logits = queries @ keys.swapaxes(2, 3) / shape[3] ** 0.5
        heard: Floats = softmax(logits, axis=3) @ values
        return heard.swapaxes(1, 2).reshape(states.shape)

    def _added(self, name: str, states: Floats, news: Floats) -> Floats:
        return self._normalised(name, states + self._linear(f"{name}.dense", news))

    def _linear(self, name: str, rows: Floats) -> Floats:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, name: str, rows: Floats) -> Floats:
        gain, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        centred = rows - rows.mean(axis=1, keepdims=True)
        spreads = np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + _EPSILON)
        normalised: Floats = centred / spreads * gain + bias
        return normalised
