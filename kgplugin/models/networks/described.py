"""Encoders that read what the snapshot says of an entity: its numbers and dates, or its text."""

from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.arrays import Floats, Ints, chunks
from kgplugin.graph.descriptions import entity_numbers, entity_texts
from kgplugin.models.networks.kinds import LiteralSettings, TextSettings
from kgplugin.models.networks.network import Dropout, Inputs, rows_of
from kgplugin.models.networks.saved import Reading
from kgplugin.models.scorers.vectors import beside, on_host
from kgplugin.models.sentences import Encoder, open_encoder

_TUNING_GAIN = 0.02  # pretrained weights move this much more slowly than the others
_TEXTS_A_PASS = 256


class WithLiterals(Inputs):
    """LiteralE (Kristiadi et al., 2019)."""

    def __init__(self, settings: LiteralSettings, entities: int) -> None:
        super().__init__()
        self.settings, self.dropout = settings, Dropout(settings.dropout)
        self.rows = nn.Parameter(torch.randn(entities, settings.dim) * 0.1)
        dim = settings.dim // (2 if settings.combination == "complex" else 1)
        self.mixes = nn.ModuleList(
            nn.Linear(dim + len(settings.properties), dim)
            for _ in range(1 if settings.combination == "linear" else 2)
        )

    def view(self, reading: Reading) -> tuple[Ints, Floats]:
        assert reading.graph
        return reading.origins.clip(0), entity_numbers(reading.graph, self.settings.properties)

    def forward(self, view: tuple[Ints, Floats], entities: Ints) -> Tensor:
        rows = rows_of(self.rows, view[0][entities])
        numbers, combination = beside(rows, view[1][entities]), self.settings.combination
        parts = (rows[:, ::2], rows[:, 1::2]) if combination == "complex" else (rows, rows)
        mixed = [mix(torch.cat([part, numbers], 1)) for mix, part in zip(self.mixes, parts)]  # noqa: B905
        if combination == "complex":
            return torch.stack([self.dropout(part).tanh() for part in mixed], dim=2).flatten(1)
        if combination == "gated":
            mixed = [rows.lerp(mixed[0].tanh(), mixed[1].sigmoid())]
        vectors: Tensor = self.dropout(mixed[0])
        return vectors


class Texts:
    """A graph's texts, with the sentence vectors that are known so far."""

    def __init__(self, texts: list[str], width: int) -> None:
        digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
        self.texts, self.digests = texts, np.frombuffer(digests, np.int64).copy()
        self.vectors, self.known = np.zeros((len(texts), width), "f4"), np.zeros(len(texts), bool)


class FromText(Inputs):
    """A sentence encoder and two layers. It keeps the vectors of the texts that it was trained on,
    so that only a new text needs the encoder."""

    digests: Tensor
    vectors: Tensor

    def __init__(self, settings: TextSettings, entities: int) -> None:
        super().__init__()
        self.settings, width, hidden = settings, settings.text_width, settings.hidden
        self.register_buffer("digests", torch.zeros(entities, dtype=torch.int64))
        self.register_buffer("vectors", torch.zeros(entities, width))
        self.changes = nn.Parameter(torch.zeros(settings.tuned))
        self.straight, self.dropout = nn.Linear(width, settings.dim), Dropout(settings.dropout)
        self.deep = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, settings.dim)
        )

    @cached_property
    def _encoder(self) -> Encoder:
        return open_encoder(self.settings.encoder)

    def prepare(self, reading: Reading, rng: np.random.Generator) -> None:
        if not self.settings.fine_tune:
            self.load_state_dict(self.remembered(reading), strict=False)

    @torch.no_grad()
    def remembered(self, reading: Reading) -> dict[str, Any]:
        texts = self.view(reading)
        vectors = self._vectors(texts, np.arange(len(texts.texts)))
        return {"digests": torch.from_numpy(texts.digests), "vectors": vectors}

    def view(self, reading: Reading) -> Texts:
        assert reading.graph
        texts, kept = (
            Texts(entity_texts(reading.graph), self.settings.text_width),
            on_host(self.digests),
        )
        order = np.argsort(kept)
        rows = order.take(kept.searchsorted(texts.digests, sorter=order), mode="clip")
        texts.known = kept[rows] == texts.digests
        texts.vectors[texts.known] = on_host(self.vectors)[rows[texts.known]]
        return texts

    def _read(self, texts: Texts, entities: Ints) -> Tensor:
        chosen, changes = [texts.texts[n] for n in entities], self.changes * _TUNING_GAIN
        vectors: Tensor = self._encoder.tuned(chosen, self.settings.fine_tune, changes)
        return vectors

    def _vectors(self, texts: Texts, entities: Ints) -> Tensor:
        if self.settings.fine_tune and torch.is_grad_enabled():
            return self._read(texts, entities)
        new = entities[~texts.known[entities]]
        new = new[np.argsort([len(texts.texts[n]) for n in new], kind="stable")]  # for less padding
        for part in chunks(len(new), 1, _TEXTS_A_PASS):
            texts.vectors[new[part]] = on_host(self._read(texts, new[part]))
        texts.known[new] = True
        return beside(self.changes, texts.vectors[entities])

    def forward(self, texts: Texts, entities: Ints) -> Tensor:
        read = self.dropout(self._vectors(texts, entities) * self.settings.text_width**0.5)
        vectors: Tensor = (self.straight(read) + self.deep(read)) * 0.1
        return vectors
