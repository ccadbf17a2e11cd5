"""The sentence encoder, which the `text` extra brings."""

import os
from collections.abc import Sequence
from functools import cache
from threading import Lock
from typing import Any

from kgplugin.arrays import Floats
from kgplugin.models.scorers.vectors import nn, torch, unit
from kgplugin_connectors.errors import UsageError

SETTING, DEFAULT = "KGPLUGIN_ENCODER", "sentence-transformers/all-MiniLM-L6-v2"
_IN_USE = Lock()  # its tokeniser is not safe for two threads


class Encoder:
    def __init__(self, name: str, model: Any) -> None:
        self.name, self._model = name, model
        self._weights: dict[Any, dict[str, Any]] = {}  # by device

    def vectors_of(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each text."""
        with _IN_USE:
            vectors: Floats = self._model.encode(
                list(texts), normalize_embeddings=True, show_progress_bar=False
            )
        return vectors

    def tokens_of(self, texts: Sequence[str]) -> list[Floats]:
        """For each text, a vector for each of its tokens."""
        with _IN_USE:
            found = self._model.encode(
                list(texts), output_value="token_embeddings", show_progress_bar=False
            )
        return [vectors.float().numpy() for vectors in found]

    def _last_layers(self, count: int) -> dict[str, Any]:
        """Their weights, by name."""
        modules = self._model.named_modules()
        stack, layers = next(((n, m) for n, m in modules if isinstance(m, nn.ModuleList)), ("", ()))
        if count > len(layers):
            raise UsageError(
                f"{self.name} has {len(layers)} layers. Set fine_tune to at most that."
            )
        starts = tuple(f"{stack}.{place}." for place in range(len(layers) - count, len(layers)))
        return {name: w for name, w in self._model.named_parameters() if name.startswith(starts)}

    def sizes(self, layers: int) -> tuple[int, int]:
        """The numbers in a vector, and the weights in some last layers."""
        return self.vectors_of([""]).shape[1], sum(
            w.numel() for w in self._last_layers(layers).values()
        )

    def tuned(self, texts: Sequence[str], layers: int, changes: Any) -> Any:
        """Unit vectors as a tensor, with the `changes` added to the last layers' weights."""
        device, last, model = changes.device, self._last_layers(layers), self._model
        if device not in self._weights:
            own = dict(model.named_parameters()) | dict(model.named_buffers())
            self._weights[device] = {name: w.detach().to(device) for name, w in own.items()}
        weights, sizes = self._weights[device].copy(), [w.numel() for w in last.values()]
        for name, change in zip(last, changes.split(sizes) if sizes else (), strict=True):
            weights[name] = weights[name] + change.view_as(weights[name])
        with _IN_USE:
            tokens = (getattr(model, "preprocess", None) or model.tokenize)(list(texts))
            tokens = {n: t.to(device) if torch.is_tensor(t) else t for n, t in tokens.items()}
            read = torch.func.functional_call(model.eval(), weights, (tokens,))
        return unit(read["sentence_embedding"].float())


def chosen_encoder() -> str:
    return os.environ.get(SETTING) or DEFAULT


def open_encoder(name: str) -> Encoder:
    with _IN_USE:
        return _loaded(name)


@cache
def _loaded(name: str) -> Encoder:
    try:
        from safetensors import SafetensorError
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar
    except ImportError as error:
        raise UsageError(
            "Reading text needs the text extra. Run `pip install 'kgplugin[text]'`."
        ) from error
    disable_progress_bar()
    for is_local in (True, False):  # a copy that is here already needs no network
        try:
            return Encoder(name, SentenceTransformer(name, device="cpu", local_files_only=is_local))
        except (OSError, ValueError, SafetensorError) as error:
            fault = str(error).partition("\n")[0]
    raise UsageError(
        f"The sentence encoder {name!r} could not be loaded ({fault}). Connect to the model hub "
        f"once, or set {SETTING} to a folder that holds it."
    )
